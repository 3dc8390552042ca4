"""Listens to one cluster: detects sounds at its first microphone, and cuts excerpts from all of them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from noctule.cage.clusters import Cluster
from noctule.detection import template as templates
from noctule.detection.detections import Detection
from noctule.detection.detector import Detector
from noctule.detection.known_call import KnownCallDetector
from noctule.detection.method import Method
from noctule.dsp.excerpt import Excerpt, fast_length
from noctule.dsp.matched_filter import Peak
from noctule.dsp.stft import Stft
from noctule.dsp.template import Template
from noctule.recording.blocks import CLIPPED, Block, Clock
from noctule.recording.ring_buffer import RingBuffer

OWN_TEMPLATE_RATIO = 1e3  # over the noise, above which a call is a better template than the user's example of it


class ClusterDetector:
    def __init__(self, cluster: Cluster, buffer: RingBuffer, stft: Stft, method: Method) -> None:
        self.cluster, self.buffer, self.stft, self.method = cluster, buffer, stft, method
        known = method.known_call(stft.band_hz)
        self.detector = Detector(stft, buffer.end) if known is None else KnownCallDetector(stft, buffer.end, known)
        self.clock: Clock | None = None
        self.rate_hz = stft.rate_hz  # frames in a second of the common axis
        self.clips = False  # whether its node has clipped lately
        self.clicks = 0
        self._waiting: list[Detection] = []  # for a clock

    def feed(self, block: Block | None) -> None:
        """Take the block that has just gone onto the ring buffer, or None at the stream's end."""
        samples = np.empty(0, np.float32)
        if block is not None:
            samples = block.samples[:, self.cluster.columns[0]].astype(np.float32)
            samples *= np.float32(1 / block.full_scale)
        self._waiting = [detection for detection in self._waiting if detection.frame > self.buffer.first]
        self._waiting += self.detector.feed(samples, last=block is None)
        self.buffer.clicks.extend(self.detector.clicks)
        self.clicks += len(self.detector.clicks)
        self.detector.clicks.clear()

    def take(self) -> list["TimedDetection"]:
        if self.clock is None:
            return []
        detections, self._waiting = self._waiting, []
        return [TimedDetection(self, detection, self.clock.time_s(detection.frame)) for detection in detections]

    def excerpt(self, start_s: float, end_s: float, microphones: int | None = None) -> Excerpt | None:
        """At least that span, of all members or of the first few; None if its middle is not on the ring buffer."""
        if self.clock is None:
            return None
        middle = self.clock.frame((start_s + end_s) / 2)
        if not self.buffer.first <= middle < self.buffer.end:
            return None
        count = fast_length(int((end_s - start_s) * self.rate_hz) + 2 * self.stft.hop)
        first = round(middle) - count // 2
        samples = self.buffer.cut(first, count, self.cluster.columns[:microphones])
        first_s = (start_s + end_s) / 2 + (first - middle) / self.rate_hz
        return Excerpt(samples, first_s, self.rate_hz, self.stft, self.detector.noise.power)

    def clock_sd_s(self, time_s: float) -> float:
        return math.inf if self.clock is None else self.clock.sd_s(time_s)

    def is_clipped(self, start_s: float, end_s: float) -> bool:
        if self.clock is None or math.isnan(start_s):
            return False
        first, count = round(self.clock.frame(start_s)), max(1, round((end_s - start_s) * self.rate_hz))
        return bool(np.abs(self.buffer.cut(first, count, self.cluster.columns)).max() >= CLIPPED)


@dataclass(frozen=True, eq=False)
class TimedDetection:
    """A sound on the common time axis."""

    source: ClusterDetector
    detection: Detection
    time_s: float  # of `detection.frame`

    @cached_property
    def onset_s(self) -> float:
        """Roughly its beginning, and quickly had."""
        detection = self.detection
        return (
            self.time_s
            + (detection.origin + detection.ridge.row * detection.stft.hop - detection.frame) / self.source.rate_hz
        )

    @cached_property
    def span_s(self) -> tuple[float, float]:
        """Its beginning and its end."""
        first, last = ((self.detection.contour.frame[[0, -1]] - self.detection.frame) / self.source.rate_hz).tolist()
        return self.time_s + first, self.time_s + last

    @property
    def peak(self) -> Peak:
        """Where its template matches it."""
        return Peak(self.time_s, 0.0, math.inf)

    def template(self) -> Template | None:
        """None if the sound is gone: off the ring buffer after a long wait, or a click that has been mended."""
        source = self.source
        if isinstance(source.detector, KnownCallDetector) and self.detection.strength < OWN_TEMPLATE_RATIO:
            return source.detector.template
        samples = source.buffer.cut(*templates.extent(self.detection), source.cluster.columns[:1])[0]
        if not np.ptp(samples):
            return None
        return templates.own_template(
            self.detection, samples, source.detector.noise.power, source.rate_hz, source.method.gcc_phat
        )
