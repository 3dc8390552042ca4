"""One node's side of the pipeline: its tape, its health, and an ear for each of its clusters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from noctule.blocks import Block, Clock, Clocks
from noctule.cage.array import Node
from noctule.cage.clusters import Cluster
from noctule.detection import template as templates
from noctule.detection.clip import Clip, fast_length
from noctule.detection.detector import FIRST_ROWS, Detector
from noctule.detection.sounds import LONGEST_ROWS, Sound
from noctule.detection.spectrogram import Scale
from noctule.detection.template import Template
from noctule.errors import InputError
from noctule.pipeline.health import CLIPPED, HUM_S, Health, hum_hz
from noctule.pipeline.tape import Tape
from noctule.results import Notice

INSPECT_EVERY_S = 4.0
CLICKS_WORTH_TELLING = 3


class Ear:
    """Listens to one cluster's first microphone, and cuts clips from all of them."""

    def __init__(self, cluster: Cluster, tape: Tape, scale: Scale) -> None:
        self.cluster, self.tape, self.scale = cluster, tape, scale
        self.detector = Detector(scale, tape.end)
        self.clock: Clock | None = None
        self.rate_hz = scale.rate_hz  # frames in a second of the common axis
        self.clicks = 0
        self._waiting: list[Sound] = []  # for a clock

    def feed(self, block: Block | None) -> None:
        """Take the block that has just gone onto the tape, or None at the stream's end."""
        samples = np.empty(0, np.float32)
        if block is not None:
            column = block.samples[:, self.cluster.columns[0]]
            samples = np.multiply(column, np.float32(1 / block.full_scale), dtype=np.float32)
        self._waiting = [sound for sound in self._waiting if sound.frame > self.tape.first]
        self._waiting += self.detector.feed(samples, last=block is None)
        self.tape.clicks.extend(self.detector.clicks)
        self.clicks += len(self.detector.clicks)
        self.detector.clicks.clear()

    def take(self) -> list["Heard"]:
        if self.clock is None:
            return []
        sounds, self._waiting = self._waiting, []
        return [Heard(self, sound, self.clock.time_s(sound.frame)) for sound in sounds]

    def clip(self, start_s: float, end_s: float, microphones: int | None = None) -> Clip | None:
        """At least that span, of all members or of the first few; None if its middle is not on the tape."""
        if self.clock is None:
            return None
        middle = self.clock.frame((start_s + end_s) / 2)
        if not self.tape.first <= middle < self.tape.end:
            return None
        count = fast_length(int((end_s - start_s) * self.rate_hz) + 2 * self.scale.hop)
        first = round(middle) - count // 2
        samples = self.tape.cut(first, count, self.cluster.columns[:microphones])
        first_s = (start_s + end_s) / 2 + (first - middle) / self.rate_hz
        return Clip(samples, first_s, self.rate_hz, self.scale, self.detector.noise.power)

    def clock_sd_s(self, time_s: float) -> float:
        return math.inf if self.clock is None else self.clock.sd_s(time_s)

    def is_clipped(self, start_s: float, end_s: float) -> bool:
        assert self.clock is not None
        first, count = round(self.clock.frame(start_s)), max(1, round((end_s - start_s) * self.rate_hz))
        return bool(np.abs(self.tape.cut(first, count, self.cluster.columns)).max() >= CLIPPED)


@dataclass(frozen=True, eq=False)
class Heard:
    """A sound on the common time axis."""

    ear: Ear
    sound: Sound
    time_s: float  # of `sound.frame`

    @cached_property
    def onset_s(self) -> float:
        """Roughly its beginning, and quickly had."""
        sound = self.sound
        return self.time_s + (sound.origin + sound.outline.row * sound.scale.hop - sound.frame) / self.ear.rate_hz

    @cached_property
    def span_s(self) -> tuple[float, float]:
        """Its beginning and its end."""
        first, last = (self.sound.contour.frame[[0, -1]] - self.sound.frame) / self.ear.rate_hz
        return self.time_s + float(first), self.time_s + float(last)

    def template(self, phase_only: bool) -> Template:
        ear = self.ear
        samples = ear.tape.cut(*templates.extent(self.sound), ear.cluster.columns[:1])[0]
        return templates.own_template(self.sound, samples, ear.detector.noise.power, ear.rate_hz, phase_only)


