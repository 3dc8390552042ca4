"""Cuts an excerpt from a cluster's samples, and measures the arrival in it."""

import math
from typing import Protocol

from noctule.cage.array import Volume
from noctule.cage.clusters import Cluster
from noctule.direction.arrival import Arrival, measure_arrival, reach_s
from noctule.direction.grid import Cone, front_of
from noctule.dsp.excerpt import Excerpt
from noctule.dsp.matched_filter import Peak
from noctule.dsp.template import Template
from noctule.types import Floats

LEAST_SNR = 25.0  # of an arrival at a board, all its microphones together
LOUD_SNR = 1e3  # above which noise no longer lowers the coherence
CLEAN, SUSPECT = 0.96, 0.93  # coherence of a loud arrival at a well-made board, and of one that may be a side lobe
CONE_SD = 3.0
CONE_SLACK_RAD = math.radians(2.0)  # added because users often understate their errors


class ExcerptSource(Protocol):
    """A cluster whose recent samples can be read."""

    @property
    def cluster(self) -> Cluster: ...

    def excerpt(self, start_s: float, end_s: float, microphones: int | None = None) -> Excerpt | None: ...

    def clock_sd_s(self, time_s: float) -> float: ...


def measure_peak(
    source: ExcerptSource, template: Template, peak: Peak, cone: Cone | None, speed_m_s: float
) -> Arrival | None:
    """Measure the arrival that makes `peak`."""
    reach = reach_s(source.cluster, template, speed_m_s)
    middle_s = peak.time_s - peak.stretch * template.coupling_s
    excerpt = source.excerpt(middle_s - reach, middle_s + reach)
    return None if excerpt is None else measure_arrival(excerpt, source.cluster, template, peak, cone, speed_m_s)


def measure_towards(
    source: ExcerptSource,
    template: Template,
    peak: Peak,
    point_m: Floats,
    sd_m: float,
    volume: Volume,
    speed_m_s: float,
) -> Arrival | None:
    """Measure the arrival at `peak`, from a caller about `sd_m` from a point. None if it is faint or incoherent."""
    cluster = source.cluster
    toward = point_m - cluster.centre_m
    range_m = math.sqrt(toward @ toward)
    sd_rad = math.hypot(cluster.angle_sd_rad, math.hypot(2 * sd_m, cluster.position_sd_m) / range_m)

    def within(half_angle_rad: float) -> Arrival | None:
        return measure_peak(source, template, peak, Cone(toward / range_m, half_angle_rad, range_m), speed_m_s)

    # A direction that is known to within a lobe needs no grid.
    is_aimed = sd_rad * cluster.radius_m * template.centre_hz / speed_m_s < 0.15
    arrival = within(0.0) if is_aimed else None
    if arrival is None or arrival.coherence < SUSPECT:
        arrival = within(min(CONE_SLACK_RAD + CONE_SD * sd_rad, math.pi / 2))
    if arrival is None or not cluster.gives_direction:
        return arrival
    if arrival.coherence < SUSPECT and arrival.snr > LOUD_SNR:
        # A loud arrival that is not quite coherent may be a side lobe of a sound from outside the cone.
        wider = measure_peak(source, template, peak, front_of(cluster, volume), speed_m_s)
        arrival = wider if wider is not None and wider.coherence > CLEAN else arrival
    if arrival.snr < LEAST_SNR:
        return None
    if arrival.is_coherent:
        return arrival
    return arrival.time_alone() if cluster.microphone_sd_m.any() else None
