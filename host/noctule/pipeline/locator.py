"""The pipeline itself: blocks in, calls out. Live streams and recordings both go through it."""

import math
from collections.abc import Callable

from noctule.blocks import Block, Clocks
from noctule.cage.air import Air, speed_of_sound
from noctule.cage.array import Array
from noctule.cage.clusters import clusters_of
from noctule.measures.call import sighting_of
from noctule.pipeline import echoes
from noctule.pipeline.echoes import Event
from noctule.pipeline.finder import Finder
from noctule.pipeline.health import MicrophoneHealth
from noctule.pipeline.method import Method
from noctule.pipeline.station import Ear, Station
from noctule.results import Findings, Reason, Unplaced
from noctule.tracking.tracker import Sighting, Tracker, placed

PATIENCE_S = 0.6  # a node that lags the others by more is not waited for


class Locator:
    """Give it every node's blocks, roughly in the order of time. Its memory does not grow."""

    def __init__(
        self,
        array: Array,
        clocks: Clocks,
        method: Method | None = None,
        watch: Callable[[Sighting, Event], None] | None = None,
    ) -> None:
        self._clocks, self._tracker = clocks, Tracker()
        self._finder = Finder(array, self._tracker, bool(method and method.gcc_phat))
        clusters, keep_s = clusters_of(array), 2 * PATIENCE_S + 4 * self._finder.span_s
        self._stations = {
            node.name: Station(node, [each for each in clusters if each.node is node], array.band_hz, keep_s)
            for node in array.nodes
        }
        self._held: list[Event] = []  # until nothing can turn up that would show them to be echoes
        self._done_s = -math.inf
        self._count = 0
        self._watch = watch

    @property
    def air(self) -> Air:
        return self._finder.air

    @air.setter
    def air(self, air: Air) -> None:
        self._finder.air = air

    def health(self, node: str) -> list[MicrophoneHealth]:
        return self._stations[node].health.microphones()

    def feed(self, block: Block) -> Findings:
        """What has become certain with this block."""
        notices = self._stations[block.node].feed(block, self._clocks)
        reached = {station: station.heard_s for station in self._stations.values()}
        prompt = [station for station, time_s in reached.items() if time_s > max(reached.values()) - PATIENCE_S]
        judged_s = min((station.judged_s for station in prompt), default=-math.inf)
        findings = self._advance(judged_s, min((reached[station] for station in prompt), default=-math.inf))
        findings.notices += notices
        return findings

    def finish(self) -> Findings:
        """What is left when the streams have ended."""
        for station in self._stations.values():
            station.set_clock(self._clocks)
            station.finish()
        return self._advance(math.inf, math.inf)

    def _advance(self, judged_s: float, heard_s: float) -> Findings:
        stations = self._stations.values()
        for station in stations:
            for heard in station.take():
                if heard.time_s > self._done_s - self._finder.span_s:
                    self._finder.add(heard)
        ears = [ear for station in stations for ear in station.ears if ear.clock is not None]
        clipping = {station.node.name for station in stations if station.health.clipping}
        fresh, done_s = self._finder.advance(ears, clipping, judged_s, heard_s)
        self._done_s = max(self._done_s, done_s)
        self._held += fresh
        due = [event for event in self._held if event.last_s <= done_s]
        self._held = [event for event in self._held if event.last_s > done_s]
        findings, speed_m_s = Findings(), speed_of_sound(self.air)
        for event in sorted(due, key=lambda each: each.fix.solution.time_s if each.is_placed else math.inf):
            sighting = self._sighting(event, ears, speed_m_s) if event.is_placed else None
            if sighting is not None:
                call, state = self._tracker.add(sighting)
                findings.calls.append(placed(call, sighting.seen, state))
                self._count, event.is_given = self._count + 1, True
                if self._watch is not None:
                    self._watch(sighting, event)
            elif event.reason and not echoes.is_accounted_for(
                event, self._finder.events, self._finder.span_s, speed_m_s
            ):
                findings.unplaced.append(_unplaced(event))
                event.is_given = True
        return findings

    def _sighting(self, event: Event, ears: list[Ear], speed_m_s: float) -> Sighting | None:
        """None for an echo, and for a call that another of its sounds has placed better."""
        assert event.fix is not None
        others = [other for other in self._finder.events if other is not event]
        repeats = [other for other in others if other.fix and echoes.is_repeat(event, other, speed_m_s)]
        rivals = repeats + [other for other in others if event.is_doubtful and other.is_during(event.heard)]
        if any(other.is_placed and (other.is_given or other.outranks(event)) for other in rivals):
            event.is_echo = True
            return None
        clipped = {ear.cluster.name for ear in ears if self._clips(ear, event)}
        sighting = sighting_of(self._count + 1, event.fix, event.heard.sound, self.air, clipped)
        if not self._tracker.continues(sighting):
            if echoes.is_echo(event, [other for other in others if other not in repeats], speed_m_s):
                event.is_echo = True
            elif not event.fix.is_firm:
                event.reason = Reason.FEW
        return sighting if event.is_placed else None

    def _clips(self, ear: Ear, event: Event) -> bool:
        if not self._stations[ear.cluster.node.name].health.clipping or ear.cluster.name not in event.direct_s:
            return False
        shift_s = event.direct_s[ear.cluster.name] - event.heard.time_s
        return ear.is_clipped(event.heard.span_s[0] + shift_s, event.heard.span_s[1] + shift_s)


def _unplaced(event: Event) -> Unplaced:
    (start_s, end_s), contour = event.heard.span_s, event.heard.sound.contour
    return Unplaced(
        time_s=round((start_s + end_s) / 2, 7),
        node=event.heard.ear.cluster.node.name,
        reason=str(event.reason),
        duration_s=round(end_s - start_s, 5),
        peak_frequency_hz=round(float(contour.frequency_hz[contour.mean_square.argmax()])),
        snr_db=round(10 * math.log10(event.heard.sound.strength), 1),
    )
