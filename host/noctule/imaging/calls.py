"""The calls that were in the air at one time, overlapping ones too. They come from the same stages as in `locate`."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from noctule.alignment import FittedClocks, fit_clocks
from noctule.cage.air import speed_of_sound
from noctule.cage.array import Array
from noctule.cage.clusters import OPEN_REACH_M, volume_of
from noctule.detection.method import Method
from noctule.pipeline import Locator
from noctule.pipeline.offline import Job, locate_span
from noctule.recording import Recording, array_for, open_recording
from noctule.recording.blocks import Block
from noctule.tracking.tracker import UntrackedCall, smoothed
from noctule.types import Floats, Progress, no_progress

HALF_LONGEST_CALL_S = 0.035  # a horseshoe bat's

NodeSamples: TypeAlias = tuple[NDArray[Any], float, float]
"""A node's samples (frames, channels), the time of the first, and the rate, as `read_aligned` gives them."""


class KnownPosition(Protocol):
    """A fix that exists, such as a `Call`."""

    @property
    def position_m(self) -> Floats: ...


@dataclass(frozen=True, eq=False)
class ImagedCall:
    time_s: float  # the middle of the emission
    position_m: Floats  # (3,)
    covariance_m2: Floats  # (3, 3), the stated errors of survey and air included
    level_db: float | None  # rms at 10 cm towards the loudest cluster: dB SPL, or without `full_scale_db`, dBFS
    clusters: tuple[str, ...]  # that heard it


def image_calls(
    recording: str | Path | Recording,
    array: str | Path | Array | None,
    time_s: float,
    *,
    starts: Iterable[KnownPosition] = (),
    clocks: FittedClocks | None = None,
) -> list[ImagedCall]:
    """The calls that were in the air at `time_s`, which may be a call's emission or its arrival at any node.

    An animal is expected near each of `starts`. Without `clocks` they are fitted first, which reads all the recording.
    """
    array = array_for(recording.path if isinstance(recording, Recording) else recording, array)
    opened, crossing_s = (
        recording if isinstance(recording, Recording) else open_recording(recording, array),
        _crossing_s(array),
    )
    return calls_between(
        opened, array, clocks or fit_clocks(opened, array), time_s - crossing_s, time_s + crossing_s, starts
    )


def calls_between(
    recording: Recording,
    array: Array,
    clocks: FittedClocks,
    from_s: float,
    until_s: float,
    starts: Iterable[KnownPosition] = (),
    progress: Progress = no_progress,
) -> list[ImagedCall]:
    """The calls emitted between two times, in order."""
    job, found = Job(recording, _with_levels(array), clocks, _method(starts)), []
    for start_s, end_s in job.spans:
        if start_s < until_s and end_s > from_s and from_s < clocks.end_s:
            found += locate_span(job, (max(start_s, from_s), min(end_s, until_s))).untracked_calls
            progress(min((end_s - from_s) / (until_s - from_s), 1.0))
    return _imaged(found)


def reach_s(array: Array) -> float:
    """How far the excerpts of `separate_calls` must reach on either side of the time."""
    return 2 * _crossing_s(array) + HALF_LONGEST_CALL_S


def separate_calls(
    excerpts: Mapping[str, NodeSamples], array: Array, time_s: float, starts: Iterable[KnownPosition] = ()
) -> list[ImagedCall]:
    """The calls that were in the air at `time_s`, from an excerpt of each node; the loudest first."""
    found: list[UntrackedCall] = []
    locator = Locator(
        _with_levels(array), _ExcerptClocks(excerpts), _method(starts), lambda call, _: found.append(call)
    )
    for node, (samples, _, rate_hz) in excerpts.items():
        locator.feed(Block(node, 0, 0, samples, round(rate_hz)))
    locator.finish()
    # A call at an end of the excerpts may be cut short, so it has no say in where the others were.
    calls = _imaged(each for each in found if abs(each.call.time_s - time_s) < _crossing_s(array))
    return sorted(calls, key=lambda call: math.inf if call.level_db is None else -call.level_db)


@dataclass(frozen=True)
class _ExcerptClock:
    first_s: float
    rate_hz: float

    def time_s(self, frame: float) -> float:
        return self.first_s + frame / self.rate_hz

    def frame(self, time_s: float) -> float:
        return (time_s - self.first_s) * self.rate_hz

    def sd_s(self, time_s: float) -> float:
        return 0.0


@dataclass(frozen=True)
class _ExcerptClocks:
    excerpts: Mapping[str, NodeSamples]

    def clock(self, node: str, stream: int) -> _ExcerptClock:
        return _ExcerptClock(*self.excerpts[node][1:])


def _method(starts: Iterable[KnownPosition]) -> Method:
    return Method(expected_m=tuple(tuple(start.position_m.tolist()) for start in starts))


def _with_levels(array: Array) -> Array:
    """A node with no calibration gives its levels relative to its full scale."""
    return replace(array, nodes=tuple(replace(node, full_scale_db=node.full_scale_db or 0.0) for node in array.nodes))


def _imaged(untracked_calls: Iterable[UntrackedCall]) -> list[ImagedCall]:
    imaged = []
    for call in smoothed(untracked_calls):
        level_db = max(
            (each.apparent_level_db for each in call.hearings if each.apparent_level_db is not None), default=None
        )
        names = tuple(each.name for each in call.hearings if each.used)
        imaged.append(ImagedCall(call.time_s, call.position_m, call.covariance_m2, level_db, names))
    return imaged


def _crossing_s(array: Array) -> float:
    """The longest that a call can be on its way to a microphone."""
    volume = volume_of(array)
    corners = np.array(list(product(*zip(volume.min_m, volume.max_m, strict=True))))
    farthest_m = max(np.linalg.norm(corners - node.world_microphones_m[0], axis=1).max() for node in array.nodes)
    return float(min(farthest_m, OPEN_REACH_M) / speed_of_sound(array.air))
