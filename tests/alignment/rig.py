"""Recorders with known clocks that hear nothing but a sync signal."""

from dataclasses import dataclass

import numpy as np
import soundfile
from scipy.signal import lfilter

from noctule.recording.blocks import Block
from noctule_protocol.sync import MAX_INTERVAL_S, MIN_INTERVAL_S
from tests.recording.captures import array_of, write_capture, write_stream


def sync_edges(seconds, seed=0, low_s=MIN_INTERVAL_S, high_s=MAX_INTERVAL_S):
    return np.cumsum(np.random.default_rng(seed).uniform(low_s, high_s, int(2.4 * seconds / (low_s + high_s)) + 20))


@dataclass(frozen=True)
class Recorder:
    node: str
    start_s: float
    end_s: float
    ppm: float = 0.0
    rate_hz: int = 48000
    stream: int = 0
    wander_ppm: float = 0.2
    gain: float = 0.3
    coupling_s: float | None = None
    jitter_s: float = 0.0
    unplugged_s: tuple[float, float] = (0.0, 0.0)
    lost_share: float = 0.0  # of the pulses

    @property
    def seed(self):
        return [ord(self.node[0]), self.stream]

    def own_s(self, time_s):
        wander_s = 5e-6 * self.wander_ppm * np.sin(time_s / 5 + ord(self.node[0]))
        return (time_s - self.start_s) * (1 + 1e-6 * self.ppm) + wander_s

    def own_edges_s(self, edges_s):
        rng = np.random.default_rng(self.seed)
        pulses = edges_s[: len(edges_s) // 2 * 2].reshape(-1, 2)
        away = (pulses[:, 1] > self.unplugged_s[0]) & (pulses[:, 0] < self.unplugged_s[1])
        kept_s = pulses[~away & (rng.random(len(pulses)) >= self.lost_share)].ravel()
        return self.own_s(kept_s + rng.normal(0, self.jitter_s, len(kept_s)))

    def samples(self, edges_s):
        """The steps ring on both sides, as those of a sigma-delta converter do."""
        count = int((self.end_s - self.start_s) * self.rate_hz)
        frames = self.own_edges_s(edges_s) * self.rate_hz
        signs = 1.0 - 2 * (np.arange(len(frames)) % 2)
        inside = (frames > 20) & (frames < count - 20)
        near = frames[inside, None].astype(int) + np.arange(-16, 17)
        lag = near - frames[inside, None]
        pulse = np.sinc(0.8 * lag) * np.exp(-((lag / 6) ** 2))
        slope = np.zeros(count)
        np.add.at(slope, near, signs[inside, None] * pulse / pulse.sum(axis=1, keepdims=True))
        if self.coupling_s is None:
            signal = np.cumsum(slope)
        else:
            signal = lfilter([1], [1, -np.exp(-1 / (self.coupling_s * self.rate_hz))], slope)
        noise = np.random.default_rng(self.seed).standard_normal((count, 2), np.float32) * 2
        noise[:, 1] += 32768 * self.gain * (signal - slope / 2)  # the trapezoid rule, which has no delay
        return noise.round().astype(np.int16)


def write_files(folder, recorders, edges_s):
    for recorder in recorders:
        soundfile.write(folder / f"{recorder.node}.wav", recorder.samples(edges_s), recorder.rate_hz)
    return array_of(*(recorder.node for recorder in recorders))


def write_night(folder, recorders, edges_s):
    """A capture; the host's note of each start is 20 ms late."""
    array = array_of(*sorted({recorder.node for recorder in recorders}))
    streams = [
        write_stream(folder, r.node, r.stream, r.samples(edges_s), r.rate_hz, r.start_s + 0.02) for r in recorders
    ]
    write_capture(folder, array, streams)
    return array


def live_blocks(recorders, edges_s, delay_s=lambda node, time_s: 0.0, block_s=0.03):
    """(time of arrival, block), in that order."""
    arrivals = []
    for recorder in recorders:
        samples, step = recorder.samples(edges_s), int(block_s * recorder.rate_hz)
        for first in range(0, len(samples), step):
            time_s = recorder.start_s + (first + step) / recorder.rate_hz
            block = Block(recorder.node, recorder.stream, first, samples[first : first + step], recorder.rate_hz)
            arrivals.append((time_s + delay_s(recorder.node, time_s), block))
    return sorted(arrivals, key=lambda arrival: arrival[0])


def disagreement_s(clocks, one, other, times_s):
    """How far apart the two recorders' clocks put the same instants, and the standard error that they state."""
    said_s, variance = [], 0.0
    for recorder in (one, other):
        clock = clocks.clock(recorder.node, recorder.stream)
        said_s.append(np.array([clock.time_s(recorder.own_s(t) * recorder.rate_hz) for t in np.atleast_1d(times_s)]))
        variance += np.array([clock.sd_s(time_s) for time_s in said_s[-1]]) ** 2
    return np.abs(said_s[0] - said_s[1]), np.sqrt(variance)
