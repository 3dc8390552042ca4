"""From a spectrogram to sounds: each call or echo once, with its tone and its harmonics."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from noctule.detection.spectrogram import Scale
from noctule.types import Floats

CELL_RATIO = 9.0  # over the noise floor; noise passes it in one cell of 8,000
SOUND_RATIO = 90.0  # summed over a sound's cells; noise all but never passes it
LEAKAGE = 10**-3.5  # the window leaks this share of a row's strongest cell into its other bins

# A cell is an onset if it rises above all that came before it, as that dies away. This keeps out most reverberation,
# and still lets in the calls of a buzz, which are some 20 rows apart.
RISE_DB = 6.0
RISE_ROWS = 3
DECAY_DB_PER_ROW = 1.0
NOISE_HELD_DB = 3.0  # noise alone holds the peak about this high

TONE_ROWS = 18  # a ridge that stays level for longer than this (4 ms for bats) is a tone
TONE_FADE = 0.01  # of its peak power, where the flat end of a sweep is over
DEEPEST_FADE = 1e-3  # an echo that beats with a long tone takes it down to this,
FADE_ROWS = 12  # and further still for this long
OWN_TONE = 0.1  # least power of a tone, against the sweep that ends it
SWELL_ROWS = 30  # a tone may take this long to swell out of the noise, after the sweep that begins it
TONE_BINS = 3  # half the width of a loud tone
SWEEP_BINS = 2.5  # the least change of frequency that makes a sweep
LEAP_BINS = 5
NOTCH_BINS = 5  # the widest gap in a sweep that is bridged
LONGEST_ROWS = 600  # 135 ms for bats

_TOUCHING = np.ones((3, 3), bool)


@dataclass(frozen=True, eq=False)
class Patch:
    """Cells of a spectrogram that touch."""

    row: int
    bin: int
    ratio: Floats  # (rows, bins) power over the noise floor; zero outside the patch
    total: float
    prominence: float  # its total over the reverberation that it stands in

    @property
    def end(self) -> int:
        return self.row + len(self.ratio)

    @property
    def top(self) -> int:
        """The bin above its highest."""
        return self.bin + int(self.ratio.shape[1])

    @cached_property
    def ridge(self) -> list[int]:
        """The strongest bin of each row."""
        return list((self.bin + self.ratio.argmax(axis=1)).tolist())

    @property
    def falls(self) -> bool:
        """A constant-frequency call does not begin so."""
        return self.ridge[0] - self.ridge[-1] >= SWEEP_BINS

    @property
    def falls_mostly(self) -> bool:
        steps = np.sign(np.diff(self.ridge))
        return bool(steps.sum() < -len(steps) / 3)

    @property
    def rises(self) -> bool:
        return self.ridge[-1] - self.ridge[0] >= SWEEP_BINS

    @cached_property
    def sweep_bins(self) -> int:
        return max(self.ridge) - min(self.ridge)


@dataclass(eq=False)
class Outline:
    """A sound's place in the spectrogram: the patch that times it best, and the tone before and after that."""

    patch: Patch
    before: list[int]  # the tone's bin in each row
    after: list[int]
    closed: bool = False  # by the sweep at the end of its tone

    @property
    def row(self) -> int:
        return self.patch.row - len(self.before)

    @property
    def end(self) -> int:
        return self.patch.end + len(self.after)

    @property
    def ridge(self) -> list[int]:
        return self.before + self.patch.ridge + self.after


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
        reach = 2 + np.abs(np.gradient(ridge)) if len(ridge) > 1 else np.full(1, 2)
        own = self.power * (np.abs(np.arange(self.power.shape[1]) - ridge[:, None]) <= reach[:, None])
        power = own.sum(axis=1) + np.finfo(np.float32).tiny
        least = np.full(len(power), 3e-3)
        least[len(power) - len(outline.after) :] = 0.1
        # Where the ridge leaps upwards, another call or an echo has run into this one.
        piece = np.cumsum(np.diff(ridge, prepend=ridge[0]) > LEAP_BINS) * outline.patch.falls_mostly
        kept = np.flatnonzero((power >= least * power.max()) & (piece == np.bincount(piece, power).argmax()))
        rows = np.arange(kept[0], kept[-1] + 1)
        frame = self.origin + (outline.row + rows + 1) * scale.hop
        return Contour(frame, own[rows] @ scale.frequency_hz / power[rows], power[rows] / scale.hop)

    @cached_property
    def passage(self) -> tuple[Floats, Floats, Floats]:
        """The patch's frequencies, the seconds after `frame` at which the sound passes each, and their weights."""
        patch = self.outline.patch
        weight = patch.ratio.sum(axis=0)
        filled = weight > 0
        rows = ((np.arange(len(patch.ratio)) - (len(patch.ratio) - 1) / 2) @ patch.ratio)[filled] / weight[filled]
        return self.scale.frequency_hz[patch.bin : patch.top][filled], rows * self.scale.hop_s, weight[filled]


