"""The user's frame. Calls fix only the poses among themselves; the tape measure says where the whole stands."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from noctule.cage.array import Node
from noctule.cage.poses import with_pose
from noctule.types import Floats

LEAST_SD_M, LEAST_SD_RAD = 1e-4, 1e-4  # a pose that is stated as exact holds the frame, within reason
KNOCKED_MISFIT = 25.0  # in stated variances: a tripod this far from its pose, and further than most, has half its say


@dataclass(frozen=True, eq=False)
class Framed:
    nodes: list[Node]
    position_sd_m: Floats  # (K,) along the worst axis, within the frame
    angle_sd_deg: Floats  # (K,)
    frame_sd_m: float  # of the frame itself, at the nodes


def into_frame(nodes: Sequence[Node], stated: Sequence[Node], covariance: Floats) -> Framed:
    """Move the nodes as one body to where they best fit their stated poses, each by its stated error.

    What such a motion explains is taken out of the covariance (6 K, 6 K).
    """
    sd = [(max(n.position_sd_m, LEAST_SD_M), max(math.radians(n.angle_sd_deg), LEAST_SD_RAD)) for n in stated]
    stated_weights, nodes = np.repeat(sd, 3, axis=1) ** -2.0, list(nodes)
    say, as_fitted = np.ones(len(nodes)), rigid_motions(nodes)
    for _ in range(30):
        centre_m = np.mean([node.position_m for node in nodes], axis=0)
        motions, weights = rigid_motions(nodes), (stated_weights * say[:, None]).ravel()
        spread = np.linalg.inv(motions.T * weights @ motions)
        fit = spread @ motions.T * weights
        shift, turn = (fit @ pose_differences(stated, nodes).ravel()).reshape(2, 3)
        rotation = Rotation.from_rotvec(turn).as_matrix()
        nodes = [
            with_pose(n, rotation @ n.rotation, centre_m + shift + rotation @ (n.position_m - centre_m)) for n in nodes
        ]
        misfit = (pose_differences(stated, nodes) ** 2 * stated_weights).mean(axis=1)
        say = 1 / (1 + (misfit / max(KNOCKED_MISFIT, 2 * float(np.median(misfit)))) ** 2)
    # The covariance belongs to the nodes as they were fitted, and is vast along the rigid motions of just those.
    rest = np.eye(len(weights)) - as_fitted @ np.linalg.solve(as_fitted.T * weights @ as_fitted, as_fitted.T * weights)
    blocks = np.einsum("kikj->kij", (rest @ covariance @ rest.T).reshape(2 * len(nodes), 3, -1, 3))
    worst = np.sqrt(np.abs(np.linalg.eigvalsh(blocks)[:, -1])).reshape(-1, 2)
    of_frame = np.einsum("ij,jk,ik->i", motions, spread, motions).reshape(-1, 2, 3)[:, 0]
    return Framed(nodes, worst[:, 0], np.degrees(worst[:, 1]), math.sqrt(of_frame.mean()))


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
