"""Sorting the live blocks of all nodes by their time on the common axis.

After a stall, each node's blocks arrive in one burst. In a replay of files that began seconds apart, the nodes stay
that far apart throughout. In both cases the blocks of the nodes that are ahead must wait for the others.
"""

import math
import time
from collections import defaultdict, deque

from noctule.recording.blocks import Block, Clocks

LEAD_S = 0.2  # how far a node may run ahead of the slowest one; the pipeline tolerates more than this
SILENT_S = 0.4  # a node is not waited for if its last block was received this long before the newest of any node
MOST_HELD_S = 10.0  # nor is it waited for if it is this far behind the leading node


class ReorderBuffer:
    def __init__(self, clocks: Clocks) -> None:
        self._clocks = clocks
        self._held: dict[str, deque[Block]] = defaultdict(deque)
        self._latest: dict[str, tuple[Block, float]] = {}  # each node's last block, and when it was received
        self.reached_s: float | None = None  # the time up to which all the nodes that are waited for have delivered

    def release(self, blocks: list[Block]) -> list[Block]:
        """Add the new blocks, and return those that need not wait any longer, in order of time."""
        now = time.monotonic()
        for block in blocks:
            self._held[block.node].append(block)
            self._latest[block.node] = block, now
        newest_at = max((at for _, at in self._latest.values()), default=now)
        ends_s = [self._end_s(block) for block, at in self._latest.values() if at > newest_at - SILENT_S]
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
