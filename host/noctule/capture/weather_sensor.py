"""A weather sensor on one of the host's serial ports. The reader is the one that nodes use."""

from noctule.errors import InputError
from noctule_node.weather import PortError, WeatherSensor


def open_weather(port: str) -> WeatherSensor:
    """Start reading an NMEA 0183 sensor at `port`, such as `/dev/ttyUSB0` or `/dev/ttyUSB0@9600`. Close it after."""
    try:
        return WeatherSensor(port)
    except PortError as error:
        raise InputError(*error.parts) from None
