"""Tells calls from their echoes. An echo is later, weaker and elsewhere; no one of these is enough."""

import math
from dataclasses import dataclass, field

import numpy as np

from noctule.detection.template import Template
from noctule.pipeline.station import Heard
from noctule.position.search import Fix

ECHO_ROWS = 1000  # of the spectrogram, for which a call reverberates: 0.22 s for bats
SHADOW_DB_PER_ROW = 0.03  # slower than any reverberation dies away
ALIKE_ROWS = 0.45  # rms by which the sweeps of a call and its echo differ in the spectrogram


@dataclass(eq=False)
class Event:
    """A sound that was followed up, with what came of it."""

    heard: Heard
    template: Template
    fix: Fix | None = None
    reason: str = ""
    direct_s: dict[str, float] = field(default_factory=dict)  # when the seed's middle passed each cluster
    last_s: float = 0.0  # and the last of those that were used

    def passed_s(self, heard: Heard, speed_m_s: float) -> float:
        """How long after this event's direct sound a sound came; where that is not known, the longest it can be."""
        cluster = heard.ear.cluster
        if cluster.name in self.direct_s:
            return heard.time_s - self.direct_s[cluster.name]
        return (
            heard.time_s - self.heard.time_s + math.dist(cluster.centre_m, self.heard.ear.cluster.centre_m) / speed_m_s
        )

    def is_during(self, heard: Heard) -> bool:
        """Whether a sound lies within this event's direct sound."""
        direct_s = self.direct_s.get(heard.ear.cluster.name)
        if direct_s is None:
            return False
        (start_s, end_s), slack_s = self.heard.span_s, 2 * heard.sound.scale.hop_s
        return start_s - slack_s <= heard.time_s - direct_s + self.heard.time_s <= end_s + slack_s

    def shadow_db(self, heard: Heard, speed_m_s: float) -> float:
        """How far a sound lies below what this event's reverberation could at most be; negative if before it."""
        rows = self.passed_s(heard, speed_m_s) / heard.sound.scale.hop_s
        if not -(self.heard.time_s - self.heard.span_s[0]) / heard.sound.scale.hop_s - 2 < rows < ECHO_ROWS:
            return -math.inf
        return 10 * math.log10(self.heard.sound.strength / heard.sound.strength) - SHADOW_DB_PER_ROW * rows

    def sweeps_like(self, heard: Heard) -> bool:
        """Whether a sound has this event's course in the spectrogram: a quick and lenient test."""
        frequency_hz, when_s, weight = heard.sound.passage
        own_hz, own_s, _ = self.heard.sound.passage
        shared = np.sqrt(weight) * (frequency_hz >= own_hz[0]) * (frequency_hz <= own_hz[-1])
        if shared.sum() < 0.7 * np.sqrt(weight).sum():
            return False
        apart_s, shared = when_s - np.interp(frequency_hz, own_hz, own_s), shared / shared.sum()
        return bool(shared @ (apart_s - shared @ apart_s) ** 2 < (ALIKE_ROWS * heard.sound.scale.hop_s) ** 2)


def is_repeat(one: Event, other: Event, speed_m_s: float) -> bool:
    """Whether two fixes are of the same emission, as when two of its parts were followed up."""
    assert one.fix is not None and other.fix is not None
    (start_s, end_s), (other_start_s, other_end_s) = _emission_s(one), _emission_s(other)
    sd_m = math.hypot(one.fix.solution.sd_m, other.fix.solution.sd_m)
    near_m = 3 * sd_m + 0.1 + 10 * abs(one.fix.solution.time_s - other.fix.solution.time_s)
    near_m += 2 * speed_m_s / min(one.template.bandwidth_hz, other.template.bandwidth_hz)
    slack_s = one.heard.sound.scale.hop_s
    apart_m = math.dist(one.fix.solution.position_m, other.fix.solution.position_m)
    return start_s - slack_s <= other_end_s and other_start_s - slack_s <= end_s and apart_m < near_m


def is_image(echo: Event, call: Event, speed_m_s: float) -> bool:
    """Whether a fix could be another's mirror image, which sounds with it, or a thing that its sound has reached."""
    assert echo.fix is not None and call.fix is not None
    apart_m = math.dist(echo.fix.solution.position_m, call.fix.solution.position_m)
    (start_s, end_s), (call_start_s, call_end_s) = _emission_s(echo), _emission_s(call)
    slack_s = 2 * math.hypot(echo.fix.solution.sd_m, call.fix.solution.sd_m) / speed_m_s + call.heard.sound.scale.hop_s
    if end_s < call_start_s - slack_s or start_s > call_end_s + apart_m / speed_m_s + slack_s:
        return False
    # The two may have been timed by different parts of the call, so the paths are compared, not the arrivals.
    lag_s = max(0.0, echo.fix.solution.time_s - call.fix.solution.time_s - call.heard.span_s[1] + call.heard.span_s[0])
    if start_s > call_end_s - (call_end_s - call_start_s) / 2:
        lag_s = max(lag_s, start_s - call_start_s)
    centres_m = echo.fix.solution.seen.centres_m
    longer_m = np.linalg.norm(centres_m - echo.fix.solution.position_m, axis=1)
    longer_m -= np.linalg.norm(centres_m - call.fix.solution.position_m, axis=1)
    return bool(longer_m.min() / speed_m_s + lag_s > -slack_s / 2 and longer_m.mean() / speed_m_s + lag_s > 0)


def _emission_s(event: Event) -> tuple[float, float]:
    assert event.fix is not None
    (start_s, end_s), shift_s = event.heard.span_s, event.fix.solution.time_s - event.heard.time_s
    return start_s + shift_s, end_s + shift_s
