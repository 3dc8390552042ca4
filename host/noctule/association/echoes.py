"""Tells calls from their echoes. An echo is later, weaker and from elsewhere, but none of these alone proves it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from noctule.detection.cluster_detector import ClusterDetector, TimedDetection
from noctule.detection.detections import Detection
from noctule.detection.known_call import KnownCallDetector
from noctule.detection.regions import RISE_ROWS, SWEEP_BINS
from noctule.detection.ridges import TONE_ROWS
from noctule.direction.arrival import Arrival
from noctule.dsp.template import Template
from noctule.position.fix import Fix
from noctule.tracking.tracker import FASTEST_M_S

ECHO_ROWS = 1000  # a call reverberates for this many rows of the spectrogram, which is 0.22 s for bats
SHADOW_DB_PER_ROW = 0.03  # the decay assumed for a call's reverberation (its "shadow"); slower than any real one
SHADOW_DB = 8.0  # a doubtful sound this far below a call before it is that call's echo
ECHO_SPANS = 2.5  # distinct echoes come within this many times the travel time across the array
DISTINCT_ROWS = 180  # or within this many rows (40 ms for bats), if that is longer
SAME_CALL = 0.6  # templates that are more similar than this are taken for the same call
FASTEST_BUZZ_HZ = 220.0
GREATEST_DUTY = 0.33  # a bat that sweeps is silent for most of the time, even in a buzz
LOUDER = 10.0  # the factor by which the spectrogram and the matched filter may differ on one sound's energy
CLEAR_SCORE = 3.0  # the score, for each microphone, of a peak 15 dB above its background
SHARP_M = 0.03  # a fix with a smaller error than this is unlikely to be consistent, or on a track, by chance
HINT_RATIO = 200.0  # power over the noise; a fainter sound with no position is not listed as a call
GAP_ROWS = 4  # between the parts of a call that a notch in its spectrum has broken
ALIKE_ROWS = 0.45  # rms by which the sweeps of a call and its echo differ in the spectrogram


@dataclass(eq=False)
class Sound:
    """One acoustic event, from its detection to its fix or the reason why it has none."""

    timed: TimedDetection
    template: Template
    seed: Arrival | None = None
    fix: Fix | None = None
    reason: str = ""
    direct_s: dict[str, float] = field(default_factory=dict)  # when the seed's middle passed each cluster
    last_s: float = 0.0  # the time of the last arrival that the fix used
    is_echo: bool = False  # also set for a second fix of the same call
    is_given: bool = False  # whether it has been reported, as a call with or without a position

    @property
    def is_placed(self) -> bool:
        return self.fix is not None and not self.reason and not self.is_echo

    @property
    def is_doubtful(self) -> bool:
        """With few microphones, or with faint peaks and no bearings, any set of echoes fits some position."""
        if self.fix is None or self.fix.solution.redundancy < 2:
            return True
        return not self.fix.solution.seen.present.any() and self.fix.score < CLEAR_SCORE * (len(self.fix.arrivals) - 1)

    def outranks(self, other: "Sound") -> bool:
        assert self.fix is not None and other.fix is not None
        return (self.fix.is_firm, self.fix.score) > (other.fix.is_firm, other.fix.score)

    @property
    def first_s(self) -> float:
        """When it reached the first cluster."""
        return min(self.direct_s.values()) + self.timed.onset_s - self.timed.time_s

    def passed_s(self, timed: TimedDetection, speed_m_s: float) -> float:
        """How long after this sound's direct arrival a detection came. If that is unknown, its upper bound."""
        cluster = timed.source.cluster
        if cluster.name in self.direct_s:
            return timed.time_s - self.direct_s[cluster.name]
        apart_m = math.dist(cluster.centre_m, self.timed.source.cluster.centre_m)
        return timed.time_s - self.timed.time_s + apart_m / speed_m_s

    def span_at_s(self, source: ClusterDetector) -> tuple[float, float]:
        """When its direct sound began and ended at a cluster; NaN if that is not known."""
        shift_s = self.direct_s.get(source.cluster.name, math.nan) - self.timed.time_s
        return self.timed.span_s[0] + shift_s, self.timed.span_s[1] + shift_s

    def is_during(self, timed: TimedDetection) -> bool:
        """Whether a detection falls within this sound's direct arrival at that cluster."""
        (start_s, end_s), slack_s = self.span_at_s(timed.source), GAP_ROWS * timed.detection.stft.hop_s
        return start_s - slack_s <= timed.time_s <= end_s + slack_s

    def is_as_loud(self, timed: TimedDetection) -> bool:
        """Whether this sound's arrival at a detection's cluster has enough energy to account for the detection."""
        assert self.fix is not None
        energy = {arrival.cluster.name: float(arrival.band_snr.sum()) for arrival in self.fix.arrivals}
        share = energy.get(timed.source.cluster.name, 0.0) / energy[self.timed.source.cluster.name]
        return timed.detection.strength < LOUDER * share * self.timed.detection.strength

    def shadow_db(self, timed: TimedDetection, speed_m_s: float) -> float:
        """How far a detection lies below the most that this sound's reverberation can be; -inf outside its time."""
        rows = self.passed_s(timed, speed_m_s) / timed.detection.stft.hop_s
        if not -(self.timed.time_s - self.timed.span_s[0]) / timed.detection.stft.hop_s - 2 < rows < ECHO_ROWS:
            return -math.inf
        return 10 * math.log10(self.timed.detection.strength / timed.detection.strength) - SHADOW_DB_PER_ROW * rows

    def can_echo(self, timed: TimedDetection, span_s: float, speed_m_s: float) -> bool:
        """Whether a detection is early enough to be a distinct echo. Sound crosses the array in `span_s`."""
        return self.passed_s(timed, speed_m_s) < max(ECHO_SPANS * span_s, DISTINCT_ROWS * timed.detection.stft.hop_s)

    def sweeps_like(self, timed: TimedDetection) -> bool:
        """Whether a detection has this sound's frequency contour. The test is quick and lenient."""
        frequency_hz, when_s, weight = timed.detection.passage
        own_hz, own_s, _ = self.timed.detection.passage
        shared = np.sqrt(weight) * (frequency_hz >= own_hz[0]) * (frequency_hz <= own_hz[-1])
        if shared.sum() < 0.7 * np.sqrt(weight).sum():
            return False
        apart_s, shared = when_s - np.interp(frequency_hz, own_hz, own_s), shared / shared.sum()
        return bool(shared @ (apart_s - shared @ apart_s) ** 2 < (ALIKE_ROWS * timed.detection.stft.hop_s) ** 2)


