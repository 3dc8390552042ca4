"""Cuts a detection out of its samples, to serve as its own template."""

import numpy as np

from noctule.detection.detections import Detection
from noctule.detection.regions import SWEEP_BINS
from noctule.dsp.template import Template, template_of
from noctule.types import Booleans, Floats

MARGIN_ROWS = 2  # of sound around a region


def extent(detection: Detection) -> tuple[int, int]:
    """First frame and count of the samples that `own_template` needs."""
    row, cells = _cells(detection)
    return detection.origin + row * detection.stft.hop, (len(cells) + 1) * detection.stft.hop


def own_template(
    detection: Detection, samples: Floats, noise: Floats, rate_hz: float, phase_only: bool = False
) -> Template:
    """Cut the sound out of the samples in its `extent`. The template's time zero is `detection.frame`."""
    stft, (row, cells) = detection.stft, _cells(detection)
    spectra = stft.spectra(samples)
    kept = np.zeros_like(spectra)
    kept[:, stft.bins] = spectra[:, stft.bins] * (cells * noise**-0.5)
    used_hz = stft.frequency_hz[cells.any(axis=0)]
    band_hz = (used_hz[0] - stft.bin_hz / 2, used_hz[-1] + stft.bin_hz / 2)
    if detection.ridge.before and detection.ridge.region.falls:
        band_hz = (band_hz[0], min(band_hz[1], stft.frequency_hz[detection.ridge.before[-1]] - stft.bin_hz / 4))
    zero = detection.frame - detection.origin - row * stft.hop
    return template_of(stft.samples(kept), zero, rate_hz, band_hz, phase_only)


def _cells(detection: Detection) -> tuple[int, Booleans]:
    """The first row and the cells of a sound's template. A region with no sweep to speak of needs its tone too."""
    ridge, region = detection.ridge, detection.ridge.region
    whole = region.sweep_bins < SWEEP_BINS
    row, end = (ridge.row, ridge.end) if whole else (region.row, region.end)
    row, end = row - MARGIN_ROWS, end + MARGIN_ROWS
    cells = np.zeros((end - row, len(detection.stft.frequency_hz)), bool)
    cells[region.row - row : region.end - row, region.bin : region.top] = region.ratio > 0
    if whole:
        cells[np.arange(ridge.row, ridge.end) - row, ridge.peak_bins] = True
    # Onsets lie on the leading edge of a ridge.
    cells[:, 1:] |= cells[:, :-1]
    cells[:, :-1] |= cells[:, 1:]
    cells[1:] |= cells[:-1]
    cells[:-1] |= cells[1:]
    return row, cells
