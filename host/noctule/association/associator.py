"""Works through the detections of all clusters, and gives each its most likely explanation."""

import math
from bisect import bisect_right, insort
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from noctule.association.evidence import Odds
from noctule.association.examiner import Assessment, Examiner
from noctule.association.explanations import WORTH_MEASURING, Rates, rates_of
from noctule.association.recent_calls import RecentCall, RecentCalls
from noctule.association.room import Room
from noctule.association.sounds import Sound
from noctule.association.uncovering import sounds_under
from noctule.cage.array import Array
from noctule.cage.clusters import clusters_of
from noctule.detection.cluster_detector import ClusterDetector, TimedDetection
from noctule.detection.method import Method
from noctule.dsp.stft import BAT_BAND_HZ
from noctule.results.findings import Kind

FREQUENCIES = 96  # on which spectra are compared: two for each bin of the spectrogram
CLIPPED_DB = 20.0  # taken from a sound's level when seeds are chosen: a clipped call is a poor template
HORIZON_SPANS = 0.6  # how long after a first sound a louder one is awaited, in times across the array
LEAST_HORIZON_S = 0.012  # and at least, since a faint sweep may lead a tone by so much
TEMPLATE_ROWS = 20  # of sound that must follow the last possible arrival


@dataclass(frozen=True, eq=False)
class Verdict:
    sound: Sound
    kind: Kind
    call: RecentCall | None  # that it belongs to, or echoes
    margin: float  # the natural logarithm of the odds against all other kinds


