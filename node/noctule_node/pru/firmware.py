"""Loads, starts and stops the firmware, and says what its status means."""

import math
import os
import time
from contextlib import ExitStack, closing
from pathlib import Path

from noctule_node.pru import memory, pins, timing
from noctule_node.pru.board import Board, MappedMemory
from noctule_node.pru.memory import Control, Ring, SamplerStatus
from noctule_node.pru.ring import WRAP, RingReader, ring_frames
from noctule_protocol.sync import MAX_INTERVAL_S, MIN_INTERVAL_S

IMAGES = (Path(__file__).with_name("noctule-sampler.elf"), Path(__file__).with_name("noctule-copier.elf"))

# The 32-bit frame count is made to wrap early in every run, so that a wrap bug shows at once and not after four hours.
FIRST_FRAME = WRAP - 256
STOP_TIMEOUT_S = 0.1  # how long the sampler is given to finish its frame and put the pins at rest

FAULTS: dict[int, str] = {
    SamplerStatus.NO_CONVERTER: (
        f"the converter does not answer: BUSY stays low. Check its supplies, that STBY is high, and the wires "
        f"CONVST ({pins.CONVST.header}), RESET ({pins.RESET.header}) and BUSY ({pins.BUSY.header})."
    ),
    SamplerStatus.CONVERTER_STUCK: (
        f"the converter is stuck: BUSY stays high. Check its supplies, that HW/SW is low, and the wires "
        f"RESET ({pins.RESET.header}) and BUSY ({pins.BUSY.header})."
    ),
    SamplerStatus.LATE: (
        "the firmware missed a sampling instant. Stop any other program that uses the PRUs or their RAM."
    ),
    SamplerStatus.NO_TIMER: "the PRUs' timer does not count. Remove other PRU overlays from /boot/uEnv.txt and reboot.",
}


def prepare(control: MappedMemory, ring: MappedMemory, ring_address: int, cycles: int, sync_output: bool) -> None:
    """Initialise every field that the firmware reads, because remoteproc does not clear memory."""
    rate_hz = timing.CLOCK_HZ / cycles
    shortest = math.ceil(MIN_INTERVAL_S * rate_hz)
    span = math.floor(MAX_INTERVAL_S * rate_hz) - shortest
    fields = {
        Control.STATUS: SamplerStatus.STARTING,
        Control.SAMPLED: FIRST_FRAME,
        Control.STOP: 0,
        Control.FRAME_CYCLES: cycles,
        Control.FIRST_FRAME: FIRST_FRAME,
        Control.RING_ADDRESS: ring_address,
        Control.RING_MASK: ring_frames(ring) - 1,
        Control.SYNC_OUTPUT: sync_output,
        Control.SYNC_SHORTEST: shortest,
        Control.SYNC_SPAN: span,
        Control.SYNC_MASK: (1 << span.bit_length()) - 1,
    }
    for offset, value in fields.items():
        control.set_word(offset, value)
    for index in range(memory.SEED_WORDS):
        control.set_word(Control.SYNC_SEED + 4 * index, int.from_bytes(os.urandom(4)) or 1)
    ring.set_word(Ring.WRITTEN, FIRST_FRAME)
    ring.set_word(Ring.OVERRUNS, 0)


class Firmware:
    """The two cores and their memory. Only the process that `owns` them may start or stop them."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._ring_address, ring_bytes = board.ring_region()
        # Find the cores first: until their driver is loaded the subsystem has no clock, and a read is a bus error.
        self._cores = board.cores()
        with ExitStack() as stack:
            control_address = memory.SUBSYSTEM_ADDRESS + memory.CONTROL_BLOCK
            self._control = stack.enter_context(closing(board.map(control_address, 4096)))
            self._ring = stack.enter_context(closing(board.map(self._ring_address, ring_bytes)))
            if lock := self._cores[0].claim():
                stack.enter_context(lock)
                stack.callback(self.stop)
            self.owns = lock is not None
            self._resources = stack.pop_all()

    @property
    def status(self) -> int:
        return self._control.word(Control.STATUS)

    @property
    def rate_hz(self) -> float:
        return timing.CLOCK_HZ / max(self._control.word(Control.FRAME_CYCLES), timing.FRAME_CYCLES)

    @property
    def overruns(self) -> int:
        return self._ring.word(Ring.OVERRUNS)

    def reader(self) -> RingReader:
        """A reader that begins with the next frame written."""
        return RingReader(self._ring, self._ring.word(Ring.WRITTEN), self.rate_hz)

    def start(self, cycles: int, sync_output: bool) -> RingReader:
        """Start both cores, after stopping any firmware that a killed daemon left running."""
        self.stop()
        prepare(self._control, self._ring, self._ring_address, cycles, sync_output)
        reader = self.reader()
        for core, image in reversed(list(zip(self._cores, IMAGES, strict=True))):  # start the copier first
            self._board.install(image)
            core.start(image.name)
        return reader

    def stop(self) -> None:
        """Let the sampler reset its pins first. Remoteproc alone would freeze them, and might leave the sync LED on."""
        if self._cores[0].running:
            self._control.set_word(Control.STOP, 1)
            deadline = time.monotonic() + STOP_TIMEOUT_S
            while self.status < SamplerStatus.STOPPED and time.monotonic() < deadline:
                time.sleep(0.001)
        for core in self._cores:
            core.stop()

    def close(self) -> None:
        self._resources.close()
