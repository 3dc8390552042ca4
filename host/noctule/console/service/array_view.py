"""The array as a viewer draws it. Addresses and keys stay out."""

import math

import numpy as np

from noctule.cage.array import Array, Volume
from noctule.types import Floats

MARGIN_M = 0.5
ROOMY = 2.0  # a volume so many times larger than the flight is open air, with no walls worth drawing


def scenery(array: Array, positions_m: list[Floats] | None = None) -> dict[str, object]:
    """Where the volume is missing or far too large, a box around the microphones and the positions stands in."""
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
    if array.volume and not (positions_m and _diagonal_m(array.volume) > ROOMY * _diagonal_m(volume)):
        volume = array.volume
    return {"volume": volume, "nodes": nodes}


def _diagonal_m(volume: Volume) -> float:
    return math.dist(volume.min_m, volume.max_m)
