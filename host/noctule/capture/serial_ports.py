"""The host's serial ports: a weather sensor, and the sync signal on an adapter's RTS line."""

import math
import random
import time
from collections.abc import Callable

from noctule.errors import InputError
from noctule_node.weather import PortError, WeatherSensor, open_port
from noctule_protocol.sync import MAX_INTERVAL_S, MIN_INTERVAL_S


def open_weather(port: str) -> WeatherSensor:
    """Start reading an NMEA 0183 sensor at `port`, such as `/dev/ttyUSB0` or `/dev/ttyUSB0@9600`. Close it later."""
    try:
        return WeatherSensor(port)
    except PortError as error:
        raise InputError(*error.parts) from None


def sync_source(port: str, seconds: float | None = None, *, on_edge: Callable[[int], None] | None = None) -> int:
    """Switch RTS at random intervals for `seconds`, or until Ctrl-C, and return the number of edges.

    Jitter does not matter, since every recorder gets the same edge. The intervals come from the operating system's
    random source, so no two runs share a sequence of them. `on_edge` is called with the count so far.
    """
    try:
        adapter = open_port(port)
    except PortError as error:
        raise InputError(*error.parts) from None
    end = math.inf if seconds is None else time.monotonic() + seconds
    draw, edges = random.SystemRandom(), 0
    with adapter:
        try:
            adapter.rts = False
            while (due := time.monotonic() + draw.uniform(MIN_INTERVAL_S, MAX_INTERVAL_S)) < end:
                if on_edge:
                    on_edge(edges)
                time.sleep(max(due - time.monotonic(), 0.0))
                adapter.rts = not adapter.rts
                edges += 1
        except KeyboardInterrupt:
            pass
        except OSError as error:
            if edges:
                raise InputError(port, f"it was lost after {edges} edges", "Plug it in and start again") from None
            remedy = "Use a USB serial adapter that has one"
            raise InputError(port, f"its RTS line cannot be set ({error.strerror})", remedy) from None
    return edges
