"""Putting live blocks in the order of time.

They come node by node after a stall, and a replay of files that began seconds apart keeps them that far apart for good.
"""

import math
import time
from collections import defaultdict, deque

from noctule.recording.blocks import Block, Clocks

LEAD_S = 0.2  # that a node may be ahead of the slowest; the pipeline itself waits for longer
SILENT_S = 0.4  # behind the latest arrival, and a node is no longer waited for
MOST_HELD_S = 10.0


class Pacer:
    def __init__(self, clocks: Clocks) -> None:
        self._clocks = clocks
        self._held: dict[str, deque[Block]] = defaultdict(deque)
        self._latest: dict[str, tuple[Block, float]] = {}  # and when it came
        self.reached_s: float | None = None  # by every node that is waited for

    def release(self, blocks: list[Block]) -> list[Block]:
        """Take what has come, and give what is due."""
        now = time.monotonic()
        for block in blocks:
            self._held[block.node].append(block)
            self._latest[block.node] = block, now
        last_came = max((came for _, came in self._latest.values()), default=now)
        ends_s = [self._end_s(block) for block, came in self._latest.values() if came > last_came - SILENT_S]
        self.reached_s = min((end_s for end_s in ends_s if end_s > max(ends_s) - MOST_HELD_S), default=None)
        due, due_s = [], math.inf if self.reached_s is None else self.reached_s + LEAD_S
        for held in self._held.values():
            end_s = -math.inf
            while held and (end_s := max(end_s, self._end_s(held[0]))) <= due_s:
                due.append((end_s, held.popleft()))
        return [block for _, block in sorted(due, key=lambda each: each[0])]

    def _end_s(self, block: Block) -> float:
        clock = self._clocks.clock(block.node, block.stream)
        return clock.time_s(block.end) if clock else -math.inf