class Associator:
    """The loudest sound that may be a new call is examined first, and then explains the weaker ones around it.

    No verdict is final until every cluster has had time to hear the call. Until then a sound that was taken for a call
    can still turn out to be the echo of a weaker one, or a part of a longer one.
    """

    def __init__(self, array: Array, method: Method) -> None:
        self.examiner = Examiner(array, method)
        self.calls = RecentCalls(clusters_of(array), FREQUENCIES, self.examiner.medium.speed_m_s)
        self.span_s = float(self.calls.reach_s.max())  # that sound takes to cross the array
        self.done_s = -math.inf  # every sound that begins before this has been examined or passed over
        self._horizon_s = max(HORIZON_SPANS * self.span_s, LEAST_HORIZON_S)
        self._frequency_hz = np.linspace(*(array.band_hz or BAT_BAND_HZ), FREQUENCIES)
        self._room = Room(array.air, self._frequency_hz, self.span_s)
        self._pending: list[Sound] = []  # in the order of their starts
        self._passed: list[Sound] = []  # no new calls, but which call they belong to is still open
        self._held: dict[RecentCall, Assessment] = {}  # the calls that have not been given out
        self._rated: tuple[object, Rates | None, dict[Sound, int]] = None, None, {}  # kept until the calls change

    def add(self, timed: TimedDetection) -> None:
        sound = Sound(*timed, self._frequency_hz)
        if sound.time_s > self.done_s - self.span_s:
            insort(self._pending, sound, key=_start)
        else:
            self._passed.append(sound)

    def advance(self, sources: Sequence[ClusterDetector], judged_s: float, received_s: float) -> Iterator[Verdict]:
        """The verdicts that are final, once all detections before `judged_s` and the samples to `received_s` are in."""
        while True:
            seed = self._next_seed(judged_s, received_s)
            self.done_s = max(self.done_s, min(self._pending[0].start_s, judged_s) if self._pending else judged_s)
            yield from self._give_calls()
            if seed is None:
                break
            self._pending.remove(seed)
            self._examine(seed, sources)
        yield from self._give_others()
        self.calls.forget(min([self.done_s, *map(_start, self._passed)]) - self._room.echoing_s - self.span_s)

    def _next_seed(self, judged_s: float, received_s: float) -> Sound | None:
        """The loudest sound that may be a new call, near the first such. Those before the first are passed over."""
        pending = self._pending
        while pending and pending[0].start_s <= judged_s:
            until_s = pending[0].end_s + 4 * self._horizon_s
            near = pending[: bisect_right(pending, min(until_s, judged_s), key=_start)]
            rates, rows = self._rates(near)
            worth = [
                sound for sound, promise in zip(near, rates.promise[rows], strict=True) if promise > WORTH_MEASURING
            ]
            count = near.index(worth[0]) if worth else len(near)
            self._passed += near[:count]
            del pending[:count]
            if not worth or (count and worth[0].end_s + self._horizon_s > until_s):
                continue
            # The first cluster to hear a call is seldom the one that hears it best.
            horizon_s = max(worth[0].start_s + self._horizon_s, worth[0].end_s)
            rivals = (sound for sound in worth if sound.start_s <= horizon_s)
            seed = max(rivals, key=lambda sound: sound.prominence_db - CLIPPED_DB * sound.source.clips)
            needed_s = self.calls.reach_s[self.calls.index_of(seed)] + TEMPLATE_ROWS * seed.detection.stft.hop_s
            return seed if horizon_s <= judged_s and seed.time_s + needed_s <= received_s else None
        return None

    def _rates(self, sounds: Sequence[Sound]) -> tuple[Rates, list[int]]:
        """Rates that cover the sounds, and the row of each."""
        table, rates, rows = self._rated
        if rates is None or table is not self.calls.table or not all(sound in rows for sound in sounds):
            rates = rates_of(sounds, [self.calls.index_of(sound) for sound in sounds], self.calls.table, self._room)
            self._rated = _, _, rows = self.calls.table, rates, {sound: row for row, sound in enumerate(sounds)}
        return rates, [rows[sound] for sound in sounds]

    def _odds(self, sound: Sound) -> Odds:
        rates, [row] = self._rates([sound])
        return Odds.of(rates, row, self.calls.table.calls)

    def _examine(self, sound: Sound, sources: Sequence[ClusterDetector]) -> None:
        odds = self._odds(sound)
        assessment = self.examiner.examine(sound, odds, sources, partial(self.calls.claimed, sound))
        final = assessment.odds
        if sound.seed is not None and final.call_odds > 1:
            call = self._hold(sound, assessment, len(self.calls.table.calls))
            for under in sounds_under(call, self.calls, sources):
                insort(self._pending, under, key=_start)
            return
        self._passed.append(sound)
        if (final.retry * final.direct).any():
            call = final.calls[index := int((final.retry * final.direct).argmax())]
            is_part = call in self._held and final.direct[index] > final.echo.sum() + final.clutter
            self.calls.note_retry(call, sound if is_part else None)

    def _hold(self, sound: Sound, assessment: Assessment, place: int) -> RecentCall:
        odds = assessment.odds
        before = odds.calls[int(odds.next.argmax())] if odds.next.max(initial=0) > odds.new else None
        call = self.calls.insert(place, sound, assessment.fix, assessment.reason, assessment.parts, before)
        if before is not None:
            self.calls.note_doubt(before, 1 - float(odds.next.max()) / odds.call)
        self._held[call] = assessment
        return call

    def _give_calls(self) -> Iterator[Verdict]:
        due = [call for call in self._held if call.last_s <= self.done_s]
        for held in sorted(due, key=lambda each: each.fix.solution.time_s if each.fix else math.inf):
            sound, call = held.sound, self._revised(held)
            if call is None:
                self._passed.append(sound)
                continue
            assessment = self._held.pop(call)
            self.examiner.learn(sound, assessment)
            self._room.add_hearings(len(self.calls.reach_s))
            yield Verdict(sound, call.kind, call, _margin(assessment.odds.call_odds))
            sound.likeness.clear()

    def _revised(self, call: RecentCall) -> RecentCall | None:
        """Judge a call again if others have been found around it since. The result is None if it is no call."""
        sound, place = call.sound, self.calls.table.calls.index(call)
        later = self.calls.table.calls[place + 1 :]
        if not any(other.body.start_s < call.body.end_s + self.span_s for other in later):
            return call
        del self._held[call]
        self.calls.remove(call)
        odds = self._odds(sound)
        odds.direct[[other in later and other.rank <= call.rank for other in odds.calls]] = 0
        assessment = self.examiner.reassess(sound, odds)
        if assessment.odds.call_odds <= 1:
            return None
        parts = [call.body, *assessment.parts]
        revised = self._hold(sound, Assessment(assessment.odds, assessment.fix, assessment.reason, parts), place)
        revised.successor = call.successor
        return revised

    def _give_others(self) -> Iterator[Verdict]:
        # What was left of a call, and proved to be no other, is part of a sound that is listed already.
        passed = [sound for sound in self._passed if sound.cancelled_db is None]
        due = [sound for sound in passed if sound.end_s + 2 * self.span_s <= self.done_s]
        self._passed = [sound for sound in passed if sound.end_s + 2 * self.span_s > self.done_s]
        if not due:
            return
        (rates, rows), calls = self._rates(due), self.calls.table.calls
        for sound, row in zip(due, rows, strict=True):
            odds = self.examiner.reassess(sound, Odds.of(rates, row, calls)).odds
            by_kind = [odds.clutter, float(odds.direct.sum()), float(odds.echo.sum())]
            best = by_kind.index(max(by_kind))
            margin = _margin(by_kind[best] / (sum(by_kind) - by_kind[best] + odds.call + 1e-300))
            if best == 0:
                self._room.add_clutter(sound.time_s, sound.shares, len(self.calls.reach_s))
                yield Verdict(sound, Kind.CLUTTER, None, margin)
            elif (call := odds.calls[int((odds.direct if best == 1 else odds.echo).argmax())]) in self._held:
                self._passed.append(sound)
            elif best == 1:
                yield Verdict(sound, call.kind, call, margin)
            else:
                own = row, calls.index(call)
                self._room.add_echo(float(rates.echo_delay_s[own]), float(rates.echo_excess_db[own]))
                yield Verdict(sound, Kind.ECHO, call, margin)


def _start(sound: Sound) -> float:
    return sound.start_s


def _margin(odds: float) -> float:
    return math.log(min(max(odds, 1e-40), 1e40))
