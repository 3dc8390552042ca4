"""The pipeline itself: blocks in, calls out. Live streams and recordings both go through it."""

import math
from collections.abc import Callable

from noctule.blocks import Block, Clocks
from noctule.cage.air import Air, speed_of_sound
from noctule.cage.array import Array
from noctule.cage.clusters import clusters_of
from noctule.errors import InputError
from noctule.measures.call import sighting_of
from noctule.pipeline import echoes
from noctule.pipeline.ear import Ear
from noctule.pipeline.echoes import Event
from noctule.pipeline.finder import Finder
from noctule.pipeline.health import MicrophoneHealth
from noctule.pipeline.method import Method
from noctule.pipeline.station import Station
from noctule.results import Findings, Reason, Unplaced
from noctule.tracking.tracker import Sighting, Tracker, placed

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
        watch: Callable[[Sighting, Event], None] | None = None,
        watch_unplaced: Callable[[Unplaced, Event], None] | None = None,
    ) -> None:
        method, clusters = method or Method(), clusters_of(array)
        if len(clusters) > MOST_CLUSTERS:
            cause = f"it has {len(clusters)} boards and single microphones, and {MOST_CLUSTERS} is the limit"
            raise InputError("the array", cause, "Locate with those nearest to the animals")
        self._clocks, self._tracker = clocks, Tracker()
        self._finder = Finder(array, self._tracker)
        self._stations = {
            node.name: Station(node, [each for each in clusters if each.node is node], array.band_hz, method)
            for node in array.nodes
        }
        self._learns_delays = method.learns_delays
        self._watch, self._watch_unplaced = watch, watch_unplaced
        self._last_fed_s: dict[Station, float] = {}  # how far the foremost node was when each last sent something
        self._held: list[Event] = []  # until nothing can turn up that would show them to be echoes
        self._first_s, self._done_s = math.inf, -math.inf
        self._count = 0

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
        fed = self._stations[block.node]
        lead_s = min(max(fed.heard_s - self._done_s, 0.0), LONGEST_LAG_S) if fed.clock else 0.0
        notices = fed.feed(block, self._clocks, PATIENCE_S + 4 * self._finder.span_s + lead_s)
        self._take(fed)
        self._last_fed_s[fed] = foremost_s = max(station.heard_s for station in self._stations.values())
        awaited = [
            station
            for station, then_s in self._last_fed_s.items()
            if then_s > foremost_s - PATIENCE_S and station.heard_s > foremost_s - LONGEST_LAG_S
        ]
        findings = Findings()
        self._first_s = min(self._first_s, foremost_s if awaited else math.inf)
        if awaited and (len(awaited) == len(self._stations) or foremost_s > self._first_s + PATIENCE_S):
            findings = self._advance(min(each.judged_s for each in awaited), min(each.heard_s for each in awaited))
        findings.notices += notices
        return findings

    def finish(self) -> Findings:
        """What is left when the streams have ended."""
        for station in self._stations.values():
            station.finish(self._clocks)
            self._take(station)
        return self._advance(math.inf, math.inf)

    def _take(self, station: Station) -> None:
        for heard in station.take():
            if heard.time_s > self._done_s - self._finder.span_s:
                self._finder.add(heard)

    def _advance(self, judged_s: float, heard_s: float) -> Findings:
        findings, speed_m_s = Findings(), speed_of_sound(self.air)
        ears = [ear for station in self._stations.values() if station.clock for ear in station.ears]
        while True:
            event, done_s = self._finder.step(ears, judged_s, heard_s)
            self._done_s = max(self._done_s, done_s)
            self._held += [event] if event else []
            due = [each for each in self._held if each.last_s <= done_s]
            self._held = [each for each in self._held if each.last_s > done_s]
            for each in sorted(due, key=lambda e: e.fix.solution.time_s if e.fix and e.is_placed else math.inf):
                self._give(each, ears, speed_m_s, findings)
            if event is None:
                return findings

    def _give(self, event: Event, ears: list[Ear], speed_m_s: float, findings: Findings) -> None:
        sighting = self._sighting(event, ears, speed_m_s) if event.is_placed else None
        if sighting is not None:
            call, state = self._tracker.add(sighting)
            findings.calls.append(placed(call, sighting.seen, state))
            self._count, event.is_given = self._count + 1, True
            if self._learns_delays and event.fix:
                self._finder.delays.learn(event.fix.arrivals, event.fix.solution)
            if self._watch is not None:
                self._watch(sighting, event)
        elif event.reason and not echoes.is_accounted_for(event, self._finder.events, self._finder.span_s, speed_m_s):
            findings.unplaced.append(_unplaced(event))
            event.is_given = True
            if self._watch_unplaced is not None:
                self._watch_unplaced(findings.unplaced[-1], event)

    def _sighting(self, event: Event, ears: list[Ear], speed_m_s: float) -> Sighting | None:
        """None for an echo, and for a call that another of its sounds has placed better."""
        assert event.fix is not None
        others = [other for other in self._finder.events if other is not event]
        repeats = [other for other in others if other.fix and echoes.is_repeat(event, other)]
        rivals = repeats + [other for other in others if event.is_doubtful and other.is_during(event.heard)]
        beaten = any(other.is_placed and (other.is_given or other.outranks(event)) for other in rivals)
        if beaten or echoes.is_shred(event, others, speed_m_s):
            event.is_echo = True
            return None
        clipped = {ear.cluster.name for ear in ears if ear.clips and ear.is_clipped(*event.span_at_s(ear))}
        sighting = sighting_of(self._count + 1, event.fix, event.heard.sound, self.air, clipped)
        others, on_track = [other for other in others if other not in repeats], self._tracker.continues(sighting)
        if not (on_track and event.fix.solution.sd_m < echoes.SHARP_M):
            suspects = [
                other for other in others if not (on_track and event.fix.is_firm) or echoes.is_same_call(event, other)
            ]
            event.is_echo = echoes.is_image(event, suspects, speed_m_s)
        if not (on_track and (event.fix.is_firm or event.fix.solution.sd_m < echoes.SHARP_M)) and not event.is_echo:
            if echoes.is_reverberation(event, others, speed_m_s):
                event.is_echo = True
            elif not event.fix.is_firm:
                event.reason = Reason.FEW
            elif "poor_fit" in sighting.call.flags and self._tracker.passes_near(sighting):
                event.reason = Reason.DISAGREE  # an animal that is tracked, heard partly by way of an echo
        return sighting if event.is_placed else None


def _unplaced(event: Event) -> Unplaced:
    (start_s, end_s), contour = event.heard.span_s, event.heard.sound.contour
    return Unplaced(
        time_s=round((start_s + end_s) / 2, 7),
        node=event.heard.ear.cluster.node.name,
        reason=str(event.reason),
        duration_s=round(max(end_s - start_s, event.heard.sound.scale.hop_s), 5),
        peak_frequency_hz=round(float(contour.frequency_hz[contour.mean_square.argmax()])),
        snr_db=round(10 * math.log10(event.heard.sound.strength + event.heard.sound.outline.tone_ratio), 1),
    )