def patches(ratio: Floats, first_row: int) -> list[Patch]:
    """The cells that rise above the noise and above what came before, grouped, in the order of their first rows.

    A faint patch that touches the last row is kept: it may yet grow. `ratio` begins at the row `first_row`.
    """
    level_db = np.float32(10) * np.log10(np.maximum(ratio, np.float32(1)))
    ramp = np.float32(DECAY_DB_PER_ROW) * np.arange(len(ratio), dtype=np.float32)[:, None]
    held_db = np.maximum.accumulate(level_db + ramp, axis=0) - ramp
    cells = ratio > CELL_RATIO
    cells[:RISE_ROWS] = False
    cells[RISE_ROWS:] &= level_db[RISE_ROWS:] > held_db[:-RISE_ROWS] + np.float32(RISE_DB)
    rows = np.flatnonzero(cells.any(axis=1))
    cells[rows] &= ratio[rows] > LEAKAGE * ratio[rows].max(axis=1, keepdims=True)
    labels, _ = ndimage.label(cells, _TOUCHING)
    totals = np.bincount(labels[cells], ratio[cells]).tolist()
    found = []
    for label, (rows, bins) in enumerate(ndimage.find_objects(labels), start=1):
        if totals[label] >= SOUND_RATIO / 2 or rows.stop == len(ratio):
            own = ratio[rows, bins] * (labels[rows, bins] == label)
            ringing_db = np.maximum(held_db[rows.start - RISE_ROWS, bins] - NOISE_HELD_DB, 0)
            prominence = float(own.sum(axis=0) @ 10 ** (-ringing_db / 10))
            found.append(Patch(first_row + rows.start, bins.start, own, totals[label], prominence))
    return [each for each in _mended(found) if each.prominence >= SOUND_RATIO or each.end - first_row == len(ratio)]


def _mended(found: list[Patch]) -> list[Patch]:
    """Join the pieces of a falling sweep that notches in its spectrum have broken."""
    whole: list[Patch] = []
    for patch in found:
        for index in range(max(0, len(whole) - 4), len(whole)):
            if _goes_on(whole[index], patch):
                whole[index] = _joined(whole[index], patch)
                break
        else:
            whole.append(patch)
    return whole


def _goes_on(upper: Patch, lower: Patch) -> bool:
    if not (-1 <= upper.bin - lower.top <= NOTCH_BINS and lower.row <= upper.end + 2 * NOTCH_BINS):
        return False
    longer = max(upper, lower, key=lambda patch: patch.ratio.shape[1])
    if not longer.falls:
        return False
    rows_per_bin = (len(longer.ratio) - 1) / (longer.ridge[0] - longer.ridge[-1])
    expected = rows_per_bin * (upper.ridge[-1] - lower.ridge[0])
    return abs(lower.row - upper.end + 1 - expected) <= 1.5 + 0.5 * expected


def _joined(upper: Patch, lower: Patch) -> Patch:
    """The rows between the two get a faint cell each, so that the ridge runs through."""
    ratio = np.zeros((max(upper.end, lower.end) - upper.row, upper.top - lower.bin), np.float32)
    rows = np.arange(upper.end - 1, lower.row + 1)
    bins = np.linspace(upper.ridge[-1], lower.ridge[0], len(rows)).round().astype(int)
    ratio[rows - upper.row, bins - lower.bin] = 1
    for patch in (upper, lower):
        ratio[patch.row - upper.row : patch.end - upper.row, patch.bin - lower.bin : patch.top - lower.bin] += (
            patch.ratio
        )
    return Patch(upper.row, lower.bin, ratio, upper.total + lower.total, upper.prominence + lower.prominence)


