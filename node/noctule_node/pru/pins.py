"""The wiring between the BeagleBone Black and the ADS8556."""

from typing import NamedTuple

PAD_REGISTERS = 0x44E1_0800

_RECEIVER_ON = 0x20
_PULL_OFF = 0x08  # without this a pad has a pull-down, which makes a missing converter read as zero


class Pin(NamedTuple):
    header: str
    bit: int  # bit of PRU0's register R30 for an output, or of R31 for an input
    pad: int  # offset from PAD_REGISTERS
    setting: int  # the pad's mode and flags


SDO_A = Pin("P9_31", 0, 0x190, 6 | _RECEIVER_ON)
SDO_B = Pin("P9_29", 1, 0x194, 6 | _RECEIVER_ON)
SDO_C = Pin("P9_30", 2, 0x198, 6 | _RECEIVER_ON)
BUSY = Pin("P8_15", 15, 0x03C, 6 | _RECEIVER_ON)
SCLK = Pin("P9_28", 3, 0x19C, 5)
FS = Pin("P9_27", 5, 0x1A4, 5)
CONVST = Pin("P8_11", 15, 0x034, 6)
RESET = Pin("P8_12", 14, 0x030, 6)
SYNC_OUT = Pin("P9_42", 4, 0x1A0, 5)
# A second pad of the processor is wired to the same header pin. It is made an input so that only one pad drives it.
SYNC_OUT_TWIN = SYNC_OUT._replace(pad=0x164, setting=7 | _RECEIVER_ON | _PULL_OFF)

PINS = {name: pin for name, pin in dict(globals()).items() if isinstance(pin, Pin)}