class Station:
    def __init__(self, node: Node, clusters: Sequence[Cluster], band_hz: tuple[float, float] | None, keep_s: float):
        self.node, self.health = node, Health(node, clusters)
        self.ears: list[Ear] = []
        self.tape: Tape | None = None
        self.clock: Clock | None = None
        self._clusters, self._band_hz, self._keep_s = clusters, band_hz, keep_s
        self._ended: list[Heard] = []
        self._dead: frozenset[int] = frozenset()
        self._inspect_at = 0
        self._told: set[tuple[str, int | None]] = set()

    @property
    def heard_s(self) -> float:
        """The time up to which its sound is at hand."""
        return -math.inf if self.clock is None or self.tape is None else self.clock.time_s(self.tape.end)

    @property
    def judged_s(self) -> float:
        """The time up to which all its sounds have been given out."""
        frames = [ear.detector.judged for ear in self.ears]
        return self.clock.time_s(min(frames)) if self.clock is not None and frames else self.heard_s

    def feed(self, block: Block, clocks: Clocks) -> list[Notice]:
        scale = Scale.of(block.rate_hz, self._band_hz)
        if self.tape is None or (block.stream, block.first) != (self.tape.stream, self.tape.end):
            self._restart(block, scale)
        assert self.tape is not None
        self.health.feed(block)
        if self.health.dead != self._dead or not self.ears:
            self._dead = self.health.dead
            self._choose_ears(self.tape, self.ears[0].scale if self.ears else scale)
        self.tape.append(block)
        self.set_clock(clocks)
        for ear in self.ears:
            ear.feed(block)
        return self._notices(self.tape)

    def set_clock(self, clocks: Clocks) -> None:
        if self.tape is None:
            return
        self.clock = clock = clocks.clock(self.node.name, self.tape.stream)
        rate_hz = self.tape.rate_hz
        if clock is not None:
            rate_hz /= 10 * (clock.time_s(self.tape.end) - clock.time_s(self.tape.end - rate_hz / 10))
        for ear in self.ears:
            ear.clock, ear.rate_hz = clock, rate_hz

    def finish(self) -> None:
        for ear in self.ears:
            ear.feed(None)

    def take(self) -> list[Heard]:
        """The sounds that have ended since the last call."""
        found, self._ended = self._ended, []
        return found + [heard for ear in self.ears for heard in ear.take()]

    def _restart(self, block: Block, scale: Scale) -> None:
        """After a gap or a reboot, listening begins afresh."""
        if scale.band_hz[1] <= 1.1 * scale.band_hz[0]:
            cause = f"at {block.rate_hz:g} Hz it cannot hold sound above {scale.band_hz[0]:g} Hz"
            raise InputError(self.node.name, cause, "Give --band, or --time-expansion if it plays slowed down")
        self.finish()
        self._ended, self.ears = self.take(), []
        self.tape = Tape(block, self._keep_s + (LONGEST_ROWS + FIRST_ROWS) * scale.hop_s)
        self._inspect_at = block.first + round(HUM_S * block.rate_hz)

    def _choose_ears(self, tape: Tape, scale: Scale) -> None:
        """Work around dead microphones. An ear whose first microphone still lives goes on listening."""
        before = {ear.cluster.members[0]: ear for ear in self.ears}
        self.ears = []
        for cluster in filter(None, (cluster.without(self._dead) for cluster in self._clusters)):
            ear = before.get(cluster.members[0]) or Ear(cluster, tape, scale)
            ear.cluster = cluster
            self.ears.append(ear)

    def _notices(self, tape: Tape) -> list[Notice]:
        channels = self.node.channels
        faults: list[tuple[str, str, int | None]] = [
            *(("dead", f"channel {channels[m]} is dead, and is left out", channels[m]) for m in self._dead),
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
