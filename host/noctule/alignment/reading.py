"""Reads a recording by times on the common axis, without resampling it."""

import math
from collections.abc import Iterator
from itertools import count
from typing import Any

from numpy.typing import NDArray

from noctule.recording import Recording
from noctule.recording.blocks import Block, Clocks


def blocks_in_time_order(
    recording: Recording, clocks: Clocks, start_s: float, end_s: float, block_s: float
) -> Iterator[Block]:
    """Yield the frames from `start_s` up to `end_s` in steps of `block_s`, each step from every aligned stream."""
    aligned = [(stream, clock) for stream in recording.streams if (clock := clocks.clock(stream.node, stream.id))]
    start_s = max(start_s, min((clock.time_s(-0.5) for _, clock in aligned), default=math.inf))
    end_s = min(end_s, max((clock.time_s(stream.frames) for stream, clock in aligned), default=-math.inf))
    for step in count():
        from_s, until_s = start_s + step * block_s, min(start_s + (step + 1) * block_s, end_s)
        if from_s >= end_s:
            return
        for stream, clock in aligned:
            first, end = math.ceil(clock.frame(from_s)), math.ceil(clock.frame(until_s))
            yield from recording.blocks(stream, first, end, frames=max(end - first, 1))


def read_aligned(
    recording: Recording, clocks: Clocks, node: str, start_s: float, duration_s: float
) -> tuple[NDArray[Any], float, float] | None:
    """Returns (samples, time of their first frame, sample rate on the common axis), or None if the node has none.

    The samples come from the node's stream that covers most of the span, with zeros where it has no frames.
    """
    best, most = None, 0.0
    for stream in recording.streams:
        if stream.node == node and (clock := clocks.clock(node, stream.id)):
            covered_s = min(start_s + duration_s, clock.time_s(stream.frames)) - max(start_s, clock.time_s(0))
            if covered_s > most:
                best, most = (stream, clock), covered_s
    if best is None:
        return None
    stream, clock = best
    first = math.floor(clock.frame(start_s))
    frames = max(math.ceil(clock.frame(start_s + duration_s)) - first, 1)
    first_s = clock.time_s(first)
    return recording.read(stream, first, frames), first_s, frames / (clock.time_s(first + frames) - first_s)
