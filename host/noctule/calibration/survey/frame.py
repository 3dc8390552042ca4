"""The user's coordinate frame. Calls give only relative poses, so the stated poses place the array as a whole."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from noctule.cage.array import Node
from noctule.cage.poses import with_pose
from noctule.types import Floats

LEAST_SD_M, LEAST_SD_RAD = 1e-4, 1e-4  # floors on the stated errors, so that an exact pose has a finite weight
MOVED_MISFIT = 25.0  # in stated variances; a tripod this far from its stated pose was moved, and gets half its weight


@dataclass(frozen=True, eq=False)
class FramedPoses:
    nodes: list[Node]
    position_sd_m: Floats  # (K,) along the worst axis, without the error of the frame
    angle_sd_deg: Floats  # (K,)
    frame_sd_m: float  # the error of the frame itself, as an rms over the nodes' positions


def into_frame(nodes: Sequence[Node], stated: Sequence[Node], covariance: Floats) -> FramedPoses:
    """Move the nodes as one rigid body to best fit their stated poses, each weighted by its stated error.

    The part of the covariance (6 K, 6 K) that a rigid motion explains is left out of the nodes' errors.
    """
    sd = [(max(n.position_sd_m, LEAST_SD_M), max(math.radians(n.angle_sd_deg), LEAST_SD_RAD)) for n in stated]
    stated_weights, nodes = np.repeat(sd, 3, axis=1) ** -2.0, list(nodes)
    robust_weights, as_fitted = np.ones(len(nodes)), rigid_motions(nodes)
    for _ in range(30):
        centre_m = np.mean([node.position_m for node in nodes], axis=0)
        motions, weights = rigid_motions(nodes), (stated_weights * robust_weights[:, None]).ravel()
        frame_covariance = np.linalg.inv(motions.T * weights @ motions)
        fit = frame_covariance @ motions.T * weights
        shift, turn = (fit @ pose_differences(stated, nodes).ravel()).reshape(2, 3)
        rotation = Rotation.from_rotvec(turn).as_matrix()
        nodes = [
            with_pose(n, rotation @ n.rotation, centre_m + shift + rotation @ (n.position_m - centre_m)) for n in nodes
        ]
        misfit = (pose_differences(stated, nodes) ** 2 * stated_weights).mean(axis=1)
        robust_weights = 1 / (1 + (misfit / max(MOVED_MISFIT, 2 * float(np.median(misfit)))) ** 2)
    # The covariance is huge along the rigid motions of the nodes before they were moved, so project out those motions.
    projection = np.eye(len(weights)) - as_fitted @ np.linalg.solve(
        as_fitted.T * weights @ as_fitted, as_fitted.T * weights
    )
    blocks = np.einsum("kikj->kij", (projection @ covariance @ projection.T).reshape(2 * len(nodes), 3, -1, 3))
    worst = np.sqrt(np.abs(np.linalg.eigvalsh(blocks)[:, -1])).reshape(-1, 2)
    frame_variances = np.einsum("ij,jk,ik->i", motions, frame_covariance, motions).reshape(-1, 2, 3)[:, 0]
    return FramedPoses(nodes, worst[:, 0], np.degrees(worst[:, 1]), math.sqrt(frame_variances.mean()))


def pose_differences(nodes: Sequence[Node], others: Sequence[Node]) -> Floats:
    """(K, 6): the shift, and the turn as a rotation vector, that take each of `others` to its node."""
    pairs = list(zip(nodes, others, strict=True))
    turns = Rotation.from_matrix([node.rotation @ other.rotation.T for node, other in pairs]).as_rotvec()
    return np.column_stack([[node.position_m - other.position_m for node, other in pairs], turns])


def rigid_motions(nodes: Sequence[Node]) -> Floats:
    """(6 K, 6): how each pose changes with a shift of the whole, and with a turn about its centre."""
    centre_m = np.mean([node.position_m for node in nodes], axis=0)
    motions = np.tile(np.eye(6), (len(nodes), 1, 1))
    for motion, node in zip(motions, nodes, strict=True):
        motion[:3, 3:] = np.cross(np.eye(3), node.position_m - centre_m).T
    return motions.reshape(-1, 6)
