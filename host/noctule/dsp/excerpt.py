"""A short piece of samples on the common time axis, with the spectrum of its background noise."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import fft

from noctule.dsp.stft import Stft
from noctule.types import Complexes, Floats


@dataclass(frozen=True, eq=False)
class Excerpt:
    samples: Floats  # (microphones, frames) float32, full scale 1
    start_s: float
    rate_hz: float  # frames in a second of the common axis
    stft: Stft
    noise: Floats  # power in each bin of `stft`

    @property
    def step_hz(self) -> float:
        return self.rate_hz / int(self.samples.shape[1])

    def noise_at(self, frequency_hz: Floats) -> Floats:
        return np.asarray(np.interp(frequency_hz, self.stft.frequency_hz, self.noise))

    def spectrum(self, low_hz: float, high_hz: float) -> tuple[Floats, Complexes]:
        """The frequencies within a band, and the spectrum there, whitened so that noise has unit variance.

        One hop at each end is faded, so that hum does not leak into the band.
        """
        frames = self.samples.shape[1]
        first, end = int(low_hz / self.step_hz) + 1, min(int(high_hz / self.step_hz), frames // 2) + 1
        frequency_hz = np.arange(first, end) * self.step_hz
        faded, fade = self.samples.copy(), _fade(self.stft.hop)
        faded[:, : len(fade)] *= fade
        faded[:, -len(fade) :] *= fade[::-1]
        whitener = ((frames * self.noise_at(frequency_hz)) ** -0.5).astype(np.float32)
        return frequency_hz, fft.rfft(faded)[:, first:end] * whitener


def phasor(phase: Floats) -> Complexes:
    """exp(i phase), in single precision, which is ten times as fast."""
    phase = phase.astype(np.float32, copy=False)
    result = np.empty(phase.shape, np.complex64)
    result.real, result.imag = np.cos(phase), np.sin(phase)
    return result


@cache
def fast_length(least: int) -> int:
    """A length that the FFT is quick at. Only three in each octave are used, so that their plans stay cached."""
    octave = 1 << max(least - 1, 8).bit_length() - 3
    return next(octave * step for step in (5, 6, 8) if octave * step >= least)


@cache
def _fade(frames: int) -> Floats:
    return np.asarray(np.sin(np.pi / 2 * (np.arange(frames) + 0.5) / frames) ** 2, np.float32)
