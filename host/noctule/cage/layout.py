"""A good first placement of nodes in a cage, and the boards that they can carry."""

import math

import numpy as np

from noctule.cage.array import Node, Volume
from noctule.types import Floats

MOST_NODES = 64
INSET_M = 0.4  # room for a tripod's legs, and it keeps the wall's echo apart from a short call


def ellipse_board(angles_deg: tuple[float, ...], width_m: float, height_m: float) -> Floats:
    """(M, 3) microphones on an ellipse in the board's face."""
    angles = np.radians(angles_deg)
    return np.round(np.column_stack([0 * angles, width_m / 2 * np.cos(angles), height_m / 2 * np.sin(angles)]), 4)


# The angles are uneven so that no two pairs share their side lobes. The microphones are 4 to 11 cm apart.
FIVE_MICROPHONES = ellipse_board((5, 72, 148, 205, 285), 0.114, 0.084)
SEVEN_MICROPHONES = ellipse_board((20, 61, 125, 170, 232, 268, 331), 0.09, 0.12)


def nodes_around(volume: Volume, count: int, board: Floats = FIVE_MICROPHONES) -> tuple[Node, ...]:
    """Place nodes along the walls, corners first, facing the middle. Heights alternate, so they are not coplanar."""
    size = volume.max_m - volume.min_m
    inset = np.minimum(INSET_M, size / 5)
    low, high = volume.min_m + inset, volume.max_m - inset
    corners = np.array([[low[0], low[1]], [high[0], low[1]], [high[0], high[1]], [low[0], high[1]], [low[0], low[1]]])
    # The short end walls of a tunnel get no nodes besides those in their corners.
    walls = [wall for wall in range(4) if size[wall % 2] > size[:2].max() / 3]
    steps = math.ceil(max(count - 4, 0) / len(walls)) + 1
    along_walls = sorted([*range(4), *(wall + step / steps for step in range(1, steps) for wall in walls)][:count])
    nodes = []
    for index, along in enumerate(along_walls):
        x, y = (np.interp(along, range(5), axis) for axis in corners.T)
        z = volume.min_m[2] + min(size[2], 3.0) * (0.25, 0.7)[index % 2]  # as high as a tripod reaches
        position = np.round([x, y, z], 2)
        east, north, up = (volume.min_m + volume.max_m) / 2 - position
        nodes.append(
            Node(
                name=f"node{index + 1:02}",
                position_m=position,
                microphones_m=board,
                channels=tuple(range(1, len(board) + 1)),
                azimuth_deg=float(round(math.degrees(math.atan2(north, east)))),
                elevation_deg=float(round(math.degrees(math.atan2(up, math.hypot(east, north))))),
                sync_channel=len(board) + 1,
            )
        )
    return tuple(nodes)
