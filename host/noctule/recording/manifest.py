"""The manifest: what a capture holds, and where it has gaps.

Frames count from the start of their stream in this capture. `first_index` is the node's own index of that frame.
"""

import json
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, BaseModel, Field, NonNegativeInt, PositiveInt, ValidationError, model_validator

from noctule.errors import InputError
from noctule.files import replacing
from noctule_protocol.messages import Layout, SampleFormat

MANIFEST_NAME = "manifest.json"
FORMAT_VERSION = 1
MAX_LABEL_CHARACTERS = 10_000

Label = Annotated[str, Field(max_length=MAX_LABEL_CHARACTERS)]
Mode = Literal["record", "manual", "trigger", "automatic"]
Ending = Literal["stopped", "disk full", "write failed", "interrupted"]


class Labels(BaseModel, frozen=True, extra="forbid"):
    animal: Label = ""
    trial: Label = ""
    condition: Label = ""
    notes: Label = ""


class Gap(BaseModel):
    """Frames that were lost. Where a segment spans them it holds zeros."""

    first: NonNegativeInt
    frames: PositiveInt


class Segment(BaseModel):
    """One WAV file."""

    file: Annotated[str, Field(pattern=r"^[^/\\]+\.wav$")]  # a name in the capture's folder, never a path
    first: NonNegativeInt
    frames: NonNegativeInt = 0
    data_offset: PositiveInt  # the byte at which its samples begin
    crc32: NonNegativeInt = 0  # covers the sample bytes of the first `checked_frames` frames
    checked_frames: NonNegativeInt = 0  # equals `frames` once the file is closed
    closed: bool = False


class StreamRecord(BaseModel):
    """One unbroken run of a node's converter. Each of its frames is in a segment or in a gap."""

    node: str
    id: NonNegativeInt
    first_index: NonNegativeInt
    start_utc: AwareDatetime  # of its first frame by the host's clock, good to some tens of milliseconds
    channels: PositiveInt
    sample_format: SampleFormat
    rate_hz: PositiveInt  # as the WAV headers have it
    true_rate_hz: tuple[PositiveInt, PositiveInt]  # numerator and denominator
    segments: list[Segment] = []
    gaps: list[Gap] = []
    confirmed: bool = False  # stays False if the node went away, so that frames may be missing at the end

    @property
    def layout(self) -> Layout:
        return Layout(self.channels, *self.true_rate_hz, self.sample_format)

    @property
    def frames(self) -> int:
        """Its length, gaps included."""
        return max((part.first + part.frames for part in self.segments[-1:] + self.gaps[-1:]), default=0)

    @property
    def frames_lost(self) -> int:
        return sum(gap.frames for gap in self.gaps)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        for parts in (self.segments, self.gaps):
            end = 0
            for part in parts:
                if part.first < end:
                    raise ValueError("its segments or gaps overlap")
                end = part.first + part.frames
        return self


class WeatherRecord(BaseModel):
    utc: AwareDatetime
    source: str  # a node's name, or "host"
    temperature_c: float | None = None
    humidity_percent: float | None = None
    pressure_kpa: float | None = None


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    mode: Mode = "record"
    ending: Ending | None = None  # None while it is being recorded, and after the recorder was killed
    start_utc: AwareDatetime  # time zero: the first frame of the array's first node
    asked_start_utc: AwareDatetime
    asked_stop_utc: AwareDatetime | None = None
    labels: Labels = Labels()
    software: dict[str, str] = {}  # the host's version under "noctule", and each node's under "node NAME"
    nodes: list[str]  # in the array's order, whether or not they gave frames
    array_toml: str  # the array file as it was, the stated air included
    weather: list[WeatherRecord] = []
    streams: list[StreamRecord] = []  # those of one node are in order of time

    def streams_of(self, node: str) -> list[StreamRecord]:
        return [stream for stream in self.streams if stream.node == node]

    def time_s(self, moment: AwareDatetime) -> float:
        """Convert a time by the host's clock to seconds on the capture's axis."""
        return (moment - self.start_utc).total_seconds()

    @property
    def frames_lost(self) -> int:
        return sum(stream.frames_lost for stream in self.streams)

    @property
    def duration_s(self) -> float:
        """From the first frame of any node to the last."""
        starts = [self.time_s(stream.start_utc) for stream in self.streams]
        ends = [start + stream.frames / stream.rate_hz for start, stream in zip(starts, self.streams, strict=True)]
        return max(ends) - min(starts) if starts else 0.0


def is_capture(folder: Path) -> bool:
    return (folder / MANIFEST_NAME).is_file()


def read_manifest(folder: Path) -> Manifest:
    """The manifest of a capture. A segment that was never closed gets the length that its file's header has."""
    path = folder / MANIFEST_NAME
    if not path.is_file():
        raise InputError(folder, f"it is not a capture, for it has no {MANIFEST_NAME}", "Name a capture's folder")
    try:
        fields = json.loads(path.read_bytes())
        version = fields["format_version"]
        if version != FORMAT_VERSION:
            cause = f"it has format version {version}, and this Noctule reads version {FORMAT_VERSION}"
            raise InputError(path, cause, "Upgrade Noctule")
        manifest = Manifest.model_validate(fields)
    except (ValueError, KeyError, TypeError) as error:
        remedy = "Restore it from a copy, or move it away to read the folder as bare WAV files"
        raise InputError(path, f"it is not a valid manifest ({_first_fault(error)})", remedy) from None
    for stream in manifest.streams:
        for segment in stream.segments:
            if not segment.closed and (folder / segment.file).is_file():
                segment.frames = _data_bytes(folder / segment.file, segment.data_offset) // stream.layout.frame_bytes
    return manifest


def write_manifest(folder: Path, manifest: Manifest) -> None:
    with replacing(folder / MANIFEST_NAME) as draft:
        draft.write_text(manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")


def _data_bytes(path: Path, data_offset: int) -> int:
    """The data size in the WAV header, limited by the file's size: after a power cut the header may claim too much."""
    with path.open("rb") as file:
        file.seek(max(data_offset - 4, 0))
        return max(0, min(int.from_bytes(file.read(4), "little"), path.stat().st_size - data_offset))


def _first_fault(error: Exception) -> str:
    if isinstance(error, ValidationError):
        fault = error.errors()[0]
        return f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}"
    return str(error) if isinstance(error, ValueError) else "it has no format_version"
