"""Detecting from the residuals of live calls that a node has been moved or turned."""

import math
from collections import deque

import numpy as np

from noctule.cage.array import Array, Node
from noctule.results.findings import Call, Hearing
from noctule.types import Floats

CALLS = 30  # about 3 s of flight; the median over this many calls is tested, so that echoes cannot raise an alarm
LEAST_ANGLE_SD = math.radians(0.3)  # of a bearing on a faint call
LEAST_PATH_SD_M = 0.005
LIMIT_SD = 3.0
SURVEY_LIMIT_SD = 4.0  # above LIMIT_SD, because each of a rotation vector's three components has the stated error
FLIGHT_M = 1.0  # a bat that moves less than this may be missed by a node only because it faces away from it


class MovedNodeDetector:
    def __init__(self, array: Array) -> None:
        self._array = array
        self._residuals: dict[str, _NodeResiduals] = {}
        self._missed: dict[str, deque[Floats]] = {node.name: deque(maxlen=CALLS) for node in array.nodes}

    def add(self, call: Call) -> None:
        for hearing in call.hearings:
            if hearing.name not in self._residuals:
                self._residuals[hearing.name] = _NodeResiduals(self._array.node(hearing.node))
            self._residuals[hearing.name].add(call, hearing)
        # A node that was moved far receives calls at the wrong time, so it is left out of the fixes and has no
        # residual. It is recognised by missing the calls that more distant nodes heard.
        distances_m = {node.name: math.dist(node.position_m, call.position_m) for node in self._array.nodes}
        heard_m = {hearing.node: distances_m[hearing.node] for hearing in call.hearings}
        for name, missed in self._missed.items():
            if name in heard_m:
                missed.clear()
            elif distances_m[name] < max(heard_m.values(), default=0.0):
                missed.append(call.position_m)

    def forget_misses(self, node: str) -> None:
        """Call this when the node has missed calls for another reason, such as a lost link."""
        self._missed[node].clear()

    def moved_node(self) -> str | None:
        """Only the node that fits worst is named, because it shifts the fixes and so raises the others' residuals."""
        for name, missed in self._missed.items():
            if len(missed) == CALLS and np.ptp(missed, axis=0).max() > FLIGHT_M:
                return name
        worst = max(self._residuals.values(), key=_NodeResiduals.misfit_sd, default=None)
        return worst.node.name if worst and worst.misfit_sd() > LIMIT_SD else None


class _NodeResiduals:
    """The recent residuals of one node, in standard deviations.

    A rough survey leaves the node's orientation wrong by some degrees. So its true orientation is fitted to the
    bearings of the first calls, and later bearings are compared with that.
    """

    def __init__(self, node: Node) -> None:
        self.node = node
        self._centre_m = node.world_microphones_m.mean(axis=0)
        self._first_bearings: list[tuple[Floats, Floats]] = []
        self._rotation = np.zeros(3)  # a rotation vector, from the stated orientation to the true one
        self._misfits: deque[float] = deque(maxlen=CALLS)

    def add(self, call: Call, hearing: Hearing) -> None:
        position_sd_m = math.sqrt(np.trace(call.covariance_m2) / 3 + self.node.position_sd_m**2)
        misfit = abs(hearing.residual_m) / math.hypot(LEAST_PATH_SD_M, position_sd_m)
        if hearing.direction is not None:
            offset = call.position_m - self._centre_m
            distance_m = math.sqrt(offset @ offset)
            expected = offset / distance_m
            if len(self._first_bearings) < CALLS:
                self._fit_rotation(expected, hearing.direction)
                return
            error = hearing.direction - expected - np.cross(self._rotation, expected)
            misfit = max(misfit, math.sqrt(error @ error) / math.hypot(LEAST_ANGLE_SD, position_sd_m / distance_m))
        self._misfits.append(misfit)

    def misfit_sd(self) -> float:
        return sorted(self._misfits)[CALLS // 2] if len(self._misfits) == CALLS else 0.0

    def _fit_rotation(self, expected: Floats, measured: Floats) -> None:
        self._first_bearings.append((expected, measured))
        if len(self._first_bearings) < CALLS:
            return
        all_expected, all_measured = np.array(self._first_bearings).transpose(1, 0, 2)
        crosses = np.cross(all_expected, all_measured)
        deviations = np.linalg.norm(crosses - np.median(crosses, axis=0), axis=1)
        inliers = deviations <= 3 * np.median(deviations)
        # Least squares for measured = expected + rotation x expected. If the bat is perched, the rotation about the
        # line to it is undetermined, so a small regularising term is added.
        normal = (inliers.sum() + 1e-3) * np.eye(3) - all_expected[inliers].T @ all_expected[inliers]
        rotation = np.linalg.solve(normal, crosses[inliers].sum(axis=0))
        # Any rotation beyond the survey's error stays in the residuals: the node was turned before the service began.
        allowed = SURVEY_LIMIT_SD * math.radians(self.node.angle_sd_deg)
        self._rotation = rotation * min(1.0, allowed / (np.linalg.norm(rotation) + 1e-12))