def is_image(sound: Sound, others: Sequence[Sound], speed_m_s: float) -> bool:
    """Whether a sound's fix is an image source of another call, or an object that scattered it."""
    believed = (other for other in others if other.is_placed and not (other.is_doubtful and sound.outranks(other)))
    return any(_is_image(sound, other, speed_m_s) for other in believed)


def is_same_call(one: Sound, other: Sound) -> bool:
    return one.template.similarity(other.template) > SAME_CALL


def is_reverberation(sound: Sound, others: Sequence[Sound], speed_m_s: float) -> bool:
    """Whether a doubtful fix is of a sound that lies within the reverberation of a louder, earlier one."""
    earlier = (other for other in others if other.first_s < sound.first_s and not other.is_during(sound.timed))
    return sound.is_doubtful and any(other.shadow_db(sound.timed, speed_m_s) > SHADOW_DB for other in earlier)


def is_accounted_for(sound: Sound, others: Sequence[Sound], span_s: float, speed_m_s: float) -> bool:
    """Whether a sound with no position is a part or an echo of another call. Sound crosses the array in `span_s`."""
    timed = sound.timed
    if not _is_like_a_call(sound):
        return True
    for other in others:
        if other is sound or not (other.is_given or other.is_placed):
            continue
        if sound.fix and other.fix and (is_repeat(sound, other) or _is_image(sound, other, speed_m_s)):
            return True
        shadow_db, turned = other.shadow_db(timed, speed_m_s), _has_turned(sound, other)
        distinct = shadow_db > -math.inf and other.can_echo(timed, span_s, speed_m_s)
        # Late reverberation is diffuse, so a clean sweep there must be fainter still to count as an echo.
        doubt_db = SHADOW_DB * (
            not distinct and sound.template.is_sweep and timed.detection.ridge.region.sweep_bins > 8
        )
        if turned is None and (other.is_during(timed) or shadow_db > SHADOW_DB + doubt_db):
            return True
        if not distinct:
            continue
        if turned is None:
            # Once the direct sound has passed a cluster, an equally loud and similar sound is the next call of a buzz.
            too_soon = other.passed_s(timed, speed_m_s) < _shortest_interval_s(other.timed.detection)
            elsewhere = timed.source.cluster.name not in other.direct_s
            if too_soon or ((shadow_db > SHADOW_DB / 2 or elsewhere) and other.sweeps_like(timed)):
                return True
        elif (
            shadow_db > 2 * SHADOW_DB
            or (not turned and other.is_during(timed))
            or (turned and (is_same_call(sound, other) or shadow_db > SHADOW_DB))
        ):
            return True
    return False


def _is_like_a_call(sound: Sound) -> bool:
    """Whether a sound is loud enough to be counted, and has a direction, a sweep or a tone to tell it from a rustle."""
    detection = sound.timed.detection
    if isinstance(sound.timed.source.detector, KnownCallDetector):
        return True
    if detection.ridge.prominence < HINT_RATIO:
        return False
    if sound.fix is not None or (sound.seed is not None and sound.seed.lobe is not None):
        return True
    frequency_hz = detection.contour.frequency_hz
    sweeps = (
        len(frequency_hz) >= RISE_ROWS and abs(frequency_hz[0] - frequency_hz[-1]) > SWEEP_BINS * detection.stft.bin_hz
    )
    return bool(sweeps or len(frequency_hz) >= TONE_ROWS / 2)


