"""The pipeline itself: blocks in, calls out. Live streams and recordings both go through it."""

import math
from collections.abc import Callable

from noctule.association import echoes
from noctule.association.echoes import Sound
from noctule.association.finder import Finder
from noctule.cage.air import Air, speed_of_sound
from noctule.cage.array import Array
from noctule.cage.clusters import clusters_of
from noctule.detection.cluster_detector import ClusterDetector
from noctule.detection.method import Method
from noctule.errors import InputError
from noctule.measures.call import untracked_call_of
from noctule.pipeline.health import MicrophoneHealth
from noctule.pipeline.node_input import NodeInput
from noctule.recording.blocks import Block, Clocks
from noctule.results.findings import Findings, Reason, Unplaced
from noctule.tracking.tracker import Tracker, UntrackedCall, placed

MOST_CLUSTERS = 256
PATIENCE_S = 0.6  # a node that sends nothing while another sends this much is not waited for
LONGEST_LAG_S = 10.0  # nor is one that lags by more, for which the others' sound would have to be kept


class Locator:
    """Give it every node's blocks, roughly in the order of time. Its memory does not grow.

    `watch` sees each placed call with the measurements behind it, and `watch_unplaced` each other one, while their
    sound is still at hand.
    """

    def __init__(
        self,
        array: Array,
        clocks: Clocks,
        method: Method | None = None,
        watch: Callable[[UntrackedCall, Sound], None] | None = None,
        watch_unplaced: Callable[[Unplaced, Sound], None] | None = None,
    ) -> None:
        method, clusters = method or Method(), clusters_of(array)
        if len(clusters) > MOST_CLUSTERS:
            cause = f"it has {len(clusters)} boards and single microphones, and {MOST_CLUSTERS} is the limit"
            raise InputError("the array", cause, "Locate with those nearest to the animals")
        self._clocks, self._tracker = clocks, Tracker()
        self._finder = Finder(array, self._tracker)
        self._inputs = {
            node.name: NodeInput(node, [each for each in clusters if each.node is node], array.band_hz, method)
            for node in array.nodes
        }
        self._learns_delays = method.learns_delays
        self._watch, self._watch_unplaced = watch, watch_unplaced
        self._last_fed_s: dict[NodeInput, float] = {}  # how far the foremost node was when each last sent something
        self._held: list[Sound] = []  # until nothing can turn up that would show them to be echoes
        self._first_s, self._done_s = math.inf, -math.inf
        self._count = 0

    @property
    def air(self) -> Air:
        return self._finder.air

    @air.setter
    def air(self, air: Air) -> None:
        self._finder.air = air

    def health(self, node: str) -> list[MicrophoneHealth]:
        return self._inputs[node].health.microphones()

    def feed(self, block: Block) -> Findings:
        """What has become certain with this block."""
        fed = self._inputs[block.node]
        lead_s = min(max(fed.received_s - self._done_s, 0.0), LONGEST_LAG_S) if fed.clock else 0.0
        notices = fed.feed(block, self._clocks, PATIENCE_S + 4 * self._finder.span_s + lead_s)
        self._take(fed)
        self._last_fed_s[fed] = foremost_s = max(node_input.received_s for node_input in self._inputs.values())
        awaited = [
            node_input
            for node_input, then_s in self._last_fed_s.items()
            if then_s > foremost_s - PATIENCE_S and node_input.received_s > foremost_s - LONGEST_LAG_S
        ]
        findings = Findings()
        self._first_s = min(self._first_s, foremost_s if awaited else math.inf)
        if awaited and (len(awaited) == len(self._inputs) or foremost_s > self._first_s + PATIENCE_S):
            findings = self._advance(min(each.judged_s for each in awaited), min(each.received_s for each in awaited))
        findings.notices += notices
        return findings

    def finish(self) -> Findings:
        """What is left when the streams have ended."""
        for node_input in self._inputs.values():
            node_input.finish(self._clocks)
            self._take(node_input)
        return self._advance(math.inf, math.inf)

    def _take(self, node_input: NodeInput) -> None:
        for timed in node_input.take():
            if timed.time_s > self._done_s - self._finder.span_s:
                self._finder.add(timed)

    def _advance(self, judged_s: float, received_s: float) -> Findings:
        findings, speed_m_s = Findings(), speed_of_sound(self.air)
        sources = [source for node_input in self._inputs.values() if node_input.clock for source in node_input.sources]
        while True:
            sound, done_s = self._finder.step(sources, judged_s, received_s)
            self._done_s = max(self._done_s, done_s)
            self._held += [sound] if sound else []
            due = [each for each in self._held if each.last_s <= done_s]
            self._held = [each for each in self._held if each.last_s > done_s]
            for each in sorted(due, key=lambda e: e.fix.solution.time_s if e.fix and e.is_placed else math.inf):
                self._give(each, sources, speed_m_s, findings)
            if sound is None:
                return findings

    def _give(self, sound: Sound, sources: list[ClusterDetector], speed_m_s: float, findings: Findings) -> None:
        untracked = self._untracked(sound, sources, speed_m_s) if sound.is_placed else None
        if untracked is not None:
            call, state = self._tracker.add(untracked)
            findings.calls.append(placed(call, untracked.seen, state))
            self._count, sound.is_given = self._count + 1, True
            if self._learns_delays and sound.fix:
                self._finder.delays.learn(sound.fix.arrivals, sound.fix.solution)
            if self._watch is not None:
                self._watch(untracked, sound)
        elif sound.reason and not echoes.is_accounted_for(sound, self._finder.sounds, self._finder.span_s, speed_m_s):
            findings.unplaced.append(_unplaced(sound))
            sound.is_given = True
            if self._watch_unplaced is not None:
                self._watch_unplaced(findings.unplaced[-1], sound)

    def _untracked(self, sound: Sound, sources: list[ClusterDetector], speed_m_s: float) -> UntrackedCall | None:
        """None for an echo, and for a call that another of its sounds has placed better."""
        assert sound.fix is not None
        others = [other for other in self._finder.sounds if other is not sound]
        repeats = [other for other in others if other.fix and echoes.is_repeat(sound, other)]
        rivals = repeats + [other for other in others if sound.is_doubtful and other.is_during(sound.timed)]
        beaten = any(other.is_placed and (other.is_given or other.outranks(sound)) for other in rivals)
        if beaten or echoes.is_shred(sound, others, speed_m_s):
            sound.is_echo = True
            return None
        clipped = {
            source.cluster.name for source in sources if source.clips and source.is_clipped(*sound.span_at_s(source))
        }
        untracked = untracked_call_of(self._count + 1, sound.fix, sound.timed.detection, self.air, clipped)
        others, on_track = [other for other in others if other not in repeats], self._tracker.continues(untracked)
        if not (on_track and sound.fix.solution.sd_m < echoes.SHARP_M):
            suspects = [
                other for other in others if not (on_track and sound.fix.is_firm) or echoes.is_same_call(sound, other)
            ]
            sound.is_echo = echoes.is_image(sound, suspects, speed_m_s)
        if not (on_track and (sound.fix.is_firm or sound.fix.solution.sd_m < echoes.SHARP_M)) and not sound.is_echo:
            if echoes.is_reverberation(sound, others, speed_m_s):
                sound.is_echo = True
            elif not sound.fix.is_firm:
                sound.reason = Reason.FEW
            elif "poor_fit" in untracked.call.flags and self._tracker.passes_near(untracked):
                sound.reason = Reason.DISAGREE  # an animal that is tracked, heard partly by way of an echo
        return untracked if sound.is_placed else None


def _unplaced(sound: Sound) -> Unplaced:
    (start_s, end_s), contour = sound.timed.span_s, sound.timed.detection.contour
    return Unplaced(
        time_s=round((start_s + end_s) / 2, 7),
        node=sound.timed.source.cluster.node.name,
        reason=str(sound.reason),
        duration_s=round(max(end_s - start_s, sound.timed.detection.stft.hop_s), 5),
        peak_frequency_hz=round(float(contour.frequency_hz[contour.mean_square.argmax()])),
        snr_db=round(10 * math.log10(sound.timed.detection.strength + sound.timed.detection.ridge.tone_ratio), 1),
    )
