"""What the daemon needs of a source of frames. The PRU ring and a WAV file both provide it."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from noctule_protocol.messages import Layout, SourceState, Weather


class NodeError(Exception):
    """Something that the node's owner can put right. The message names the cause and the remedy."""


class Chunk(NamedTuple):
    """Consecutive whole frames, any number of them.

    `first` counts every frame that the converter has made, from 0. A jump ahead is therefore a gap of known size.
    A step back says that the converter started again, and begins a new stream.
    """

    first: int
    data: bytes


@dataclass(frozen=True)
class SourceStatus:
    state: SourceState = "running"
    detail: str = ""  # the cause and remedy of a fault


class FrameSource(Protocol):
    """Samples from the moment that it is made."""

    @property
    def layout(self) -> Layout: ...

    def read(self) -> list[Chunk]:
        """The frames made since the last call. It is called 13 to 56 times a second, and never waits."""

    def status(self) -> SourceStatus: ...

    def close(self) -> None: ...


class WeatherSource(Protocol):
    def latest(self) -> Weather | None:
        """The newest reading, or None if there is no recent one. It never waits."""

    def close(self) -> None: ...
