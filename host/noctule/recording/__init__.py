"""Recordings on disk, as streams of blocks: one file, a folder of files, or a capture."""

from noctule.recording.opening import array_for, open_recording
from noctule.recording.streams import Recording, Stream

__all__ = ["Recording", "Stream", "array_for", "open_recording"]
