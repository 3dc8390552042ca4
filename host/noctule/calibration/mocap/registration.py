"""The time offset and rigid motion that best map a reference path onto located positions."""

from dataclasses import dataclass

import numpy as np
from scipy import fft
from scipy.interpolate import CubicSpline
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from noctule.cage.poses import rigid_fit
from noctule.calibration.mocap.qualisys import Trajectory
from noctule.types import Floats

STEP_S = 0.02  # of the search over offsets; the fit that follows converges from ten times as far
FEWEST_CALLS = 10  # each gives three coordinates, and the fit has eight unknowns
LEAST_OVERLAP = 0.1  # relative to the most calls that any offset covers, since a short enough arc fits any path
CANDIDATES = 12  # laps resemble each other, so this many offsets are fitted for each halving of the overlap
DRIFT_SD = 50e-6  # of the relative rate of two crystal clocks
FINEST_M = 0.0002  # no motion capture is more accurate, so closer fits count as equal
MOST_RESCALINGS = 8  # of the robust loss, as the fit improves
FITTED_CALLS = 2000  # more would not improve eight unknowns


class ReferencePath:
    """A trajectory, interpolated. It is NaN outside its span, and where two or more frames in a row are missing."""

    def __init__(self, trajectory: Trajectory) -> None:
        self.name, self.time_s = trajectory.name, trajectory.time_s
        self.spline = CubicSpline(self.time_s, trajectory.position_m)
        steps_s = np.diff(self.time_s)
        self.bridged = np.concatenate([[False], steps_s < 2.5 * np.median(steps_s), [False]])

    def position_m(self, time_s: Floats) -> Floats:
        return np.where(self.bridged[np.searchsorted(self.time_s, time_s), None], self.spline(time_s), np.nan)


@dataclass(frozen=True, eq=False)
class Registration:
    """Reference time is `time * (1 + drift) + offset_s`; `reference @ rotation.T + shift_m` is in the array's frame."""

    offset_s: float
    drift: float
    offset_sd_s: float
    rotation: Floats  # (3, 3)
    shift_m: Floats  # (3,)

    def reference_m(self, path: ReferencePath, time_s: Floats) -> Floats:
        return np.asarray(path.position_m(time_s * (1 + self.drift) + self.offset_s) @ self.rotation.T + self.shift_m)


def likely_offsets_s(time_s: Floats, position_m: Floats, path: ReferencePath, between_s: tuple[float, float]) -> Floats:
    """The offsets at which a rigid motion fits best. The sums of Kabsch's method are cross-correlations, by FFT."""
    grid_s = np.arange(path.time_s[0] + STEP_S / 4, path.time_s[-1], STEP_S)
    reference = _moments(path.position_m(grid_s))
    cells = np.round((time_s - time_s[0]) / STEP_S).astype(int)
    calls = np.array([np.bincount(cells, column) for column in _moments(position_m)])
    lags = np.arange(-cells[-1], len(grid_s))
    size = fft.next_fast_len(len(lags), real=True)
    call_spectra, reference_spectra = fft.rfft(calls, size).conj(), fft.rfft(reference, size)

    def total(of_calls: int, of_reference: int) -> Floats:
        return np.asarray(fft.irfft(call_spectra[of_calls] * reference_spectra[of_reference], size)[lags])

    counts, offsets_s = total(0, 0).round(), path.time_s[0] + STEP_S / 4 - time_s[0] + lags * STEP_S
    counts[(offsets_s < between_s[0] - STEP_S) | (offsets_s > between_s[1] + STEP_S)] = 0
    enough = counts >= max(FEWEST_CALLS, LEAST_OVERLAP * counts.max())
    lags, counts, offsets_s = lags[enough], counts[enough], offsets_s[enough]
    call_sums, reference_sums = (np.stack([total(*(axis, 0)[::side]) for axis in (1, 2, 3)], -1) for side in (1, -1))
    cross = np.stack([total(one, other) for one in (1, 2, 3) for other in (1, 2, 3)], -1).reshape(-1, 3, 3)
    cross -= call_sums[:, :, None] * reference_sums[:, None] / counts[:, None, None]
    singular = np.linalg.svd(cross, compute_uv=False)
    singular[:, 2] *= np.sign(np.linalg.det(cross))
    spread = total(4, 0) + total(0, 4) - ((call_sums**2).sum(-1) + (reference_sums**2).sum(-1)) / counts
    cost = np.pad((spread - 2 * singular.sum(-1)) / counts**2, 1, constant_values=np.inf)
    dips = np.flatnonzero((cost[1:-1] <= cost[:-2]) & (cost[1:-1] < cost[2:]))
    dips = dips[np.argsort(cost[dips + 1])]
    octaves = np.log2(counts.max(initial=1) / counts[dips]).astype(int)
    best = [dip for octave in set(octaves) for dip in dips[octaves == octave][:CANDIDATES]]
    return np.asarray(offsets_s[best].clip(*between_s))


