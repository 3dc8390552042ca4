"""A frame source that plays what was recorded, in real time."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Literal, Protocol, TypeAlias

from noctule_node.source import Chunk, SourceStatus
from noctule_protocol.messages import Layout

# At the end: stop; begin a new stream, as a converter that starts again; or go round within the same stream.
Repeat: TypeAlias = Literal["once", "restart", "seamless"]

MAX_READ_S = 1.0  # after a stall the rest waits for the next turn, which bounds memory


class Take(Protocol):
    """One recorded stream."""

    @property
    def layout(self) -> Layout: ...

    @property
    def frames(self) -> int: ...

    def read(self, first: int, end: int) -> list[Chunk]:
        """The frames from `first` up to `end`, without those that were lost."""


@dataclass(frozen=True)
class _Pass:
    take: Take
    start_s: float
    base: int  # the stream's index of the take's first frame


class PlayingSource:
    """Plays takes, each from its own start in seconds, and all again every `period_s`. They share one layout."""

    def __init__(
        self, takes: Sequence[tuple[float, Take]], repeat: Repeat = "restart", period_s: float | None = None
    ) -> None:
        self.layout = takes[0][1].layout
        self._rate_hz = self.layout.true_rate_hz
        self._takes, self._repeat = takes, repeat if any(take.frames for _, take in takes) else "once"
        own_period_s = takes[-1][0] + takes[-1][1].frames / self._rate_hz
        self._period_s = own_period_s if repeat == "seamless" else max(own_period_s, period_s or 0.0)
        self.rewind(time.monotonic())

    def rewind(self, origin: float, skip_s: float = 0.0) -> None:
        """Put the recording's start at `origin` on the monotonic clock, and join it `skip_s` later with frame 0."""
        self._origin, self._passes = origin, self._each_pass()
        self._pass, self._next, self._skipped = next(self._passes, None), 0, 0
        while self._pass and self._due(self._pass, skip_s) >= self._pass.take.frames:
            self._pass = next(self._passes, None)
        if self._pass:
            self._next = max(self._due(self._pass, skip_s), 0)
            self._skipped = self._pass.base + self._next

    def read(self) -> list[Chunk]:
        chunks: list[Chunk] = []
        elapsed_s = time.monotonic() - self._origin
        budget = round(MAX_READ_S * self._rate_hz)
        while (playing := self._pass) and budget > 0:
            end = min(self._due(playing, elapsed_s), playing.take.frames, self._next + budget)
            if end <= self._next:
                break
            shift = playing.base - self._skipped
            if self._next == 0:  # an empty chunk marks the start, and below the end, even where frames are lost there
                chunks.append(Chunk(shift, b""))
            chunks += [Chunk(first + shift, data) for first, data in playing.take.read(self._next, end)]
            budget -= end - self._next
            self._next = end
            if end == playing.take.frames:
                chunks.append(Chunk(end + shift, b""))
                self._pass, self._next = next(self._passes, None), 0
                if self._pass and self._pass.base == 0:
                    self._skipped = 0
        return chunks

    def status(self) -> SourceStatus:
        return SourceStatus() if self._pass else SourceStatus("ended", "its recording has been played to the end")

    def close(self) -> None:
        """The takes belong to whoever opened them."""

    def _due(self, playing: _Pass, elapsed_s: float) -> int:
        return int((elapsed_s - playing.start_s) * self._rate_hz)

    def _each_pass(self) -> Iterator[_Pass]:
        base = 0
        for lap in range(1) if self._repeat == "once" else count():
            for start_s, take in self._takes:
                if take.frames:
                    yield _Pass(take, lap * self._period_s + start_s, base)
                if self._repeat == "seamless":
                    base += take.frames
