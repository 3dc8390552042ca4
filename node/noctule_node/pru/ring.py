"""Reads the ring that the copier fills, and never passes on a frame that may have been overwritten."""

import time
from collections import deque

from noctule_node.pru.board import MappedMemory
from noctule_node.pru.memory import BATCH_FRAMES, FRAME_BYTES, LOSS_RECORDS, Ring
from noctule_node.source import Chunk
from noctule_protocol.messages import MAX_BLOCK_BYTES

WRAP = 1 << 32
# Frames copied at a time: whole batches that fit in one block, so that the backlog need not copy them to split them.
CHUNK_FRAMES = MAX_BLOCK_BYTES // FRAME_BYTES // BATCH_FRAMES * BATCH_FRAMES
_WRITTEN, _OVERRUNS, _FRAMES = int(Ring.WRITTEN), int(Ring.OVERRUNS), int(Ring.FRAMES)  # enums are slow to look up


def ring_frames(ring: MappedMemory) -> int:
    """The ring's size in frames, which is the largest power of two that fits."""
    return 1 << ((len(ring.bytes) - Ring.FRAMES) // FRAME_BYTES).bit_length() - 1


class RingReader:
    """Numbers the frames from 0 without wrapping. Frame 0 is the one whose count in the firmware is `origin`."""

    def __init__(self, ring: MappedMemory, origin: int, rate_hz: float) -> None:
        self.end = 0  # every earlier frame has been returned or is lost
        self._word, self._bytes, self._origin, self._rate_hz = ring.word, ring.bytes, origin, rate_hz
        self._frames = ring_frames(ring)
        self._safe_frames = self._frames - BATCH_FRAMES  # the copier may have written one uncounted batch
        self._read_at = time.monotonic()
        self._overruns = ring.word(Ring.OVERRUNS)
        self._losses: deque[tuple[int, int]] = deque()

    def read(self) -> list[Chunk]:
        """The new frames. Those lost to an overrun of the queue or the ring are left out, as gaps of exact size."""
        now, first = time.monotonic(), self.end
        # After hours without a read, only the clock can tell how often the count has wrapped.
        written = self._unwrap(_WRITTEN, first + int((now - self._read_at) * self._rate_hz))
        self._read_at = now
        if (overruns := self._word(_OVERRUNS)) != self._overruns:
            self._note_losses(overruns, written)
        first = max(first, written - self._safe_frames)
        chunks, losses = [], self._losses
        while first < written:
            if losses and losses[0][0] <= first:
                first = max(first, losses.popleft()[1])
                continue
            place = (self._origin + first) % self._frames
            end = min(written, losses[0][0] if losses else written, first + self._frames - place, first + CHUNK_FRAMES)
            start = _FRAMES + place * FRAME_BYTES
            chunks.append(Chunk(first, self._bytes[start : start + (end - first) * FRAME_BYTES]))
            first = end
        self.end = first
        # The copier kept writing during the copy, and may have lapped the ring and overwritten the oldest frames.
        intact = self._unwrap(_WRITTEN, written) - self._safe_frames
        if not chunks or chunks[0].first >= intact:
            return chunks
        trimmed = (Chunk(max(at, intact), data[max(intact - at, 0) * FRAME_BYTES :]) for at, data in chunks)
        return [chunk for chunk in trimmed if chunk.data]

    def _note_losses(self, overruns: int, written: int) -> None:
        numbers = range(overruns - min((overruns - self._overruns) % WRAP, LOSS_RECORDS), overruns)
        records = [Ring.LOSSES + 8 * (number % LOSS_RECORDS) for number in numbers]
        losses = [(self._unwrap(record, written), self._unwrap(record + 4, written)) for record in records]
        if (self._word(_OVERRUNS) - self._overruns) % WRAP >= LOSS_RECORDS:
            # Some loss records were overwritten, so treat every frame before the end of the newest loss as lost.
            self._losses.clear()
            losses = [(self.end, max(kept for _, kept in losses))]
        self._losses += losses
        self._overruns = overruns

    def _unwrap(self, offset: int, near: int) -> int:
        return near + (self._word(offset) - self._origin - near + WRAP // 2) % WRAP - WRAP // 2
