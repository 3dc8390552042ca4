"""The propagation paths to a node's microphones: direct, reflected by surfaces, and scattered by small objects."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from noctule.cage.array import Node
from noctule.simulation.boards import Boards
from noctule.simulation.scene import Room, Scene
from noctule.types import Floats, Integers


@dataclass(frozen=True, eq=False)
class Routes:
    """On each of R routes, sound travels straight to a target: a microphone, its mirror image, or a scatterer."""

    microphone: Integers  # (R,) index into the node's microphones
    target_m: Floats  # (R, 3)
    onward_m: Floats  # (R,) from a scatterer to the microphone
    gain: Floats  # (R,)
    face: Floats  # (R, 3) the board's normal, mirrored like the target; zero for a scatterer in the room
    onward_cosine: Floats  # (R,) cosine of such a scatterer's angle from the board's normal; zero for other routes


def routes_to(scene: Scene, node: Node) -> Routes:
    """The direct routes come first, in the order of the microphones."""
    microphones, face = node.world_microphones_m, node.rotation[:, 0]
    if scene.boards:
        microphones = scene.random("displacement", node.name).normal(microphones, scene.boards.displacement_sd_m)
    index, zeros = np.arange(len(microphones)), np.zeros(len(microphones))
    parts = [
        (index, microphones * flip + shift, zeros, zeros + gain, np.tile(face * flip, (len(index), 1)), zeros)
        for flip, shift, gain in _image_sources(scene.room)
    ]
    if room := scene.room:
        for scatterer in _clutter(room, scene.random("clutter")):
            onward_m = np.linalg.norm(scatterer - microphones, axis=1)
            gain = room.clutter_size_m / np.maximum(onward_m, 4 * room.clutter_size_m)
            cosine = (scatterer - microphones) @ face / onward_m
            parts.append((index, np.tile(scatterer, (len(index), 1)), onward_m, gain, 0 * microphones, cosine))
    if boards := scene.boards:
        faces = np.tile(face, (len(index), 1))
        for reflector in _reflectors(boards, node, scene.random("reflectors", node.name)):
            onward_m = np.linalg.norm(reflector - microphones, axis=1)
            parts.append((index, reflector, onward_m, zeros + boards.reflection, faces, zeros))
    return Routes(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def _image_sources(room: Room | None) -> Iterator[tuple[Floats, Floats, float]]:
    """Yields (flip, shift, gain) for each mirror image. The image of a point is `point * flip + shift`."""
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


def _reflectors(boards: Boards, node: Node, random: np.random.Generator) -> Iterator[Floats]:
    """Yields (M, 3) positions behind the face. A board's microphones share each, and single ones have their own."""
    microphones = node.world_microphones_m
    mounts = microphones.mean(axis=0, keepdims=True) if node.has_face else microphones
    for _ in range(boards.reflectors):
        offsets = random.normal(size=mounts.shape)
        offsets[:, 0] = -np.abs(offsets[:, 0])
        offsets *= (random.uniform(*boards.reflector_range_m, len(mounts)) / np.linalg.norm(offsets, axis=1))[:, None]
        yield np.broadcast_to(mounts + offsets @ node.rotation.T, microphones.shape)


def _clutter(room: Room, random: np.random.Generator) -> Floats:
    """(N, 3) positions of scatterers, near the floor or the ceiling so that they are out of the animals' way."""
    shares = random.uniform(0.1, 0.9, (room.clutter, 3))
    shares[:, 2] = np.where(np.arange(room.clutter) % 3 == 2, 0.94, 0.15 * shares[:, 2])
    return np.asarray(room.box.min_m + shares * (room.box.max_m - room.box.min_m))
