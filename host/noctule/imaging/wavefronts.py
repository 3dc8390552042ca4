"""BGG within one cluster: the wavefronts that pass it, each found against the residual of the others.

In every cell a wavefront has an unknown strength, and the noise is estimated by projection. The strength absorbs
the cluster's unknown gain, the caller's beam and the Doppler shift, so none of them can bias the direction.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from noctule.cage.clusters import Cluster
from noctule.direction.grid import LAGS_PER_CYCLE, Cone, curvature_m2
from noctule.dsp.gauss_newton import NormalEquations, gauss_newton
from noctule.imaging.cells import HOPS_PER_WINDOW, SKIRT, Cells
from noctule.imaging.model import energy, evidence
from noctule.types import Booleans, Complexes, Floats

CHANCE_FIT = 0.01  # a cell counts for a wavefront if an unrelated sound would fit it as well only this often
LEAST_CELLS = 10  # in a wavefront; overlapping windows make them about three independent ones
LEAST_ROW_SHARE = 0.15  # a wavefront lasts through a row if it fits this share of the row's unexplained cells
SEED_ROWS = 1  # on each side of the row in which a search starts
SEARCHES_PER_S = 400  # the loudest rows are searched first, and what is left after this many is reverberation
GRID_PHASE_RAD = 1.2  # from one direction of the scan to the next, at the outermost microphone and mid-band
RIVAL_SHARE, MOST_RIVALS = 0.7, 6  # a narrow sweep has lobes so alike that their exact peaks must be compared
STEPS = 2  # of Gauss-Newton, from a direction of the grid to the top of its lobe
MISMATCH_SD_S = 0.2e-6  # between the delays of a board's microphones


@dataclass(frozen=True, eq=False)
class Wavefront:
    """One call or echo, as it passed one cluster."""

    cluster: Cluster
    direction: Floats  # (3,) unit vector towards its source
    information: Floats  # (3, 3) of that vector; none along a flat cluster's normal
    evidence: float  # log-odds against noise, summed over its cells
    time_s: float  # the mean over its cells, each weighted as it is in the fit of the direction
    duration_s: float
    frequency_hz: Floats  # (F,) of the bins
    bin_time_s: Floats  # (F,) when it passed each; NaN where it did not
    coupling_s: float  # how far a stretch of 100 % would shift those times
    peak_power: float  # mean square in its loudest window, in full scale
    peak_hz: float
    tone_side: int  # 1 if it leads into a tone, -1 if it ends one, else 0


@dataclass(frozen=True, eq=False)
class Hint:
    """When, and from within which cone, a wavefront is expected because of an existing fix."""

    time_s: float
    cone: Cone


def find_wavefronts(
    cells: Cells, front: Cone, from_s: float, until_s: float, hints: Sequence[Hint], speed_m_s: float
) -> list[Wavefront]:
    """The wavefronts that pass between two times, from the directions in `front`."""
    search = _Search(cells, front, speed_m_s)
    for hint in hints:
        search.add_best(int(np.abs(cells.row_s - hint.time_s).argmin()), hint.cone)
    untried = (cells.row_s >= from_s) & (cells.row_s <= until_s)
    if len(cells.power) and cells.tones[untried].max(initial=0) > SKIRT * cells.power.max():
        untried[:] = True  # the ends of a long call may lie beyond those times
    for _ in range(math.ceil(SEARCHES_PER_S * untried.sum() * (cells.row_s[1] - cells.row_s[0]))):
        unexplained = search.unexplained() * untried
        if not unexplained.any():
            break
        row = int(unexplained.argmax())
        if not search.add_best(row):
            untried[max(row - SEED_ROWS, 0) : row + SEED_ROWS + 1] = False
    return search.finish()


@dataclass(frozen=True, eq=False)
class _Fit:
    """The fit of one direction to the n cells of a run of rows."""

    direction: Floats
    span: slice
    weights: Floats  # (n,) the reciprocal of the noise, faded to zero where the cell does not fit
    strengths: Complexes  # (n,) zero where the cell does not fit
    evidence: Floats  # (n,)
    sound: Complexes  # (n, M) the pressure that it explains
    descent: Floats  # (3,)
    curvature: float  # the log-posterior's, per square metre of path


class _Search:
    def __init__(self, cells: Cells, front: Cone, speed_m_s: float) -> None:
        self.cells, self.front, self.speed_m_s = cells, front, speed_m_s
        self.offsets_m, self.wavenumbers = cells.cluster.offsets_m, 2 * np.pi * cells.frequency_hz / speed_m_s
        self.residual, self.fits = cells.pressure.copy(), list[_Fit]()
        self.count = count = len(self.offsets_m)
        self.least_ratio = (count - 1) * (CHANCE_FIT ** (-1 / (count - 1)) - 1)

        self.spacing_rad = min(GRID_PHASE_RAD / (self.wavenumbers.mean() * cells.cluster.radius_m), 0.1)
        self.directions = front.directions(self.spacing_rad)
        step_hz = cells.frequency_hz[1] - cells.frequency_hz[0]
        self.first_bin = round(cells.frequency_hz[0] / step_hz)
        self.lags = fft.next_fast_len(int(LAGS_PER_CYCLE * cells.frequency_hz[-1] / step_hz), real=True)
        self.pairs = one, other = np.triu_indices(count, 1)
        paths = self._paths_m(front.axis)[:, None] + self.offsets_m @ (front.axis[:, None] - self.directions)
        paths = (paths * (self.lags * step_hz / speed_m_s)).astype(np.float32)
        middles = (self.lags * np.arange(len(one)) + self.lags // 2 + 0.5).astype(np.float32)
        self.lookup = (paths[one] - paths[other] + middles[:, None]).astype(np.intp)

    def unexplained(self) -> Floats:
        """How much sound is left to explain about each row."""
        cells = self.cells
        left = np.bincount(cells.rows, self._is_unexplained(slice(None)) * np.log(cells.snr), len(cells.row_s))
        return np.asarray(np.convolve(left, np.ones(2 * SEED_ROWS + 1), "same") * (left > 0))

    def add_best(self, row: int, cone: Cone | None = None) -> bool:
        """Add the best wavefront through that row, if there is one."""
        span = self.cells.span(row - SEED_ROWS, row + SEED_ROWS)
        power = self._scan(span)
        if cone is not None:
            power[cone.axis @ self.directions < math.cos(cone.half_angle_rad)] = -np.inf
        tops = [self._refine(direction, span) for direction in self._lobes(power)]
        if not tops:
            return False
        fit = max(tops, key=lambda top: top.evidence.sum())
        if np.count_nonzero(fit.weights) < LEAST_CELLS / 2:
            return False
        fit = self._refine(fit.direction, self._extent(fit))
        if np.count_nonzero(fit.weights) < LEAST_CELLS:
            return False
        self.residual[fit.span] -= fit.sound
        self.fits.append(fit)
        return True

    def finish(self) -> list[Wavefront]:
        """Fit each once more, now that those which overlap it are known."""
        found = []
        for old in self.fits:
            self.residual[old.span] += old.sound
            fit = self._refine(old.direction, old.span)
            self.residual[fit.span] -= fit.sound
            if np.count_nonzero(fit.weights) >= LEAST_CELLS:
                found.append(self._describe(fit))
        return found

    def _is_unexplained(self, span: slice) -> Booleans:
        """Whether enough is left in each cell to count for another wavefront."""
        return np.asarray(energy(self.residual[span]) > self.least_ratio + self.count)

    def _paths_m(self, direction: Floats) -> Floats:
        curved_m = curvature_m2(self.offsets_m, direction) / self.front.range_m
        return np.asarray(curved_m - self.offsets_m @ direction + self.cells.cluster.delays_s * self.speed_m_s)

    def _scan(self, span: slice) -> Floats:
        """The steered response power in each direction of the grid, with each cell normalised by its own energy."""
        residual, (one, other) = self.residual[span], self.pairs
        unit = residual * np.sqrt(self._is_unexplained(span) / (energy(residual) + self.least_ratio))[:, None]
        spectra = np.zeros((self.lags // 2 + 1, len(one)), np.complex64)
        np.add.at(spectra, self.cells.bins[span] + self.first_bin, unit[:, one] * unit[:, other].conj())
        return np.asarray(fft.fftshift(fft.irfft(spectra.T, self.lags), axes=1).take(self.lookup).sum(axis=0))

    def _lobes(self, power: Floats) -> list[Floats]:
        """The best direction of the grid in each of the highest lobes."""
        high = np.flatnonzero(power > max(RIVAL_SHARE * power.max(), 0.0))
        left, lobes = self.directions.T[high[np.argsort(-power[high])]].astype(float), list[Floats]()
        while len(left) and len(lobes) < MOST_RIVALS:
            lobes.append(left[0])
            paths_m = (left - left[0]) @ self.offsets_m.T
            left = left[np.abs(paths_m).max(axis=1) > 2 * self.spacing_rad * self.cells.cluster.radius_m]
        return lobes

    def _fit(self, direction: Floats, span: slice) -> _Fit:
        residual, wavenumbers = self.residual[span], self.wavenumbers[self.cells.bins[span]]
        phases = np.outer(wavenumbers, self._paths_m(direction)).astype(np.float32)
        steering = np.cos(phases) + 1j * np.sin(phases)
        steered = residual * steering
        strengths = steered.sum(axis=1) / self.count
        heard = self.count * np.abs(strengths) ** 2
        noise = np.maximum((energy(residual) - heard) / (self.count - 1), 1.0)
        weights = np.maximum(1 - self.least_ratio * noise / (heard + 1e-9), 0.0) / noise
        strengths *= weights > 0
        odds = evidence(heard / noise) * (weights > 0)
        phase_slopes = (weights * wavenumbers) @ (steered * strengths.conj()[:, None]).imag
        curvature = 2 * float((weights * wavenumbers**2) @ heard) / self.count
        sound = strengths[:, None] * steering.conj()
        return _Fit(direction, span, weights, strengths, odds, sound, 2 * phase_slopes @ self.offsets_m, curvature)

    def _refine(self, direction: Floats, span: slice) -> _Fit:
        fit = self._fit(direction, span)
        return gauss_newton(fit, self._linearise, STEPS, self._turned)[0] if fit.curvature else fit

    def _linearise(self, fit: _Fit) -> NormalEquations:
        across = np.eye(3) - np.outer(fit.direction, fit.direction)
        spread = across @ self.offsets_m.T @ self.offsets_m @ across
        return NormalEquations((fit.curvature + 1) * (spread + 1e-3 * spread.trace() * np.eye(3)), across @ fit.descent)

    def _turned(self, fit: _Fit, step: Floats) -> _Fit:
        direction = fit.direction + step
        return self._fit(direction / math.sqrt(direction @ direction), fit.span)

    def _extent(self, seed: _Fit) -> slice:
        """The unbroken run of rows through which the wavefront lasts."""
        rows, reach = self.cells.rows, 8
        middle = int(np.bincount(rows[seed.span], seed.weights).argmax())
        while True:
            span = self.cells.span(middle - reach, middle + reach)
            places, length = rows[span] - (middle - reach), 2 * reach + 1
            fitting = np.bincount(places, self._fit(seed.direction, span).weights > 0, length)
            breaks = np.flatnonzero(
                fitting <= LEAST_ROW_SHARE * np.bincount(places, self._is_unexplained(span), length)
            )
            before, after = breaks[breaks < reach], breaks[breaks > reach]
            if len(before) and len(after):
                return self.cells.span(middle - reach + before[-1], middle - reach + after[0])
            reach *= 3

    def _describe(self, fit: _Fit) -> Wavefront:
        cells, span = self.cells, fit.span
        rows, bins = cells.rows[span], cells.bins[span]
        time_s, frequency_hz = cells.row_s[rows], cells.frequency_hz[bins]
        power = cells.power[span] * self.count * np.abs(fit.strengths) ** 2 / energy(cells.pressure[span])
        bin_power = np.bincount(bins, power, len(cells.frequency_hz))
        timed = np.bincount(bins, power * time_s, len(bin_power))
        row_power = np.bincount(rows, power)
        shares = fit.evidence / fit.evidence.sum()
        mean_s, mean_hz = shares @ time_s, shares @ frequency_hz
        spread_s = math.sqrt(shares @ (time_s - mean_s) ** 2)
        spread_hz = math.sqrt(shares @ (frequency_hz - mean_hz) ** 2)
        beside = np.clip([rows[0] - HOPS_PER_WINDOW, rows[-1] + HOPS_PER_WINDOW], 0, len(cells.row_s) - 1)
        before, after = cells.tones[beside].max(axis=1)
        path_variance = HOPS_PER_WINDOW / fit.curvature + (MISMATCH_SD_S * self.speed_m_s) ** 2
        return Wavefront(
            cluster=cells.cluster,
            direction=fit.direction,
            information=self.offsets_m.T @ self.offsets_m / path_variance,
            evidence=float(fit.evidence.sum()) / HOPS_PER_WINDOW,
            time_s=float(np.average(time_s, weights=fit.evidence * frequency_hz**2)),
            duration_s=math.sqrt(12) * spread_s,
            frequency_hz=cells.frequency_hz,
            bin_time_s=np.divide(timed, bin_power, out=np.full(len(timed), np.nan), where=bin_power > 0),
            coupling_s=mean_hz * spread_s / (spread_hz + 1.0),
            peak_power=float(row_power.max()),
            peak_hz=float(frequency_hz[(power * (rows == row_power.argmax())).argmax()]),
            tone_side=int(np.sign(after - before)) if max(before, after) > SKIRT * power.max() else 0,
        )
