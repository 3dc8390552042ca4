"""Turns imaged origins into calls: drops echoes and chance crossings of rays, and joins a long call's two ends."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from noctule.association.joining import Origin
from noctule.cage.air import absorption_db_per_m, speed_of_sound
from noctule.cage.array import Array
from noctule.cage.clusters import volume_of
from noctule.imaging.spectra import LEVEL_DISTANCE_M
from noctule.types import Floats

HALF_LONGEST_CALL_S = 0.035  # a horseshoe bat's
FASTEST_M_S = 10.0
START_SD_M = 0.1  # a fix to start from may be this far off
SHARP_SD_M = 0.05  # with a vaguer position, clusters may well agree by chance
ECHO_LOSS_DB = 10.0  # a sound this much weaker than a call just before it is suspect
SCATTER_LOSS_DB = 18.0  # the least loss of an echo off a small object; a second bat nearby may be 10 dB weaker
SAME_INSTANT_S = 1.5e-3  # an echo has lost its high frequencies, which shifts its middle


class Start(Protocol):
    """An existing fix from which imaging can start, such as a `Call`."""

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


def callers(
    origins: Sequence[Origin], array: Array, starts: Sequence[Start], crossing_s: float, lone_pair: bool
) -> list[ImagedCall]:
    """The origins that are calls. `lone_pair` says that the array has only two clusters."""
    volume = volume_of(array)
    found = [(sum(front.tone_side for front in origin.wavefronts), _call(origin, array)) for origin in origins]
    inside = [(side, call) for side, call in found if volume.distance_outside_m(call.position_m) < 2 * _sd_m(call)]
    direct = [
        (side, call)
        for side, call in inside
        if not any(_is_echo(call, other, array) for _, other in inside if abs(call.time_s - other.time_s) < crossing_s)
    ]
    calls = _with_ends_joined(direct)

    def is_sure(call: ImagedCall) -> bool:
        several, sharp = len(call.clusters) > 2, _sd_m(call) < SHARP_SD_M
        if (several and sharp) or any(_apart_m(start, call) < START_SD_M + _sd_m(call) for start in starts):
            return True
        around = (other for other in calls if abs(call.time_s - other.time_s) < 2 * crossing_s)
        outshone = any(other.level_db > call.level_db + ECHO_LOSS_DB for other in around)
        return (several or sharp or lone_pair) and not outshone

    return list(filter(is_sure, calls))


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


def _apart_m(one: Start, other: Start) -> float:
    return math.dist(one.position_m, other.position_m)


def _is_echo(call: ImagedCall, other: ImagedCall, array: Array) -> bool:
    """Whether `call` is a piece of `other`, its mirror image (farther from every node), or its echo off an object."""
    speed_m_s, loss_db = speed_of_sound(array.air), other.level_db - call.level_db
    late_s, slack_s = call.time_s - other.time_s, SAME_INSTANT_S + 2 * _sd_m(call) / speed_m_s
    if abs(late_s) < slack_s and loss_db > 0:
        places = [node.world_microphones_m[0] for node in array.nodes]
        is_piece = _apart_m(call, other) < 3 * math.hypot(_sd_m(call), _sd_m(other))
        if is_piece or all(math.dist(call.position_m, place) > math.dist(other.position_m, place) for place in places):
            return True
    return abs(late_s - _apart_m(call, other) / speed_m_s) < slack_s and loss_db > SCATTER_LOSS_DB


def _with_ends_joined(sided: list[tuple[int, ImagedCall]]) -> list[ImagedCall]:
    """Join the sweep that leads into a tone and the sweep that ends it into one call, halfway between them."""
    calls = [call for _, call in sided]
    ends = sorted((call for side, call in sided if side < 0), key=lambda call: call.time_s)
    for first in (call for side, call in sided if side > 0):
        for last in ends:
            long_s = last.time_s - first.time_s
            reach_m = FASTEST_M_S * long_s + 3 * math.hypot(_sd_m(first), _sd_m(last))
            if 0 < long_s < 2 * HALF_LONGEST_CALL_S and _apart_m(first, last) < reach_m:
                calls[calls.index(first)] = ImagedCall(
                    first.time_s + long_s / 2,
                    (first.position_m + last.position_m) / 2,
                    (first.covariance_m2 + last.covariance_m2) / 2,
                    max(first.level_db, last.level_db),
                    tuple(sorted({*first.clusters, *last.clusters})),
                )
                calls.remove(last)
                ends.remove(last)
                break
    # These sweeps are narrow enough to put a cluster on a wrong lobe, which only a third cluster would reveal.
    doubtful = {call for side, call in sided if side and len(call.clusters) < 3}
    return [call for call in calls if call not in doubtful]
