import time
from dataclasses import replace

import numpy as np

from noctule.alignment.curve import lone_clock
from noctule.console.service.reordering import LEAD_S, SILENT_S, ReorderBuffer
from noctule.recording.blocks import Block


class LateStart:
    """The file of node `b` began 3 s after that of `a`. Node `c` has no clock."""

    def clock(self, node, stream):
        return {"a": lone_clock(1000, 0.0), "b": lone_clock(1000, 3.0)}.get(node) if stream == 0 else None


def blocks(nodes, first_s, end_s):
    return [
        Block(node, 0, at, np.zeros((10, 1)), 1000) for node in nodes for at in range(1000 * first_s, 1000 * end_s, 10)
    ]


def test_a_node_that_is_ahead_waits_until_the_other_falls_silent():
    buffer = ReorderBuffer(LateStart())
    released = buffer.release(blocks("abc", 0, 5))
    times_s = [LateStart().clock(block.node, 0).time_s(block.end) for block in released if block.node != "c"]
    assert times_s == sorted(times_s) and 5 <= times_s[-1] <= 5 + LEAD_S
    time.sleep(SILENT_S)
    released += buffer.release(blocks("b", 5, 6))
    for node, seconds in (("a", 5), ("b", 6), ("c", 5)):
        assert [block.first for block in released if block.node == node] == list(range(0, 1000 * seconds, 10))


def test_nothing_stays_held_when_all_nodes_start_again_without_a_clock():
    buffer = ReorderBuffer(LateStart())
    released = buffer.release(blocks("ab", 0, 1))
    released += buffer.release([replace(block, stream=1) for block in blocks("ab", 0, 1)])
    assert len(released) == 400
