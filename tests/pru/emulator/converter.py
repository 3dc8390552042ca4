"""An ADS8556 at its pins: three-line serial, hardware mode. It fails on any broken timing rule."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from noctule_node.pru import pins, timing
from noctule_node.pru.timing import CYCLE_NS

CONVST, RESET, FS, SCLK, SYNC = (1 << pin.bit for pin in (pins.CONVST, pins.RESET, pins.FS, pins.SCLK, pins.SYNC_OUT))
BUSY = 1 << pins.BUSY.bit


class BrokenRule(AssertionError):
    pass


@dataclass
class Converter:
    codes: Callable[[int], Sequence[int]]  # the six results of each conversion, counted from the last reset
    shifts_on: Literal["rise", "fall"] = "rise"
    latency_cycles: int = 6  # from an output pin, through the converter, to an input pin
    busy_delay_ns: int = timing.BUSY_DELAY_NS
    conversion_ns: int = timing.CONVERSION_NS
    fault: Literal["missing", "stuck"] | None = None  # may change at any time; its effects last until a reset

    instants: list[int] = field(default_factory=list)  # cycle of each conversion since the last reset
    sync_edges: list[int] = field(default_factory=list)  # what a probe on the sync pin would see
    waveform: list[tuple[int, int]] | None = None  # if a list, it gets every change: cycle and R30
    resets: int = 0
    r30: int = 0

    def __post_init__(self) -> None:
        self._under_way: deque[tuple[int, int]] = deque()
        self._levels = 0
        self._rose = dict.fromkeys((CONVST, RESET, FS, SCLK), -math.inf)
        self._fell = dict(self._rose)
        self._awake = False  # its state after power-up is not defined
        self._busy_from = self._busy_until = -math.inf
        self._lines = (0, 0, 0)
        self._shifts = 0
        self._data = self._data_before = 0
        self._held_until = self._valid_from = -math.inf

    @property
    def sync_level(self) -> bool:
        return bool(self._levels & SYNC)

    def drive(self, r30: int, cycle: int) -> None:
        if r30 != self.r30:
            if (r30 ^ self.r30) & SYNC:
                self.sync_edges.append(cycle)
            if self.waveform is not None:
                self.waveform.append((cycle, r30))
            self.r30 = r30
            self._under_way.append((cycle, r30))

    def sense(self, cycle: int) -> int:
        """The input register R31, which shows the converter's pins as they were `latency_cycles` ago."""
        cycle -= self.latency_cycles
        self.catch_up(cycle)
        now = cycle * CYCLE_NS
        if self.fault:
            return BUSY if self.fault == "stuck" else 0
        busy = BUSY if self._busy_from <= now < self._busy_until else 0
        if self._levels & FS:
            return busy
        if self._held_until < now < self._valid_from:
            raise BrokenRule(f"SDO is read at {now} ns, while it changes")
        return busy | (self._data if now >= self._valid_from else self._data_before)

    def catch_up(self, cycle: int) -> None:
        while self._under_way and self._under_way[0][0] <= cycle:
            when, levels = self._under_way.popleft()
            changed, self._levels = levels ^ self._levels, levels
            now = when * CYCLE_NS
            for pin, react in ((RESET, self._reset), (CONVST, self._convst), (FS, self._fs), (SCLK, self._sclk)):
                if changed & pin:
                    if self.fault:
                        self._awake = False
                    else:
                        react(now, bool(levels & pin))
                    (self._rose if levels & pin else self._fell)[pin] = now

    def _reset(self, now: int, rises: bool) -> None:
        if rises:
            _at_least(now, timing.POWER_UP_NS, "from power-up to RESET")
            _require(not self._levels & CONVST, "CONVST is high during RESET")
        else:
            _at_least(now - self._rose[RESET], timing.RESET_NS, "of RESET")
            self._awake, self.instants = True, []
            self.resets += 1

    def _convst(self, now: int, rises: bool) -> None:
        if not self._awake:
            _require(self.resets > 0 or not rises, "a conversion starts with no RESET before it")
        elif not rises:
            _require(now >= self._busy_until, "CONVST is low when BUSY falls, which powers the converter down")
        else:
            _require(self._levels & (FS | RESET) == FS, "CONVST rises during a read or a reset")
            _at_least(now - self._fell[RESET], timing.WAKE_NS, "from RESET to CONVST")
            _at_least(now - self._fell[CONVST], timing.CONVST_LOW_NS, "of low CONVST")
            _at_least(now - self._busy_until, timing.ACQUISITION_NS, "of acquisition")
            _at_least(now - self._rose[FS], timing.BUS_QUIET_NS, "from the end of a read to CONVST")
            codes = [int(code) & 0xFFFF for code in self.codes(len(self.instants))]
            self._lines = tuple(codes[first] << 16 | codes[first + 1] for first in (0, 2, 4))
            self.instants.append(now // CYCLE_NS)
            self._busy_from = now + self.busy_delay_ns
            self._busy_until = self._busy_from + self.conversion_ns

    def _fs(self, now: int, rises: bool) -> None:
        if not rises:
            _require(now >= self._busy_until, "FS falls before BUSY has")
            _require(self._levels & SCLK, "FS falls while SCLK is low")
            self._shifts = 0
            self._put_out(-math.inf, now + timing.FS_TO_DATA_NS)

    def _sclk(self, now: int, rises: bool) -> None:
        if self._levels & FS:
            return
        if not rises and self._fell[SCLK] > self._fell[FS]:
            _at_least(now - self._fell[SCLK], timing.SCLK_SHORTEST_NS, "of SCLK's period")
            _require(now - self._fell[SCLK] <= timing.SCLK_LONGEST_NS, "SCLK is too slow")
        if rises == (self.shifts_on == "rise"):
            self._shifts += 1
            _require(self._shifts <= 32, "a read has more than 32 clocks")
            self._put_out(now + timing.DATA_HOLD_NS, now + timing.SCLK_TO_DATA_NS)

    def _put_out(self, held_until: float, valid_from: float) -> None:
        self._held_until, self._valid_from, self._data_before = held_until, valid_from, self._data
        a, b, c = (line << self._shifts >> 31 & 1 for line in self._lines)
        self._data = a << pins.SDO_A.bit | b << pins.SDO_B.bit | c << pins.SDO_C.bit


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise BrokenRule(otherwise)


def _at_least(nanoseconds: float, limit: int, what: str) -> None:
    if nanoseconds < limit:
        raise BrokenRule(f"{nanoseconds} ns {what}, where {limit} are needed")
