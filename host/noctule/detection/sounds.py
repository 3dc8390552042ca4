"""What the detector gives: a sound, with its course in time and frequency."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from noctule.detection.outlines import Outline
from noctule.detection.patches import SWEEP_BINS
from noctule.detection.spectrogram import Scale
from noctule.types import Floats

LEAP_BINS = 5  # no falling sweep rises so far from one row to the next


@dataclass(frozen=True, eq=False)
class Contour:
    """A sound's strongest harmonic, row by row."""

    frame: Floats
    frequency_hz: Floats
    mean_square: Floats  # full scale 1


@dataclass(frozen=True, eq=False)
class Sound:
    """What one microphone heard of a call, or of an echo. Its times are frame indices of its stream."""

    scale: Scale
    origin: int  # frame at which row 0 of the outline begins
    outline: Outline
    power: Floats  # (rows, bins) of the spectrogram, for the outline's rows

    @property
    def strength(self) -> float:
        """Energy over the noise."""
        return self.outline.patch.total

    @property
    def frame(self) -> float:
        """The middle of the patch."""
        patch = self.outline.patch
        return self.origin + (patch.row + patch.end + 1) / 2 * self.scale.hop

    @cached_property
    def contour(self) -> Contour:
        """Without the rows at its ends that hold only the skirts of the window, or the tail of an echo."""
        outline, scale = self.outline, self.scale
        ridge = np.array(outline.ridge)
        steps = ridge - np.array(outline.ridge[:1] + outline.ridge[:-1])
        reach = 2 + np.abs(steps)
        own = self.power * (np.abs(np.arange(self.power.shape[1]) - ridge[:, None]) <= reach[:, None])
        power = own.sum(axis=1) + np.finfo(np.float32).tiny
        least = np.full(len(power), 3e-3)
        least[len(power) - len(outline.after) :] = 0.1
        # Where the ridge leaps upwards, another call or an echo has run into this one.
        # A small leap may be a ripple, if the sweep goes on below it.
        is_over = np.minimum.accumulate(ridge[::-1])[::-1] >= ridge - steps - 1
        has_fallen = ridge[0] - (ridge - steps) >= SWEEP_BINS
        piece = np.cumsum(has_fallen & ((steps > LEAP_BINS) | ((steps >= SWEEP_BINS) & is_over)))
        kept = np.flatnonzero((power >= least * power.max()) & (piece == np.bincount(piece, power).argmax()))
        rows = np.arange(kept[0], kept[-1] + 1)
        frame = self.origin + (outline.row + rows + 1) * scale.hop
        return Contour(frame, own[rows] @ scale.frequency_hz / power[rows], power[rows] / scale.hop)

    @property
    def harmonics(self) -> list[tuple[float, float]]:
        """The frequency and the energy of each of its harmonics, the strongest first."""
        found, bins = [], np.arange(self.power.shape[1])
        for outline in (self.outline, *self.outline.harmonics):
            first, end = max(outline.row, self.outline.row), min(outline.end, self.outline.end)
            ridge = np.array(outline.ridge[first - outline.row : max(end - outline.row, 0)])
            own = self.power[first - self.outline.row :][: len(ridge)] * (np.abs(bins - ridge[:, None]) <= 3)
            if energy := float(own.sum()):
                found.append((float(own.sum(axis=0) @ self.scale.frequency_hz) / energy, energy))
        return found

    @cached_property
    def passage(self) -> tuple[Floats, Floats, Floats]:
        """The patch's frequencies, the seconds after `frame` at which the sound passes each, and their weights."""
        patch = self.outline.patch
        weight = patch.ratio.sum(axis=0)
        filled = weight > 0
        rows = ((np.arange(len(patch.ratio)) - (len(patch.ratio) - 1) / 2) @ patch.ratio)[filled] / weight[filled]
        return self.scale.frequency_hz[patch.bin : patch.top][filled], rows * self.scale.hop_s, weight[filled]
