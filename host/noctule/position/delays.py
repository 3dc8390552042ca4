"""Learns each microphone's own small delay from the residuals of the calls so far.

That delay is the same for every call, so it never averages out of a flight path; knowing it takes a third off
the error.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from noctule.cage.clusters import Cluster
from noctule.direction.arrival import MISMATCH_SD_S, Arrival
from noctule.position.solve import Solution
from noctule.types import Floats

GREATEST_SD = 3.0  # times the mismatch. More would let the delays hide a wrong survey or temperature
PATIENCE_CALLS = 5.0  # after so many loud calls, half of the mismatch's variance is gone
MEMORY_CALLS = 60.0
LEFT_SHARE = 0.15  # of the mismatch's variance, which differs with direction and stays
BOOST = 2.0  # the position takes up about half of each error, so the residuals show only the rest


class Delays:
    def __init__(self, speed_m_s: float) -> None:
        self._mismatch_m = MISMATCH_SD_S * speed_m_s
        self._known: dict[Cluster, tuple[Floats, float]] = {}  # each board's delays as paths, and its count of calls

    def corrected(self, arrival: Arrival) -> Arrival:
        if arrival.lobe is None or arrival.cluster not in self._known:
            return arrival
        paths_m, calls = self._known[arrival.cluster]
        # Delays that only move the positions leave no residual. They are as large as those that do.
        found = sum(float(own_m @ own_m) / len(own_m) for own_m, _ in self._known.values()) / len(self._known)
        gone = (1 - LEFT_SHARE) * calls / (calls + PATIENCE_CALLS) * self._mismatch_m**2 - found
        return replace(arrival, paths_m=arrival.paths_m - paths_m, paths_sd_m=np.sqrt(arrival.paths_sd_m**2 - gone))

    def learn(self, arrivals: Sequence[Arrival], solution: Solution) -> None:
        """From a fix of corrected arrivals. A board whose pose is less sure than its delays teaches nothing."""
        for arrival, residuals_m in zip(arrivals, solution.residuals, strict=True):
            cluster, limit_m = arrival.cluster, GREATEST_SD * self._mismatch_m
            vague_m = cluster.radius_m * (cluster.angle_sd_rad + cluster.position_sd_m) + cluster.microphone_sd_m.max()
            if arrival.lobe is None or len(arrivals) < 3 or vague_m > limit_m:
                continue
            paths_m, calls = self._known.get(cluster, (0.0, 0.0))
            own_m = residuals_m[2 : 2 + len(arrival.paths_m)]
            worth = min(1.0, self._mismatch_m**2 / float(np.square(arrival.paths_sd_m).mean()))
            step_m = np.clip(own_m - own_m.mean(), -limit_m, limit_m) * (BOOST * worth / (calls + PATIENCE_CALLS))
            self._known[cluster] = np.clip(paths_m + step_m, -limit_m, limit_m), min(calls + worth, MEMORY_CALLS)
