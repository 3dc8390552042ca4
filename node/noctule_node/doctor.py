"""`noctule-node doctor`: checks a node from the overlay to the sync signal, and names the remedy for each failure.

If the daemon is running, the doctor only reads the ring. Otherwise it runs the firmware itself for about a second.
"""

import time
from array import array
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from itertools import pairwise
from typing import Literal, NamedTuple

from noctule_node.config import Config
from noctule_node.pru import memory, pins
from noctule_node.pru.board import OVERLAY_REMEDY, Board
from noctule_node.pru.firmware import FAULTS, Firmware
from noctule_node.pru.ring import RingReader
from noctule_node.pru.source import SILENCE_S, SILENT
from noctule_node.pru.timing import frame_cycles
from noctule_node.source import NodeError
from noctule_node.weather import PortInUse, WeatherSensor, silence
from noctule_protocol.sync import MAX_INTERVAL_S, MIN_INTERVAL_S

LISTEN_S = 5 * MAX_INTERVAL_S  # long enough for at least four sync edges
SMALLEST_STEP = 1000  # smallest sync edge, in ADC codes: 0.15 V at ±5 V, where a logic signal has 3.3 V
STEP_S = 0.0005  # longer than an edge's rise time, and too short for mains hum to change much
WEATHER_WAIT_S = 12.0


class CheckResult(NamedTuple):
    check: str
    verdict: Literal["ok", "FAILED", "not run"]
    detail: str


def examine(config: Config) -> Iterator[CheckResult]:
    with ExitStack() as resources:
        node = _Node(config, resources)
        checks: list[tuple[str, Callable[[], str], list[str]]] = [
            ("overlay", node.overlay, []),
            ("pins", node.pins, ["overlay"]),  # without the overlay this may not be a BeagleBone, so map nothing
            ("remoteproc", node.remoteproc, []),
            ("ring", node.ring, ["overlay", "remoteproc"]),
            ("ADC", node.converter, ["pins", "ring"]),
            ("sync", node.sync, ["ADC"]),
            *([("weather", node.weather, [])] if config.weather else []),
        ]
        passed = set()
        for name, check, needs in checks:
            if lacking := [need for need in needs if need not in passed]:
                yield CheckResult(name, "not run", f"needs {' and '.join(lacking)}")
                continue
            try:
                yield CheckResult(name, "ok", check())
                passed.add(name)
            except NodeError as error:
                yield CheckResult(name, "FAILED", str(error))


