"""Which poses the calls determine, and the array that has them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from noctule.cage.air import KELVIN
from noctule.cage.array import Array, Node
from noctule.cage.poses import with_pose
from noctule.calibration.survey.adjustment import Adjustment, Measured, adjust
from noctule.calibration.survey.frame import Framed, into_frame, pose_differences
from noctule.errors import InputError
from noctule.results.findings import Notice

LEAST_CALLS = 12  # at a node: twice its unknowns, so that a wrong call shows
CALLS_FOR_DELAYS = 50
WORST_SD_M, WORST_SD_DEG = 0.025, 1.0  # beyond this a survey is little better than the tape, and no longer linear
WORST_MISFIT = 10.0  # paths that fit this many times worse than they were measured belong to no one set of poses
STRAYED_M, STRAYED_DEG = 0.6, 45.0  # from the stated poses: one tripod may be, but not most of them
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
    frame_sd_m: float  # how well the stated poses tie the whole to the user's frame; not part of the nodes' errors
    warmer_c: float  # than stated, by the speed of sound that fits best
    warmer_sd_c: float
    notices: tuple[Notice, ...] = ()  # of the alignment


def fit_poses(stated: Array, start: Array, calls: Sequence[Measured], start_sd_m: float, source: Path) -> Survey:
    """Adjust from the poses of `start`, and give the result in the frame of `stated`."""
    if len(calls) < LEAST_CALLS:
        cause = f"the calls do not determine the poses: only {len(calls)} were heard by two nodes"
        raise InputError(source, cause, REMEDY)
    fit = adjust(start, calls, start_sd_m)
    if fit.misfit > WORST_MISFIT or not fit.is_settled:
        cause = "the calls do not determine the poses: no one set of poses fits them"
        raise InputError(source, cause, "Check the names and poses of the nodes, and the order of their microphones")
    kept, framed = _determined(stated, fit, source)
    _check_distances(stated, fit, source)
    nodes = list(stated.nodes)
    for place, index in enumerate(kept):
        node = replace(
            with_pose(stated.nodes[index], framed.nodes[place].rotation, framed.nodes[place].position_m),
            position_sd_m=float(framed.position_sd_m[place]),
            angle_sd_deg=float(framed.angle_sd_deg[place]),
        )
        nodes[index] = _with_delays(node, fit, index)
    changes = np.linalg.norm(pose_differences(nodes, stated.nodes).reshape(-1, 2, 3), axis=2)
    reports = tuple(
        SurveyedNode(
            node.name,
            calls,
            index in kept,
            moved_m,
            float(np.degrees(turn)),
            index in kept and calls >= CALLS_FOR_DELAYS,
        )
        for index, (node, calls, (moved_m, turn)) in enumerate(
            zip(nodes, fit.calls.tolist(), changes.tolist(), strict=True)
        )
    )
    if np.any(np.median(changes[kept], axis=0) > (STRAYED_M, np.radians(STRAYED_DEG))):
        cause = "the poses that fit the calls are nothing like the stated ones, as if the boards were mirrored"
        raise InputError(source, cause, "Check each node's name and pose, and that y in microphones_m runs to the left")
    per_slowness_c = 2 * (stated.air.temperature_c + KELVIN)
    warmth = -fit.slowness * per_slowness_c, fit.slowness_sd * per_slowness_c
    return Survey(replace(stated, nodes=tuple(nodes)), reports, len(calls), framed.frame_sd_m, *warmth)


def _determined(stated: Array, fit: Adjustment, source: Path) -> tuple[list[int], Framed]:
    """Leave out the least certain node until the others are certain among themselves.

    They must be a majority: any two nodes also fit a mirror image of the cage.
    """
    kept = np.flatnonzero(fit.calls >= LEAST_CALLS).tolist()
    while len(kept) > len(stated.nodes) / 2:
        rows = (6 * np.array(kept)[:, None] + np.arange(6)).ravel()
        framed = into_frame(
            [fit.nodes[i] for i in kept], [stated.nodes[i] for i in kept], fit.covariance[np.ix_(rows, rows)]
        )
        doubt = np.maximum(framed.position_sd_m / WORST_SD_M, framed.angle_sd_deg / WORST_SD_DEG)
        if doubt.max() <= 1:
            return kept, framed
        del kept[doubt.argmax()]
    few = [
        f"{node.name} shares {calls}"
        for node, calls in zip(stated.nodes, fit.calls, strict=True)
        if calls < LEAST_CALLS
    ]
    why = (
        f"{', '.join(few)} with the others"
        if few
        else "they come from too small a part of the volume, or from one line"
    )
    raise InputError(source, f"the calls do not determine the poses: {why}", REMEDY)


def _check_distances(stated: Array, fit: Adjustment, source: Path) -> None:
    if fit.distance_sigmas and max(sigmas := np.abs(fit.distance_sigmas)) > CONFLICT_SIGMAS:
        distance = stated.distances[sigmas.argmax()]
        cause = (
            f"the calls contradict the distance of {distance.distance_m:g} m between {' and '.join(distance.between)}"
        )
        raise InputError(source, cause, "Measure it again between the boards' origins, and check the temperature")


def _with_delays(node: Node, fit: Adjustment, index: int) -> Node:
    if fit.calls[index] < CALLS_FOR_DELAYS:
        return node
    return replace(node, microphone_delays_s=tuple(fit.delays_s[index].tolist()))
