"""The array: nodes, their poses and how well those are known, the air and the volume."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from noctule.cage.air import Air
from noctule.types import Floats


@dataclass(frozen=True, eq=False)
class Volume:
    """The box in which sources can be."""

    min_m: Floats  # (3,)
    max_m: Floats  # (3,)

    def distance_outside_m(self, points: Floats) -> Floats:
        """How far each of the points (..., 3) lies outside; zero within."""
        beyond = np.maximum(np.maximum(self.min_m - points, points - self.max_m), 0.0)
        return np.asarray(np.sqrt((beyond * beyond).sum(axis=-1)))


@dataclass(frozen=True)
class Response:
    """A microphone's gain in dB relative to `full_scale_db`, against frequency and angle off the board's face."""

    frequency_hz: tuple[float, ...] = (0.0,)
    frequency_db: tuple[float, ...] = (0.0,)
    angle_deg: tuple[float, ...] = (0.0,)
    angle_db: tuple[float, ...] = (0.0,)

    def gain_db(self, frequency_hz: Floats, angle_deg: float) -> Floats:
        off_face = np.interp(angle_deg, self.angle_deg, self.angle_db)
        return np.asarray(np.interp(frequency_hz, self.frequency_hz, self.frequency_db) + off_face)


@dataclass(frozen=True, eq=False)
class Node:
    """One recorder. A microphone table is one node at the origin, whose board frame is the world's."""

    name: str
    position_m: Floats  # (3,) origin of the board's frame
    microphones_m: Floats  # (M, 3) in the board's frame: x out of its face, y left, z up
    channels: tuple[int, ...]  # of each microphone, counted from 1
    azimuth_deg: float = 0.0
    elevation_deg: float = 0.0
    roll_deg: float = 0.0
    position_sd_m: float = 0.05  # for each axis; the defaults are a tape measure's
    angle_sd_deg: float = 4.0
    microphone_sd_m: tuple[float, ...] | None = None  # each microphone's own error, as a table states it
    microphone_delays_s: tuple[float, ...] | None = None  # how late each microphone hears, from a survey
    has_face: bool = True  # False for a table, whose microphones may hear from any side
    sync_channel: int | None = None
    full_scale_db: float | None = None
    response: Response = Response()
    address: str | None = None
    public_key: str | None = None
    host_key_file: Path | None = None  # holds the secret key with which this host speaks to the node
    spare_channels: bool = False  # `channels` were listed one by one, so the recorder may have more

    def with_only(self, members: tuple[int, ...]) -> "Node":
        """The node with those of its microphones."""

        def own(values: tuple[Any, ...] | None) -> Any:
            return values and tuple(values[member] for member in members)

        each = {name: own(getattr(self, name)) for name in ("channels", "microphone_sd_m", "microphone_delays_s")}
        return replace(self, microphones_m=self.microphones_m[list(members)], **each)

    @cached_property
    def rotation(self) -> Floats:
        """(3, 3), from the board's frame to the world's."""
        angles = np.radians([self.azimuth_deg, -self.elevation_deg, self.roll_deg])
        (cz, cy, cx), (sz, sy, sx) = np.cos(angles), np.sin(angles)
        about_z = np.array([[cz, -sz, 0], [sz, cz, 0], [0, 0, 1]])
        about_y = np.array([[cy, 0, sy], [0, 1, 0], [-sy, 0, cy]])
        about_x = np.array([[1, 0, 0], [0, cx, -sx], [0, sx, cx]])
        return np.asarray(about_z @ about_y @ about_x)

    @cached_property
    def world_microphones_m(self) -> Floats:
        """(M, 3)."""
        return np.asarray(self.position_m + self.microphones_m @ self.rotation.T)


@dataclass(frozen=True)
class Distance:
    """A measured distance between the origins of two nodes, which a survey keeps to."""

    between: tuple[str, str]
    distance_m: float
    sd_m: float = 0.002  # a laser range finder's


@dataclass(frozen=True, eq=False)
class Array:
    nodes: tuple[Node, ...]
    air: Air
    volume: Volume | None = None
    band_hz: tuple[float, float] | None = None  # None listens for bats
    distances: tuple[Distance, ...] = ()

    def node(self, name: str) -> Node:
        return next(node for node in self.nodes if node.name == name)
