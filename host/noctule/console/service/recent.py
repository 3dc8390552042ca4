"""The last seconds of the live streams, kept so that a call can be imaged on request."""

import math
from collections import defaultdict, deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noctule.recording.blocks import Block, Clocks

KEPT_S = 3.0  # long enough for the operator to hear a call and press the key that images it


class RecentBlocks:
    def __init__(self, clocks: Clocks) -> None:
        self._clocks = clocks
        self._blocks: dict[str, deque[Block]] = defaultdict(deque)

    def add(self, block: Block) -> None:
        blocks = self._blocks[block.node]
        blocks.append(block)
        while blocks[0].stream != block.stream or blocks[0].end < block.end - KEPT_S * block.rate_hz:
            blocks.popleft()

    def excerpts(self, start_s: float, end_s: float) -> dict[str, tuple[NDArray[Any], float, float]]:
        """The samples of each node that covers the whole span, in the form that `read_aligned` returns."""
        excerpts = {}
        for node, blocks in self._blocks.items():
            if (clock := self._clocks.clock(node, blocks[-1].stream)) is None:
                continue
            first, end = math.floor(clock.frame(start_s)), math.ceil(clock.frame(end_s))
            parts = [block.samples[max(first - block.first, 0) : max(end - block.first, 0)] for block in blocks]
            if sum(map(len, parts)) == end - first:
                first_s = clock.time_s(first)
                excerpts[node] = np.concatenate(parts), first_s, (end - first) / (clock.time_s(end) - first_s)
        return excerpts
