"""A recording's streams, and reading them across segments and gaps."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noctule.blocks import Block
from noctule.cage.air import Air
from noctule.cage.array import Array
from noctule.recording.audio_file import AudioFile

BLOCK_FRAMES = 1 << 16


@dataclass(frozen=True)
class Piece:
    """`count` frames of a stream from `first` on, which lie in a file from `offset` on."""

    first: int
    count: int
    file: AudioFile
    offset: int = 0
    column: int = 0  # of the file's first channel; mono files lie side by side


@dataclass(frozen=True)
class Stream:
    """One unbroken run of a node's converter. Frames count from its first in this recording."""

    node: str
    id: int
    rate_hz: float  # nominal, in real time
    channels: int
    frames: int  # gaps included
    gaps: tuple[tuple[int, int], ...] = ()  # (first, count) of the frames that were lost, in order
    pieces: tuple[Piece, ...] = field(default=(), repr=False, compare=False)

    @cached_property
    def dtype(self) -> str:
        return "int16" if all(piece.file.dtype == "int16" for piece in self.pieces) else "float32"

    def runs(self, first: int = 0, end: int | None = None) -> Iterator[tuple[int, int]]:
        """(first, end) of each stretch between the gaps, within those limits."""
        start, end = max(first, 0), self.frames if end is None else min(end, self.frames)
        for gap_first, count in (*self.gaps, (end, 0)):
            if start < min(gap_first, end):
                yield start, min(gap_first, end)
            start = max(start, gap_first + count)


@dataclass(frozen=True, eq=False)
class Recording:
    path: Path
    streams: tuple[Stream, ...]  # by node, in the array's order, and then in the order of time
    manifest: Any = None

    @property
    def files(self) -> list[Path]:
        return list(dict.fromkeys(piece.file.path for stream in self.streams for piece in stream.pieces))

    def read(self, stream: Stream, first: int, count: int) -> NDArray[Any]:
        """(count, channels), as a block has them; zeros in gaps and outside the stream."""
        samples = None
        for piece in stream.pieces:
            low, high = max(first, piece.first), min(first + count, piece.first + piece.count)
            if low >= high:
                continue
            part = piece.file.read(piece.offset + low - piece.first, high - low, stream.dtype)
            if part.shape == (count, stream.channels):
                return part
            if samples is None:
                samples = np.zeros((count, stream.channels), stream.dtype)
            samples[low - first : high - first, piece.column : piece.column + piece.file.channels] = part
        return np.zeros((count, stream.channels), stream.dtype) if samples is None else samples

    def blocks(
        self, stream: Stream, first: int = 0, end: int | None = None, frames: int = BLOCK_FRAMES
    ) -> Iterator[Block]:
        """The stream from `first` up to `end`, in blocks of at most `frames`. A gap shows as a jump."""
        for start, stop in stream.runs(first, end):
            for at in range(start, stop, frames):
                yield Block(stream.node, stream.id, at, self.read(stream, at, min(frames, stop - at)), stream.rate_hz)

    def air_at(self, array: Array, time_s: float) -> Air:
        """The air at that time."""
        return array.air
