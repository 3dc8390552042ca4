"""What the search for a position is given, and what it gives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from noctule.cage.array import Volume
from noctule.direction.arrival import Arrival
from noctule.dsp.template import Template
from noctule.position.delays import Delays
from noctule.position.solve import Solution
from noctule.types import Floats


@dataclass(frozen=True)
class Setting:
    """What is known before the call is looked at."""

    volume: Volume
    speed_m_s: float
    slowness_sd: float
    delays: Delays
    expected: Sequence[tuple[Floats, float]] = ()  # where the tracks are now, and within what radius
    claimed_s: Sequence[dict[str, float]] = ()  # when other calls passed each cluster

    def expects(self, points_m: Floats, sd_m: Floats | float) -> Floats:
        """Whether each of the points (..., 3) is near a track."""
        near = np.zeros(points_m.shape[:-1], bool)
        for centre_m, radius_m in self.expected:
            near |= np.linalg.norm(points_m - centre_m, axis=-1) < radius_m + 2 * sd_m
        return near


@dataclass(frozen=True, eq=False)
class Fix:
    template: Template
    solution: Solution
    arrivals: tuple[Arrival, ...]  # the seed first
    strays: tuple[Arrival, ...]  # on time but from elsewhere, as at a tripod that was knocked
    score: float
    is_firm: bool  # whether enough clusters agree for it to stand without a track
    is_inside: bool
    rival_m: Floats | None = None  # another position that fits as well
