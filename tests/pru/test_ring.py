"""The daemon's ring reader, against the worst-case writer that the memory layout allows."""

import mmap

from hypothesis import given, settings
from hypothesis import strategies as st

from noctule_node.pru import ring as ring_module
from noctule_node.pru.board import MappedMemory
from noctule_node.pru.firmware import FIRST_FRAME
from noctule_node.pru.memory import BATCH_FRAMES, FRAME_BYTES, LOSS_RECORDS, Ring
from noctule_node.pru.ring import WRAP, RingReader
from tests.pru.bench import CODES, checked_spans
from tests.pru.emulator.board import ring_bytes

FRAMES = 256


class Writer(MappedMemory):
    """Always has one batch in the ring that is not yet counted. `meanwhile` runs in the middle of a read."""

    def __init__(self) -> None:
        super().__init__(mmap.mmap(-1, ring_bytes(FRAMES)))
        self.end, self.lost, self.meanwhile = 0, set(), []
        self.write(0)

    def word(self, offset: int) -> int:
        value = super().word(offset)
        if self.meanwhile:
            self.write(self.meanwhile.pop())
        return value

    def write(self, batches: int) -> None:
        first, self.end = self.end, self.end + batches * BATCH_FRAMES
        for frame in range(max(first, self.end - FRAMES), self.end + BATCH_FRAMES):
            self._put(frame, CODES[frame % len(CODES)].tobytes())
        self.set_word(Ring.WRITTEN, FIRST_FRAME + self.end)

    def lose(self, batches: int) -> None:
        first, self.end = self.end, self.end + batches * BATCH_FRAMES
        self.lost |= set(range(first, self.end))
        overruns = super().word(Ring.OVERRUNS)
        self.set_word(Ring.LOSSES + overruns % LOSS_RECORDS * 8, FIRST_FRAME + first)
        self.set_word(Ring.LOSSES + overruns % LOSS_RECORDS * 8 + 4, FIRST_FRAME + self.end)
        self.set_word(Ring.OVERRUNS, overruns + 1)
        self.write(0)

    def _put(self, frame: int, data: bytes) -> None:
        at = Ring.FRAMES + (FIRST_FRAME + frame) % FRAMES * FRAME_BYTES
        self.bytes[at : at + FRAME_BYTES] = data


def writer_and_reader() -> tuple[Writer, RingReader]:
    writer = Writer()
    return writer, RingReader(writer, FIRST_FRAME, 284_900)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from(["write", "lose", "race"]), st.integers(1, 80), st.booleans()), max_size=30))
def test_no_wrong_frame_is_ever_passed_on(steps):
    writer, reader = writer_and_reader()
    chunks = []
    for action, batches, then_read in steps:
        if action == "race":
            writer.meanwhile = [batches, batches // 2, 0]
        else:
            getattr(writer, action)(batches)
        if then_read:
            chunks += reader.read()
    writer.meanwhile = []
    writer.write(1)
    spans = checked_spans(chunks + reader.read())
    assert spans[-1][1] == writer.end
    assert not any(writer.lost.intersection(range(*span)) for span in spans)


def test_a_slow_reader_loses_only_what_was_overwritten():
    writer, reader = writer_and_reader()
    writer.write(10)
    chunks = reader.read()
    writer.write(100)
    assert checked_spans(chunks + reader.read()) == [(0, 40), (440 + BATCH_FRAMES - FRAMES, 440)]


def test_several_overruns_between_two_reads_each_have_their_exact_gap():
    writer, reader = writer_and_reader()
    for _ in range(3):
        writer.write(2)
        writer.lose(5)
    writer.write(1)
    assert checked_spans(reader.read()) == [(0, 8), (28, 36), (56, 64), (84, 88)]


def test_more_overruns_than_records_make_one_gap():
    writer, reader = writer_and_reader()
    for _ in range(LOSS_RECORDS + 5):
        writer.write(1)
        writer.lose(1)
    writer.write(3)
    assert checked_spans(reader.read()) == [(writer.end - 12, writer.end)]


def test_a_daemon_that_slept_through_whole_wraps_of_the_count_still_knows_the_frame(monkeypatch):
    writer, reader = writer_and_reader()
    later = ring_module.time.monotonic() + 2 * WRAP / 284_900
    writer.write((2 * WRAP + 400) // BATCH_FRAMES)
    monkeypatch.setattr(ring_module.time, "monotonic", lambda: later)
    assert checked_spans(reader.read())[-1][1] == 2 * WRAP + 400
