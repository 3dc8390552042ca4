"""Joins the regions of one sound into a ridge: its sweeps through its tone, and then its harmonics."""

import math
from dataclasses import dataclass, field

import numpy as np

from noctule.detection.regions import CELL_RATIO, RISE_ROWS, SOUND_RATIO, SWEEP_BINS, TONE_RATIO, Region
from noctule.types import Floats, Integers

# The direct sound of a tone ends where its power falls sharply. Reverberation goes on from the lower level.
FALL = 0.2  # of the power just before
RETURN = 0.5  # of that power, which a tone regains after a beat
FALL_PER_ROW = 0.87  # a tone that fades more slowly than this (0.6 dB) has not ended
FAINTEST_PART = 10**-2.5  # of the peak power: a call lasts while it is within 25 dB of its peak
FAINT_TONE = 100.0  # over the noise; below this, noise itself makes a tone fade
BEAT_ROWS = 12  # an echo that beats with a tone may silence it for this long, or for a third of its length so far
TONE_BINS = 3  # half the width of a loud tone
LONGEST_ROWS = 600  # 135 ms for bats
HARMONIC_RATIOS = np.array([5 / 4, 4 / 3, 3 / 2, 5 / 3, 2, 5 / 2, 3, 4])
HARMONIC_SHARE = 0.75  # of a ridge's rows, that must keep one such ratio to within half a bin of each


@dataclass(eq=False)
class Ridge:
    """The course of one harmonic of a sound through the spectrogram."""

    regions: list[Region]  # in the order of time
    row: int
    bins: list[int]  # the strongest of each row
    tone_ratio: float = 0.0  # the power over the noise, summed over the rows that no region covers
    closed: bool = False  # by a sweep that leaves its tone
    harmonics: list["Ridge"] = field(default_factory=list)  # the weaker ones

    @property
    def end(self) -> int:
        return self.row + len(self.bins)

    @property
    def strength(self) -> float:
        """Its energy over the noise."""
        return sum(region.total for region in self.regions) + self.tone_ratio

    @property
    def prominence(self) -> float:
        """Its energy over the noise and the reverberation in which it began."""
        return self.strength * max(region.prominence / region.total for region in self.regions)

    @property
    def widest_region(self) -> Region:
        """The region that can be timed best."""
        return max(self.regions, key=lambda region: (region.sweep_bins + 1) * math.log(region.total))

    def claim(self, free_from: Integers) -> None:
        """Keep later ridges from being followed back into this one."""
        band = free_from[max(min(self.bins) - TONE_BINS, 0) : max(self.bins) + TONE_BINS + 1]
        np.maximum(band, self.end, out=band)


def ridges_of(ratio: Floats, regions: list[Region], free_from: Integers) -> list[Ridge]:
    """Join the regions that a tone links. No tone is followed back before the row that `free_from` has for its bin."""
    free_from, ridges = free_from.copy(), list[Ridge]()
    tones: list[Ridge] = []
    tails: list[Ridge] = []  # the sweeps that end in a tone
    for region in regions:
        tones = [tone for tone in tones if not tone.closed and region.row - tone.end < LONGEST_ROWS]
        tails = [tail for tail in tails if region.row < tail.end]
        if any(_ends_in(region, tail) and not _is_new_call(ratio, region, tail) for tail in tails):
            continue
        sounding = next((tone for tone in tones if _ends_in(region, tone)), None)
        if sounding is not None:
            if not _is_new_call(ratio, region, sounding):
                continue
            del sounding.bins[region.row - sounding.row :]
            sounding.closed = True
            sounding.claim(free_from)
        peak, first_bin = float(region.ratio.max()), region.peak_bins[0]
        # A sweep that rises begins a call.
        earliest = region.row if region.rises else free_from[first_bin]
        before = _follow(ratio, range(region.row - 1, earliest - 1, -1), first_bin, peak, peak, RISE_ROWS)[::-1]
        ridge = next((tone for tone in tones if not tone.closed and _leads_to(tone, region, before)), None)
        if ridge is None:
            before = before if len(before) >= BEAT_ROWS and abs(before[0] - first_bin) <= 2 * TONE_BINS else []
            ridges.append(ridge := Ridge([], region.row - len(before), []))
        lead = region.row - ridge.row
        ridge.bins = (
            ridge.bins + before[:1] * (lead - len(before) - len(ridge.bins)) + before[len(ridge.bins) - lead :]
        )[:lead]
        ridge.bins += region.peak_bins
        ridge.regions.append(region)
        ridge.closed = region.row - ridge.row >= BEAT_ROWS and region.sweep_bins >= SWEEP_BINS
        if ridge.closed:
            ridge.claim(free_from)
        else:
            powers = region.ratio.max(axis=1)
            level = float((powers * FALL_PER_ROW ** np.arange(len(powers))[::-1]).max())
            patience = 1 if region.falls else BEAT_ROWS
            ridge.bins += _follow(ratio, range(region.end, len(ratio)), ridge.bins[-1], level, peak, patience)
            if region.falls:
                tails.append(ridge)
            elif ridge not in tones:
                tones.append(ridge)
    for ridge in ridges:
        if len(ridge.bins) > len(ridge.regions[0].ratio):
            along = ratio[np.arange(ridge.row, ridge.end), ridge.bins]
            for region in ridge.regions:
                along[region.row - ridge.row : region.end - ridge.row] = 0
            ridge.tone_ratio = float(along.sum())
    return [ridge for ridge in ridges if ridge.prominence >= SOUND_RATIO or may_grow(ridge, len(ratio))]


