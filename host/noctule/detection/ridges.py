"""Joins the regions of one call: its sweeps through its tone, and its harmonics."""

from dataclasses import dataclass, field

import numpy as np

from noctule.detection.regions import CELL_RATIO, RISE_ROWS, SOUND_RATIO, SWEEP_BINS, Region
from noctule.types import Floats

TONE_ROWS = 18  # a ridge that stays level for longer than this (4 ms for bats) is a tone
TONE_FADE = 0.01  # of its peak power, where the flat end of a sweep is over
DEEPEST_FADE = 1e-3  # an echo that beats with a long tone takes it down to this,
FADE_ROWS = 12  # and further still for this long
OWN_TONE = 0.1  # least power of a tone, against the sweep that ends it
SWELL_ROWS = 30  # a tone may take this long to swell out of the noise, after the sweep that begins it
TONE_BINS = 3  # half the width of a loud tone
LONGEST_ROWS = 600  # 135 ms for bats


@dataclass(eq=False)
class Ridge:
    """A sound's place in the spectrogram: the region that times it best, and the tone before and after that."""

    region: Region
    before: list[int]  # the tone's bin in each row
    after: list[int]
    closed: bool = False  # by the sweep at the end of its tone
    tone_ratio: float = 0.0  # summed over `after`, if its onset stood in noise alone
    harmonics: list["Ridge"] = field(default_factory=list)  # the weaker ones

    @property
    def prominence(self) -> float:
        return self.region.prominence + self.tone_ratio

    @property
    def row(self) -> int:
        return self.region.row - len(self.before)

    @property
    def end(self) -> int:
        return self.region.end + len(self.after)

    @property
    def peak_bins(self) -> list[int]:
        return self.before + self.region.peak_bins + self.after


def ridges_of(ratio: Floats, found: list[Region], free_from: int) -> list[Ridge]:
    """Join the regions that a tone links. No tone is followed back before the row `free_from`."""
    joined: list[Ridge] = []
    tones: list[Ridge] = []
    for region in found:
        tones = [tone for tone in tones if not tone.closed and region.row < tone.end + RISE_ROWS]
        if any(_takes_in(ratio, tone, region) for tone in tones):
            free_from = max([free_from] + [tone.end for tone in tones if tone.closed])
            continue
        peak = float(region.ratio.max())
        earliest = free_from if region.prominence >= SOUND_RATIO else region.row
        before = _follow(ratio, range(region.row - 1, earliest - 1, -1), region.peak_bins[0], peak, True)[::-1]
        after = _follow(
            ratio,
            range(region.end, len(ratio)),
            region.peak_bins[-1],
            peak,
            not region.falls,
            SWELL_ROWS * region.rises,
        )
        if (
            len(before) < TONE_ROWS
            or before[0] > before[-1] + TONE_BINS
            or not _is_as_loud(ratio, region, before[-TONE_ROWS:])
        ):
            before = []
        closed = bool(before) and region.sweep_bins >= SWEEP_BINS
        ridge = Ridge(region, before, [] if closed else after, closed)
        if ridge.after and region.prominence > region.total / 2:
            ridge.tone_ratio = float(ratio[np.arange(region.end, ridge.end), ridge.after].sum())
        if ridge.prominence < SOUND_RATIO and ridge.end + RISE_ROWS < len(ratio):
            continue
        joined.append(ridge)
        if len(ridge.after) >= TONE_ROWS:
            tones.append(ridge)
        elif closed:
            free_from = ridge.end
    return joined


def accompanies(weaker: Ridge, stronger: Ridge) -> bool:
    """Whether a sound is a harmonic of another, or a shred of it."""
    first, end = max(weaker.row, stronger.row), min(weaker.end, stronger.end)
    if end - first < 0.6 * (weaker.end - weaker.row):
        return False
    return weaker.region.total < 0.03 * stronger.region.total or weaker.end - weaker.row <= 2


