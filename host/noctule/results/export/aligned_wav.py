"""All microphones in one WAV file, resampled onto the capture's axis."""

import math
from functools import cache
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from noctule.alignment import FittedClocks
from noctule.cage.array import Array, Node
from noctule.files import replacing
from noctule.recording import Recording, Stream
from noctule.recording.blocks import Clock
from noctule.recording.writing import create_wav
from noctule.types import Floats, Progress

TAPS = 32  # with the window below, the error stays under -60 dB up to 0.42 of the sample rate
KAISER_BETA = 7.0
PHASES = 4096  # fractional delays in one frame; at a node's sample rate they are under a nanosecond apart
CHUNK_FRAMES = 8192  # a clock is a straight line over so short a time


def microphones_of(array: Array) -> list[tuple[Node, int]]:
    """The node and its channel, for each channel of the aligned file."""
    return [(node, channel) for node in array.nodes for channel in node.channels]


def write_aligned_wav(
    path: Path,
    recording: Recording,
    array: Array,
    clocks: FittedClocks,
    span_s: tuple[float, float],
    progress: Progress,
) -> None:
    """Use the highest sample rate of any node, so that nothing is lost. A node is silent where it has no frames."""
    rate_hz = round(max((stream.rate_hz for stream in recording.streams), default=48_000))
    is_int16 = all(stream.dtype == "int16" for stream in recording.streams)
    owners = [node.name for node, _ in microphones_of(array)]
    first, end = (round(time_s * rate_hz) for time_s in span_s)
    with (
        replacing(path) as draft,
        create_wav(draft, rate_hz, len(owners), end - first, floats=not is_int16) as file,
    ):
        for start in range(first, end, CHUNK_FRAMES):
            count = min(CHUNK_FRAMES, end - start)
            chunk = np.zeros((count, len(owners)), np.float32)
            for stream in recording.streams:
                if clock := clocks.clock(stream.node, stream.id):
                    columns = [channel - 1 for channel in array.node(stream.node).channels]
                    own = chunk[:, owners.index(stream.node) :][:, : len(columns)]
                    scale = 1 / 32768 if stream.dtype == "int16" and not is_int16 else 1.0
                    own += scale * _resampled(recording, stream, clock, columns, start / rate_hz, count, rate_hz)
            file.write(np.rint(chunk).clip(-32768, 32767).astype(np.int16) if is_int16 else chunk)
            progress((start + count - first) / (end - first))


def _resampled(
    recording: Recording, stream: Stream, clock: Clock, columns: list[int], start_s: float, count: int, rate_hz: int
) -> Floats | float:
    low, high = clock.frame(start_s), clock.frame(start_s + count / rate_hz)
    if high < 0 or low > stream.frames:
        return 0.0
    if max(abs(low - round(low)), abs(high - round(low) - count)) < 0.5 / PHASES:
        return recording.read(stream, round(low), count)[:, columns]  # already on the output's sample grid
    first = math.floor(low) - TAPS // 2 + 1
    places = np.rint((low % 1 + (high - low) / count * np.arange(count)) * PHASES).astype(np.int64)
    frames = (places // PHASES).astype(np.int32)
    samples = recording.read(stream, first, int(frames[-1]) + TAPS)[:, columns].astype(np.float32, order="C")
    weights, indices = _kernels().take(places % PHASES, axis=0), frames[:, None] + np.arange(TAPS, dtype=np.int32)
    rows = TAPS * np.arange(count + 1, dtype=np.int32)
    return np.asarray(csr_array((weights.ravel(), indices.ravel(), rows), shape=(count, len(samples))) @ samples)


@cache
def _kernels() -> Floats:
    """(PHASES, TAPS): a windowed sinc for each fraction of a frame."""
    lags = np.arange(TAPS) - (TAPS // 2 - 1) - np.arange(PHASES)[:, None] / PHASES
    window = np.i0(KAISER_BETA * np.sqrt(1 - (2 * lags / TAPS) ** 2)) / np.i0(KAISER_BETA)
    return np.asarray(np.sinc(lags) * window, np.float32)
