"""What the detector gives: a sound, with its course in time and frequency."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from noctule.detection.regions import SWEEP_BINS
from noctule.detection.ridges import Ridge
from noctule.dsp.stft import Stft
from noctule.types import Floats

LEAP_BINS = 5  # no falling sweep rises so far from one row to the next


@dataclass(frozen=True, eq=False)
class Contour:
    """A sound's strongest harmonic, row by row."""

    frame: Floats
    frequency_hz: Floats
    mean_square: Floats  # full scale 1


@dataclass(frozen=True, eq=False)
class Detection:
    """What one microphone heard of a call, or of an echo. Its times are frame indices of its stream."""

    stft: Stft
    origin: int  # frame at which row 0 of the ridge begins
    ridge: Ridge
    power: Floats  # (rows, bins) of the spectrogram, for the ridge's rows

    @property
    def strength(self) -> float:
        """Energy over the noise."""
        return self.ridge.region.total

    @property
    def frame(self) -> float:
        """The middle of the region."""
        region = self.ridge.region
        return self.origin + (region.row + region.end + 1) / 2 * self.stft.hop

    @cached_property
    def contour(self) -> Contour:
        """Without the rows at its ends that hold only the skirts of the window, or the tail of an echo."""
        ridge, stft = self.ridge, self.stft
        peak_bins = np.array(ridge.peak_bins)
        steps = peak_bins - np.array(ridge.peak_bins[:1] + ridge.peak_bins[:-1])
        reach = 2 + np.abs(steps)
        own = self.power * (np.abs(np.arange(self.power.shape[1]) - peak_bins[:, None]) <= reach[:, None])
        power = own.sum(axis=1) + np.finfo(np.float32).tiny
        least = np.full(len(power), 3e-3)
        least[len(power) - len(ridge.after) :] = 0.1
        # Where the ridge leaps upwards, another call or an echo has run into this one.
        # A small leap may be a ripple, if the sweep goes on below it.
        is_over = np.minimum.accumulate(peak_bins[::-1])[::-1] >= peak_bins - steps - 1
        has_fallen = peak_bins[0] - (peak_bins - steps) >= SWEEP_BINS
        piece = np.cumsum(has_fallen & ((steps > LEAP_BINS) | ((steps >= SWEEP_BINS) & is_over)))
        kept = np.flatnonzero((power >= least * power.max()) & (piece == np.bincount(piece, power).argmax()))
        rows = np.arange(kept[0], kept[-1] + 1)
        frame = self.origin + (ridge.row + rows + 1) * stft.hop
        return Contour(frame, own[rows] @ stft.frequency_hz / power[rows], power[rows] / stft.hop)

    @property
    def harmonics(self) -> list[tuple[float, float]]:
        """The frequency and the energy of each of its harmonics, the strongest first."""
        found, bins = [], np.arange(self.power.shape[1])
        for ridge in (self.ridge, *self.ridge.harmonics):
            first, end = max(ridge.row, self.ridge.row), min(ridge.end, self.ridge.end)
            peak_bins = np.array(ridge.peak_bins[first - ridge.row : max(end - ridge.row, 0)])
            own = self.power[first - self.ridge.row :][: len(peak_bins)] * (np.abs(bins - peak_bins[:, None]) <= 3)
            if energy := float(own.sum()):
                found.append((float(own.sum(axis=0) @ self.stft.frequency_hz) / energy, energy))
        return found

    @cached_property
    def passage(self) -> tuple[Floats, Floats, Floats]:
        """The region's frequencies, the seconds after `frame` at which the sound passes each, and their weights."""
        region = self.ridge.region
        weight = region.ratio.sum(axis=0)
        filled = weight > 0
        rows = ((np.arange(len(region.ratio)) - (len(region.ratio) - 1) / 2) @ region.ratio)[filled] / weight[filled]
        return self.stft.frequency_hz[region.bin : region.top][filled], rows * self.stft.hop_s, weight[filled]
