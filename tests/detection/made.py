"""Calls made from their formulas, and one microphone that listens to them."""

import numpy as np

from noctule.alignment.curve import lone_clock
from noctule.cage.array import Volume
from noctule.cage.clusters import clusters_of
from noctule.detection.cluster_detector import ClusterDetector
from noctule.detection.method import Method
from noctule.dsp.stft import Stft
from noctule.recording.blocks import Block
from noctule.recording.ring_buffer import RingBuffer
from noctule.simulation.presets import recorder_array

RATE_HZ, NOISE = 300_000, 1e-4
STFT = Stft.of(RATE_HZ, None)
ARRAY = recorder_array(Volume(np.zeros(3), np.array([7.0, 5, 3])), [(0, 0, 0), (7, 0, 3), (7, 5, 0), (0, 5, 3)])


def call(times_s, frequencies_hz, harmonics=(1.0,), rise_s=0.4e-3):
    """A call whose fundamental runs straight from point to point. `harmonics` are amplitudes."""
    time_s = np.arange(round(times_s[-1] * RATE_HZ)) / RATE_HZ
    phase = 2 * np.pi * np.cumsum(np.interp(time_s, times_s, frequencies_hz)) / RATE_HZ
    envelope = np.sin(np.pi / 2 * np.minimum(np.minimum(time_s, times_s[-1] - time_s) / rise_s, 1)) ** 2
    return envelope * sum(amplitude * np.sin(number * phase) for number, amplitude in enumerate(harmonics, 1))


def sweep(start_hz=80e3, end_hz=35e3, duration_s=0.003):
    return call((0, duration_s), (start_hz, end_hz))


def flat():
    return call((0, 0.008), (46.4e3, 45.6e3), rise_s=1e-3)


def long_tone():
    """As of a lesser horseshoe bat: the second harmonic, at 108 kHz, is the strong one."""
    return call((0, 0.002, 0.0475, 0.05), (46e3, 54e3, 54e3, 44e3), harmonics=(0.1, 1.0))


def mixed(*calls, seconds=0.3, noise=NOISE):
    """Noise with calls in it, each given as its start in seconds and its samples."""
    samples = np.random.default_rng(0).normal(0, noise, round(seconds * RATE_HZ))
    for start_s, own in calls:
        samples[round(start_s * RATE_HZ) :][: len(own)] += own
    return samples.astype(np.float32)


def listened(samples, block_frames=20_000, band_hz=None):
    """The first microphone's detector, and all that it has detected in the samples."""
    blocks = [
        Block(ARRAY.nodes[0].name, 0, first, samples[first : first + block_frames, None], RATE_HZ)
        for first in range(0, len(samples), block_frames)
    ]
    source = ClusterDetector(clusters_of(ARRAY)[0], RingBuffer(blocks[0]), Stft.of(RATE_HZ, band_hz), Method())
    source.clock = lone_clock(RATE_HZ)
    for block in blocks:
        source.buffer.append(block, len(samples))
        source.feed(block)
    source.feed(None)
    return source, source.take()
