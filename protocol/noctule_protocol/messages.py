"""Every message between node and host. `wire.py` turns them into bytes.

Nodes have no wall clock, so a host gives an instant as so many seconds ago, and a node by its own monotonic clock.
A reply repeats the number of its `request`. No number on the wire is negative, except in the weather.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

VERSION = 1
PORT = 7401
SERVICE_TYPE = "_noctule._tcp.local."  # as nodes announce themselves by mDNS
PAIRED = "noctule-node paired:"  # begins the line, of JSON, with which a node answers `noctule pair` over SSH

MAX_REQUEST_BYTES = 4096
MAX_BLOCK_BYTES = 1 << 16  # of frames; 19 ms of a node
MAX_REPLY_BYTES = MAX_BLOCK_BYTES + 4096
MAX_CREDIT = 64  # blocks under way to one host: 4 MiB at most, and about a second of a node
MAX_CHANNELS = 1024
MAX_RATE_HZ = 10_000_000

# Converters give int16. float32, with full scale 1, replays a 24-bit or floating-point recording unaltered.
SampleFormat: TypeAlias = Literal["int16", "float32"]
SAMPLE_BYTES: dict[SampleFormat, int] = {"int16": 2, "float32": 4}

SourceState: TypeAlias = Literal["running", "ended", "fault"]


@dataclass(frozen=True, slots=True)
class Layout:
    """What a node's frames are: interleaved little-endian samples, at a true rate that is a fraction."""

    channels: int
    rate_numerator: int
    rate_denominator: int = 1
    sample_format: SampleFormat = "int16"

    @property
    def true_rate_hz(self) -> float:
        return self.rate_numerator / self.rate_denominator

    @property
    def rate_hz(self) -> int:
        """As a WAV header has it."""
        return round(self.true_rate_hz)

    @property
    def frame_bytes(self) -> int:
        return self.channels * SAMPLE_BYTES[self.sample_format]


@dataclass(frozen=True, slots=True)
class Weather:
    """A sensor's latest values; None for what it does not measure."""

    temperature_c: float | None = None
    humidity_percent: float | None = None
    pressure_kpa: float | None = None


@dataclass(frozen=True, slots=True)
class Status:
    """Asks for a `Report`."""

    request: int


@dataclass(frozen=True, slots=True)
class Start:
    """Asks for blocks from frame `first` of `stream`, or with no stream from the frame of `ago_s`.

    `stop_ago_s` is for a host that comes back for the rest of a capture that is over: it acts as a `Stop`.
    """

    request: int
    credit: int  # how many blocks the node may send before it needs a `Credit`
    stream: int | None = None
    first: int = 0
    ago_s: float = 0.0
    stop_ago_s: float | None = None
    live: bool = True  # False lets the node gather a few blocks before it sends them, which costs it less


@dataclass(frozen=True, slots=True)
class Credit:
    """Lets the node send so many more blocks. It has no reply."""

    blocks: int


@dataclass(frozen=True, slots=True)
class Stop:
    """Asks for the blocks up to the frame of `ago_s`, and then `Stopped`."""

    request: int
    ago_s: float = 0.0


@dataclass(frozen=True, slots=True)
class Report:
    request: int
    node: str
    software: str
    layout: Layout
    stream: int
    end: int  # index of the frame after the newest
    backlog_s: float  # how far back the node promises to keep frames
    held_s: float  # how much it holds now
    overrun_frames: int  # lost by the source, since the daemon started
    state: SourceState
    detail: str  # the cause and remedy of a fault
    air: Weather | None
    clock_s: float  # now


@dataclass(frozen=True, slots=True)
class Started:
    """The frame at which the subscription begins. If the first block begins later, those between are lost."""

    request: int
    layout: Layout
    stream: int
    first: int
    time_s: float  # of that frame
    clock_s: float  # now


@dataclass(frozen=True, slots=True)
class Frames:
    """A block. Lost frames show as a jump in `first`, and a converter that started again as another `stream`."""

    node: str
    stream: int
    first: int
    time_s: float  # of the first frame
    data: bytes


@dataclass(frozen=True, slots=True)
class Stopped:
    """Follows the last block of a subscription; `end` is the index of the frame after its last."""

    request: int
    stream: int
    end: int


@dataclass(frozen=True, slots=True)
class Refused:
    """The reply to a message that the node cannot act on."""

    reason: str


Request: TypeAlias = Status | Start | Credit | Stop
Reply: TypeAlias = Report | Started | Frames | Stopped | Refused
