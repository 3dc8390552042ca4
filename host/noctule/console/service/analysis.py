"""The live analysis, as it runs in its own process.

It has its own subscription to the nodes, so nothing that happens here can reach the recording.
"""

import gc
import time
from collections import deque
from dataclasses import asdict

from noctule.alignment import Aligner
from noctule.cage.air import Air
from noctule.cage.array import Array
from noctule.calibration.moved_nodes import KnockWatch
from noctule.console.service.child import Parent
from noctule.console.service.monitor import Monitor, Tuning
from noctule.console.service.pacing import Pacer
from noctule.console.service.recent import RecentBlocks
from noctule.console.service.reports import MOST_LAG_S, Clips, ClipsWanted, Health, Heard, NodeHealth
from noctule.imaging.calls import reach_s
from noctule.network import Aggregator
from noctule.pipeline import Locator
from noctule.recording.blocks import Block
from noctule.results.findings import Call, Findings, Reason

HEALTH_S = 0.25
POLL_S = 0.05
IMAGING_PAUSE_S = 0.5  # between clips that nobody asked for: BGG takes about that long
UNSEPARATED = (Reason.DISAGREE, Reason.AMBIGUOUS, Reason.FEW)


class Analysis:
    def __init__(self, array: Array, reader: Aggregator, parent: Parent) -> None:
        self._array, self._reader, self._parent = array, reader, parent
        self._aligner = Aligner(array)
        self._locator = Locator(array, self._aligner)
        self._recent, self._knocks = RecentBlocks(self._aligner), KnockWatch(array)
        self._pacer = Pacer(self._aligner)
        self._monitors: dict[Tuning, Monitor | None] = {}
        self._calls: deque[Call] = deque(maxlen=200)
        self._heard_s: deque[float] = deque(maxlen=200)
        self._unseparated_s: float | None = None
        self._imaged_at = self._told_at = 0.0
        self._unlocked_s = {node.name: 0.0 for node in array.nodes}

    def run(self) -> None:
        gc.freeze()  # a full collection over all that was imported would hold up a fix
        while True:
            while not self._parent.messages.empty():
                self._obey(self._parent.messages.get())
            blocks = self._reader.poll(POLL_S)
            for block in blocks:
                self._aligner.feed(block)
                self._unlocked_s[block.node] += len(block.samples) / block.rate_hz
            for block in self._pacer.release(blocks):
                self._recent.add(block)
                self._tell(self._locator.feed(block))
                self._tell_health()  # one that is slow must not be taken for hung
            for block in blocks:
                self._monitor(block)
            self._image_unseparated()
            self._tell_health()

    def _tell_health(self) -> None:
        if time.monotonic() > self._told_at + HEALTH_S:
            self._told_at = time.monotonic()
            self._parent.send(self._health())

    def _obey(self, order: Air | frozenset[Tuning] | ClipsWanted) -> None:
        if isinstance(order, Air):
            self._locator.air = order
        elif isinstance(order, frozenset):
            self._monitors = {tuning: self._monitors.get(tuning) for tuning in order}
        else:
            whole_s = [time_s for time_s in self._heard_s if self._has_passed(time_s)]
            self._parent.send(self._clips(max(whole_s), requested=True) if whole_s else Clips(0.0, {}, [], True))

    def _tell(self, findings: Findings) -> None:
        if not findings.calls and not findings.unplaced:
            return
        self._parent.send(Heard(findings.calls, findings.unplaced, time.time() - self._lag_s(), self._pacer.reached_s))
        self._calls.extend(findings.calls)
        for call in findings.calls:
            self._knocks.add(call)
        self._heard_s.extend(call.time_s for call in findings.calls)
        self._heard_s.extend(call.time_s for call in findings.unplaced)
        unseparated_s = [call.time_s for call in findings.calls if "poor_fit" in call.flags]
        unseparated_s += [call.time_s for call in findings.unplaced if call.reason.startswith(UNSEPARATED)]
        if unseparated_s and self._unseparated_s is None:
            self._unseparated_s = unseparated_s[0]

    def _monitor(self, block: Block) -> None:
        for tuning, monitor in self._monitors.items():
            if tuning.node == block.node:
                if monitor is None or monitor.rate_hz != block.rate_hz:
                    monitor = self._monitors[tuning] = Monitor(tuning, block.rate_hz)
                for message in monitor.feed(block):
                    self._parent.send((tuning, message))

    def _image_unseparated(self) -> None:
        time_s = self._unseparated_s
        if time_s is not None and time.monotonic() > self._imaged_at + IMAGING_PAUSE_S and self._has_passed(time_s):
            self._parent.send(self._clips(time_s, requested=False))
            self._unseparated_s, self._imaged_at = None, time.monotonic()

    def _has_passed(self, time_s: float) -> bool:
        end_s = self._pacer.reached_s
        return end_s is not None and time_s + reach_s(self._array) < end_s

    def _clips(self, time_s: float, requested: bool) -> Clips:
        reach = reach_s(self._array)
        starts = [call for call in self._calls if abs(call.time_s - time_s) < reach]
        return Clips(time_s, self._recent.clips(time_s - reach, time_s + reach), starts, requested)

    def _lag_s(self) -> float:
        return min((link.lag_s for link in self._reader.status().values() if link.connected), default=0.0)

    def _health(self) -> Health:
        nodes, links = {}, self._reader.status()
        for node in self._array.nodes:
            sync = self._aligner.status(node.name)
            microphones = [asdict(microphone) for microphone in self._locator.health(node.name)]
            if not (sync.locked and links[node.name].connected) or all(each["dead"] for each in microphones):
                self._knocks.excuse(node.name)
            if sync.locked:
                self._unlocked_s[node.name] = 0.0
            remarks = [notice.text for notice in sync.notices]
            nodes[node.name] = NodeHealth(
                sync.locked, self._unlocked_s[node.name], sync.drift_ppm, microphones, remarks
            )
        skipped_s = max((link.frames_skipped / link.rate_hz for link in links.values() if link.rate_hz), default=0.0)
        return Health(nodes, self._knocks.knocked(), self._lag_s(), skipped_s)


def analyse(array: Array, parent: Parent) -> None:
    with Aggregator(array, max_lag_s=MOST_LAG_S) as reader:
        Analysis(array, reader, parent).run()
