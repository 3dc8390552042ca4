"""Reading temperature, humidity and pressure from the NMEA 0183 sentences MDA and XDR."""

import re
from collections.abc import Iterator
from functools import reduce
from operator import xor
from typing import NamedTuple


class WeatherValue(NamedTuple):
    quantity: str  # a field of `Weather`, in its unit
    value: float
    transducer: str


# For each pair of XDR type and unit letters: the quantity, and the factor and offset that convert to its unit.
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
# XDR also carries water, dew point, wind chill and internal temperatures. Only the transducer's name tells them apart.
_NOT_AIR = re.compile(
    "WAT|WTH|WTR|SEA|DEW|DP|WET|WCH|CHILL|HINX|HEAT|HTR|PLAT|CAPT|BOARD|BRD|CPU|BAT|ENG|EXH|OIL|FUEL|FRI|FREEZ|SOIL"
)
_SENTENCE = re.compile(rb"\$([A-Z0-9]{2}(?:MDA|XDR),[^$*\x80-\xff]*?)(?:\*([0-9A-Fa-f]{2}))?\s*$")


class NmeaParser:
    """Parses the lines of one sensor, and ignores damaged sentences and those of other types."""

    def __init__(self) -> None:
        # Old sensors send no checksums. Once a sensor has sent one, a line without one must have been truncated.
        self._has_checksums = False

    def measurements(self, line: bytes) -> Iterator[WeatherValue]:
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
                    yield WeatherValue(quantity, value, name)


def _as_xdr(mda: list[str]) -> list[str]:
    """MDA fields rewritten as XDR fields. Bars follow inches of mercury, so they win if a sensor gives both."""
    return ["P", *mda[0:2], "AIR", "P", *mda[2:4], "AIR", "C", *mda[4:6], "AIR", "H", mda[8], "P", "AIR"]
