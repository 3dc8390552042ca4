"""Both cores, their RAM, the timer and the port to DDR, with what each access costs."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from mmap import mmap

from noctule_node.pru import memory
from tests.pru.emulator.converter import Converter
from tests.pru.emulator.core import Core, Fault

RAM_BYTES = memory.SHARED_RAM + 12 * 1024
_TIMER_REGISTERS = (memory.TIMER_CLOCK, memory.TIMER_CONFIG, memory.TIMER_COMPENSATION, memory.TIMER_COMPARE)


@dataclass
class Costs:
    """Cycles for the first word; each further word takes one more."""

    load: int = 3
    store: int = 2
    timer: int = 12
    contention: Callable[[], int] = lambda: 0  # extra cycles while another bus master uses the RAM
    ddr_stall: Callable[[], int] = lambda: 0  # extra cycles while DDR accepts no writes


class Subsystem:
    def __init__(self, converter: Converter, ram: mmap, ddr: mmap, costs: Costs | None = None) -> None:
        self.converter, self.ram, self.ddr, self.costs = converter, ram, ddr, costs or Costs()
        self.cycle = 0
        self.cores: list[Core | None] = [None, None]
        self.timer_offset = 0  # the timer's count less the cycle
        self.timer_works = True
        self.after_ddr_write: Callable[[], None] = lambda: None
        # Memory is not cleared at a start, and other firmware may have configured the timer differently.
        self._litter = random.Random(0)
        self.ram[:] = self._litter.randbytes(len(ram))
        self.settings = dict(zip(_TIMER_REGISTERS, (0, 0x550, 100, 3), strict=True))
        self.settings[memory.SYSCFG] = 0x0A | 1 << memory.SYSCFG_STANDBY_BIT

    def start(self, number: int, image: bytes) -> None:
        registers = [self._litter.getrandbits(32) for _ in range(30)] + [self.converter.r30 * (number == 0)]
        self.cores[number] = Core(image, _Port(self, number), self.cycle, registers)

    def stop(self, number: int) -> None:
        """Stop the core as remoteproc does, leaving the pins as they are."""
        self.cores[number] = None

    @property
    def halted(self) -> bool:
        return all(core is None or core.halted for core in self.cores)

    def run(self, cycles: int) -> None:
        self.cycle = end = self.cycle + cycles
        while due := [core for core in self.cores if core and not core.halted and core.cycle <= end]:
            due.sort(key=lambda core: core.cycle)
            due[0].run(due[1].cycle if len(due) > 1 else end)
        self.converter.catch_up(end - self.converter.latency_cycles)


class _Port:
    def __init__(self, subsystem: Subsystem, number: int) -> None:
        self._subsystem, self._number = subsystem, number
        if number == 0:  # the other core is wired to nothing, and must leave its pins alone
            self.drive, self.sense = subsystem.converter.drive, subsystem.converter.sense

    def cost(self, address: int, size: int, is_load: bool) -> int:
        costs = self._subsystem.costs
        if address % 4 or size % 4:
            raise Fault(f"an unaligned access at {address:#x}")
        if address == memory.TIMER_COUNT:
            return costs.timer
        delay = costs.ddr_stall() if address >= memory.RING_ADDRESS else costs.contention()
        return (costs.load if is_load else costs.store) + size // 4 - 1 + delay

    def load(self, address: int, size: int, cycle: int) -> bytes:
        subsystem = self._subsystem
        if address == memory.TIMER_COUNT:
            if [subsystem.settings[each] for each in _TIMER_REGISTERS] != [1, memory.TIMER_COUNT_CYCLES, 0, 0]:
                raise Fault("the timer is read before it is set to count every cycle")
            return ((cycle * subsystem.timer_works + subsystem.timer_offset) % 2**32).to_bytes(size, "little")
        if address in subsystem.settings:
            return subsystem.settings[address].to_bytes(size, "little")
        at = self._in_ram(address, size)
        return subsystem.ram[at : at + size]

    def store(self, address: int, data: bytes, cycle: int) -> None:
        subsystem = self._subsystem
        if address in subsystem.settings:
            subsystem.settings[address] = int.from_bytes(data, "little")
        elif 0 <= (at := address - memory.RING_ADDRESS) <= len(subsystem.ddr) - len(data):
            if subsystem.settings[memory.SYSCFG] >> memory.SYSCFG_STANDBY_BIT & 1:
                raise Fault("DDR is written through a closed port, which locks up the core")
            _write(subsystem.ddr, at, data)
            subsystem.after_ddr_write()
        else:
            _write(subsystem.ram, self._in_ram(address, len(data)), data)

    def _in_ram(self, address: int, size: int) -> int:
        if address + size <= 2 * memory.OTHER_CORE_RAM:
            return address ^ self._number * memory.OTHER_CORE_RAM
        if memory.SHARED_RAM <= address <= RAM_BYTES - size:
            return address
        raise Fault(f"PRU{self._number} touches {address:#x}, which is not its to touch")


def _write(mapping: mmap, at: int, data: bytes) -> None:
    """Word by word, as on the bus: a daemon in another process may be reading."""
    memoryview(mapping).cast("I")[at // 4 : (at + len(data)) // 4] = memoryview(data).cast("I")
