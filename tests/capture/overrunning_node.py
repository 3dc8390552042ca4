"""A daemon whose converter has run for hours, overruns every so often, and has a weather sensor."""

import time

from noctule_node.__main__ import parser
from noctule_node.config import load_config
from noctule_node.daemon import serve
from noctule_node.source import Chunk, SourceStatus
from noctule_protocol.messages import Layout, Weather
from tests.capture import rig

FIRST = 2**32 - rig.TEST_RATE_HZ
PERIOD, LOST = 6000, 77  # the last frames of each period are lost


class OverrunningSource:
    layout = Layout(6, 702 * rig.TEST_RATE_HZ + 200, 702)

    def __init__(self) -> None:
        self.next, self.began = FIRST // PERIOD * PERIOD, time.monotonic()

    def read(self) -> list[Chunk]:
        chunks = []
        while self.next + PERIOD <= FIRST + (time.monotonic() - self.began) * self.layout.true_rate_hz:
            chunks.append(Chunk(self.next, rig.noise_at("node01", self.next, PERIOD - LOST).tobytes()))
            self.next += PERIOD
        return chunks

    def status(self) -> SourceStatus:
        return SourceStatus()

    def latest(self) -> Weather:
        return Weather(11.5, 80.0)


if __name__ == "__main__":
    options, source = parser().parse_args(), OverrunningSource()
    serve(load_config(options.config, **vars(options)), source, source, lambda address: print(address, flush=True))
