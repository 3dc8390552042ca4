"""One WAV or FLAC file."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

from noctule.errors import InputError

SUFFIXES = (".wav", ".flac", ".rf64", ".w64", ".bwf")
MAX_RATE_HZ = 2_000_000
METADATA_BYTES = 1 << 17  # GUANO stands before or after the audio, within this much of an end of the file


@dataclass(frozen=True)
class AudioFile:
    path: Path
    rate_hz: float  # as in the header
    channels: int
    frames: int
    subtype: str

    @property
    def dtype(self) -> str:
        return "int16" if self.subtype == "PCM_16" else "float32"

    def read(self, first: int, count: int, dtype: str) -> NDArray[Any]:
        """(count, channels). Each call reopens the file, which is cheap, so any thread or process may read."""
        try:
            samples: NDArray[Any] = soundfile.read(self.path, count, first, dtype=dtype, always_2d=True)[0]
        except soundfile.LibsndfileError as error:
            raise _unreadable(self.path, error) from None
        if len(samples) < count:
            cause = f"it ends at frame {first + len(samples)} of {self.frames}"
            raise InputError(self.path, cause, "Copy it again from where it was recorded")
        if self.subtype in ("FLOAT", "DOUBLE") and not np.isfinite(samples).all():
            np.nan_to_num(samples, copy=False, posinf=0.0, neginf=0.0)
        return samples


def open_audio(path: Path) -> AudioFile:
    try:
        with soundfile.SoundFile(path) as file:
            return AudioFile(path, float(file.samplerate), file.channels, file.frames, file.subtype)
    except soundfile.LibsndfileError as error:
        raise _unreadable(path, error) from None


def real_rate_hz(file: AudioFile, time_expansion: float | None) -> float:
    """The sample rate in real time. If `time_expansion` is not given, the file's GUANO metadata may state it."""
    factor = time_expansion or _guano_time_expansion(file.path)
    if not 0 < file.rate_hz * factor <= MAX_RATE_HZ:
        cause = f"{file.rate_hz:g} Hz, expanded {factor:g} times, is not within {MAX_RATE_HZ / 1e6:g} MHz"
        raise InputError(file.path, cause, "If the file plays at its real speed, give --time-expansion 1")
    return file.rate_hz * factor


def _guano_time_expansion(path: Path) -> float:
    """Search the raw bytes for it, since vendors omit pad bytes and write fields that a strict GUANO reader refuses."""
    with path.open("rb") as file:
        head = file.read(METADATA_BYTES)
        file.seek(max(len(head), path.stat().st_size - METADATA_BYTES))
        metadata = (head + file.read()).partition(b"GUANO|Version")[2]
    field = re.search(rb"^[ \t]*TE[ \t]*:[ \t]*(\d+(?:\.\d+)?)", metadata, re.MULTILINE)
    return (float(field[1]) if field else 0.0) or 1.0


def _unreadable(path: Path, error: soundfile.LibsndfileError) -> InputError:
    reason = error.error_string.rstrip(".") if path.exists() else "there is no such file"
    return InputError(path, f"it cannot be read as audio ({reason})", "Give a whole WAV or FLAC file")
