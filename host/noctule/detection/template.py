"""Cuts a detection out of its samples, to serve as its own template."""

from collections.abc import Callable

import numpy as np

from noctule.detection.detections import Detection
from noctule.detection.regions import SWEEP_BINS
from noctule.dsp.onset import onset_of
from noctule.dsp.template import Template, template_of
from noctule.types import Booleans, Floats

MARGIN_ROWS = 2  # of sound around a region
ONSET_ROWS = 24  # on either side of a tone's beginning, within which its rise is sought


def own_template(
    detection: Detection,
    cut: Callable[[int, int], Floats],
    rate_hz: float,
    phase_only: bool = False,
) -> Template | None:
    """The template of a detection's sweep or, if it has none, of its onset. Its time zero is `detection.frame`.

    `cut(first, count)` gives the samples of its microphone. The result is None if they are silent.
    """
    stft, region, (row, cells) = detection.stft, detection.region, _cells(detection)
    if detection.is_flat:
        first = detection.frames[0] - ONSET_ROWS * stft.hop
        samples = cut(first, 2 * ONSET_ROWS * stft.hop)
        return (
            onset_of(samples, detection.frame - first, rate_hz, detection.peak_hz(detection.contour))
            if np.ptp(samples)
            else None
        )
    first = detection.origin + row * stft.hop
    samples = cut(first, (len(cells) + 1) * stft.hop)
    if not np.ptp(samples):
        return None
    spectra = stft.spectra(samples)
    kept = np.zeros_like(spectra)
    kept[:, stft.bins] = spectra[:, stft.bins] * (cells * detection.noise**-0.5)
    used_hz = stft.frequency_hz[cells.any(axis=0)]
    low_hz, high_hz = used_hz[0] - stft.bin_hz / 2, used_hz[-1] + stft.bin_hz / 2
    if detection.ridge.closed and region is detection.ridge.regions[-1] and region.falls:
        # The tone before a final sweep overlaps its own echoes, so its frequency is left out.
        tone_hz = stft.frequency_hz[detection.ridge.bins[region.row - detection.ridge.row - 1]]
        high_hz = max(min(high_hz, tone_hz - stft.bin_hz / 4), low_hz + stft.bin_hz)
    return template_of(stft.samples(kept), detection.frame - first, rate_hz, (low_hz, high_hz), phase_only)


def _cells(detection: Detection) -> tuple[int, Booleans]:
    """The first row and the cells of a detection's template. A region with no sweep needs its tone too."""
    ridge, region = detection.ridge, detection.region
    whole = region.sweep_bins < SWEEP_BINS
    row, end = (ridge.row, ridge.end) if whole else (region.row, region.end)
    row, end = row - MARGIN_ROWS, end + MARGIN_ROWS
    cells = np.zeros((end - row, len(detection.noise)), bool)
    cells[region.row - row : region.end - row, region.bin : region.top] = region.ratio > 0
    if whole:
        cells[np.arange(ridge.row, ridge.end) - row, ridge.bins] = True
    # Onsets lie on the leading edge of a ridge, so the cells around them belong to the sound too.
    cells[:, 1:] |= cells[:, :-1]
    cells[:, :-1] |= cells[:, 1:]
    cells[1:] |= cells[:-1]
    cells[:-1] |= cells[1:]
    return row, cells
