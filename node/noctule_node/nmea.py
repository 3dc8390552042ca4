"""What the NMEA 0183 sentences MDA and XDR say about the air."""

import re
from collections.abc import Iterator
from functools import reduce
from operator import xor
from typing import NamedTuple


class Measurement(NamedTuple):
    quantity: str  # a field of `Weather`, in its unit
    value: float
    transducer: str


# By XDR's type and unit letters: the quantity, and the factor and offset to its unit.
_UNITS = {
    "CC": ("temperature_c", 1.0, 0.0),
    "CF": ("temperature_c", 5 / 9, -160 / 9),
    "CK": ("temperature_c", 1.0, -273.15),
    "HP": ("humidity_percent", 1.0, 0.0),
    "PB": ("pressure_kpa", 100.0, 0.0),
    "PP": ("pressure_kpa", 0.001, 0.0),
    "PH": ("pressure_kpa", 0.1, 0.0),
    "PI": ("pressure_kpa", 3.386389, 0.0),
    "PM": ("pressure_kpa", 0.1333224, 0.0),
}
# Sensors mark a failed measurement with values such as -99.9 and 999.9.
_PLAUSIBLE = {"temperature_c": (-40, 60), "humidity_percent": (0, 100), "pressure_kpa": (50, 110)}
# XDR also carries water, dew point, wind chill, heat index and the sensor's own insides, told apart only by name.
_NOT_AIR = re.compile(
    "WAT|WTH|WTR|SEA|DEW|DP|WET|WCH|CHILL|HINX|HEAT|HTR|PLAT|CAPT|BOARD|BRD|CPU|BAT|ENG|EXH|OIL|FUEL|FRI|FREEZ|SOIL"
)
_SENTENCE = re.compile(rb"\$([A-Z0-9]{2}(?:MDA|XDR),[^$*\x80-\xff]*?)(?:\*([0-9A-Fa-f]{2}))?\s*$")


class Parser:
    """For the lines of one sensor. It passes over other sentences, and damaged ones."""

    def __init__(self) -> None:
        # Old sensors send no checksums. From one that does, a line without is a line cut short.
        self._has_checksums = False

    def measurements(self, line: bytes) -> Iterator[Measurement]:
        if not (sentence := _SENTENCE.search(line)):
            return
        body, checksum = sentence.groups()
        self._has_checksums |= checksum is not None
        if self._has_checksums and int(checksum or b"-1", 16) != reduce(xor, body):
            return
        address, *fields = (field.strip() for field in body.decode().upper().split(","))
        if address.endswith("MDA"):
            fields = _as_xdr(fields + [""] * 9)
        for kind, text, unit, name in zip(*[iter(fields)] * 4, strict=False):
            if kind + unit in _UNITS and re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)", text) and not _NOT_AIR.search(name):
                quantity, factor, offset = _UNITS[kind + unit]
                value = round(float(text) * factor + offset, 4)
                if _PLAUSIBLE[quantity][0] <= value <= _PLAUSIBLE[quantity][1]:
                    yield Measurement(quantity, value, name)


def _as_xdr(mda: list[str]) -> list[str]:
    """Bars come after inches, so that they win where a sensor gives both."""
    return ["P", *mda[0:2], "AIR", "P", *mda[2:4], "AIR", "C", *mda[4:6], "AIR", "H", mda[8], "P", "AIR"]
