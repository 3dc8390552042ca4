"""The streaming detector of one microphone. It needs no template, and takes its threshold from the noise."""

import numpy as np

from noctule.detection.detections import Detection
from noctule.detection.noise import NoiseFloor
from noctule.detection.regions import CELL_RATIO, RISE_ROWS, SOUND_RATIO, regions_in, swells_in
from noctule.detection.ridges import LONGEST_ROWS, may_grow, ridges_of, with_harmonics_joined
from noctule.dsp.stft import Stft
from noctule.types import Floats

HISTORY_ROWS = 64  # a peak 60 dB above the noise has died away in this many
FIRST_ROWS = 256  # to learn the noise from, before anything is judged
QUIET_RATIO = 2 * CELL_RATIO  # a stretch with no stronger cell holds no sound, and is not looked at further
SPIKE_RATIO = 5.0  # of a click's sample over the others around it; sound that passed the filters is smoother


class Detector:
    def __init__(self, stft: Stft, first: int) -> None:
        self.stft = stft
        self.noise = NoiseFloor(len(stft.frequency_hz))
        self.clicks: list[int] = []  # frames that hold an electrical spike; the caller takes them away
        self._unread: Floats = np.empty(0, np.float32)
        self._power: Floats = np.empty((0, len(stft.frequency_hz)), np.float32)
        self._origin = first  # frame at which row 0 of `_power` begins
        self._open = 0  # the sounds that begin before this row have been given out
        self._free = np.zeros(
            len(stft.frequency_hz), int
        )  # in each bin, the row at which the last of their tones ended
        self._begun = False

    @property
    def judged(self) -> int:
        """No sound that is still to come has its `frame` before this one."""
        return self._origin + self._open * self.stft.hop

    def feed(self, samples: Floats, last: bool = False) -> list[Detection]:
        """Take the next samples (full scale 1), and give the sounds that have ended."""
        hop = self.stft.hop
        self._unread = np.concatenate([self._unread, samples]) if len(self._unread) else samples
        if len(self._unread) >= (2 if self._begun or last else FIRST_ROWS) * hop:
            power = self.stft.power(self._unread)
            self.noise.update(power)
            self._mend_clicks(power)
            self._power = np.concatenate([self._power, power])
            self._unread, self._begun = self._unread[len(power) * hop :], True
        rows = len(self._power)
        found = []
        ratio = self._power / self.noise.power
        if rows > self._open and ratio[self._open :].max() > QUIET_RATIO:
            found = self._ended(ratio, last)
        else:
            self._open = max(self._open, rows - RISE_ROWS)
        # A tone that rises slowly has no onset, and is followed back from the sweep at its end.
        sounding = rows and ratio[-1].max() > CELL_RATIO
        spent = max(0, self._open - (LONGEST_ROWS if sounding else HISTORY_ROWS))
        self._power, self._origin = self._power[spent:], self._origin + spent * hop
        self._open, self._free = self._open - spent, np.maximum(0, self._free - spent)
        return found

    def _ended(self, ratio: Floats, last: bool) -> list[Detection]:
        rows, since = len(ratio), max(0, self._open - HISTORY_ROWS)
        found = regions_in(ratio[since:], since) + swells_in(ratio[since:], since)
        regions = sorted((region for region in found if region.row >= self._open), key=lambda region: region.row)
        ridges = sorted(ridges_of(ratio, regions, self._free), key=lambda ridge: ridge.row)
        # A sound that goes on holds back all that overlap it, so that it meets its harmonics.
        frontier = rows
        for ridge in reversed(ridges):
            is_held = may_grow(ridge, rows) or ridge.end > frontier
            if is_held and not last and rows - ridge.row < LONGEST_ROWS:
                frontier = min(frontier, max(ridge.row, self._open))
        ended = [each for each in ridges if max(each.row, self._open) < frontier and each.prominence >= SOUND_RATIO]
        self._open = frontier
        for ridge in ended:
            if ridge.tone_ratio:
                ridge.claim(self._free)
        return [
            Detection(self.stft, self._origin, ridge, self._power, self.noise.power)
            for ridge in with_harmonics_joined(ended, self.stft.bins.start)
        ]

    def _mend_clicks(self, power: Floats) -> None:
        """Take single-sample spikes out of the unread samples, and out of their rows."""
        hop, probes = self.stft.hop, slice(None, None, max(1, power.shape[1] // 4))
        flat = np.minimum.reduce([*(power[:, probes] / self.noise.power[probes]).T]) > CELL_RATIO
        for row in np.flatnonzero(flat).tolist():
            samples = self._unread[row * hop : (row + 2) * hop]
            bend = np.abs(np.diff(samples, 2))
            at = int(bend.argmax())
            peak, bend[max(at - 2, 0) : at + 3] = bend[at], 0
            if peak > SPIKE_RATIO * bend.max():
                samples[at + 1] = (samples[at] + samples[at + 2]) / 2
                self.clicks.append(self._origin + (len(self._power) + row) * hop + at + 1)
            power[row] = self.stft.power(samples)[0]
