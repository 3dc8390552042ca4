"""The ways by which sound reaches a node's microphones: straight, off surfaces, and off small things."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from noctule.cage.array import Node
from noctule.simulation.scene import Room, Scene
from noctule.types import Floats, Integers


@dataclass(frozen=True, eq=False)
class Routes:
    """Sound flies straight to a route's target: a microphone, its mirror image, or a thing that scatters it."""

    microphone: Integers  # (R,) index into the node's microphones
    target_m: Floats  # (R, 3)
    onward_m: Floats  # (R,) from a scatterer to the microphone
    gain: Floats  # (R,)
    face: Floats  # (R, 3) the board's, mirrored as the target is; zero for a scatterer
    onward_cosine: Floats  # (R,) of a scatterer's angle off the board's face


def routes_to(scene: Scene, node: Node) -> Routes:
    """The straight routes come first."""
    microphones, face = node.world_microphones_m, node.rotation[:, 0]
    index, zeros = np.arange(len(microphones)), np.zeros(len(microphones))
    parts = [
        (index, microphones * flip + shift, zeros, zeros + gain, np.tile(face * flip, (len(index), 1)), zeros)
        for flip, shift, gain in _mirrors(scene.room)
    ]
    if room := scene.room:
        for thing in _clutter(room, scene.random("clutter")):
            onward_m = np.linalg.norm(thing - microphones, axis=1)
            gain = room.clutter_size_m / np.maximum(onward_m, 4 * room.clutter_size_m)
            cosine = (thing - microphones) @ face / onward_m
            parts.append((index, np.tile(thing, (len(index), 1)), onward_m, gain, 0 * microphones, cosine))
    return Routes(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def _mirrors(room: Room | None) -> Iterator[tuple[Floats, Floats, float]]:
    """Each image of a point is `point * flip + shift`, and has a gain."""
    if room is None:
        yield np.ones(3), np.zeros(3), 1.0
        return
    gains = [(room.walls, room.walls), (room.walls, room.walls), (room.floor, room.ceiling)]
    axes = [
        [(1.0, 0.0, 1.0), (-1.0, 2 * low, low_gain), (-1.0, 2 * high, high_gain)]
        for low, high, (low_gain, high_gain) in zip(room.box.min_m, room.box.max_m, gains, strict=True)
    ]
    for choice in itertools.product(*axes):
        flip, shift, gain = np.array(choice).T
        if (flip < 0).sum() <= room.order and gain.all():
            yield flip, shift, math.prod(gain)


def _clutter(room: Room, random: np.random.Generator) -> Floats:
    """(N, 3) things that stand low or hang high, out of the animals' way."""
    shares = random.uniform(0.1, 0.9, (room.clutter, 3))
    shares[:, 2] = np.where(np.arange(room.clutter) % 3 == 2, 0.94, 0.15 * shares[:, 2])
    return np.asarray(room.box.min_m + shares * (room.box.max_m - room.box.min_m))
