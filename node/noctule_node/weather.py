"""A weather sensor on a serial port, of a node or of the host."""

import errno
import logging
import os
import re
import threading
import time
from contextlib import AbstractContextManager

import serial

from noctule_node.nmea import NmeaParser
from noctule_node.source import NodeError
from noctule_protocol.messages import Weather

STANDARD_BAUD = 4800
FRESH_S = 90.0  # the slowest sensors report once a minute
POLL_S = 0.2
LONGEST_LINE_BYTES = 1024  # the standard allows 82

log = logging.getLogger(__name__)


class PortError(NodeError):
    def __init__(self, port: str, cause: str, remedy: str) -> None:
        super().__init__(f"{port}: {cause}. {remedy}.")
        self.parts = port, cause, remedy


class PortInUse(PortError):
    pass


def open_port(port: str) -> serial.Serial:
    """`port` is a device or one of pyserial's URLs, and may end in `@BAUD`. Reads never wait."""
    with_baud = re.fullmatch(r"(.+)@([1-9]\d{0,6})", port)
    device, baud = with_baud.groups() if with_baud else (port, STANDARD_BAUD)
    try:
        return serial.serial_for_url(device, int(baud), timeout=0, exclusive=True)
    except (OSError, ValueError) as error:
        if isinstance(error, OSError) and error.errno == errno.EWOULDBLOCK:
            raise PortInUse(port, "another program has it", "Stop that one, or give another port") from None
        reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        remedy = (
            "Give a port as in /dev/ttyUSB0 or /dev/ttyUSB0@9600. "
            "Check that it is plugged in, and that you are in the group dialout"
        )
        raise PortError(port, f"it cannot be opened as a serial port ({reason})", remedy) from None


class WeatherSensor(AbstractContextManager["WeatherSensor"]):
    """Reads the sensor in its own thread, and reopens the port after it has been unplugged.

    Unless the sensor is `optional`, a port that cannot be opened at the start raises `PortError`.
    """

    def __init__(self, port: str, *, optional: bool = False) -> None:
        self.port = port
        self._readings: dict[tuple[str, str], tuple[float, float]] = {}  # value and time, by quantity and transducer
        self._closing = threading.Event()
        self._warning = ""
        first = None if optional else open_port(port)
        self._thread = threading.Thread(target=self._run, args=(first,), name="weather", daemon=True)
        self._thread.start()

    def latest(self) -> Weather | None:
        """Where several transducers give one quantity, use the one with AIR in its name, or else the first by name."""
        fresh = sorted(self._fresh().items(), key=lambda item: ("AIR" not in item[0][1], item[0][1]), reverse=True)
        return Weather(**{quantity: value for (quantity, _), (value, _) in fresh}) if fresh else None

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def __exit__(self, *_: object) -> None:
        self.close()

    def _fresh(self) -> dict[tuple[str, str], tuple[float, float]]:
        oldest = time.monotonic() - FRESH_S
        return {key: (value, when) for key, (value, when) in self._readings.items() if when > oldest}

    def _run(self, connection: serial.Serial | None) -> None:
        while True:
            try:
                with connection or open_port(self.port) as opened:
                    self._listen(opened)
            except PortError as error:
                self._warn_once(str(error))
            except OSError:
                self._warn_once(f"{self.port}: the weather sensor is gone. Plug it in again.")
            connection = None
            if self._closing.wait(1.0):
                return

    def _listen(self, connection: serial.Serial) -> None:
        parser, unfinished, opened = NmeaParser(), b"", time.monotonic()
        while not self._closing.wait(POLL_S):
            *lines, unfinished = re.split(rb"[\r\n]", unfinished[-LONGEST_LINE_BYTES:] + connection.read(1 << 14))
            now, readings = time.monotonic(), self._fresh()
            for line in lines:
                readings |= {(each.quantity, each.transducer): (each.value, now) for each in parser.measurements(line)}
            self._readings = readings
            if readings:
                self._warning = ""
            elif now - opened > FRESH_S:
                self._warn_once(silence(self.port))

    def _warn_once(self, warning: str) -> None:
        if warning != self._warning:
            log.warning("%s", warning)
        self._warning = warning


def silence(port: str) -> str:
    return (
        f"{port}: no MDA or XDR sentence about the air has come. "
        f"Check the wiring, and add the sensor's baud rate to the port, as in @9600, unless it is {STANDARD_BAUD}."
    )
