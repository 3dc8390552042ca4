"""Writing a WAV file whose length is known beforehand."""

from pathlib import Path

import soundfile

WAV_LIMIT_BYTES = 2**32 - 2**16  # the size fields of a WAV header have 32 bits


def create_wav(path: Path, rate_hz: int, channels: int, frames: int, *, floats: bool = False) -> soundfile.SoundFile:
    """A plain WAV file where that can hold the frames, and else RF64."""
    fits = frames * channels * (4 if floats else 2) < WAV_LIMIT_BYTES
    subtype = "FLOAT" if floats else "PCM_16"
    return soundfile.SoundFile(path, "w", rate_hz, channels, subtype, format="WAV" if fits else "RF64")
