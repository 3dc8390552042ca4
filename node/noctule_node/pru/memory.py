"""The memory that the sampler (PRU0), the copier (PRU1) and the daemon share.

    sampler -> queue in shared RAM -> copier -> ring in DDR -> daemon

Every field is one aligned 32-bit word with one writer, so no reader can see half of a change. Frame counts wrap
at 2**32. Queue and ring hold a power of two of frames, and a frame's place in both is its count modulo that.
"""

from enum import IntEnum

CHANNELS = 6
FRAME_BYTES = 2 * CHANNELS

# The subsystem as the ARM sees it, and its blocks as the cores see them.
SUBSYSTEM_ADDRESS = 0x4A30_0000
OTHER_CORE_RAM = 0x2000
SHARED_RAM = 0x1_0000
SYSCFG = 0x2_6004
SYSCFG_STANDBY_BIT = 4
TIMER_CLOCK = 0x2_6030  # 1 runs the timer from the cores' own clock
TIMER_CONFIG = 0x2_E000
TIMER_COUNT_CYCLES = 0x11
TIMER_COMPENSATION = 0x2_E008
TIMER_COUNT = 0x2_E00C
TIMER_COMPARE = 0x2_E040

QUEUE_FRAMES = 1024  # all of shared RAM: DDR may stall for 3.6 ms before a frame is lost
BATCH_FRAMES = 4  # copied at a time

CONTROL_BLOCK = 0x1000  # in the sampler's RAM, clear of what linkers put at its start


class Control(IntEnum):
    """Byte offsets in the control block. The daemon fills it all before a start, and afterwards writes only STOP."""

    STATUS = 0
    SAMPLED = 4  # count of frames put in the queue
    STOP = 8
    FRAME_CYCLES = 12
    FIRST_FRAME = 16  # where the counts begin; a multiple of BATCH_FRAMES
    RING_ADDRESS = 20
    RING_MASK = 24  # frames in the ring, less one
    SYNC_OUTPUT = 28  # 1 on the node that puts out the signal
    SYNC_SHORTEST = 32  # interval, in frames
    SYNC_SPAN = 36  # the longest interval less the shortest
    SYNC_MASK = 40  # the fewest low bits that cover the span
    SYNC_SEED = 44  # SEED_WORDS words, not all zero


SEED_WORDS = 4


class Status(IntEnum):
    STARTING = 0
    RUNNING = 1
    STOPPED = 2  # from here on the sampler has halted
    NO_CONVERTER = 3  # BUSY did not rise
    CONVERTER_STUCK = 4  # BUSY did not fall
    LATE = 5  # the next sampling instant could not be kept
    NO_TIMER = 6


RING_NAME = "noctule-ring"  # under reserved-memory in the device tree
RING_ADDRESS = 0x9000_0000  # between U-Boot's load area and the CMA pool
RING_BYTES = 26 << 20  # the header and 2**21 frames (7.4 s), in whole 2 MiB sections


class Ring(IntEnum):
    """Byte offsets in the reserved DDR. The copier writes each count after all that it describes."""

    WRITTEN = 0  # count of the frames in the ring or on record as lost
    OVERRUNS = 4  # how often the queue has overflowed
    LOSSES = 8  # for each of the last LOSS_RECORDS overruns, the first frame lost and the first one kept
    FRAMES = 4096


LOSS_RECORDS = 64
