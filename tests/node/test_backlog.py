"""Whatever the source and the host do, each frame is either sent once and in order, or skipped by a visible jump."""

import struct

from hypothesis import given, settings
from hypothesis import strategies as st

from noctule_node.backlog import Backlog
from noctule_node.source import Chunk
from noctule_node.subscription import Subscription
from noctule_protocol import wire
from noctule_protocol.messages import MAX_BLOCK_BYTES, Layout, Stopped

LAYOUT = Layout(4, 100)  # a frame is its own 64-bit index


def chunk(first: int, count: int) -> Chunk:
    return Chunk(first, struct.pack(f"<{count}q", *range(first, first + count)))


def drain(subscription: Subscription) -> list:
    found = []
    while not subscription.is_over and (data := subscription.next_message()):
        found.append(wire.decode_reply(data))
    return found


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from([0, 0, 0, 7]), st.integers(1, 60), st.integers(0, 3)), max_size=40))
def test_frames_are_sent_once_and_lost_only_when_too_old(steps):
    backlog = Backlog(LAYOUT, 2.0, 0.0)
    stream = backlog.streams[0]
    subscription, made, sent = Subscription("n", backlog, stream, 0, 0, True), [], []
    for overrun, count, credit in [*steps, (0, 1, 1000)]:
        made += range(stream.end + overrun, stream.end + overrun + count)
        backlog.append(chunk(stream.end + overrun, count), 0.0)
        subscription.credit = credit
        blocks = drain(subscription)
        assert len(blocks) <= credit
        for block in blocks:
            passed = [frame for frame in made if (sent[-1] if sent else -1) < frame < block.first]
            assert not set(passed) & set(made[-200:])
            assert block.data == chunk(block.first, len(block.data) // 8).data
            sent += range(block.first, block.first + len(block.data) // 8)
        assert backlog.held_s <= 3.0
    assert sent == sorted(set(sent))
    assert sent[-1] == made[-1]
    assert backlog.overrun_frames == sum(overrun for overrun, _, _ in steps)


def test_a_stop_in_the_past_cuts_a_block_across_streams():
    backlog = Backlog(LAYOUT, 60.0, 0.0)
    backlog.append(chunk(0, 100), 1.0)
    backlog.append(chunk(0, 100), 5.0)
    old, new = backlog.streams
    subscription = Subscription("n", backlog, *backlog.frame_at(0.75), 64, True)
    subscription.stop_at(9, *backlog.frame_at(4.1))
    *blocks, last = drain(subscription)
    assert [(block.stream, block.first, block.data) for block in blocks] == [
        (old.id, *chunk(75, 25)),
        (old.id, 100, b""),
        (new.id, *chunk(0, 10)),
    ]
    assert last == Stopped(9, new.id, 10)


def test_a_large_chunk_leaves_in_bounded_blocks():
    backlog = Backlog(LAYOUT, 600.0, 0.0)
    backlog.append(chunk(0, 20_000), 0.0)
    blocks = drain(Subscription("n", backlog, backlog.streams[0], 0, 64, True))
    assert max(len(block.data) for block in blocks) == MAX_BLOCK_BYTES
    assert b"".join(block.data for block in blocks) == chunk(0, 20_000).data
