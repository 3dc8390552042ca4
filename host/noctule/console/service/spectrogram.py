"""Spectrograms for display, in the live monitor and in the review."""

import numpy as np

from noctule.dsp.stft import stft
from noctule.types import Floats

BINS = 128  # up to half the sample rate, without the bin at 0 Hz
WINDOW = np.hanning(2 * BINS).astype(np.float32)


def power(samples: Floats, hop: int) -> Floats:
    """(windows, BINS). It is never zero, so that its logarithm exists."""
    spectra = stft(samples, WINDOW, hop)[:, 1:]
    return np.asarray(spectra.real**2 + spectra.imag**2 + 1e-20)


def shades(powers: Floats, darkest: float, range_db: float) -> bytes:
    """One byte for each power: 0 at the power `darkest`, and 255 at `range_db` above it."""
    return bytes(np.clip(10 * np.log10(powers / darkest) * 255 / range_db, 0, 255).astype(np.uint8).tobytes())
