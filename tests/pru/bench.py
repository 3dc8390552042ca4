"""The committed firmware on the emulator, set up and read by the daemon's own code."""

import mmap
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from noctule_node.pru import memory, timing
from noctule_node.pru.board import MappedMemory
from noctule_node.pru.firmware import IMAGES, prepare
from noctule_node.pru.memory import Control, Ring
from noctule_node.pru.ring import RingReader
from noctule_node.source import Chunk
from tests.pru.emulator.board import ring_bytes
from tests.pru.emulator.converter import Converter
from tests.pru.emulator.subsystem import RAM_BYTES, Costs, Subsystem

COMMITTED = tuple(image.read_bytes() for image in IMAGES)


def _codes() -> np.ndarray:
    """The extremes, then each bit of each channel alone as a one and as a zero, then noise."""
    extremes = [np.roll([0x7FFF, 0x8000, 0, 0xFFFF, 0x5555, 0xAAAA], shift) for shift in range(6)]
    alone = np.array([np.eye(6, dtype=int)[channel] << bit for channel in range(6) for bit in range(16)])
    noise = np.random.default_rng(0).integers(0, 1 << 16, (9973, 6))
    return np.vstack([extremes, alone, 0xFFFF ^ alone, noise]).astype("<u2").view("<i2")


CODES = _codes()
CRAFTED_FRAMES = 6 + 2 * 96


def codes(conversion: int) -> Sequence[int]:
    return CODES[(conversion - timing.SETTLING_FRAMES) % len(CODES)].tolist()


def checked_spans(chunks: Sequence[Chunk]) -> list[tuple[int, int]]:
    """The unbroken runs of frames, after checking every bit of them."""
    spans: list[tuple[int, int]] = []
    for first, data in chunks:
        frames = np.frombuffer(data, "<i2").reshape(-1, 6)
        end = first + len(frames)
        assert np.array_equal(frames, CODES[np.arange(first, end) % len(CODES)]), f"wrong samples from frame {first}"
        assert not spans or first >= spans[-1][1]
        spans.append((spans.pop()[0] if spans and spans[-1][1] == first else first, end))
    return spans


class _ControlBlock(MappedMemory):
    def word(self, offset: int) -> int:
        return super().word(memory.CONTROL_BLOCK + offset)

    def set_word(self, offset: int, value: int) -> None:
        super().set_word(memory.CONTROL_BLOCK + offset, value)


class Bench:
    def __init__(self, ring_frames: int = 4096, costs: Costs | None = None, **converter) -> None:
        self.converter = Converter(codes, **converter)
        self.subsystem = Subsystem(
            self.converter, mmap.mmap(-1, RAM_BYTES), mmap.mmap(-1, ring_bytes(ring_frames)), costs
        )
        self.control, self.ring = _ControlBlock(self.subsystem.ram), MappedMemory(self.subsystem.ddr)

    def start(self, cycles: int = timing.FRAME_CYCLES, sync_output: bool = False, **fields: int) -> "Bench":
        """Runs up to the first conversion. `fields` replace those of the control block."""
        prepare(self.control, self.ring, memory.RING_ADDRESS, cycles, sync_output)
        for name, value in fields.items():
            self.control.set_word(Control[name.upper()], value)
        self.cycles, self.chunks = cycles, []
        self.reader = RingReader(self.ring, self.ring.word(Ring.WRITTEN), timing.CLOCK_HZ / cycles)
        for number in (1, 0):
            self.subsystem.start(number, COMMITTED[number])
        self.subsystem.run(timing.POWER_UP_CYCLES + 3 * timing.RESET_CYCLES + cycles)
        return self

    def run(self, frames: int, read_every: int = 50) -> "Bench":
        for done in range(0, frames, read_every):
            self.subsystem.run(min(read_every, frames - done) * self.cycles)
            self.chunks += self.reader.read()
        return self

    def stop(self) -> "Bench":
        self.control.set_word(Control.STOP, 1)
        return self.run(8)

    @property
    def status(self) -> memory.SamplerStatus:
        return memory.SamplerStatus(self.control.word(Control.STATUS))

    @property
    def periods(self) -> set[int]:
        return {later - earlier for earlier, later in pairwise(self.converter.instants)}

    def assert_flawless(self, frames: int) -> None:
        """Check that the frames are enough in number, with none wrong or missing, and have no cycle of jitter."""
        assert self.periods == {self.cycles}, f"periods of {self.periods} cycles"
        assert self.status in (memory.SamplerStatus.RUNNING, memory.SamplerStatus.STOPPED), self.status.name
        ((first, end),) = checked_spans(self.chunks)
        assert first == 0 and end >= frames
        assert self.ring.word(Ring.OVERRUNS) == 0
