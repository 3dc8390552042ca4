"""The converter's timing rules, and the firmware's schedule that follows from them.

The figures in nanoseconds are NOT confirmed: compare them with the data sheet (TI SBAS404) before building a board.
"""

import math

CLOCK_HZ = 200_000_000
CYCLE_NS = 5

CONVERSION_NS = 1260  # tCONV, at most
ACQUISITION_NS = 280  # tACQ, at least
CONVST_LOW_NS = 20  # t1, at least
BUS_QUIET_NS = 40  # t3, from the end of a read to the next CONVST
BUSY_DELAY_NS = 20  # tD1, at most
FS_TO_DATA_NS = 12  # tD2, at most
SCLK_TO_DATA_NS = 15  # tD3, at most
DATA_HOLD_NS = 5  # tH2, at least
SCLK_SHORTEST_NS = 28  # the period at 36 MHz
SCLK_LONGEST_NS = 10_000  # the period at 0.1 MHz
RESET_NS = 50  # at least
WAKE_NS = 410  # six conversion clocks, from RESET to the first CONVST
POWER_UP_NS = 10_000_000

# Cycles from writing an output (R30) until an input (R31) wired straight to it changes. Published values differ.
PIN_LATENCY_CYCLES = range(4, 8)


def _cycles(nanoseconds: int) -> int:
    return math.ceil(nanoseconds / CYCLE_NS)


FRAME_CYCLES = 702  # the nearest to 285 kHz, and the fastest that the firmware goes
SLOWEST_FRAME_CYCLES = 25_000  # 8 kHz, where the shortest sync interval still has over 50 frames
BUSY_HIGH_CYCLE = _cycles(BUSY_DELAY_NS) + PIN_LATENCY_CYCLES[-1]  # the firmware sees BUSY high by this cycle
BUSY_LOW_CYCLE = BUSY_HIGH_CYCLE + _cycles(CONVERSION_NS) + 3  # and low by this one, with 15 ns to spare
POWER_UP_CYCLES = _cycles(POWER_UP_NS)
RESET_CYCLES = 2 * _cycles(max(RESET_NS, WAKE_NS))  # length of the reset pulse, and of the pause after it
SETTLING_FRAMES = 8  # dropped after a reset


def frame_cycles(rate_hz: float) -> int:
    """The frame period, in whole PRU cycles, that is nearest to this rate."""
    return round(CLOCK_HZ / rate_hz)


def is_possible(rate_hz: float) -> bool:
    return rate_hz >= 1 and FRAME_CYCLES <= frame_cycles(rate_hz) <= SLOWEST_FRAME_CYCLES
