"""The streaming detector of one microphone. It needs no template, and takes its threshold from the noise."""

import numpy as np

from noctule.detection.noise import NoiseFloor
from noctule.detection.outlines import LONGEST_ROWS, Outline, accompanies, ends_with, is_harmonic, outlines_of
from noctule.detection.patches import CELL_RATIO, RISE_ROWS, SOUND_RATIO, patches_in
from noctule.detection.sounds import Sound
from noctule.detection.spectrogram import Scale
from noctule.types import Floats

HISTORY_ROWS = 64  # a peak 60 dB above the noise has died away in this many
FIRST_ROWS = 256  # to learn the noise from, before anything is judged
QUIET_RATIO = 2 * CELL_RATIO  # a stretch with no stronger cell holds no sound, and is not looked at further
SPIKE_RATIO = 5.0  # of a click's sample over the others around it; sound that passed the filters is smoother


class Detector:
    def __init__(self, scale: Scale, first: int) -> None:
        self.scale = scale
        self.noise = NoiseFloor(len(scale.frequency_hz))
        self.clicks: list[int] = []  # frames that hold an electrical spike; the caller takes them away
        self._unread: Floats = np.empty(0, np.float32)
        self._power: Floats = np.empty((0, len(scale.frequency_hz)), np.float32)
        self._origin = first  # frame at which row 0 of `_power` begins
        self._open = 0  # the sounds that begin before this row have been given out
        self._free = 0  # and the last of their tones ended here
        self._begun = False

    @property
    def judged(self) -> int:
        """No sound that is still to come has its `frame` before this one."""
        return self._origin + self._open * self.scale.hop

    def feed(self, samples: Floats, last: bool = False) -> list[Sound]:
        """Take the next samples (full scale 1), and give the sounds that have ended."""
        hop = self.scale.hop
        self._unread = np.concatenate([self._unread, samples]) if len(self._unread) else samples
        if len(self._unread) >= (2 if self._begun or last else FIRST_ROWS) * hop:
            power = self.scale.power(self._unread)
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
        self._open, self._free = self._open - spent, max(0, self._free - spent)
        return found

    def _ended(self, ratio: Floats, last: bool) -> list[Sound]:
        rows, since = len(ratio), max(0, self._open - HISTORY_ROWS)
        patches = [patch for patch in patches_in(ratio[since:], since) if patch.row >= self._open]
        outlines = outlines_of(ratio, patches, self._free)
        # A sound that goes on holds back all that overlap it, so that it meets its harmonics.
        frontier = rows
        for outline in reversed(outlines):
            if not last and outline.end + RISE_ROWS > frontier and rows - outline.row < LONGEST_ROWS:
                frontier = min(frontier, max(outline.row, self._open))
        ended = [o for o in outlines if max(o.row, self._open) < frontier and o.prominence >= SOUND_RATIO]
        self._open = frontier
        self._free = max([self._free] + [outline.end for outline in ended if outline.closed])
        return [Sound(self.scale, self._origin, o, self._power[o.row : o.end]) for o in self._principal(ended)]

    def _principal(self, outlines: list[Outline]) -> list[Outline]:
        kept: list[Outline] = []
        for outline in sorted(outlines, key=lambda each: each.row):
            rivals = [other for other in kept[-4:] if other.end > outline.row]
            for rival in rivals:
                weaker, stronger = sorted((rival, outline), key=lambda each: each.patch.total)
                harmonic = is_harmonic(weaker, stronger, self.scale.bins.start)
                if harmonic and ends_with(weaker, stronger):
                    stronger.harmonics += [weaker, *weaker.harmonics]
                if harmonic or accompanies(weaker, stronger):
                    if weaker is outline:
                        break
                    kept.remove(rival)
            else:
                kept.append(outline)
        return kept

    def _mend_clicks(self, power: Floats) -> None:
        """Take single-sample spikes out of the unread samples, and out of their rows."""
        hop, probes = self.scale.hop, slice(None, None, max(1, power.shape[1] // 4))
        flat = np.minimum.reduce([*(power[:, probes] / self.noise.power[probes]).T]) > CELL_RATIO
        for row in np.flatnonzero(flat).tolist():
            samples = self._unread[row * hop : (row + 2) * hop]
            bend = np.abs(np.diff(samples, 2))
            at = int(bend.argmax())
            peak, bend[max(at - 2, 0) : at + 3] = bend[at], 0
            if peak > SPIKE_RATIO * bend.max():
                samples[at + 1] = (samples[at] + samples[at + 2]) / 2
                self.clicks.append(self._origin + (len(self._power) + row) * hop + at + 1)
            power[row] = self.scale.power(samples)[0]
