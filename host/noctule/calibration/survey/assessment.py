"""Decides whether the calls determine each pose, and builds the surveyed array."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from noctule.cage.air import KELVIN
from noctule.cage.array import Array
from noctule.cage.poses import with_pose
from noctule.calibration.survey.adjustment import Adjustment, MeasuredCall, adjust
from noctule.calibration.survey.frame import FramedPoses, into_frame, pose_differences
from noctule.errors import InputError
from noctule.results.findings import Notice

LEAST_CALLS = 12  # for each node: twice its six unknowns, so that an outlier can be recognised
CALLS_FOR_DELAYS = 50
WORST_SD_M, WORST_SD_DEG = 0.025, 1.0  # larger errors are no better than a tape measure's, and break the linearisation
WORST_MISFIT = 10.0  # residuals this many times their stated error mean that no one set of poses fits the calls
LARGEST_MOVE_M, LARGEST_TURN_DEG = 0.6, 45.0  # from the stated poses; one node may exceed these, but not the median
CONFLICT_SIGMAS = 6.0
REMEDY = (
    "Record ten seconds or more of a bat or a clicker that moves through the whole volume, high and low, "
    "and check that each node stands and faces about as stated"
)


@dataclass(frozen=True)
class SurveyedNode:
    name: str
    calls: int
    is_determined: bool  # if not, it keeps its stated pose and errors
    moved_m: float
    turned_deg: float
    has_delays: bool


@dataclass(frozen=True, eq=False)
class Survey:
    array: Array  # with the fitted poses, their errors and the delays
    nodes: tuple[SurveyedNode, ...]
    calls: int
    frame_sd_m: float  # how well the stated poses place the array in the user's frame; not in the nodes' errors
    warmer_c: float  # how much warmer the air was than stated, judged by the fitted speed of sound
    warmer_sd_c: float
    notices: tuple[Notice, ...] = ()  # from the alignment of the clocks


def fit_poses(stated: Array, start: Array, calls: Sequence[MeasuredCall], start_sd_m: float, source: Path) -> Survey:
    """Adjust from the poses of `start`, and give the result in the frame of `stated`."""
    if len(calls) < LEAST_CALLS:
        cause = f"the calls do not determine the poses: only {len(calls)} were heard by two nodes"
        raise InputError(source, cause, REMEDY)
    fit = adjust(start, calls, start_sd_m)
    if fit.misfit > WORST_MISFIT or not fit.has_converged:
        cause = "the calls do not determine the poses: no one set of poses fits them"
        raise InputError(source, cause, "Check the names and poses of the nodes, and the order of their microphones")
    kept, framed = _determined(stated, fit, source)
    _check_distances(stated, fit, source)
    nodes = list(stated.nodes)
    for index, fitted, sd_m, sd_deg in zip(kept, framed.nodes, framed.position_sd_m, framed.angle_sd_deg, strict=True):
        node = with_pose(stated.nodes[index], fitted.rotation, fitted.position_m)
        if fit.calls[index] >= CALLS_FOR_DELAYS:
            node = replace(node, microphone_delays_s=tuple(fit.delays_s[index].tolist()))
        nodes[index] = replace(node, position_sd_m=float(sd_m), angle_sd_deg=float(sd_deg))
    changes = np.linalg.norm(pose_differences(nodes, stated.nodes).reshape(-1, 2, 3), axis=2)
    reports = []
    for index, (moved_m, turned_rad) in enumerate(changes.tolist()):
        count, turned_deg = int(fit.calls[index]), float(np.degrees(turned_rad))
        has_delays = index in kept and count >= CALLS_FOR_DELAYS
        reports.append(SurveyedNode(nodes[index].name, count, index in kept, moved_m, turned_deg, has_delays))
    if np.any(np.median(changes[kept], axis=0) > (LARGEST_MOVE_M, np.radians(LARGEST_TURN_DEG))):
        cause = "the poses that fit the calls are nothing like the stated ones, as if the boards were mirrored"
        raise InputError(source, cause, "Check each node's name and pose, and that y in microphones_m runs to the left")
    per_slowness_c = 2 * (stated.air.temperature_c + KELVIN)  # the speed goes as the root of absolute temperature
    warmer_c, warmer_sd_c = -fit.slowness * per_slowness_c, fit.slowness_sd * per_slowness_c
    surveyed = replace(stated, nodes=tuple(nodes))
    return Survey(surveyed, tuple(reports), len(calls), framed.frame_sd_m, warmer_c, warmer_sd_c)


def _determined(stated: Array, fit: Adjustment, source: Path) -> tuple[list[int], FramedPoses]:
    """The indices and poses of the determined nodes. The least certain node is dropped until the rest meet the limits.

    The rest must be a majority, because any two nodes also fit a mirror image of the cage.
    """
    kept = np.flatnonzero(fit.calls >= LEAST_CALLS).tolist()
    while len(kept) > len(stated.nodes) / 2:
        rows = (6 * np.array(kept)[:, None] + np.arange(6)).ravel()
        framed = into_frame(
            [fit.nodes[i] for i in kept], [stated.nodes[i] for i in kept], fit.covariance[np.ix_(rows, rows)]
        )
        over_limit = np.maximum(framed.position_sd_m / WORST_SD_M, framed.angle_sd_deg / WORST_SD_DEG)
        if over_limit.max() <= 1:
            return kept, framed
        del kept[over_limit.argmax()]
    counts = zip(stated.nodes, fit.calls, strict=True)
    why = "they come from too small a part of the volume, or from one line"
    if few := [f"{node.name} shares {calls}" for node, calls in counts if calls < LEAST_CALLS]:
        why = f"{', '.join(few)} with the others"
    raise InputError(source, f"the calls do not determine the poses: {why}", REMEDY)


def _check_distances(stated: Array, fit: Adjustment, source: Path) -> None:
    if fit.distance_sigmas and max(sigmas := np.abs(fit.distance_sigmas)) > CONFLICT_SIGMAS:
        distance = stated.distances[sigmas.argmax()]
        names = " and ".join(distance.between)
        cause = f"the calls contradict the distance of {distance.distance_m:g} m between {names}"
        raise InputError(source, cause, "Measure it again between the boards' origins, and check the temperature")
