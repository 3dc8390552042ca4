"""A frame source that plays recorded streams in real time."""

import time
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Literal, NamedTuple, Protocol, TypeAlias

from noctule_node.source import Chunk, SourceStatus
from noctule_protocol.messages import Layout

# What to do at the end: stop, begin a new stream as a restarted converter would, or loop within the same stream.
Repeat: TypeAlias = Literal["once", "restart", "seamless"]

MAX_READ_S = 1.0  # bounds memory after a stall; the remaining frames are left for the next read


class RecordedStream(Protocol):
    layout: Layout
    frames: int

    def read(self, first: int, end: int) -> list[Chunk]:
        """The frames from `first` up to `end`, without those that were lost."""


class _Pass(NamedTuple):
    stream: RecordedStream
    start_s: float
    base: int  # index of the recorded stream's first frame in the stream that is served


class PlaybackSource:
    """Plays (start in seconds, stream) pairs that share one layout, and repeats them all every `period_s`."""

    def __init__(
        self, streams: Sequence[tuple[float, RecordedStream]], repeat: Repeat = "restart", period_s: float | None = None
    ) -> None:
        self.layout = streams[0][1].layout
        self._rate_hz = self.layout.true_rate_hz
        self._streams, self._repeat = streams, repeat if any(stream.frames for _, stream in streams) else "once"
        own_period_s = streams[-1][0] + streams[-1][1].frames / self._rate_hz
        self._period_s = own_period_s if repeat == "seamless" else max(own_period_s, period_s or 0.0)
        self.rewind(time.monotonic())

    def rewind(self, origin: float, skip_s: float = 0.0) -> None:
        """Put the recording's time zero at `origin` (monotonic clock), and serve it from `skip_s` on as frame 0."""
        self._origin, self._passes = origin, self._each_pass()
        self._pass, self._next, self._skipped = next(self._passes, None), 0, 0
        while self._pass and self._due(self._pass, skip_s) >= self._pass.stream.frames:
            self._pass = next(self._passes, None)
        if self._pass:
            self._next = max(self._due(self._pass, skip_s), 0)
            self._skipped = self._pass.base + self._next

    def read(self) -> list[Chunk]:
        chunks: list[Chunk] = []
        elapsed_s = time.monotonic() - self._origin
        budget = round(MAX_READ_S * self._rate_hz)
        while (current := self._pass) and budget > 0:
            end = min(self._due(current, elapsed_s), current.stream.frames, self._next + budget)
            if end <= self._next:
                break
            shift = current.base - self._skipped
            if self._next == 0:  # empty chunks mark the start and the end, in case the frames there were lost
                chunks.append(Chunk(shift, b""))
            chunks += [Chunk(first + shift, data) for first, data in current.stream.read(self._next, end)]
            budget -= end - self._next
            self._next = end
            if end == current.stream.frames:
                chunks.append(Chunk(end + shift, b""))
                self._pass, self._next = next(self._passes, None), 0
                if self._pass and self._pass.base == 0:
                    self._skipped = 0
        return chunks

    def status(self) -> SourceStatus:
        return SourceStatus() if self._pass else SourceStatus("ended", "its recording has been played to the end")

    def _due(self, current: _Pass, elapsed_s: float) -> int:
        return int((elapsed_s - current.start_s) * self._rate_hz)

    def _each_pass(self) -> Iterator[_Pass]:
        base = 0
        for repetition in range(1) if self._repeat == "once" else count():
            for start_s, stream in self._streams:
                if stream.frames:
                    yield _Pass(stream, repetition * self._period_s + start_s, base)
                if self._repeat == "seamless":
                    base += stream.frames
