"""Imaging bats: the calls that were in the air at one time, overlapping ones too."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from noctule.alignment import fit_clocks, read_aligned
from noctule.association.joining import find_origins
from noctule.association.judging import HALF_LONGEST_CALL_S, START_SD_M, ImagedCall, Start, callers
from noctule.cage.air import speed_of_sound, speed_of_sound_relative_sd
from noctule.cage.array import Array
from noctule.cage.clusters import OPEN_REACH_M, Cluster, clusters_of, volume_of
from noctule.direction.grid import Cone, front_of
from noctule.errors import InputError
from noctule.imaging.cells import NodeSamples, cells_of
from noctule.imaging.wavefronts import Hint, find_wavefronts
from noctule.recording import Recording, array_for, open_recording
from noctule.recording.blocks import Clocks


def image_calls(
    recording: str | Path | Recording,
    array: str | Path | Array | None,
    time_s: float,
    *,
    starts: Iterable[Start] = (),
    clocks: Clocks | None = None,
) -> list[ImagedCall]:
    """The calls that were in the air at `time_s`, which may be a call's emission or its arrival at any node.

    Without `clocks` they are fitted first, which reads the whole recording.
    """
    array = array_for(recording.path if isinstance(recording, Recording) else recording, array)
    opened = recording if isinstance(recording, Recording) else open_recording(recording, array)
    clocks, reach = clocks or fit_clocks(opened, array), reach_s(array)
    excerpts = read_excerpts(opened, array, clocks, time_s - reach, time_s + reach)
    return separate_calls(excerpts, replace(array, air=opened.air_at(array, time_s)), time_s, starts)


def read_excerpts(
    recording: Recording, array: Array, clocks: Clocks, from_s: float, until_s: float
) -> dict[str, NodeSamples]:
    excerpts = {node.name: read_aligned(recording, clocks, node.name, from_s, until_s - from_s) for node in array.nodes}
    return {name: excerpt for name, excerpt in excerpts.items() if excerpt is not None}


def reach_s(array: Array) -> float:
    """How far the excerpts must reach on either side of the time that is imaged."""
    return 2 * _crossing_s(array) + HALF_LONGEST_CALL_S


def separate_calls(
    excerpts: Mapping[str, NodeSamples], array: Array, time_s: float, starts: Iterable[Start] = ()
) -> list[ImagedCall]:
    """The calls that were in the air at `time_s`, from an excerpt of each node. The best supported comes first."""
    crossing_s = _crossing_s(array)
    return calls_between(excerpts, array, time_s - crossing_s, time_s + crossing_s, starts)


def calls_between(
    excerpts: Mapping[str, NodeSamples], array: Array, from_s: float, until_s: float, starts: Iterable[Start] = ()
) -> list[ImagedCall]:
    """The calls emitted between two times. The excerpts should reach `reach_s` beyond them."""
    clusters = [cluster for cluster in clusters_of(array) if cluster.gives_direction]
    if len(clusters) < 2:
        cause = "imaging calls needs two clusters of three or more microphones within 20 cm, and it has fewer"
        raise InputError("the array", cause, "Use `noctule locate`, or `noctule bearings` for a single node")
    speed_m_s, volume, crossing_s = speed_of_sound(array.air), volume_of(array), _crossing_s(array)
    starts = [start for start in starts if from_s - crossing_s <= start.time_s <= until_s + crossing_s]
    wavefronts = []
    for cluster in clusters:
        excerpt = excerpts.get(cluster.node.name)
        if excerpt is not None and (cells := cells_of(cluster, excerpt, array.band_hz, speed_m_s)):
            front = front_of(cells.cluster, volume)
            hints = [_hint(cluster, start, speed_m_s) for start in starts]
            # The search begins early, because an echo can be recognised only if its call has been found too.
            wavefronts += find_wavefronts(cells, front, from_s - crossing_s / 2, until_s + crossing_s, hints, speed_m_s)

    origins = find_origins(wavefronts, speed_m_s, speed_of_sound_relative_sd(array.air))
    calls = callers(origins, array, starts, crossing_s, lone_pair=len(clusters) == 2)
    return [call for call in calls if from_s <= call.time_s < until_s]


def _crossing_s(array: Array) -> float:
    """The longest travel time from anywhere in the volume to a node."""
    volume = volume_of(array)
    corners = np.array(list(product(*zip(volume.min_m, volume.max_m, strict=True))))
    farthest_m = max(np.linalg.norm(corners - node.world_microphones_m[0], axis=1).max() for node in array.nodes)
    return float(min(farthest_m, OPEN_REACH_M) / speed_of_sound(array.air))


def _hint(cluster: Cluster, start: Start, speed_m_s: float) -> Hint:
    offset = start.position_m - cluster.centre_m
    range_m = float(np.linalg.norm(offset)) + 1e-9
    sd_rad = math.hypot(cluster.angle_sd_rad, START_SD_M / range_m, cluster.position_sd_m / range_m)
    return Hint(start.time_s + range_m / speed_m_s, Cone(offset / range_m, min(3 * sd_rad, math.pi)))
