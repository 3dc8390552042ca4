"""Telling from the residuals that a tripod no longer stands as it stood."""

import math
from collections import deque

import numpy as np

from noctule.cage.array import Array, Node
from noctule.results.findings import Call, Hearing
from noctule.types import Floats

CALLS = 30  # some three seconds of flight; their median is judged, so that echoes cannot raise the alarm
LEAST_ANGLE_SD = math.radians(0.3)  # of a bearing on a faint call
LEAST_PATH_SD_M = 0.005
LIMIT_SD = 3.0
SURVEY_LIMIT_SD = 4.0  # for the length of a rotation vector, each of whose three parts has the stated error
FLIGHT_M = 1.0  # a bat that keeps within this may simply have its back to a node


class KnockWatch:
    def __init__(self, array: Array) -> None:
        self._array = array
        self._tripods: dict[str, _Tripod] = {}
        self._missed: dict[str, deque[Floats]] = {node.name: deque(maxlen=CALLS) for node in array.nodes}

    def add(self, call: Call) -> None:
        for hearing in call.hearings:
            if hearing.name not in self._tripods:
                self._tripods[hearing.name] = _Tripod(self._array.node(hearing.node))
            self._tripods[hearing.name].add(call, hearing)
        # A node that was moved far hears calls at the wrong time, and so has no part in them and no residual.
        distances_m = {node.name: math.dist(node.position_m, call.position_m) for node in self._array.nodes}
        heard_m = {hearing.node: distances_m[hearing.node] for hearing in call.hearings}
        for name, missed in self._missed.items():
            if name in heard_m:
                missed.clear()
            elif distances_m[name] < max(heard_m.values(), default=0.0):
                missed.append(call.position_m)

    def excuse(self, node: str) -> None:
        """It has had another reason to miss calls."""
        self._missed[node].clear()

    def knocked(self) -> str | None:
        """Of several that misfit only the worst, since one node pulls the fixes away from the others."""
        for name, missed in self._missed.items():
            if len(missed) == CALLS and np.ptp(missed, axis=0).max() > FLIGHT_M:
                return name
        worst = max(self._tripods.values(), key=_Tripod.misfit_sd, default=None)
        return worst.node.name if worst and worst.misfit_sd() > LIMIT_SD else None


class _Tripod:
    """Its first calls show how it really faces, which a rough survey leaves open by degrees. Later ones must agree."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self._centre_m = node.world_microphones_m.mean(axis=0)
        self._first: list[tuple[Floats, Floats]] = []
        self._turn = np.zeros(3)  # a rotation vector, from the stated facing to the real one
        self._misfits: deque[float] = deque(maxlen=CALLS)

    def add(self, call: Call, hearing: Hearing) -> None:
        position_sd_m = math.sqrt(np.trace(call.covariance_m2) / 3 + self.node.position_sd_m**2)
        misfit = abs(hearing.residual_m) / math.hypot(LEAST_PATH_SD_M, position_sd_m)
        if hearing.direction is not None:
            offset = call.position_m - self._centre_m
            distance_m = math.sqrt(offset @ offset)
            expected = offset / distance_m
            if len(self._first) < CALLS:
                self._learn(expected, hearing.direction)
                return
            error = hearing.direction - expected - np.cross(self._turn, expected)
            misfit = max(misfit, math.sqrt(error @ error) / math.hypot(LEAST_ANGLE_SD, position_sd_m / distance_m))
        self._misfits.append(misfit)

    def misfit_sd(self) -> float:
        return sorted(self._misfits)[CALLS // 2] if len(self._misfits) == CALLS else 0.0

    def _learn(self, expected: Floats, heard: Floats) -> None:
        self._first.append((expected, heard))
        if len(self._first) < CALLS:
            return
        expecteds, heards = np.array(self._first).transpose(1, 0, 2)
        twists = np.cross(expecteds, heards)
        apart = np.linalg.norm(twists - np.median(twists, axis=0), axis=1)
        usual = apart <= 3 * np.median(apart)
        # Least squares for heard = expected + turn x expected. A perched bat leaves one axis open: hence the ridge.
        normal = (usual.sum() + 1e-3) * np.eye(3) - expecteds[usual].T @ expecteds[usual]
        turn = np.linalg.solve(normal, twists[usual].sum(axis=0))
        # More than the survey allows for was a knock before the service began.
        allowed = SURVEY_LIMIT_SD * math.radians(self.node.angle_sd_deg)
        self._turn = turn * min(1.0, allowed / (np.linalg.norm(turn) + 1e-12))
