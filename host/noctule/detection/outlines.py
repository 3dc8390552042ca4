"""Joins the patches of one call: its sweeps through its tone, and its harmonics."""

from dataclasses import dataclass, field

import numpy as np

from noctule.detection.patches import CELL_RATIO, RISE_ROWS, SOUND_RATIO, SWEEP_BINS, Patch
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
class Outline:
    """A sound's place in the spectrogram: the patch that times it best, and the tone before and after that."""

    patch: Patch
    before: list[int]  # the tone's bin in each row
    after: list[int]
    closed: bool = False  # by the sweep at the end of its tone
    tone_ratio: float = 0.0  # summed over `after`, if its onset stood in noise alone
    harmonics: list["Outline"] = field(default_factory=list)  # the weaker ones

    @property
    def prominence(self) -> float:
        return self.patch.prominence + self.tone_ratio

    @property
    def row(self) -> int:
        return self.patch.row - len(self.before)

    @property
    def end(self) -> int:
        return self.patch.end + len(self.after)

    @property
    def ridge(self) -> list[int]:
        return self.before + self.patch.ridge + self.after


def outlines_of(ratio: Floats, found: list[Patch], free_from: int) -> list[Outline]:
    """Join the patches that a tone links. No tone is followed back before the row `free_from`."""
    joined: list[Outline] = []
    tones: list[Outline] = []
    for patch in found:
        tones = [tone for tone in tones if not tone.closed and patch.row < tone.end + RISE_ROWS]
        if any(_takes_in(ratio, tone, patch) for tone in tones):
            free_from = max([free_from] + [tone.end for tone in tones if tone.closed])
            continue
        peak = float(patch.ratio.max())
        earliest = free_from if patch.prominence >= SOUND_RATIO else patch.row
        before = _follow(ratio, range(patch.row - 1, earliest - 1, -1), patch.ridge[0], peak, True)[::-1]
        after = _follow(
            ratio, range(patch.end, len(ratio)), patch.ridge[-1], peak, not patch.falls, SWELL_ROWS * patch.rises
        )
        if (
            len(before) < TONE_ROWS
            or before[0] > before[-1] + TONE_BINS
            or not _is_as_loud(ratio, patch, before[-TONE_ROWS:])
        ):
            before = []
        closed = bool(before) and patch.sweep_bins >= SWEEP_BINS
        outline = Outline(patch, before, [] if closed else after, closed)
        if outline.after and patch.prominence > patch.total / 2:
            outline.tone_ratio = float(ratio[np.arange(patch.end, outline.end), outline.after].sum())
        if outline.prominence < SOUND_RATIO and outline.end + RISE_ROWS < len(ratio):
            continue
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


def ends_with(one: Outline, other: Outline) -> bool:
    """Whether two sounds end together at other frequencies. An echo can pass for a harmonic, but not for this."""
    return abs(one.end - other.end) <= RISE_ROWS and abs(one.ridge[-1] - other.ridge[-1]) > 2 * TONE_BINS


def _takes_in(ratio: Floats, tone: Outline, patch: Patch) -> bool:
    """Whether a patch belongs to a tone that sounds as it begins. The sweep that leaves the tone closes it."""
    elapsed = patch.row - tone.patch.end
    if elapsed < 0 or (tone.patch.falls and patch.falls):
        return False
    at = tone.after[min(max(elapsed - RISE_ROWS, 0), len(tone.after) - 1)]
    begins, ends = (abs(patch.ridge[end] - at) <= TONE_BINS for end in (0, -1))
    if begins and patch.prominence < SOUND_RATIO:
        return True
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
        top = cells.index(max(cells[max(at - reach, 0) : at + reach + 1]), max(at - reach, 0))
        beside = min(cells[max(top - TONE_BINS, 0)], cells[min(top + TONE_BINS, len(cells) - 1)])
        peak = max(peak, cells[top])
        if cells[top] >= max(CELL_RATIO, (DEEPEST_FADE if may_fade else TONE_FADE) * peak, CELL_RATIO * beside):
            at, held, reach = top, len(bins) + 1, 1
        elif (faded := faded + 1) > credit + len(bins) / 3 or len(bins) - held >= FADE_ROWS + credit or not may_fade:
            return bins[:held]
        bins.append(at)
    return bins
