"""Measures an arrival at a cluster whose samples are at hand."""

from typing import Protocol

from noctule.cage.clusters import Cluster
from noctule.direction.arrival import Arrival, measure_arrival, reach_s
from noctule.direction.grid import Cone
from noctule.dsp.excerpt import Excerpt
from noctule.dsp.matched_filter import Peak
from noctule.dsp.template import Template


class ExcerptSource(Protocol):
    """A cluster whose samples are at hand."""

    @property
    def cluster(self) -> Cluster: ...

    def excerpt(self, start_s: float, end_s: float, microphones: int | None = None) -> Excerpt | None: ...

    def clock_sd_s(self, time_s: float) -> float: ...


def measure_peak(
    source: ExcerptSource, template: Template, peak: Peak, cone: Cone, speed_m_s: float, mismatch_m: float
) -> Arrival | None:
    """Measure the arrival that makes `peak`. The result is None if its samples are gone."""
    reach = reach_s(source.cluster, template, speed_m_s)
    middle_s = peak.time_s - peak.stretch * template.coupling_s
    excerpt = source.excerpt(middle_s - reach, middle_s + reach)
    if excerpt is None:
        return None
    return measure_arrival(excerpt, source.cluster, template, peak, cone, speed_m_s, mismatch_m)
