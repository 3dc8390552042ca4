"""A cluster's excerpt as time-frequency cells. Each cell that holds sound is one snapshot for the BGG model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.ndimage import grey_opening, maximum_filter
from scipy.special import gammaincinv

from noctule.cage.clusters import Cluster
from noctule.dsp.stft import Stft, stft
from noctule.types import Complexes, Floats, Integers

NodeSamples: TypeAlias = tuple[NDArray[Any], float, float]
"""A node's samples (frames, channels), the time of the first, and the rate, as `read_aligned` gives them."""

CROSSINGS_PER_WINDOW = 5  # a window lasts this many times as long as sound takes to cross the cluster
HOPS_PER_WINDOW = 3  # the fewest at which squared Hann windows add up evenly
QUIET_SHARE = 0.25  # each frequency is assumed to hold only noise for at least this share of the time
FALSE_CELLS = 1e-4  # the share of cells of pure noise that are kept
SKIRT = 0.1  # a cell this much weaker than a neighbour holds only the window's leakage
MISMATCH = 0.03  # the share of a cell's power that fits no wavefront, as microphones differ and windows are finite
# A tone interferes with its own echoes and has many grating lobes, so a long call is placed by the sweeps at its ends.
TONE_S = 8e-3  # a frequency counts as a tone if its power stays within a factor SKIRT for this long
DEAD = 0.01  # a microphone with less than this share of the median power is dead


@dataclass(frozen=True, eq=False)
class Cells:
    """N cells, in order of time."""

    cluster: Cluster
    pressure: Complexes  # (N, M), scaled so that noise and mismatch together have unit variance
    power: Floats  # (N,) mean square that the cell adds to its row, in full scale
    snr: Floats  # (N,)
    rows: Integers  # (N,)
    bins: Integers  # (N,) into `frequency_hz`
    tones: Floats  # (rows, bins) the power of what is steady, which is left out of the cells
    row_s: Floats  # (rows,) the middle of each window
    frequency_hz: Floats  # (bins,) evenly spaced

    @cached_property
    def _row_starts(self) -> Integers:
        return np.searchsorted(self.rows, np.arange(len(self.row_s) + 1))

    def span(self, first_row: int, last_row: int) -> slice:
        """The cells of these rows and all between."""
        return slice(self._row_starts[max(first_row, 0)], self._row_starts[min(last_row + 1, len(self.row_s))])


def cells_of(
    cluster: Cluster, excerpt: NodeSamples, band_hz: tuple[float, float] | None, speed_m_s: float
) -> Cells | None:
    """None if the excerpt is too short or silent, or too few microphones work to give a direction."""
    samples, first_s, rate_hz = excerpt
    crossing_frames = 2 * cluster.radius_m / speed_m_s * rate_hz
    hop = fft.next_fast_len(max(round(CROSSINGS_PER_WINDOW / HOPS_PER_WINDOW * crossing_frames), 16))
    length = hop * HOPS_PER_WINDOW
    frequency_hz = fft.rfftfreq(length, 1 / rate_hz)
    low_hz, high_hz = Stft.of(rate_hz, band_hz).band_hz
    band = slice(max(2, int(low_hz / frequency_hz[1])), int(high_hz / frequency_hz[1]) + 2)
    if len(samples) < 4 * length or band.start >= band.stop - 1:
        return None
    signals = samples.T[cluster.columns].astype(np.float32) / (32768 if samples.dtype.kind == "i" else 1)
    window = np.hanning(length + 1)[:-1].astype(np.float32)
    window /= np.linalg.norm(window) * np.sqrt(length / 2)
    spectra = stft(signals, window, hop)[..., band]
    powers = spectra.real**2 + spectra.imag**2  # (M, rows, bins)

    recorded = powers[:, :, 0].any(axis=0)  # gaps are zeros
    if not recorded.any():
        return None
    # Each microphone's gain is estimated from its noise floor.
    gains = np.median(powers[:, recorded, ::8].reshape(len(powers), -1), axis=1)
    alive = gains > DEAD * np.median(gains)
    working = cluster.without(frozenset(np.array(cluster.members)[~alive].tolist()))
    if working is None or not working.gives_direction:
        return None
    count, equaliser = int(alive.sum()), np.median(gains[alive]) / gains[alive]
    power = np.tensordot(equaliser / count, powers[alive], 1)
    noise = np.quantile(power[recorded], QUIET_SHARE, axis=0) * count / gammaincinv(count, QUIET_SHARE)
    noise += 1e-12 * power.max()
    loud = power > noise * gammaincinv(count, 1 - FALSE_CELLS) / count
    tones = grey_opening(maximum_filter(power, (1, 3)), (max(round(TONE_S * rate_hz / hop), 3 * HOPS_PER_WINDOW), 1))
    rows, bins = np.nonzero(loud & (power > SKIRT * maximum_filter(power, (3, 5))) & (tones < SKIRT * power))
    pressure = spectra[:, rows, bins][alive].T * np.sqrt(equaliser)
    pressure = pressure / np.sqrt(noise[bins] + MISMATCH * power[rows, bins])[:, None]
    row_s = first_s + (np.arange(len(power)) * hop + length / 2) / rate_hz
    cell_power = power[rows, bins]
    return Cells(working, pressure, cell_power, cell_power / noise[bins], rows, bins, tones, row_s, frequency_hz[band])
