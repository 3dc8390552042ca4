"""Takes a placed call out of a cluster's samples and detects again in the rest, which finds the call under a call."""

from copy import copy

import numpy as np
from scipy import fft

from noctule.detection.cluster_detector import ClusterDetector, TimedDetection
from noctule.detection.detections import Detection
from noctule.detection.regions import SOUND_RATIO, regions_in
from noctule.detection.ridges import ridges_of, with_harmonics_joined
from noctule.dsp.excerpt import fast_length, phasor
from noctule.dsp.template import GATES, TAU, Template
from noctule.recording.blocks import Block
from noctule.recording.ring_buffer import RingBuffer
from noctule.types import Floats

MASKED_ROWS = 12  # after a call, for which it keeps the detector from seeing a call of half its amplitude


def residual_detections(
    source: ClusterDetector, template: Template, stretch: float, times_s: Floats
) -> list[TimedDetection]:
    """What else sounds with a call whose time zero passes the cluster's microphones at `times_s`.

    The detections come with a source of their own, whose samples lack the call.
    """
    stft, columns = source.stft, source.cluster.columns
    reach_s = template.half_s + MASKED_ROWS * stft.hop_s
    excerpt = source.excerpt(times_s[0] - template.half_s - reach_s, times_s[0] + template.half_s + reach_s)
    if excerpt is None or source.clock is None or len(times_s) != len(columns):
        return []
    rest = without_call(excerpt.samples, excerpt.rate_hz, template, stretch, times_s - excerpt.start_s)
    power, noise = stft.power(rest[0]), excerpt.noise
    ratio = power / noise
    ridges = ridges_of(ratio, regions_in(ratio, 0), np.zeros(len(noise), int))
    first, found = round(source.clock.frame(excerpt.start_s)), []
    samples = np.zeros((rest.shape[1], max(columns) + 1), np.float32)
    samples[:, columns], own = rest.T, copy(source)
    block = Block(source.cluster.node.name, source.buffer.stream, first, samples, source.buffer.rate_hz)
    own.buffer = RingBuffer(block)
    own.buffer.append(block, 0)
    for ridge in with_harmonics_joined([each for each in ridges if each.prominence >= SOUND_RATIO], stft.bins.start):
        detection = Detection(stft, first, ridge, power, noise)
        time_s = excerpt.start_s + (detection.frame - first) / excerpt.rate_hz
        if -template.half_s < time_s - times_s[0] < reach_s:
            found.append((own, detection, time_s))
    return found


def without_call(samples: Floats, rate_hz: float, template: Template, stretch: float, times_s: Floats) -> Floats:
    """The samples (microphones, frames) less the call, whose strength and phase are free at each microphone.

    The matched filter compresses the call to a pulse, and leaves other calls spread out. So the pulse can be cut away.
    """
    count, step_hz = samples.shape[1], rate_hz / samples.shape[1]
    low_hz, high_hz = (each / (1 + stretch) for each in template.band_hz)
    band = slice(int(low_hz / step_hz) + 1, min(int(high_hz / step_hz), count // 2) + 1)
    frequency_hz, spectra = np.arange(band.start, band.stop) * step_hz, fft.rfft(samples)
    course = phasor(template.at(frequency_hz, stretch)[1] - TAU * (np.outer(times_s, frequency_hz) % 1))
    length = fast_length(len(frequency_hz) + 1)
    lag = np.abs(fft.fftfreq(length, step_hz)) / template.resolution_s
    gate = (np.sin(np.pi * np.clip(1 - lag / GATES[1], 0, 0.5)) ** 2).astype(np.float32)
    spectra[:, band] -= (
        fft.fft(fft.ifft(spectra[:, band] * course.conj(), length) * gate)[:, : len(frequency_hz)] * course
    )
    return np.asarray(fft.irfft(spectra, count))
