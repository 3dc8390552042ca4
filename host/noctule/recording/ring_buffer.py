"""The last second or so of one stream, from which excerpts are cut."""

from collections import deque

import numpy as np

from noctule.recording.blocks import Block
from noctule.types import Floats


class RingBuffer:
    """Keeps references to the blocks instead of copying them, and never changes them."""

    def __init__(self, block: Block) -> None:
        self.stream, self.rate_hz = block.stream, block.rate_hz
        self.first = self.end = block.first
        self.clicks: deque[int] = deque()  # frames with a click, which `cut` replaces by the mean of their neighbours
        self._blocks: deque[Block] = deque()

    def append(self, block: Block, keep: int) -> None:
        """Add a block, and drop those that end more than `keep` frames before it."""
        self._blocks.append(block)
        self.end = block.end
        while self._blocks[0].end < block.first - keep:
            self._blocks.popleft()
        self.first = self._blocks[0].first
        while self.clicks and self.clicks[0] < self.first:
            self.clicks.popleft()

    def cut(self, first: int, count: int, columns: list[int]) -> Floats:
        """Copy out (columns, count) samples with full scale 1. Frames that the buffer does not hold are zero."""
        samples = np.zeros((len(columns), count), np.float32)
        for block in reversed(self._blocks):
            low, high = max(first, block.first), min(first + count, block.end)
            if low < high:
                part = block.samples[low - block.first : high - block.first]
                for row, column in zip(samples, columns, strict=True):
                    row[low - first : high - first] = part[:, column]
            if block.first <= first:
                break
        samples *= np.float32(1 / self._blocks[-1].full_scale)
        for at in (click - first for click in self.clicks if first < click < first + count - 1):
            samples[:, at] = (samples[:, at - 1] + samples[:, at + 1]) / 2
        return samples
