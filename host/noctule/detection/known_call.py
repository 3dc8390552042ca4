"""Detection by matched filter, for a user who has an example of the call. It finds fainter calls, and no others."""

import math

import numpy as np

from noctule.detection.detections import Detection
from noctule.detection.detector import Detector
from noctule.detection.regions import SOUND_RATIO, Region
from noctule.detection.ridges import Ridge
from noctule.dsp.excerpt import Excerpt, fast_length
from noctule.dsp.matched_filter import find_peaks, margin_s
from noctule.dsp.stft import Stft
from noctule.dsp.template import Template
from noctule.types import Floats

LEAST_CLARITY = 25.0  # a night holds some 10^10 cells of noise
RIDGE_BINS = 2  # a call may differ from the example by so much


class KnownCallDetector(Detector):
    def __init__(self, stft: Stft, first: int, template: Template) -> None:
        super().__init__(stft, first)
        self.template = template
        self._margin = math.ceil(margin_s(template) * stft.rate_hz) + 4 * stft.hop
        self._samples: Floats = np.zeros(self._margin, np.float32)
        self._searched = first  # `_samples` begins a margin before this frame
        self._cells = _course(template, stft)

    @property
    def judged(self) -> int:
        return self._searched - self._margin

    def feed(self, samples: Floats, last: bool = False) -> list[Detection]:
        super().feed(samples, last)  # for the noise floor
        self._samples = np.concatenate([self._samples, samples, np.zeros(self._margin * last, np.float32)])
        count, rate_hz = len(self._samples) - 2 * self._margin, self.stft.rate_hz
        if count <= 0 or not self._begun:
            return []
        padded = np.pad(self._samples, (0, fast_length(len(self._samples)) - len(self._samples)))
        excerpt = Excerpt(padded[None], -self._margin / rate_hz, rate_hz, self.stft, self.noise.power)
        clarities: dict[float, float] = {}  # by frame
        for peak in find_peaks(excerpt, self.template, count, (0.0, count / rate_hz)):
            frame = (peak.time_s - peak.stretch * self.template.coupling_s) * rate_hz
            if peak.clarity > LEAST_CLARITY and all(abs(frame - f) > self.template.half_s * rate_hz for f in clarities):
                clarities[min(max(frame, 0), count)] = peak.clarity
        found = [self._detection_at(frame + self._margin, clarities[frame]) for frame in sorted(clarities)]
        self._samples, self._searched = self._samples[count:], self._searched + count
        return found

    def _detection_at(self, middle: float, clarity: float) -> Detection:
        cells, hop = self._cells, self.stft.hop
        first = round(middle - (len(cells) + 1) / 2 * hop)
        power = self.stft.power(self._samples[first : first + (len(cells) + 1) * hop])
        # Cells off the example's course count for next to nothing.
        ratio = power / self.noise.power * np.where(cells, 1, np.float32(1e-9))
        ratio[~cells.any(axis=1)] = 0
        # The filter does not compress clutter, which must be that much louder to make such a peak.
        prominence = clarity * max(self.template.time_bandwidth, SOUND_RATIO / LEAST_CLARITY)
        region = Region(0, 0, ratio * cells, float(ratio.sum()) + 1e-9, prominence)
        ridge = Ridge([region], 0, region.peak_bins)
        return Detection(self.stft, self._searched - self._margin + first, ridge, power, self.noise.power)


def _course(template: Template, stft: Stft) -> Floats:
    """(rows, bins): the cells through which the call passes, with the template's time zero in the middle."""
    used = template.weight > 0.1 * template.weight.max()
    half = math.ceil((np.abs(template.delay_s[used]).max() if template.is_sweep else template.half_s) / stft.hop_s)
    bins = np.rint(template.frequency_hz[used] / stft.bin_hz).astype(int) - stft.bins.start
    rows = half + np.rint(template.delay_s[used] / stft.hop_s).astype(int) if template.is_sweep else slice(None)
    cells = np.zeros((2 * half + 1, len(stft.frequency_hz)), bool)
    for shift in range(-RIDGE_BINS, RIDGE_BINS + 1):
        cells[rows, np.clip(bins + shift, 0, cells.shape[1] - 1)] = True
    return cells