def outlines(ratio: Floats, found: list[Patch], free_from: int) -> list[Outline]:
    """Join the patches that a tone links. No tone is followed back before the row `free_from`."""
    joined: list[Outline] = []
    tones: list[Outline] = []
    for patch in found:
        tones = [tone for tone in tones if not tone.closed and patch.row < tone.end + RISE_ROWS]
        if any(_takes_in(ratio, tone, patch) for tone in tones):
            free_from = max([free_from] + [tone.end for tone in tones if tone.closed])
            continue
        peak = float(patch.ratio.max())
        before = _follow(ratio, range(patch.row - 1, free_from - 1, -1), patch.ridge[0], peak, True)[::-1]
        after = _follow(
            ratio, range(patch.end, len(ratio)), patch.ridge[-1], peak, not patch.falls, SWELL_ROWS * patch.rises
        )
        if len(before) < TONE_ROWS or not _is_as_loud(ratio, patch, before[-TONE_ROWS:]):
            before = []
        closed = bool(before) and patch.sweep_bins >= SWEEP_BINS
        outline = Outline(patch, before, [] if closed else after, closed)
        joined.append(outline)
        if len(outline.after) >= TONE_ROWS:
            tones.append(outline)
        elif closed:
            free_from = outline.end
    return joined


def accompanies(weaker: Outline, stronger: Outline) -> bool:
    """Whether a sound is a harmonic of another, or a shred of it."""
    first, end = max(weaker.row, stronger.row), min(weaker.end, stronger.end)
    if end - first < 0.6 * (weaker.end - weaker.row):
        return False
    return weaker.patch.total < 0.03 * stronger.patch.total or weaker.end - weaker.row <= 2


def is_harmonic(one: Outline, other: Outline, first_bin: int) -> bool:
    """Whether two sounds keep a ratio of small whole numbers for most of the shorter one."""
    first, end = max(one.row, other.row), min(one.end, other.end)
    if end - first < max(2, 0.6 * min(one.end - one.row, other.end - other.row)):
        return False
    low, high = (np.array(each.ridge[first - each.row : end - each.row]) + first_bin for each in (one, other))
    ratio = float(np.median(np.maximum(low, high) / np.minimum(low, high)))
    return any(abs(ratio / whole - 1) < 0.06 for whole in (4 / 3, 3 / 2, 2, 3))


def _takes_in(ratio: Floats, tone: Outline, patch: Patch) -> bool:
    """Whether a patch belongs to a tone that sounds as it begins. The sweep that leaves the tone closes it."""
    elapsed = patch.row - tone.patch.end
    if elapsed < 0:
        return False
    at = tone.after[min(max(elapsed - RISE_ROWS, 0), len(tone.after) - 1)]
    begins, ends = (abs(patch.ridge[end] - at) <= TONE_BINS for end in (0, -1))
    if begins and patch.sweep_bins >= SWEEP_BINS - 1 and abs(patch.ridge[-1] - at) >= TONE_BINS:
        if elapsed < TONE_ROWS or not _is_as_loud(ratio, patch, [at] * TONE_ROWS):
            return False
        ridge = tone.ridge + tone.after[-1:] * RISE_ROWS
        if patch.sweep_bins + 1 >= tone.patch.sweep_bins:
            tone.before, tone.patch, tone.after = ridge[: patch.row - tone.row], patch, []
        else:
            tone.after = ridge[tone.patch.end - tone.row : patch.row - tone.row] + patch.ridge
        tone.closed = True
        return True
    # The beginning of an echo, or a beat with one. A steep sweep from afar is another animal's.
    return ends and patch.sweep_bins <= max(tone.patch.sweep_bins, TONE_BINS) + 1


def _is_as_loud(ratio: Floats, patch: Patch, bins: list[int]) -> bool:
    """Whether the tone just before a sweep is loud enough to be its own, and not another animal's harmonic."""
    return bool(ratio[np.arange(patch.row - len(bins), patch.row), bins].max() > OWN_TONE * patch.ratio.max())


def _follow(ratio: Floats, rows: range, at: int, peak: float, may_fade: bool, credit: int = 0) -> list[int]:
    """The bins of a ridge that goes on, nearly level, through those rows. It may be absent for `credit` more."""
    bins: list[int] = []
    reach, held, faded = TONE_BINS, 0, 0  # an onset lies on the skirt of a slow ridge
    for row in rows[:LONGEST_ROWS]:
        cells = ratio[row].tolist()
        top = max(range(max(at - reach, 0), min(at + reach + 1, len(cells))), key=cells.__getitem__)
        beside = min(cells[max(top - TONE_BINS, 0)], cells[min(top + TONE_BINS, len(cells) - 1)])
        peak = max(peak, cells[top])
        if cells[top] >= max(CELL_RATIO, (DEEPEST_FADE if may_fade else TONE_FADE) * peak, CELL_RATIO * beside):
            at, held, reach = top, len(bins) + 1, 1
        elif (faded := faded + 1) > credit + len(bins) / 3 or len(bins) - held >= FADE_ROWS + credit or not may_fade:
            return bins[:held]
        bins.append(at)
    return bins
