"""The calls that can still explain other sounds: as their direct sound, their echo, or the same animal's next call."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from noctule.association.fixes import Fix, seen_motion
from noctule.association.sounds import Sound
from noctule.cage.clusters import Cluster
from noctule.dsp.template import Likeness
from noctule.results.findings import Kind
from noctule.tracking import motion
from noctule.tracking.motion import Motion
from noctule.tracking.rhythm import LONGEST_SILENCE_S, updated_interval_s
from noctule.types import Floats

TYPICAL_RANGE_M = 4.0  # of a call that has no position
UNMEASURED_DB, UNMEASURED_SCALE_DB = -15.0, 10.0  # the level at another cluster, relative to the seed's
MEASURED_SCALE_DB = 3.0
LEAST_DOUBT, GREATEST_DOUBT = 0.002, 0.03  # that the call which was taken for an animal's next was another's
LONGER = 1.5  # than a call, for a sound in another band to show more of it
LONG_TONE_S = 0.012  # longer than a harmonic of a sweep with its echoes
OTHER_BAND = 0.5  # the overlap of two spectra, below which one is not just the other's reverberation


@dataclass(eq=False)
class RecentCall:
    sound: Sound  # by which it was timed
    body: Sound  # which shows most of it; the same, unless only a part of a long call could be timed
    fix: Fix | None
    reason: str  # why it has no position
    first_s: float  # when it began, counted from the time zero of its template
    start_s: Floats  # (C,) of its direct sound at each cluster
    slack_s: Floats  # (C,) how far that may be off
    gain_db: Floats  # (C,) its level there, relative to the body's
    gain_scale_db: Floats  # (C,)
    range_m: float  # from the seed's cluster
    failures: int  # seeds from which no fix was found; zero once there is one
    interval_s: float = math.nan  # typical of its animal
    motion: Motion | None = None  # of its animal, as last known
    successor: "RecentCall | None" = None  # the animal's next call
    doubt: float = 1.0  # the probability that `successor` is another animal's
    time_s: float | None = None  # of its row in the table, once it has been given out

    @property
    def kind(self) -> Kind:
        return Kind.UNPLACED if self.fix is None or self.reason else Kind.PLACED

    @property
    def rank(self) -> tuple[bool, float]:
        """Of two seeds of one call, the higher stands for it."""
        return self.fix is not None, self.level_db

    @property
    def level_db(self) -> float:
        return max(self.sound.level_db, self.body.level_db)

    @property
    def duration_s(self) -> float:
        return self.body.end_s - self.body.start_s

    @property
    def last_s(self) -> float:
        """When its direct sound can last have ended at a cluster."""
        return float((self.start_s + self.slack_s).max()) + self.duration_s


def band_overlap(shares: Floats, others: Floats) -> Floats:
    """From 0 to 1, between spectra (..., F) and (K, F)."""
    return np.asarray(np.square(np.sqrt(shares) @ np.sqrt(others).T))


def shows_more(part: Sound, overlap: Floats, duration_s: Floats | float, level_db: Floats | float) -> Floats:
    """Whether a part of a call is a tone that outlasts the sound by which the call was timed, and is about as loud."""
    is_tone = part.end_s - part.start_s > LONG_TONE_S and not part.detection.ridge.regions[0].falls
    is_loud = part.level_db > level_db + UNMEASURED_DB
    return np.asarray(is_tone & is_loud & (overlap < OTHER_BAND) & (part.end_s - part.start_s > LONGER * duration_s))


class CallTable:
    """K recent calls as arrays, so that many sounds are compared with them at once."""

    def __init__(self, calls: list[RecentCall], clusters: int, frequencies: int) -> None:
        self.calls, never_s = calls, np.full(clusters, np.inf)
        each = [
            (c.start_s, c.slack_s, c.gain_db, c.gain_scale_db, c.successor.start_s if c.successor else never_s)
            for c in calls
        ]
        self.by_cluster: Floats = np.array(each).reshape(-1, 5, clusters).transpose(1, 2, 0)  # (5, C, K)
        self.spectrum_db: Floats = np.array([c.body.all_harmonics_db for c in calls]).reshape(-1, frequencies)
        self.shares: Floats = np.array([c.body.shares for c in calls]).reshape(-1, frequencies)
        scalars = np.array([(c.duration_s, c.range_m, c.interval_s, c.failures, c.level_db) for c in calls])
        self.duration_s, self.range_m, self.interval_s, self.failures, self.level_db = scalars.reshape(-1, 5).T
        self.doubt: Floats = np.array([c.doubt for c in calls])


class RecentCalls:
    """In the order in which they were found. Each change makes a new `table`."""

    def __init__(self, clusters: Sequence[Cluster], frequencies: int, speed_m_s: float) -> None:
        self._index = {cluster.name: index for index, cluster in enumerate(clusters)}
        self._centres_m = np.array([cluster.centre_m for cluster in clusters])
        self._position_sd_m = np.array([cluster.position_sd_m for cluster in clusters])
        self._apart_m = np.linalg.norm(self._centres_m[:, None] - self._centres_m, axis=2)
        self._frequencies, self._speed_m_s = frequencies, speed_m_s
        self.reach_s: Floats = self._apart_m.max(axis=1) / speed_m_s  # (C,) from each cluster to the farthest
        self._set([])

    def index_of(self, sound: Sound) -> int:
        """Of the cluster that heard it."""
        return self._index[sound.source.cluster.name]

    def span_s(self, call: RecentCall, cluster: Cluster) -> tuple[float, float]:
        """When a call's direct sound began and ended at a cluster."""
        start_s = float(call.start_s[self._index[cluster.name]])
        return start_s, start_s + call.duration_s

    def insert(
        self, place: int, sound: Sound, fix: Fix | None, reason: str, parts: Sequence[Sound], before: RecentCall | None
    ) -> RecentCall:
        """Add a call whose animal made the call `before`, if that is known."""
        call = self._call_of(sound, fix, reason)
        for part in parts if fix else ():
            self._adopt(call, part)
        if before is not None:
            call.interval_s = updated_interval_s(
                before.interval_s, sound.start_s - before.start_s[self.index_of(sound)]
            )
            call.motion, successor, before.successor = before.motion, before.successor, call
            if successor is not None and successor.start_s.min() > call.start_s.min():
                call.successor = successor
        if call.motion is None and fix is not None:
            call.motion = motion.begin(seen_motion(fix.solution))
        self._set([*self.table.calls[:place], call, *self.table.calls[place:]])
        return call

    def remove(self, call: RecentCall) -> None:
        for other in self.table.calls:
            other.successor = call.successor if other.successor is call else other.successor
        self._set([other for other in self.table.calls if other is not call])

    def note_doubt(self, call: RecentCall, doubt: float) -> None:
        call.doubt = min(max(doubt, LEAST_DOUBT), GREATEST_DOUBT)
        self.table.doubt[self.table.calls.index(call)] = call.doubt

    def note_retry(self, call: RecentCall, part: Sound | None) -> None:
        """Another sound of a call has been examined, and gave no better fix. If it surely is one, it is `part`."""
        if call.fix is None:
            call.failures += 1
        elif part is not None:
            self._adopt(call, part)
        self._set(self.table.calls)

    def forget(self, before_s: float) -> None:
        """Drop the calls that ended before a time, but for each animal's last while it may still call again."""
        kept = [
            call
            for call in self.table.calls
            if call.body.end_s
            > before_s - (LONGEST_SILENCE_S if call.successor is None or call.successor.time_s is None else 0)
        ]
        if len(kept) < len(self.table.calls):
            self._set(kept)

    def is_alone(self, call: RecentCall) -> bool:
        """Whether its animal has called before, and no other has lately."""
        since_s = call.body.start_s - 4 * call.interval_s
        others = (other for other in self.table.calls if other.successor is None and other is not call)
        return not math.isnan(since_s) and not any(other.fix and other.body.start_s > since_s for other in others)

    def claimed(self, sound: Sound) -> dict[str, Floats]:
        """For each cluster: when the sound's template would match each placed call's direct sound, and how well."""
        near_s, hop_s = 3 * self.reach_s.max(), sound.detection.stft.hop_s
        calls = [call for call in self.table.calls if call.fix and abs(call.sound.time_s - sound.time_s) < near_s]
        claims = np.zeros((len(self._index), len(calls), 3))
        for index, call in enumerate(calls):
            start_s = call.start_s + sound.time_s - (sound.start_s + sound.end_s) / 2
            claims[:, index, :2] = start_s[:, None] + np.array([1, 5]) / 6 * call.duration_s + [-hop_s, hop_s]
            likeness = sound.likeness.get(call.sound, Likeness())
            claims[:, index, 2] = likeness.shared * likeness.correlation
        return dict(zip(self._index, claims, strict=True))

    def _set(self, calls: list[RecentCall]) -> None:
        self.table = CallTable(calls, len(self._index), self._frequencies)

    def _call_of(self, sound: Sound, fix: Fix | None, reason: str) -> RecentCall:
        own, count = self.index_of(sound), len(self._index)
        start_s, slack_m, range_m = np.full(count, sound.start_s), self._apart_m[own], TYPICAL_RANGE_M
        gain_db, scale_db = np.full(count, UNMEASURED_DB), np.full(count, UNMEASURED_SCALE_DB)
        gain_db[own], scale_db[own] = 0.0, MEASURED_SCALE_DB
        if fix is not None:
            ranges_m = np.linalg.norm(self._centres_m - fix.solution.position_m, axis=1)
            start_s, range_m = start_s + (ranges_m - ranges_m[own]) / self._speed_m_s, float(ranges_m[own])
            slack_m, seed = np.minimum(slack_m, 2 * fix.solution.sd_m + 3 * self._position_sd_m), fix.arrivals[0]
            for arrival in fix.arrivals + fix.strays:
                index = self._index[arrival.cluster.name]
                start_s[index], slack_m[index] = sound.start_s + arrival.time_s - seed.time_s, 0.0
                gain_db[index], scale_db[index] = arrival.level_db - seed.level_db, MEASURED_SCALE_DB
        first_s, slack_s = sound.start_s - sound.time_s, slack_m / self._speed_m_s
        return RecentCall(
            sound, sound, fix, reason, first_s, start_s, slack_s, gain_db, scale_db, range_m, int(fix is None)
        )

    def _adopt(self, call: RecentCall, part: Sound) -> None:
        """Take another sound of the call for its body, if that shows more of it."""
        if shows_more(part, band_overlap(part.shares, call.body.shares), call.duration_s, call.level_db):
            own = self.index_of(part)
            earlier_s = call.start_s[own] - part.start_s
            call.body, call.first_s, call.start_s = part, call.first_s - earlier_s, call.start_s - earlier_s
            call.gain_db, call.gain_scale_db = (
                call.gain_db - call.gain_db[own],
                np.full(len(self._index), UNMEASURED_SCALE_DB),
            )