def is_harmonic(one: Ridge, other: Ridge, first_bin: int) -> bool:
    """Whether two sounds keep a ratio of small whole numbers for most of the shorter one."""
    first, end = max(one.row, other.row), min(one.end, other.end)
    if end - first < max(2, 0.6 * min(one.end - one.row, other.end - other.row)):
        return False
    low, high = (np.array(each.peak_bins[first - each.row : end - each.row]) + first_bin for each in (one, other))
    ratio = float(np.median(np.maximum(low, high) / np.minimum(low, high)))
    return any(abs(ratio / whole - 1) < 0.06 for whole in (4 / 3, 3 / 2, 2, 3))


def ends_with(one: Ridge, other: Ridge) -> bool:
    """Whether two sounds end together at other frequencies. An echo can pass for a harmonic, but not for this."""
    return abs(one.end - other.end) <= RISE_ROWS and abs(one.peak_bins[-1] - other.peak_bins[-1]) > 2 * TONE_BINS


def _takes_in(ratio: Floats, tone: Ridge, region: Region) -> bool:
    """Whether a region belongs to a tone that sounds as it begins. The sweep that leaves the tone closes it."""
    elapsed = region.row - tone.region.end
    if elapsed < 0 or (tone.region.falls and region.falls):
        return False
    at = tone.after[min(max(elapsed - RISE_ROWS, 0), len(tone.after) - 1)]
    begins, ends = (abs(region.peak_bins[end] - at) <= TONE_BINS for end in (0, -1))
    if begins and region.prominence < SOUND_RATIO:
        return True
    if begins and region.sweep_bins >= SWEEP_BINS - 1 and abs(region.peak_bins[-1] - at) >= TONE_BINS:
        if elapsed < TONE_ROWS or not _is_as_loud(ratio, region, [at] * TONE_ROWS):
            return False
        peak_bins = tone.peak_bins + tone.after[-1:] * RISE_ROWS
        if region.sweep_bins + 1 >= tone.region.sweep_bins:
            tone.before, tone.region, tone.after = peak_bins[: region.row - tone.row], region, []
        else:
            tone.after = peak_bins[tone.region.end - tone.row : region.row - tone.row] + region.peak_bins
        tone.closed = True
        return True
    # The beginning of an echo, or a beat with one. A steep sweep from afar is another animal's.
    return ends and region.sweep_bins <= max(tone.region.sweep_bins, TONE_BINS) + 1


def _is_as_loud(ratio: Floats, region: Region, bins: list[int]) -> bool:
    """Whether the tone just before a sweep is loud enough to be its own, and not another animal's harmonic."""
    return bool(ratio[np.arange(region.row - len(bins), region.row), bins].max() > OWN_TONE * region.ratio.max())


def _follow(ratio: Floats, rows: range, at: int, peak: float, may_fade: bool, credit: int = 0) -> list[int]:
    """The bins of a ridge that goes on, nearly level, through those rows. It may be absent for `credit` more."""
    bins: list[int] = []
    reach, held, faded = TONE_BINS, 0, 0  # an onset lies on the skirt of a slow ridge
    for row in rows[:LONGEST_ROWS]:
        cells = ratio[row].tolist()
        top = cells.index(max(cells[max(at - reach, 0) : at + reach + 1]), max(at - reach, 0))
        beside = min(cells[max(top - TONE_BINS, 0)], cells[min(top + TONE_BINS, len(cells) - 1)])
        peak = max(peak, cells[top])
        if cells[top] >= max(CELL_RATIO, (DEEPEST_FADE if may_fade else TONE_FADE) * peak, CELL_RATIO * beside):
            at, held, reach = top, len(bins) + 1, 1
        elif (faded := faded + 1) > credit + len(bins) / 3 or len(bins) - held >= FADE_ROWS + credit or not may_fade:
            return bins[:held]
        bins.append(at)
    return bins
