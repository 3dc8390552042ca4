"""The memory that the sampler (PRU0), the copier (PRU1) and the daemon share.

    sampler -> queue in shared RAM -> copier -> ring in DDR -> daemon

Every field is one aligned 32-bit word with one writer, so no reader can see half of a change. Frame counts wrap
at 2**32. The sizes of queue and ring are powers of two, and a frame's slot in each is its count modulo that size.
"""

from enum import IntEnum

CHANNELS = 6
FRAME_BYTES = 2 * CHANNELS

# The first address is in the ARM's address space. The others are in the PRU cores' own.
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

CONTROL_BLOCK = 0x1000  # in the sampler's RAM, above the data that linkers put at its start


class Control(IntEnum):
    """Byte offsets in the control block. The daemon fills it all before a start, and afterwards writes only STOP."""

    STATUS = 0
    SAMPLED = 4  # count of frames put in the queue
    STOP = 8
    FRAME_CYCLES = 12
    FIRST_FRAME = 16  # where the counts begin; a multiple of BATCH_FRAMES
    RING_ADDRESS = 20
    RING_MASK = 24  # the ring's size in frames, minus one
    SYNC_OUTPUT = 28  # 1 on the node that puts out the signal
    SYNC_SHORTEST = 32  # shortest interval between sync edges, in frames
    SYNC_SPAN = 36  # the longest interval minus the shortest
    SYNC_MASK = 40  # the smallest mask of low bits that covers SYNC_SPAN
    SYNC_SEED = 44  # SEED_WORDS words, not all zero


SEED_WORDS = 4


class SamplerStatus(IntEnum):
    STARTING = 0
    RUNNING = 1
    STOPPED = 2  # this and all higher values mean that the sampler has halted
    NO_CONVERTER = 3  # BUSY did not rise
    CONVERTER_STUCK = 4  # BUSY did not fall
    LATE = 5  # a sampling instant was missed
    NO_TIMER = 6


RING_NAME = "noctule-ring"  # under reserved-memory in the device tree
RING_ADDRESS = 0x9000_0000  # between U-Boot's load area and the CMA pool
RING_BYTES = 26 << 20  # the header and 2**21 frames (7.4 s), in whole 2 MiB sections


class Ring(IntEnum):
    """Byte offsets in the reserved DDR. The copier updates each count only after writing the data that it counts."""

    WRITTEN = 0  # count of the frames that were written to the ring or recorded as lost
    OVERRUNS = 4  # how often the queue has overflowed
    LOSSES = 8  # for each of the last LOSS_RECORDS overruns, the first frame lost and the first one kept
    FRAMES = 4096


LOSS_RECORDS = 64