def may_grow(ridge: Ridge, rows: int) -> bool:
    """Whether sound after the last of `rows` could still join the ridge."""
    is_tone = not ridge.closed and len(ridge.bins) > len(ridge.regions[0].ratio) + RISE_ROWS
    return ridge.end + (max(BEAT_ROWS, len(ridge.bins) // 3) if is_tone else RISE_ROWS) >= rows


def with_harmonics_joined(ridges: list[Ridge], first_bin: int) -> list[Ridge]:
    """The strongest harmonic of each sound, which holds the others. `first_bin` is the frequency of bin 0, in bins."""
    joined: list[Ridge] = []
    batch: list[Ridge] = []
    for ridge in [*sorted(ridges, key=lambda each: each.row), None]:
        if ridge is None or all(other.end <= ridge.row for other in batch):
            kept: list[Ridge] = []
            for weaker in sorted(batch, key=lambda each: -each.strength):
                stronger = next((other for other in kept if _is_harmonic(weaker, other, first_bin)), None)
                (kept if stronger is None else stronger.harmonics).append(weaker)
            joined, batch = joined + kept, []
        batch += [ridge] if ridge else []
    return sorted(joined, key=lambda each: each.row)


def _is_harmonic(weaker: Ridge, stronger: Ridge, first_bin: int) -> bool:
    """Whether most of a ridge sounds with another, at a frequency in the ratio of small whole numbers."""
    first, end = max(weaker.row, stronger.row), min(weaker.end, stronger.end)
    if end - first < max(2, HARMONIC_SHARE * len(weaker.bins)):
        return False
    one, other = (np.array(each.bins[first - each.row : end - each.row]) + first_bin for each in (weaker, stronger))
    low, high = np.minimum(one, other), np.maximum(one, other)
    keeps_ratio = np.abs(high - HARMONIC_RATIOS[:, None] * low) <= HARMONIC_RATIOS[:, None] / 2 + 0.5
    return bool(keeps_ratio.mean(axis=1).max() >= HARMONIC_SHARE)


def _is_new_call(ratio: Floats, region: Region, tone: Ridge) -> bool:
    """Whether a region in a tone is too loud for a beat or an echo. Then the tone was the tail of an earlier sound."""
    rows = np.arange(tone.row, region.row)
    is_swelling = len(rows) < 2 * BEAT_ROWS and not region.rises
    return not is_swelling and bool(FALL**2 * region.ratio.max() > ratio[rows, tone.bins[: len(rows)]].max())


def _ends_in(region: Region, tone: Ridge) -> bool:
    """Whether a region begins while a tone sounds, and ends at its frequency."""
    if not tone.regions[0].end <= region.row < tone.end or region.falls:
        return False
    return abs(region.peak_bins[-1] - tone.bins[region.row - tone.row]) < TONE_BINS


def _leads_to(tone: Ridge, region: Region, before: list[int]) -> bool:
    """Whether a region, with the tone that was followed back from it, continues an earlier ridge."""
    row = region.row - len(before)
    if region.rises or region.row < tone.regions[-1].end or row > tone.end + min(len(before), BEAT_ROWS):
        return False
    meeting = min(region.row, tone.end) - 1
    own_bin = [*before, region.peak_bins[0]][max(meeting - row, 0)]
    is_comparable = bool(before) or region.ratio.max() > FAINTEST_PART * tone.regions[0].ratio.max()
    return is_comparable and abs(own_bin - tone.bins[meeting - tone.row]) <= TONE_BINS


def _follow(ratio: Floats, rows: range, at: int, level: float, peak: float, patience: int) -> list[int]:
    """The bins of a tone that goes on from the bin `at` and the power `level`, through `rows`, until it falls sharply.

    At its start it may be absent for `patience` rows.
    """
    bins: list[int] = []
    reach, held, absent, powers = (
        TONE_BINS,
        0,
        0,
        [level],
    )  # An onset lies on the skirt of a slow ridge, so the first step is wide.
    for row in rows[:LONGEST_ROWS]:
        cells = ratio[row].tolist()
        top = cells.index(max(cells[max(at - reach, 0) : at + reach + 1]), max(at - reach, 0))
        beside = max(cells[top - TONE_BINS], cells[(top + TONE_BINS) % len(cells)])
        powers.append(power := cells[top])
        least = level * (FALL if held == len(bins) or level < FAINT_TONE else RETURN)
        if power >= max(TONE_RATIO, CELL_RATIO * (beside - TONE_RATIO / 2), least, FAINTEST_PART * peak):
            at, held, reach = top, len(bins) + 1, 1
            level, peak = max(power, FALL_PER_ROW * level), max(power, peak)
        elif (absent := absent + 1) > patience + held / 3:
            # The fall itself is still direct sound.
            while 0 < held < len(bins) and FAINTEST_PART * peak < powers[held + 1] < FALL_PER_ROW**2 * powers[held]:
                held += 1
            return bins[:held]
        bins.append(at)
    return bins
