"""Imaging bats: the calls that were in the air at one time, overlapping ones too."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Protocol

import numpy as np

from noctule.alignment import fit_clocks, read_aligned
from noctule.blocks import Clocks
from noctule.cage.air import absorption_db_per_m, speed_of_sound, speed_of_sound_relative_sd
from noctule.cage.array import Array
from noctule.cage.clusters import OPEN_REACH_M, Cluster, clusters_of, volume_of
from noctule.direction.grid import Cone, front_of
from noctule.errors import InputError
from noctule.imaging.cells import Clip, cells_of
from noctule.imaging.joining import Origin, find_origins
from noctule.imaging.spectra import LEVEL_DISTANCE_M
from noctule.imaging.wavefronts import Hint, find_wavefronts
from noctule.recording import Recording, array_for, open_recording
from noctule.types import Floats

HALF_LONGEST_CALL_S = 0.035  # a horseshoe bat's
START_SD_M = 0.1  # a fix to start from may be this far off
LONE_PAIR_SD_M = 0.05  # with a vaguer position, two clusters that agree may well do so by chance
ECHO_LOSS_DB = 10.0  # at least, from a call to its echo off a small thing


class Start(Protocol):
    """A fix that exists, such as a `Call`."""

    @property
    def time_s(self) -> float: ...

    @property
    def position_m(self) -> Floats: ...


@dataclass(frozen=True, eq=False)
class ImagedCall:
    time_s: float  # of the emission, near its middle; the position is the caller's at that instant
    position_m: Floats  # (3,)
    covariance_m2: Floats  # (3, 3), the stated errors of survey and air included
    level_db: float  # rms at 10 cm towards the loudest cluster: dB SPL, or without `full_scale_db`, dB of full scale
    clusters: tuple[str, ...]  # that heard it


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
    clips = read_clips(opened, array, clocks, time_s - reach, time_s + reach)
    return separate_calls(clips, replace(array, air=opened.air_at(array, time_s)), time_s, starts)


def read_clips(recording: Recording, array: Array, clocks: Clocks, from_s: float, until_s: float) -> dict[str, Clip]:
    clips = {node.name: read_aligned(recording, clocks, node.name, from_s, until_s - from_s) for node in array.nodes}
    return {name: clip for name, clip in clips.items() if clip is not None}


def reach_s(array: Array) -> float:
    """How far the clips must reach on either side of the time."""
    return 1.5 * _crossing_s(array) + HALF_LONGEST_CALL_S


def separate_calls(
    clips: Mapping[str, Clip], array: Array, time_s: float, starts: Iterable[Start] = ()
) -> list[ImagedCall]:
    """The calls that were in the air at `time_s`, from each node's clip; the best supported first."""
    crossing_s = _crossing_s(array)
    return calls_between(clips, array, time_s - crossing_s, time_s + crossing_s / 2, starts)


def calls_between(
    clips: Mapping[str, Clip], array: Array, from_s: float, until_s: float, starts: Iterable[Start] = ()
) -> list[ImagedCall]:
    """The calls emitted between two times. The clips should reach `reach_s` beyond them."""
    clusters = [cluster for cluster in clusters_of(array) if cluster.gives_direction]
    if len(clusters) < 2:
        cause = "imaging calls needs two clusters of three or more microphones within 20 cm, and it has fewer"
        raise InputError("the array", cause, "Use `noctule locate`, or `noctule bearings` for a single node")
    speed_m_s, volume, crossing_s = speed_of_sound(array.air), volume_of(array), _crossing_s(array)
    starts = [start for start in starts if from_s - crossing_s <= start.time_s <= until_s + crossing_s]
    wavefronts = []
    for cluster in clusters:
        clip = clips.get(cluster.node.name)
        if clip is not None and (cells := cells_of(cluster, clip, array.band_hz, speed_m_s)):
            front = front_of(cells.cluster, volume)
            hints = [_hint(cluster, start, speed_m_s) for start in starts]
            # An echo is known by its call, so the search begins earlier.
            wavefronts += find_wavefronts(cells, front, from_s - crossing_s / 2, until_s + crossing_s, hints, speed_m_s)

    origins = find_origins(wavefronts, speed_m_s, speed_of_sound_relative_sd(array.air))
    calls = [_call(origin, array) for origin in origins if _is_sure(origin, len(clusters), starts)]
    inside = [call for call in calls if volume.distance_outside_m(call.position_m) < 3 * _sd_m(call)]
    return [
        call
        for call in inside
        if from_s <= call.time_s < until_s and not any(_repeats(call, other, speed_m_s) for other in inside)
    ]


def _crossing_s(array: Array) -> float:
    """The longest that a call can be on its way to a microphone."""
    volume = volume_of(array)
    corners = np.array(list(product(*zip(volume.min_m, volume.max_m, strict=True))))
    farthest_m = max(np.linalg.norm(corners - node.world_microphones_m[0], axis=1).max() for node in array.nodes)
    return float(min(farthest_m, OPEN_REACH_M) / speed_of_sound(array.air))


def _hint(cluster: Cluster, start: Start, speed_m_s: float) -> Hint:
    offset = start.position_m - cluster.centre_m
    range_m = float(np.linalg.norm(offset)) + 1e-9
    sd_rad = math.hypot(cluster.angle_sd_rad, START_SD_M / range_m, cluster.position_sd_m / range_m)
    return Hint(start.time_s + range_m / speed_m_s, Cone(offset / range_m, min(3 * sd_rad, math.pi)))


def _is_sure(origin: Origin, clusters: int, starts: list[Start]) -> bool:
    sd_m = math.sqrt(origin.covariance_m2.trace())
    expected = any(np.linalg.norm(start.position_m - origin.position_m) < START_SD_M + sd_m for start in starts)
    return len(origin.wavefronts) >= min(3, clusters) or sd_m < LONE_PAIR_SD_M or expected


def _call(origin: Origin, array: Array) -> ImagedCall:
    levels_db, emitted_s = [], []
    for front, range_m in zip(origin.wavefronts, origin.ranges_m.tolist(), strict=True):
        node, peak_hz = front.cluster.node, np.array(front.peak_hz)
        off_face_deg = math.degrees(math.acos(np.clip(front.direction @ node.rotation[:, 0], -1, 1)))
        heard_db = 10 * math.log10(2 * front.peak_power) + (node.full_scale_db or 0.0)
        loss_db = 20 * math.log10(range_m / LEVEL_DISTANCE_M) + absorption_db_per_m(array.air, peak_hz) * range_m
        levels_db.append(float(heard_db + loss_db - node.response.gain_db(peak_hz, off_face_deg * node.has_face)))
        emitted_s.append(front.time_s - range_m / speed_of_sound(array.air))
    time_s = float(np.average(emitted_s, weights=[front.evidence for front in origin.wavefronts]))
    names = tuple(sorted(front.cluster.name for front in origin.wavefronts))
    return ImagedCall(time_s, origin.position_m, origin.covariance_m2, max(levels_db), names)


def _sd_m(call: ImagedCall) -> float:
    return math.sqrt(call.covariance_m2.trace())


def _repeats(call: ImagedCall, other: ImagedCall, speed_m_s: float) -> bool:
    """Whether `call` is the echo of `other` off a small thing, or a piece of it."""
    apart_m = float(np.linalg.norm(call.position_m - other.position_m))
    late_s = call.time_s - other.time_s - apart_m / speed_m_s
    return call.level_db < other.level_db - ECHO_LOSS_DB and abs(late_s) < 1.5e-3
