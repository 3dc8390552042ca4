"""The onsets in a spectrogram, grouped into regions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from noctule.types import Floats

CELL_RATIO = 9.0  # over the noise floor; noise passes it in one cell of 8,000
SOUND_RATIO = 90.0  # summed over a sound's cells; noise all but never passes it
PIECE_RATIO = 36.0  # for a piece of one, or the onset of a faint tone
TONE_RATIO = 4.5  # for a cell that continues a tone
SWELL_ROWS = 16  # for which a tone that swells with no onset must stay above that
LEAKAGE = 10**-3.5  # the window leaks this share of a row's strongest cell into its other bins

# A cell is an onset if it rises above all that came before it, as that dies away. This keeps out most reverberation,
# and still lets in the calls of a buzz, which are some 20 rows apart.
RISE_DB = 6.0
RISE_ROWS = 3
DECAY_DB_PER_ROW = 1.0
NOISE_HELD_DB = 3.0  # noise alone holds the peak about this high

SWEEP_BINS = 2.5  # the least change of frequency that makes a sweep
NOTCH_BINS = 5  # the widest gap in a sweep that is bridged

_TOUCHING = np.ones((3, 3), bool)


@dataclass(frozen=True, eq=False)
class Region:
    """Cells of a spectrogram that touch."""

    row: int
    bin: int
    ratio: Floats  # (rows, bins) power over the noise floor; zero outside the region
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
    def peak_bins(self) -> list[int]:
        """The strongest bin of each row."""
        return list((self.bin + self.ratio.argmax(axis=1)).tolist())

    @property
    def falls(self) -> bool:
        """A constant-frequency call does not begin so."""
        return self.peak_bins[0] - self.peak_bins[-1] >= SWEEP_BINS

    @property
    def rises(self) -> bool:
        return self.peak_bins[-1] - self.peak_bins[0] >= SWEEP_BINS

    @cached_property
    def sweep_bins(self) -> int:
        return max(self.peak_bins) - min(self.peak_bins)


def regions_in(ratio: Floats, first_row: int) -> list[Region]:
    """The cells that rise above the noise and above what came before, grouped, in the order of their first rows.

    A faint region that touches the last row is kept: it may yet grow. `ratio` begins at the row `first_row`.
    """
    # Most rows hold only noise. They are left out, but for one after each run of the others, which keeps runs apart.
    loud = np.zeros(len(ratio) + 1, bool)
    loud[np.flatnonzero(ratio > CELL_RATIO) // ratio.shape[1]] = True
    rows = np.flatnonzero(loud[:-1] | np.roll(loud, 1)[:-1])
    if not len(rows):
        return []
    busy = ratio[rows]
    level_db = np.float32(10) * np.log10(np.maximum(busy, np.float32(1)))
    ramp = (DECAY_DB_PER_ROW * rows).astype(np.float32)[:, None]
    peaks_db = np.vstack([np.zeros_like(busy[:1]), np.maximum.accumulate(level_db + ramp, axis=0)])
    before_db = peaks_db[np.searchsorted(rows, rows - RISE_ROWS, "right")] - ramp + DECAY_DB_PER_ROW * RISE_ROWS
    least = np.maximum(np.float32(LEAKAGE) * busy.max(axis=1, keepdims=True), np.float32(CELL_RATIO))
    cells = (busy > least) & (level_db > before_db + np.float32(RISE_DB)) & (rows >= RISE_ROWS)[:, None]
    labels, _ = ndimage.label(cells, _TOUCHING)
    totals = np.bincount(labels[cells], busy[cells]).tolist()
    found, row_of = [], (rows + first_row).tolist()
    for label, (span, bins) in enumerate(ndimage.find_objects(labels), start=1):
        if totals[label] >= PIECE_RATIO or row_of[span.stop - 1] == first_row + len(ratio) - 1:
            own = busy[span, bins] * (labels[span, bins] == label)
            ringing_db = np.maximum(before_db[span.start, bins] - NOISE_HELD_DB, 0)
            prominence = float(own.sum(axis=0) @ 10 ** (ringing_db / -10))
            found.append(Region(row_of[span.start], bins.start, own, totals[label], prominence))
    return [each for each in _mended(found) if each.prominence >= PIECE_RATIO or each.end - first_row == len(ratio)]


def swells_in(ratio: Floats, first_row: int) -> list[Region]:
    """Where a tone has swollen out of the noise too slowly to have an onset. Each region is one cell."""
    count = len(ratio) // SWELL_ROWS
    start = -first_row % SWELL_ROWS
    blocks = ratio[start : start + (len(ratio) - start) // SWELL_ROWS * SWELL_ROWS].reshape(
        -1, SWELL_ROWS, ratio.shape[1]
    )
    is_steady = np.count_nonzero(blocks > TONE_RATIO, axis=1) > SWELL_ROWS * 2 // 3
    found = []
    for block, bin in np.argwhere(is_steady[1:] & ~is_steady[:-1]).tolist() if count > 1 else []:
        before, own = (
            blocks[block, :, max(bin - 2, 0) : bin + 3],
            blocks[block + 1, :, max(bin - 1, 0) : bin + 2].sum(axis=0),
        )
        if (
            own.max() == blocks[block + 1, :, bin].sum()
            and blocks[block + 1, :, max(bin - 2, 0) : bin + 3].max() < SOUND_RATIO > before.max()
        ):
            cell = np.full((1, 1), own.max() / SWELL_ROWS, np.float32)
            found.append(
                Region(first_row + start + (block + 1) * SWELL_ROWS, bin, cell, float(cell[0, 0]), float(cell[0, 0]))
            )
    return found


def _mended(found: list[Region]) -> list[Region]:
    """Join the pieces of a falling sweep that notches in its spectrum have broken."""
    whole: list[Region] = []
    for region in found:
        for index in range(max(0, len(whole) - 4), len(whole)):
            if _goes_on(whole[index], region):
                whole[index] = _joined(whole[index], region)
                break
        else:
            whole.append(region)
    return whole


def _goes_on(upper: Region, lower: Region) -> bool:
    if lower.row > upper.end + 2 * NOTCH_BINS or not -1 <= upper.bin - lower.top <= NOTCH_BINS:
        return False
    longer = max(upper, lower, key=lambda region: region.ratio.shape[1])
    if not longer.falls:
        return False
    rows_per_bin = (len(longer.ratio) - 1) / (longer.peak_bins[0] - longer.peak_bins[-1])
    expected = rows_per_bin * (upper.peak_bins[-1] - lower.peak_bins[0])
    return abs(lower.row - upper.end + 1 - expected) <= 1.5 + 0.5 * expected


def _joined(upper: Region, lower: Region) -> Region:
    """The rows between the two get a faint cell each, so that the ridge runs through."""
    ratio = np.zeros((max(upper.end, lower.end) - upper.row, upper.top - lower.bin), np.float32)
    rows = np.arange(upper.end - 1, lower.row + 1)
    bins = np.linspace(upper.peak_bins[-1], lower.peak_bins[0], len(rows)).round().astype(int)
    ratio[rows - upper.row, bins - lower.bin] = 1
    for region in (upper, lower):
        ratio[region.row - upper.row : region.end - upper.row, region.bin - lower.bin : region.top - lower.bin] += (
            region.ratio
        )
    return Region(upper.row, lower.bin, ratio, upper.total + lower.total, upper.prominence + lower.prominence)
