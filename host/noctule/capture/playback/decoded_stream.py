"""One stream of a recording, decoded by the host's reader for a daemon to play."""

from contextlib import closing
from fractions import Fraction
from pathlib import Path

from noctule.recording import Recording, Stream
from noctule_node.source import Chunk, NodeError
from noctule_node.wav import WavStream
from noctule_protocol.messages import Layout

READ_AHEAD_FRAMES = 1 << 17  # opening and seeking in a FLAC file costs more than decoding one block


class DecodedStream:
    def __init__(self, recording: Recording, stream: Stream) -> None:
        self._recording, self._stream, self.frames = recording, stream, stream.frames
        self._held, self._held_end = Chunk(0, b""), 0
        rate, self.start_s = Fraction(stream.rate_hz).limit_denominator(1000).as_integer_ratio(), 0.0
        if manifest := recording.manifest:
            record = next(each for each in manifest.streams_of(stream.node) if each.id == stream.id)
            rate, self.start_s = record.true_rate_hz, manifest.time_s(record.start_utc)
        self.layout = Layout(stream.channels, *rate, "int16" if stream.dtype == "int16" else "float32")

    @property
    def end_s(self) -> float:
        return self.start_s + self.frames / self.layout.true_rate_hz

    def read(self, first: int, end: int) -> list[Chunk]:
        if first < self._held.first or end > self._held_end:
            self._held_end = min(end + READ_AHEAD_FRAMES, self.frames)
            self._held = Chunk(first, self._recording.read(self._stream, first, self._held_end - first).tobytes())
        (base, data), size = self._held, self.layout.frame_bytes
        runs = self._stream.runs(first, end)
        return [Chunk(low, data[(low - base) * size : (high - base) * size]) for low, high in runs]

    def plain_wav(self) -> Path | None:
        """The stream's file, if the daemon's own WAV reader would give the same frames from it."""
        stream = self._stream
        if stream.gaps or len(stream.pieces) != 1:
            return None
        path = stream.pieces[0].file.path
        try:
            with closing(WavStream(path)) as wav:
                return path if (wav.layout, wav.frames) == (self.layout, self.frames) else None
        except NodeError:
            return None
