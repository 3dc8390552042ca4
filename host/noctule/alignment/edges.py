"""Timing the edges of a two-level signal to a small fraction of a sample."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noctule.recording.blocks import Block
from noctule.types import Floats, Integers

SETTLING_S = 42e-6  # an ultrasonic anti-alias filter has stopped ringing this long after a step
MIN_SETTLING_FRAMES = 10  # a sound card's filter scales with its sample rate, and rings for this many frames
LEVEL_SPANS = 3  # the level on each side of a step is fitted over this many settling times
SMALLEST_STEP = 2e-4  # of full scale: a few counts of a 16-bit converter
SEARCH_SIGMAS = 5.0  # noise exceeds this about once a minute, and the test of a step's shape then rejects it
STEP_OVER_RIPPLE = 5.0  # rejects calls and hum that leak into the channel, since they are not flat on both sides
BATCH_S = 0.05  # shorter blocks are joined first, since NumPy's overhead for each call outweighs the work


@dataclass(frozen=True)
class Edges:
    frames: Floats  # (N,) fractional frame indices, in ascending order
    heights: Floats  # (N,) signed, as a share of full scale
    levels: Floats  # (N,) the signal just before each edge, as a share of full scale


NO_EDGES = Edges(np.zeros(0), np.zeros(0), np.zeros(0))


def find_edges(signal: NDArray[Any], rate_hz: float, full_scale: float = 1.0) -> Edges:
    """Find the rising and falling steps in `signal` (frames,). They may decay, as they do on an AC-coupled input.

    An edge's time is that of the ideal step with the same area. Steps within `margin_frames` of an end are left out.
    """
    settling = _settling_frames(rate_hz)
    centres = _steep_frames(signal, settling, SMALLEST_STEP * full_scale)
    if not len(centres):
        return NO_EDGES
    reach = (1 + LEVEL_SPANS) * settling
    windows = signal[centres[:, None] + np.arange(-reach, reach + 1)] / np.float64(full_scale)
    side = LEVEL_SPANS * settling
    from_before, from_after = _line_fits(settling)

    base = windows[:, :side] @ from_before
    rise = windows - base
    sign = np.sign(rise[:, -side:].sum(axis=1, keepdims=True))
    rise *= sign
    # AC coupling makes the step decay exponentially, so a line is fitted to its logarithm. With DC coupling it is flat.
    top = np.exp(np.log(np.maximum(rise[:, -side:], SMALLEST_STEP / 100)) @ from_after)
    height = top[:, reach]
    ripple = np.sqrt((np.square(rise[:, :side]) + np.square(rise - top)[:, -side:]).mean(axis=1) / 2)
    shape = (rise / top)[:, side:-side]
    offset = _area_offset(shape, settling)

    good = (height > np.maximum(STEP_OVER_RIPPLE * ripple, SMALLEST_STEP)) & (np.abs(offset) < settling / 2)
    frames = (centres + offset)[good]
    apart = np.diff(frames, prepend=-np.inf) > settling
    return Edges(frames[apart], (sign[:, 0] * height)[good][apart], base[good, reach][apart])


def margin_frames(rate_hz: float) -> int:
    return (3 + LEVEL_SPANS) * _settling_frames(rate_hz)


class EdgeFinder:
    """Finds each edge in one channel of a stream once, however the stream is cut into blocks."""

    def __init__(self, channel: int) -> None:
        self._column = channel - 1
        self._parts: list[NDArray[Any]] = []
        self._first = self._end = 0
        self._last_edge = -np.inf

    def feed(self, block: Block) -> Edges:
        if block.first != self._end:
            self._parts, self._first = [], block.first
        self._parts.append(block.samples[:, self._column])
        self._end = block.end
        overlap = 2 * margin_frames(block.rate_hz)
        if self._end - self._first < overlap + BATCH_S * block.rate_hz:
            self._parts[-1] = self._parts[-1].copy()  # the caller may reuse the block's memory
            return NO_EDGES
        signal = np.concatenate(self._parts)
        found = find_edges(signal, block.rate_hz, block.full_scale)
        frames = found.frames + self._first
        new = frames > self._last_edge + _settling_frames(block.rate_hz)
        self._last_edge = frames.max(initial=self._last_edge)
        self._parts, self._first = [signal[-overlap:].copy()], self._end - overlap
        return Edges(frames[new], found.heights[new], found.levels[new])


def _settling_frames(rate_hz: float) -> int:
    return max(MIN_SETTLING_FRAMES, round(SETTLING_S * rate_hz))


def _steep_frames(signal: NDArray[Any], settling: int, smallest: float) -> Integers:
    """The steepest frame of each sudden change. For speed, the first pass runs on a decimated signal."""
    stride, away = 2 * settling // 3, 5
    coarse = signal[::stride].astype(np.float32)
    change = np.abs(coarse[2:] - coarse[:-2])  # over two strides, so that one of them spans the whole step
    if len(change) <= 2 * (away + 2):
        return np.zeros(0, int)
    sample = np.sort(change[:: 1 + len(change) // 256])
    threshold = max(SEARCH_SIGMAS * 1.4826 * sample[len(sample) // 2], smallest)
    at = np.flatnonzero(change[away + 2 : -away - 2] > threshold) + away + 2
    here = change[at]
    is_peak = (here > change[at - 1]) & (here >= change[at + 1])
    at = at[is_peak & (here > 2 * np.maximum(change[at - away], change[at + away]))]
    near = at[:, None] * stride + np.arange(2 * stride + 1)
    slope = np.abs(signal[near + 1].astype(np.float32) - signal[near - 1])
    centres = np.unique(at * stride + slope.argmax(axis=1))
    reach = (1 + LEVEL_SPANS) * settling
    return centres[(centres >= reach) & (centres < len(signal) - reach)]


@cache
def _line_fits(settling: int) -> tuple[Floats, Floats]:
    """Two matrices that fit a line to the frames before, and after, a step and extend it across the whole window."""
    side, reach = LEVEL_SPANS * settling, (1 + LEVEL_SPANS) * settling
    line = np.vander(np.arange(-reach, reach + 1.0), 2)
    return (line @ np.linalg.pinv(line[:side])).T, (line @ np.linalg.pinv(line[-side:])).T


def _area_offset(shape: Floats, settling: int) -> Floats:
    """Where the ideal step of equal area lies, in frames from the middle of `shape` (N, 2 settling + 1; from 0 to 1).

    The weights are flat in the middle and fade out, so that ringing which outlasts the window cancels.
    """
    frames = np.arange(-settling, settling + 1.0)
    offset = np.zeros(len(shape))
    for _ in range(2):
        lag = frames - offset[:, None]
        weight = np.sin(np.pi / 2 * np.clip((settling - np.abs(lag)) / (0.6 * settling), 0, 1)) ** 2
        offset += (weight * (0.5 - shape)).sum(axis=1)
    return offset
