"""Listens to one cluster: detects sounds at its first microphone, and cuts clips from all of them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from noctule.blocks import Block, Clock
from noctule.cage.clusters import Cluster
from noctule.detection import template as templates
from noctule.detection.clip import Clip, fast_length
from noctule.detection.detector import Detector
from noctule.detection.known_call import KnownCallDetector
from noctule.detection.matched import Peak
from noctule.detection.sounds import Sound
from noctule.detection.spectrogram import Scale
from noctule.detection.template import Template
from noctule.pipeline.health import CLIPPED
from noctule.pipeline.method import Method
from noctule.pipeline.tape import Tape

OWN_TEMPLATE_RATIO = 1e3  # over the noise, above which a call is a better template than the user's example of it


class Ear:
    def __init__(self, cluster: Cluster, tape: Tape, scale: Scale, method: Method) -> None:
        self.cluster, self.tape, self.scale, self.method = cluster, tape, scale, method
        known = method.known_call(scale.band_hz)
        self.detector = Detector(scale, tape.end) if known is None else KnownCallDetector(scale, tape.end, known)
        self.clock: Clock | None = None
        self.rate_hz = scale.rate_hz  # frames in a second of the common axis
        self.clips = False  # whether its node has clipped lately
        self.clicks = 0
        self._waiting: list[Sound] = []  # for a clock

    def feed(self, block: Block | None) -> None:
        """Take the block that has just gone onto the tape, or None at the stream's end."""
        samples = np.empty(0, np.float32)
        if block is not None:
            samples = block.samples[:, self.cluster.columns[0]].astype(np.float32)
            samples *= np.float32(1 / block.full_scale)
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
        if self.clock is None or math.isnan(start_s):
            return False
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
        first, last = ((self.sound.contour.frame[[0, -1]] - self.sound.frame) / self.ear.rate_hz).tolist()
        return self.time_s + first, self.time_s + last

    @property
    def peak(self) -> Peak:
        """Where its template matches it."""
        return Peak(self.time_s, 0.0, math.inf)

    def template(self) -> Template | None:
        """None if the sound is gone: off the tape after a long wait, or a click that has been mended."""
        ear = self.ear
        if isinstance(ear.detector, KnownCallDetector) and self.sound.strength < OWN_TEMPLATE_RATIO:
            return ear.detector.template
        samples = ear.tape.cut(*templates.extent(self.sound), ear.cluster.columns[:1])[0]
        if not np.ptp(samples):
            return None
        return templates.own_template(self.sound, samples, ear.detector.noise.power, ear.rate_hz, ear.method.gcc_phat)
