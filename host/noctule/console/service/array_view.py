"""The geometry of the array for the page to draw, without the nodes' addresses and keys."""

import math

import numpy as np

from noctule.cage.array import Array, Volume
from noctule.types import Floats

MARGIN_M = 0.5
OPEN_AIR_RATIO = 2.0  # a volume this many times larger than the flight is open air, and its walls are not drawn


def array_view(array: Array, positions_m: list[Floats] | None = None) -> dict[str, object]:
    """If the volume is missing or far too large, a box around the microphones and the positions replaces it."""
    points = np.vstack([*(node.world_microphones_m for node in array.nodes), *(positions_m or [])])
    nodes = [
        {
            "name": node.name,
            "position_m": node.position_m,
            "axes": node.rotation.T,
            "has_face": node.has_face,
            "centre_m": node.world_microphones_m.mean(axis=0),
            "channels": node.channels,
            "microphones_m": node.world_microphones_m,
        }
        for node in array.nodes
    ]
    volume = Volume(points.min(axis=0) - MARGIN_M, points.max(axis=0) + MARGIN_M)
    if array.volume and not (positions_m and _diagonal_m(array.volume) > OPEN_AIR_RATIO * _diagonal_m(volume)):
        volume = array.volume
    return {"volume": volume, "nodes": nodes}


def _diagonal_m(volume: Volume) -> float:
    return math.dist(volume.min_m, volume.max_m)
