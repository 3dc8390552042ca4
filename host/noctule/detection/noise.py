"""A microphone's noise floor, which sets the threshold of detection and whitens the matched filter."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from noctule.types import Booleans, Floats

ROWS_KEPT = 256
ROW_STEP = 13  # so the rows kept span 0.75 s for bats: many calls, and the pauses between them
QUANTILE = 0.3  # calls and echoes may fill the rest of the time
NEIGHBOURS = 4  # bins on each side; a tone is narrower
TONE_RATIO = 4.0  # over the neighbouring bins
FAINTEST = 2.0**-48  # power of a 24-bit step, for stretches of digital silence


class NoiseFloor:
    def __init__(self, bins: int) -> None:
        self.power: Floats = np.ones(bins, np.float32)
        self.tones: Booleans = np.zeros(bins, bool)  # the bins in which a steady tone stands
        self._rows: Floats = np.empty((0, bins), np.float32)
        self._around = sliding_window_view(np.pad(np.arange(bins), NEIGHBOURS, "reflect"), 2 * NEIGHBOURS + 1)
        self._seen = 0
        self._due = 0

    def update(self, power: Floats) -> None:
        """Take in the next rows of the spectrogram."""
        young = len(self._rows) < ROWS_KEPT
        step = min(ROW_STEP, 1 + len(power) // ROWS_KEPT) if young else ROW_STEP
        self._rows = np.concatenate([self._rows, power[-self._seen % step :: step]])[-ROWS_KEPT:]
        self._seen += len(power)
        if self._seen < self._due:
            return
        self._due = self._seen + min(self._seen, ROWS_KEPT * ROW_STEP // 3)
        ranked = np.sort(self._rows, axis=0)
        lowest, low, high = (ranked[int(share * len(ranked))] for share in (0.05, QUANTILE, 0.9))
        # The power of noise in a bin is exponentially distributed.
        floor = np.maximum(low / -math.log(1 - QUANTILE), FAINTEST)
        around = np.sort(floor[self._around])
        smooth = around[:, NEIGHBOURS]
        # A horseshoe bat's tone can fill most of the time too, but it comes and goes. In noise `high` is 45 `lowest`.
        settled = self._seen >= ROWS_KEPT * ROW_STEP // 4
        self.tones = settled & (low > TONE_RATIO * around[:, 2]) & (high < 20 * lowest)
        self.power = np.where(self.tones, high, smooth).astype(np.float32)
