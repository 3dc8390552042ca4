"""The short-time Fourier transform, and the resolution at which calls are detected in it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy import fft

from noctule.types import Complexes, Floats

BAT_BAND_HZ = (15e3, 125e3)
BINS_ACROSS_BAND = 48  # for bats that is a window of 0.45 ms, in which a steep sweep stays a few bins wide
USABLE_SHARE_OF_RATE = 0.48  # above this, the anti-alias filter attenuates the signal


def stft(samples: Floats, window: Floats, hop: int) -> Complexes:
    """The rfft (..., rows, bins) of every whole window in the samples (..., frames). Rows are `hop` frames apart."""
    rows = max((samples.shape[-1] - len(window)) // hop + 1, 0)
    *outer, step = samples.strides
    # `sliding_window_view` gives the same view, but its checks are slow for a function that runs on every block.
    windows = as_strided(samples, (*samples.shape[:-1], rows, len(window)), (*outer, hop * step, step), writeable=False)
    return np.asarray(fft.rfft(windows * window))


@dataclass(frozen=True)
class Stft:
    """Hann windows that overlap by half. Their length follows from the band, so they suit both bats and birds."""

    rate_hz: float
    band_hz: tuple[float, float]

    @staticmethod
    def of(rate_hz: float, band_hz: tuple[float, float] | None) -> "Stft":
        low_hz, high_hz = band_hz or BAT_BAND_HZ
        return Stft(rate_hz, (low_hz, min(high_hz, USABLE_SHARE_OF_RATE * rate_hz)))

    @cached_property
    def hop(self) -> int:
        """Frames from one row to the next."""
        low_hz, high_hz = self.band_hz
        # A narrow band does not imply slow calls, so the window is never longer than it would be for one octave.
        width_hz = max(high_hz - low_hz, high_hz / 2)
        return int(fft.next_fast_len(round(BINS_ACROSS_BAND / 2 * self.rate_hz / width_hz), real=True))

    @property
    def hop_s(self) -> float:
        return self.hop / self.rate_hz

    @property
    def bin_hz(self) -> float:
        return self.rate_hz / (2 * self.hop)

    @cached_property
    def bins(self) -> slice:
        """The bins of the band. The lowest two are never included, because a DC offset leaks into them."""
        first = max(2, round(self.band_hz[0] / self.bin_hz))
        return slice(first, max(first + 3, round(self.band_hz[1] / self.bin_hz) + 1))

    @cached_property
    def frequency_hz(self) -> Floats:
        return np.arange(self.bins.start, self.bins.stop) * self.bin_hz

    @cached_property
    def window(self) -> Floats:
        """Scaled so that white noise of unit variance has unit power in each bin."""
        hann = np.sin(np.pi * np.arange(2 * self.hop) / (2 * self.hop)) ** 2
        return np.asarray(hann / np.linalg.norm(hann), np.float32)

    def spectra(self, samples: Floats) -> Complexes:
        """(rows, hop + 1) of all whole windows in the samples."""
        return stft(samples, self.window, self.hop)

    def power(self, samples: Floats) -> Floats:
        """(rows, bins of the band)."""
        return np.asarray(np.square(np.abs(self.spectra(samples)[:, self.bins])))

    def samples(self, spectra: Complexes) -> Floats:
        """The inverse of `spectra`, except that the first and last hop are faded."""
        halves = fft.irfft(spectra).reshape(len(spectra), 2, self.hop) / self.window.max()
        joined = np.zeros((len(spectra) + 1, self.hop), np.float32)
        joined[:-1] = halves[:, 0]
        joined[1:] += halves[:, 1]
        return joined.ravel()
