"""The matched filter: finds the times at which a template occurs in a microphone's samples."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from noctule.dsp.excerpt import Excerpt, fast_length, phasor
from noctule.dsp.onset import Baseband, Onset, OnsetMatch
from noctule.dsp.template import GREATEST_STRETCH, Template
from noctule.types import Floats

STRETCH_STEP_RAD = 1.2  # costs at most 1.6 dB between two steps
MOST_STRETCH_STEPS = 5
BACKGROUND_CELLS = 48  # reciprocal bandwidths over which the background of a peak is taken, at least
GUARD_CELLS = 2
LATER_SHARE = 0.1  # weight of the background after a peak; low, since a direct sound's echoes may be louder than it
LEAST_CLARITY = 12.0  # noise exceeds it in one resolution cell of 50,000
TWIN_SHARE = 0.3  # of a peak's power, above which a peak just before it is real; side lobes have 0.05
SMEAR = 1.5  # a wrong stretch shifts a peak by up to this many times the delay that the error mimics
PEAK_CELLS = 3.0  # peaks closer than this many reciprocal bandwidths count as one


@dataclass(frozen=True)
class Peak:
    time_s: float  # of the template's time zero, with the delay that the stretch mimics
    stretch: float
    clarity: float  # power over the background
    power: float = 0.0  # over the noise
    lead_s: float = 0.0  # how much earlier a weaker peak lies that merges with this one


def margin_s(template: Template) -> float:
    """How far an excerpt must reach beyond the times that are searched."""
    return template.half_s + _background_s(template)


def find_peaks(excerpt: Excerpt, template: Template, most: int, span_s: tuple[float, float]) -> list[Peak]:
    """The clearest peaks of the excerpt's first microphone within a span of time, clearest first."""
    frequency_hz, spectrum = excerpt.spectrum(*template.band_hz)
    if len(frequency_hz) < 2:
        return []
    if isinstance(template, Onset):
        return _onsets(OnsetMatch.of(Baseband.of(frequency_hz, spectrum), template), excerpt.start_s, span_s)[:most]
    weight, phase = template.at(frequency_hz)
    matched = template.weigh(spectrum[0]) * (weight / np.linalg.norm(weight)) * phasor(-phase)
    length = fast_length(max(len(matched), int(2.5 * template.bandwidth_hz / excerpt.step_hz)))
    step_s = 1 / (length * excerpt.step_hz)
    stretches = _stretches(template)
    if len(stretches) > 1:
        bend = np.interp(frequency_hz, template.frequency_hz, template.bend).astype(np.float32)
        matched = matched * phasor(stretches.astype(np.float32)[:, None] * bend)
    bank = np.square(np.abs(fft.ifft(np.atleast_2d(matched), length, norm="forward")))
    power = bank.max(axis=0)

    cell = 1 / (template.bandwidth_hz * step_s)
    guard, width = math.ceil(GUARD_CELLS * cell), int(_background_s(template) / step_s)
    first = guard + width
    count = length - 2 * first
    if count < 3:
        return []
    total = np.cumsum(bank[len(bank) // 2], dtype=float)
    sums = total[width:] - total[:-width]
    background = (sums[:count] + LATER_SHARE * sums[first + guard :][:count]) / (width * (1 + LATER_SHARE))
    inner = power[first : first + count]
    clarity = inner / (background + 1e-9)
    tops = np.flatnonzero(clarity > LEAST_CLARITY)
    tops = tops[(inner[tops] >= power[tops + first - 1]) & (inner[tops] > power[tops + first + 1])]

    times_s = excerpt.start_s + (tops + first) * step_s
    tops = tops[(times_s >= span_s[0]) & (times_s < span_s[1])]

    # The filters for the wrong stretches give smeared copies of a call's peak beside it, which are dropped.
    smear = (stretches[bank[:, tops + first].argmax(axis=0)] * SMEAR * template.coupling_s / step_s).tolist()
    order, places = np.argsort(-inner[tops]).tolist(), tops.tolist()
    distinct: list[int] = []
    for one in order:
        if all(abs(places[one] - places[o]) > PEAK_CELLS * cell + abs(smear[one] - smear[o]) for o in distinct):
            distinct.append(one)
    kept = [places[one] for one in distinct]
    peaks = []
    for top in sorted(kept, key=lambda top: -clarity[top])[:most]:
        at = top + first
        row = int(bank[:, at].argmax())
        before, peak, after = (math.log(value + 1e-30) for value in bank[row, at - 1 : at + 2].tolist())
        shift = (before - after) / (2 * min(before - 2 * peak + after, -1e-9))
        time_s = excerpt.start_s + (at + min(max(shift, -1), 1)) * step_s
        lead = max(top - o for o in places if 0 <= top - o <= PEAK_CELLS * cell and inner[o] > TWIN_SHARE * inner[top])
        peaks.append(Peak(time_s, float(stretches[row]), float(clarity[top]), float(inner[top]), lead * step_s))
    return peaks


def _onsets(match: OnsetMatch, start_s: float, span_s: tuple[float, float]) -> list[Peak]:
    """The steps at which the envelope fits better than anywhere else within a rise time."""
    clarity, width = match.energy / (match.before + 1e-30), len(match.envelope)
    is_best = match.misfit == ndimage.minimum_filter1d(np.where(clarity > LEAST_CLARITY, match.misfit, 2), width)
    peaks = []
    for step in (np.flatnonzero(is_best[width:-width]) + width).tolist():
        time_s, _, stretch = match.refined(step)
        if span_s[0] <= start_s + time_s < span_s[1] and abs(stretch) < 2 * GREATEST_STRETCH:
            peaks.append(Peak(start_s + time_s, stretch, float(clarity[step]), float(match.energy[step])))
    return sorted(peaks, key=lambda peak: -peak.clarity)


def _background_s(template: Template) -> float:
    """The span over which the background is taken. The filter smears a mismatched call over the call's length."""
    if isinstance(template, Onset):
        return 3 * template.rise_s
    return max(1.5 * template.half_s, BACKGROUND_CELLS / template.bandwidth_hz)


def _stretches(template: Template) -> Floats:
    steps = math.ceil(template.bend_rms * GREATEST_STRETCH / STRETCH_STEP_RAD - 0.9) if template.is_sweep else 0
    steps = min(steps, MOST_STRETCH_STEPS)
    return np.arange(-steps, steps + 1) * (GREATEST_STRETCH / (steps + 0.5))
