"""The node's buffer of its latest frames. Reading removes nothing, so any number of hosts can read it."""

import os
from bisect import bisect_right
from collections import deque

from noctule_node.source import Chunk
from noctule_protocol.messages import MAX_BLOCK_BYTES, Layout

# Kept in addition to `backlog_s`, because a host needs a few seconds to notice that a cut link is back.
MARGIN_S = 6.0
MAX_STREAMS = 1000  # streams are remembered after their frames, so that a returning host learns the size of its gap


class BacklogStream:
    """One unbroken run of the converter."""

    def __init__(self, number: int, now: float) -> None:
        self.id = int.from_bytes(os.urandom(6), "little")  # 48 bits, which a double in JSON holds exactly
        self.number = number
        self.blocks: deque[Chunk] = deque()
        self.end = 0
        self.end_time = now  # when frame `end` was due, on the monotonic clock
        self.successor: BacklogStream | None = None


class Backlog:
    def __init__(self, layout: Layout, seconds: float, now: float) -> None:
        self.layout, self.seconds = layout, seconds
        self.streams = deque([BacklogStream(0, now)])
        self.overrun_frames = 0
        self.frame_bytes, self._rate_hz = layout.frame_bytes, layout.true_rate_hz
        self._block_bytes = MAX_BLOCK_BYTES // self.frame_bytes * self.frame_bytes
        self._capacity_bytes = (seconds + min(MARGIN_S, seconds / 2)) * self._rate_hz * self.frame_bytes
        self._held_bytes = 0
        self._owners: deque[BacklogStream] = deque()  # the stream of each block held, oldest first

    @property
    def held_s(self) -> float:
        return self._held_bytes / self.frame_bytes / self._rate_hz

    def append(self, chunk: Chunk, now: float) -> None:
        stream = self.streams[-1]
        if chunk.first < stream.end:
            stream.successor = BacklogStream(stream.number + 1, now)
            stream = stream.successor
            self.streams.append(stream)
            if len(self.streams) > MAX_STREAMS:
                self.streams.popleft()
        self.overrun_frames += chunk.first - stream.end
        for at in range(0, len(chunk.data), self._block_bytes):
            stream.blocks.append(Chunk(chunk.first + at // self.frame_bytes, chunk.data[at : at + self._block_bytes]))
            self._owners.append(stream)
        stream.end, stream.end_time = chunk.first + len(chunk.data) // self.frame_bytes, now
        self._held_bytes += len(chunk.data)
        while self._held_bytes > self._capacity_bytes:
            self._held_bytes -= len(self._owners.popleft().blocks.popleft().data)

    def read(self, stream: BacklogStream, first: int, end: int) -> Chunk | None:
        """The earliest frames held from `first` up to `end`, one block at most."""
        blocks = stream.blocks
        if not blocks or first >= end:
            return None
        if blocks[-1].first == first and end == stream.end:  # the usual case, in which the host keeps up
            return blocks[-1]
        place = bisect_right(blocks, first, key=lambda block: block.first + len(block.data) // self.frame_bytes)
        if place == len(blocks) or blocks[place].first >= end:
            return None
        block = blocks[place]
        first = max(first, block.first)
        start, stop = (first - block.first) * self.frame_bytes, (end - block.first) * self.frame_bytes
        return Chunk(first, block.data[start:stop])

    def time_of(self, stream: BacklogStream, frame: int) -> float:
        return stream.end_time - (stream.end - frame) / self._rate_hz

    def frame_at(self, time: float) -> tuple[BacklogStream, int]:
        """The stream and frame sampled at `time`, or the nearest one. The frame may no longer be held."""
        begun = (stream for stream in reversed(self.streams) if self.time_of(stream, 0) <= time)
        stream = next(begun, self.streams[0])
        return stream, min(max(stream.end - round((stream.end_time - time) * self._rate_hz), 0), stream.end)

    def find(self, stream_id: int) -> BacklogStream | None:
        return next((stream for stream in self.streams if stream.id == stream_id), None)