def _shortest_interval_s(detection: Detection) -> float:
    """The shortest time after which the same animal can call again."""
    rows = len(detection.ridge.region.ratio) + min(len(detection.ridge.after), TONE_ROWS) - RISE_ROWS / 2
    return max(rows * detection.stft.hop_s / GREATEST_DUTY, 1 / FASTEST_BUZZ_HZ)


def _has_turned(one: Sound, other: Sound) -> bool | None:
    """Whether two sounds at one board differ in direction by more than flight explains; None if that is unknown."""
    if not (one.seed and other.seed and one.seed.cluster is other.seed.cluster):
        return None
    if one.seed.lobe is None or other.seed.lobe is None:
        return None
    flown_rad = 0.05 + FASTEST_M_S / 2 * abs(one.seed.time_s - other.seed.time_s)
    return bool(np.linalg.norm(one.seed.lobe - other.seed.lobe) > flown_rad)


def is_repeat(one: Sound, other: Sound) -> bool:
    """Whether two fixes are of the same emission, as when two of its parts were followed up."""
    (start_s, end_s), (other_start_s, other_end_s) = one.span_at_s(one.timed.source), other.span_at_s(one.timed.source)
    rows = max(GAP_ROWS, *(len(each.timed.detection.ridge.region.ratio) * 2 // 3 for each in (one, other)))
    gap_s = rows * one.timed.detection.stft.hop_s
    return start_s - gap_s <= other_end_s and other_start_s - gap_s <= end_s and _is_same_place(one, other)


def _is_same_place(one: Sound, other: Sound) -> bool:
    """The delays are compared too, since scattered microphones leave a position free along their line of sight."""
    assert one.fix is not None and other.fix is not None
    own, others = one.fix.solution, other.fix.solution
    reach_m = 0.1 + 4 * math.hypot(own.sd_m, others.sd_m) + FASTEST_M_S * abs(own.time_s - others.time_s)
    if own.seen.present.any() and math.dist(own.position_m, others.position_m) > reach_m:
        return False
    lags_s = [time_s - other.direct_s[name] for name, time_s in one.direct_s.items() if name in other.direct_s] or [0.0]
    between_s = abs(lags_s[0]) + abs(one.template.coupling_s - other.template.coupling_s)
    flown_s = 2 * FASTEST_M_S / one.fix.solution.seen.speed_m_s * between_s
    blur_s = 2 / min(one.template.bandwidth_hz, other.template.bandwidth_hz)
    return max(lags_s) - min(lags_s) < one.timed.detection.stft.hop_s + flown_s + blur_s


def is_shred(sound: Sound, others: Sequence[Sound], speed_m_s: float) -> bool:
    """Whether a doubtful fix is a fragment of a louder, wider call. Its covariance would pass the tracker's gate."""
    return sound.is_doubtful and any(
        other.is_placed
        and other.shadow_db(sound.timed, speed_m_s) > SHADOW_DB
        and 3 * sound.template.bandwidth_hz < other.template.bandwidth_hz
        for other in others
    )


def _is_image(echo: Sound, call: Sound, speed_m_s: float) -> bool:
    """Whether a fix could be a call's image source, which emits with it, or an object that scatters it later."""
    assert echo.fix is not None and call.fix is not None
    apart_m = math.dist(echo.fix.solution.position_m, call.fix.solution.position_m)
    (start_s, end_s), (call_start_s, call_end_s) = _emission_s(echo), _emission_s(call)
    sd_m = math.hypot(echo.fix.solution.sd_m, call.fix.solution.sd_m)
    slack_s = 2 * sd_m / speed_m_s + call.timed.detection.stft.hop_s
    if end_s < call_start_s - slack_s or start_s > call_end_s + apart_m / speed_m_s + slack_s:
        return False
    # No echo arrives before the direct sound. For an image source, path lengths test that more exactly than onsets.
    centres_m = echo.fix.solution.seen.centres_m
    longer_m = np.linalg.norm(centres_m - echo.fix.solution.position_m, axis=1)
    longer_s = (longer_m - np.linalg.norm(centres_m - call.fix.solution.position_m, axis=1)) / speed_m_s
    later_s = longer_s + start_s - call_start_s
    weaker_db = 10 * math.log10(call.timed.detection.strength / echo.timed.detection.strength)
    is_later = later_s.min() > -2 * slack_s and later_s.mean() > slack_s
    if start_s > call_end_s:
        return bool(is_later and weaker_db > SHADOW_DB / (1 if echo.fix.solution.sd_m < SHARP_M else 3))
    # An echo can be louder than the direct sound only off a wall at which the beam points.
    is_mirrored = longer_s.min() > -slack_s / 2 and longer_s.mean() > 0
    return bool((is_later or is_mirrored) and (weaker_db > SHADOW_DB / 2 or call.sweeps_like(echo.timed)))


def _emission_s(sound: Sound) -> tuple[float, float]:
    assert sound.fix is not None
    (start_s, end_s), shift_s = sound.timed.span_s, sound.fix.solution.time_s - sound.timed.time_s
    return start_s + shift_s, end_s + shift_s
