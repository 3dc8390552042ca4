"""One node's side of the pipeline: its ring buffer, its health, and a detector for each of its clusters."""

import math
from collections.abc import Sequence

from noctule.cage.array import Node
from noctule.cage.clusters import Cluster
from noctule.detection.cluster_detector import ClusterDetector, TimedDetection
from noctule.detection.detector import FIRST_ROWS
from noctule.detection.method import Method
from noctule.detection.ridges import LONGEST_ROWS
from noctule.dsp.stft import Stft
from noctule.errors import InputError
from noctule.pipeline.health import HUM_S, MicrophoneCheck, hum_hz
from noctule.recording.blocks import Block, Clock, Clocks
from noctule.recording.ring_buffer import RingBuffer
from noctule.results.findings import Notice

INSPECT_EVERY_S = 4.0
CLICKS_WORTH_TELLING = 3


class NodeInput:
    def __init__(self, node: Node, clusters: Sequence[Cluster], band_hz: tuple[float, float] | None, method: Method):
        self.node, self.health = node, MicrophoneCheck(node, clusters)
        self.sources: list[ClusterDetector] = []
        self.clock: Clock | None = None
        self.received_s = -math.inf  # up to which its sound is at hand
        self.judged_s = -math.inf  # up to which all its sounds have been given out
        self._clusters, self._band_hz, self._method = clusters, band_hz, method
        self._buffer: RingBuffer | None = None
        self._ended: list[TimedDetection] = []
        self._dead: frozenset[int] | None = None
        self._inspect_at = 0
        self._told: set[tuple[str, int | None]] = set()

    def feed(self, block: Block, clocks: Clocks, keep_s: float) -> list[Notice]:
        """`keep_s` of sound stay at hand, besides what the detectors may still be looking at."""
        if self._buffer is None or (block.stream, block.first) != (self._buffer.stream, self._buffer.end):
            self._buffer = self._restart(block)
        self.health.feed(block)
        if self.health.dead != self._dead:
            self._dead = self.health.dead
            self._choose_sources(self._buffer, self._dead)
        self._buffer.append(block, round(keep_s * block.rate_hz) + (LONGEST_ROWS + FIRST_ROWS) * self._stft.hop)
        for source in self.sources:
            source.feed(block)
        self._read_clock(self._buffer, clocks)
        return self._notices(self._buffer)

    def finish(self, clocks: Clocks) -> None:
        for source in self.sources:
            source.feed(None)
        if self._buffer is not None:
            self._read_clock(self._buffer, clocks)

    def take(self) -> list[TimedDetection]:
        """The sounds that have ended since the last call."""
        found, self._ended = self._ended, []
        return found + [timed for source in self.sources for timed in source.take()]

    def _read_clock(self, buffer: RingBuffer, clocks: Clocks) -> None:
        self.clock = clock = clocks.clock(self.node.name, buffer.stream)
        rate_hz, self.received_s, self.judged_s = buffer.rate_hz, -math.inf, -math.inf
        if clock is not None:
            self.received_s = clock.time_s(buffer.end)
            rate_hz /= 10 * (self.received_s - clock.time_s(buffer.end - rate_hz / 10))
            self.judged_s = (
                self.received_s
                - max((buffer.end - source.detector.judged for source in self.sources), default=0) / rate_hz
            )
        clips = bool(self.health.clipping)
        for source in self.sources:
            source.clock, source.rate_hz, source.clips = clock, rate_hz, clips

    def _restart(self, block: Block) -> RingBuffer:
        """After a gap or a reboot, listening begins afresh."""
        self._stft = Stft.of(block.rate_hz, self._band_hz)
        low_hz, high_hz = self._stft.band_hz
        if high_hz <= 1.1 * low_hz or (self._band_hz is None and high_hz < 2 * low_hz):
            cause = f"at {block.rate_hz:g} Hz it cannot hold {'that band' if self._band_hz else 'the calls of bats'}"
            raise InputError(self.node.name, cause, "Give --band, or --time-expansion if it plays slowed down")
        for source in self.sources:
            source.feed(None)
        self._ended, self.sources, self._dead = self.take(), [], None
        self._inspect_at = block.first + round(HUM_S * block.rate_hz)
        return RingBuffer(block)

    def _choose_sources(self, buffer: RingBuffer, dead: frozenset[int]) -> None:
        """Work around dead microphones. A detector whose first microphone still lives goes on listening."""
        before = {source.cluster.members[0]: source for source in self.sources}
        self.sources = []
        for cluster in filter(None, (cluster.without(dead) for cluster in self._clusters)):
            source = before.get(cluster.members[0]) or ClusterDetector(cluster, buffer, self._stft, self._method)
            source.cluster = cluster
            self.sources.append(source)

    def _notices(self, buffer: RingBuffer) -> list[Notice]:
        channels = self.node.channels
        faults: list[tuple[str, str, int | None]] = [
            *(("dead", f"channel {channels[m]} is dead, and is left out", channels[m]) for m in self.health.dead),
            *(
                ("clipping", f"channel {channels[m]} clips: turn its gain down", channels[m])
                for m in self.health.clipping
            ),
        ]
        if buffer.end >= self._inspect_at and self.sources:
            self._inspect_at = buffer.end + round(INSPECT_EVERY_S * buffer.rate_hz)
            if hz := hum_hz(buffer, self.sources[0].cluster.columns[0]):
                faults.append(("hum", f"it hums at {hz} Hz, which is filtered out", None))
        for source in self.sources:
            noise = source.detector.noise
            if ("whine", None) not in self._told and noise.tones.any():
                tone_hz = source.stft.frequency_hz[(noise.power * noise.tones).argmax()]
                faults.append(("whine", f"it whines near {tone_hz / 1e3:.0f} kHz, which is notched out", None))
            if source.clicks >= CLICKS_WORTH_TELLING:
                faults.append(("clicks", "it has electrical clicks, which are left out", None))
        fresh = {(kind, channel): text for kind, text, channel in faults if (kind, channel) not in self._told}
        self._told |= fresh.keys()
        return [Notice(self.node.name, kind, text, channel) for (kind, channel), text in fresh.items()]
