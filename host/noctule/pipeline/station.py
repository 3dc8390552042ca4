"""One node's side of the pipeline: its tape, its health, and an ear for each of its clusters."""

import math
from collections.abc import Sequence

from noctule.blocks import Block, Clock, Clocks
from noctule.cage.array import Node
from noctule.cage.clusters import Cluster
from noctule.detection.detector import FIRST_ROWS
from noctule.detection.outlines import LONGEST_ROWS
from noctule.detection.spectrogram import Scale
from noctule.errors import InputError
from noctule.pipeline.ear import Ear, Heard
from noctule.pipeline.health import HUM_S, Health, hum_hz
from noctule.pipeline.method import Method
from noctule.pipeline.tape import Tape
from noctule.results import Notice

INSPECT_EVERY_S = 4.0
CLICKS_WORTH_TELLING = 3


class Station:
    def __init__(self, node: Node, clusters: Sequence[Cluster], band_hz: tuple[float, float] | None, method: Method):
        self.node, self.health = node, Health(node, clusters)
        self.ears: list[Ear] = []
        self.clock: Clock | None = None
        self.heard_s = -math.inf  # up to which its sound is at hand
        self.judged_s = -math.inf  # up to which all its sounds have been given out
        self._clusters, self._band_hz, self._method = clusters, band_hz, method
        self._tape: Tape | None = None
        self._ended: list[Heard] = []
        self._dead: frozenset[int] | None = None
        self._inspect_at = 0
        self._told: set[tuple[str, int | None]] = set()

    def feed(self, block: Block, clocks: Clocks, keep_s: float) -> list[Notice]:
        """`keep_s` of sound stay at hand, besides what the detectors may still be looking at."""
        if self._tape is None or (block.stream, block.first) != (self._tape.stream, self._tape.end):
            self._tape = self._restart(block)
        self.health.feed(block)
        if self.health.dead != self._dead:
            self._dead = self.health.dead
            self._choose_ears(self._tape, self._dead)
        self._tape.append(block, round(keep_s * block.rate_hz) + (LONGEST_ROWS + FIRST_ROWS) * self._scale.hop)
        for ear in self.ears:
            ear.feed(block)
        self._read_clock(self._tape, clocks)
        return self._notices(self._tape)

    def finish(self, clocks: Clocks) -> None:
        for ear in self.ears:
            ear.feed(None)
        if self._tape is not None:
            self._read_clock(self._tape, clocks)

    def take(self) -> list[Heard]:
        """The sounds that have ended since the last call."""
        found, self._ended = self._ended, []
        return found + [heard for ear in self.ears for heard in ear.take()]

    def _read_clock(self, tape: Tape, clocks: Clocks) -> None:
        self.clock = clock = clocks.clock(self.node.name, tape.stream)
        rate_hz, self.heard_s, self.judged_s = tape.rate_hz, -math.inf, -math.inf
        if clock is not None:
            self.heard_s = clock.time_s(tape.end)
            rate_hz /= 10 * (self.heard_s - clock.time_s(tape.end - rate_hz / 10))
            self.judged_s = (
                self.heard_s - max((tape.end - ear.detector.judged for ear in self.ears), default=0) / rate_hz
            )
        clips = bool(self.health.clipping)
        for ear in self.ears:
            ear.clock, ear.rate_hz, ear.clips = clock, rate_hz, clips

    def _restart(self, block: Block) -> Tape:
        """After a gap or a reboot, listening begins afresh."""
        self._scale = Scale.of(block.rate_hz, self._band_hz)
        low_hz, high_hz = self._scale.band_hz
        if high_hz <= 1.1 * low_hz or (self._band_hz is None and high_hz < 2 * low_hz):
            cause = f"at {block.rate_hz:g} Hz it cannot hold {'that band' if self._band_hz else 'the calls of bats'}"
            raise InputError(self.node.name, cause, "Give --band, or --time-expansion if it plays slowed down")
        for ear in self.ears:
            ear.feed(None)
        self._ended, self.ears, self._dead = self.take(), [], None
        self._inspect_at = block.first + round(HUM_S * block.rate_hz)
        return Tape(block)

    def _choose_ears(self, tape: Tape, dead: frozenset[int]) -> None:
        """Work around dead microphones. An ear whose first microphone still lives goes on listening."""
        before = {ear.cluster.members[0]: ear for ear in self.ears}
        self.ears = []
        for cluster in filter(None, (cluster.without(dead) for cluster in self._clusters)):
            ear = before.get(cluster.members[0]) or Ear(cluster, tape, self._scale, self._method)
            ear.cluster = cluster
            self.ears.append(ear)

    def _notices(self, tape: Tape) -> list[Notice]:
        channels = self.node.channels
        faults: list[tuple[str, str, int | None]] = [
            *(("dead", f"channel {channels[m]} is dead, and is left out", channels[m]) for m in self.health.dead),
            *(
                ("clipping", f"channel {channels[m]} clips: turn its gain down", channels[m])
                for m in self.health.clipping
            ),
        ]
        if tape.end >= self._inspect_at and self.ears:
            self._inspect_at = tape.end + round(INSPECT_EVERY_S * tape.rate_hz)
            if hz := hum_hz(tape, self.ears[0].cluster.columns[0]):
                faults.append(("hum", f"it hums at {hz} Hz, which is filtered out", None))
        for ear in self.ears:
            noise = ear.detector.noise
            if ("whine", None) not in self._told and noise.tones.any():
                tone_hz = ear.scale.frequency_hz[(noise.power * noise.tones).argmax()]
                faults.append(("whine", f"it whines near {tone_hz / 1e3:.0f} kHz, which is notched out", None))
            if ear.clicks >= CLICKS_WORTH_TELLING:
                faults.append(("clicks", "it has electrical clicks, which are left out", None))
        fresh = {(kind, channel): text for kind, text, channel in faults if (kind, channel) not in self._told}
        self._told |= fresh.keys()
        return [Notice(self.node.name, kind, text, channel) for (kind, channel), text in fresh.items()]