class _Node:
    """Each check returns what it found, or raises `NodeError`."""

    def __init__(self, config: Config, resources: ExitStack) -> None:
        self._config, self._board, self._resources = config, Board(config.board_root), resources

    def overlay(self) -> str:
        address, size = self._board.ring_region()
        return f"{size >> 20} MiB reserved at {address:#x}"

    def pins(self) -> str:
        page, offset = divmod(pins.PAD_REGISTERS, 4096)
        with closing(self._board.map(page * 4096, 4096)) as pads:
            found = {name: pads.word(offset + pin.pad) & 0x7F for name, pin in pins.PINS.items()}
        wrong = [
            f"{pin.header} ({name}) is {found[name]:#04x}, not {pin.setting:#04x}"
            for name, pin in pins.PINS.items()
            if found[name] != pin.setting
        ]
        if wrong:
            raise NodeError(f"{'; '.join(wrong)}. HDMI audio or another overlay has the pins. {OVERLAY_REMEDY}")
        return f"all {len(found)} pads are set"

    def remoteproc(self) -> str:
        return "the cores are " + " and ".join(core.folder.name for core in self._board.cores())

    def ring(self) -> str:
        self._firmware = self._resources.enter_context(closing(Firmware(self._board)))
        if self._firmware.owns:
            self._reader = self._firmware.start(frame_cycles(self._config.rate_hz), self._config.sync_output)
            return "mapped, and the firmware started"
        self._reader = self._firmware.reader()
        if overruns := self._firmware.overruns:
            raise NodeError(
                f"DDR stalled and frames were lost, {overruns} times in this run. "
                "Stop other programs that use the PRUs or DMA, then run `sudo systemctl restart noctule-node`."
            )
        return "mapped; the running daemon has had no overrun"

    def converter(self) -> str:
        frames = array("h", self._listen(self._reader))
        channels = [frames[channel :: memory.CHANNELS] for channel in range(memory.CHANNELS)]
        self._sync = channels[-1]
        spans = [max(channel) - min(channel) for channel in channels]
        # Even a shorted input has noise, so two constant channels mean that their serial data line is dead.
        lines = {"SDO_A": spans[0:2], "SDO_B": spans[2:4], "SDO_C": spans[4:6]}
        if dead := [f"{name} ({pins.PINS[name].header})" for name, pair in lines.items() if not any(pair)]:
            clocks = f", SCLK ({pins.SCLK.header}), FS ({pins.FS.header}) and PAR/SER" if len(dead) == 3 else ""
            raise NodeError(f"nothing comes on {', '.join(dead)}. Check the wiring, the SEL straps{clocks}.")
        return f"{self._firmware.rate_hz:.3f} Hz; peak to peak in codes: {', '.join(map(str, spans))}"

    def sync(self) -> str:
        edges_s = _edges_s(self._sync, self._firmware.rate_hz)
        if len(edges_s) < 4:
            remedy = f"Wire {pins.SYNC_OUT.header} to it, through the same filter as on the other nodes."
            if not self._config.sync_output:
                remedy = "Set `sync_output = true` on one node, and check the cable from it. A lone node needs none."
            raise NodeError(f"channel {memory.CHANNELS} has no sync signal. {remedy}")
        intervals_s = [later - earlier for earlier, later in pairwise(edges_s)]
        regular = len(intervals_s) > 5 and max(intervals_s) - min(intervals_s) < 4 * STEP_S
        if regular or min(intervals_s) < MIN_INTERVAL_S - 4 * STEP_S or max(intervals_s) > 1.2 * MAX_INTERVAL_S:
            raise NodeError(
                f"channel {memory.CHANNELS} has edges {min(intervals_s) * 1e3:.1f} to {max(intervals_s) * 1e3:.1f} ms "
                "apart, which is not the sync signal. Check the cable's ground, and that only one node sends."
            )
        return f"{len(edges_s)} edges in {LISTEN_S:.2f} s"

    def weather(self) -> str:
        port = str(self._config.weather)
        try:
            sensor = WeatherSensor(port)
        except PortInUse:
            return f"{port} is there and in use; the daemon's log tells of any trouble"
        deadline = time.monotonic() + WEATHER_WAIT_S
        with sensor:
            while not (reading := sensor.latest()):
                if time.monotonic() > deadline:
                    raise NodeError(silence(port))
                time.sleep(0.1)
        values = {"°C": reading.temperature_c, "%": reading.humidity_percent, "kPa": reading.pressure_kpa}
        return ", ".join(f"{value:.1f} {unit}" for unit, value in values.items() if value is not None)

    def _listen(self, reader: RingReader) -> bytes:
        data, last_frame_at = bytearray(), time.monotonic()
        while len(data) < LISTEN_S * self._firmware.rate_hz * memory.FRAME_BYTES:
            if fault := FAULTS.get(self._firmware.status):
                raise NodeError(fault)
            if time.monotonic() - last_frame_at > SILENCE_S:
                raise NodeError(SILENT)
            time.sleep(0.02)
            for chunk in reader.read():
                data += chunk.data
                last_frame_at = time.monotonic()
        return bytes(data)


def _edges_s(samples: "array[int]", rate_hz: float) -> list[float]:
    """Edge times, found from sample differences so that polarity, offset and a coupling capacitor do not matter."""
    stride = round(STEP_S * rate_hz / 2)
    coarse = samples[::stride]
    steps = [abs(later - earlier) for earlier, later in zip(coarse, coarse[2:], strict=False)]
    threshold = max(max(steps) / 2, SMALLEST_STEP)
    return [
        index * stride / rate_hz for index, (before, now) in enumerate(pairwise(steps)) if before < threshold <= now
    ]