def _moments(points: Floats) -> Floats:
    """(5, N): ones, the centred coordinates, and their squared length. A point that is NaN gives zeros."""
    seen = np.isfinite(points[:, 0])
    centred = np.nan_to_num(points - points[seen].sum(axis=0) / max(seen.sum(), 1))
    return np.vstack([seen, centred.T, (centred**2).sum(axis=1)])


def register(
    time_s: Floats,
    position_m: Floats,
    path: ReferencePath,
    offset_s: float,
    between_s: tuple[float, float],
    same_frame: bool,
) -> Registration | None:
    """Refine that offset together with the clock drift and the rigid motion. None if too few calls are covered."""
    covered = np.flatnonzero(np.isfinite(path.position_m(time_s + offset_s)[:, 0]))
    if len(covered) < FEWEST_CALLS:
        return None
    covered = covered[:: len(covered) // FITTED_CALLS + 1]
    time_s, position_m, middle_s = time_s[covered], position_m[covered], float(time_s[covered].mean())
    start = (np.eye(3), np.zeros(3)) if same_frame else rigid_fit(path.spline(time_s + offset_s), position_m)
    # The unknowns: the offset at `middle_s`, the drift in units of DRIFT_SD, a further turn, and the shift.
    values = np.array([offset_s, 0, 0, 0, 0, *start[1]])
    free = np.array([between_s[0] < between_s[1], True] + [not same_frame] * 6)
    bounds = np.array([between_s] + [(-np.inf, np.inf)] * 7)[free].T

    def residuals(change: Floats, sd_m: float) -> Floats:
        offset_s, drift, *motion = values + change @ np.eye(8)[free]
        reference_s = (time_s + offset_s + drift * DRIFT_SD * (time_s - middle_s)).clip(*path.time_s[[0, -1]])
        rotation = Rotation.from_rotvec(motion[:3]).as_matrix() @ start[0]
        return np.append((position_m - path.spline(reference_s) @ rotation.T - motion[3:]) / sd_m, drift)

    no_change = np.zeros(free.sum())
    for _ in range(MOST_RESCALINGS):
        distances_m = np.linalg.norm(residuals(no_change, 1.0)[:-1].reshape(-1, 3), axis=1)
        sd_m = max(float(np.median(distances_m)), FINEST_M) / np.sqrt(3)
        limits = bounds - values[free]  # "dogbox", unlike the default method, can start on one of them
        fit = least_squares(residuals, no_change, "2-point", limits, "dogbox", ftol=1e-4, loss=_cauchy, args=(sd_m,))
        values[free] = np.clip(values[free] + fit.x, *bounds)
        if np.sum((fit.jac @ fit.x) ** 2) < 0.01:  # it moved by less than a tenth of a standard error
            break
    offset_sd_s = float(np.linalg.inv(fit.jac.T @ fit.jac + 1e-2 * np.eye(len(fit.x)))[0, 0] ** 0.5) if free[0] else 0.0
    drift, rotation = float(values[1] * DRIFT_SD), Rotation.from_rotvec(values[2:5]).as_matrix() @ start[0]
    return Registration(float(values[0]) - drift * middle_s, drift, offset_sd_s, rotation, values[5:])


def _cauchy(squares: Floats) -> Floats:
    """A Cauchy loss and its derivatives. It acts on each call's distance, and spares the prior on the drift (last)."""
    relative = np.repeat(squares[:-1].reshape(-1, 3).sum(axis=1), 3) / 12  # 1 at twice the median distance
    losses, weights = np.append(4 * np.log1p(relative), squares[-1]), np.append(1 / (1 + relative), 1.0)
    return np.array([losses, weights, np.zeros_like(squares)])
