"""The time offset and rigid motion that lay a reference path over located positions."""

from dataclasses import dataclass

import numpy as np
from scipy import fft
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

from noctule.cage.poses import rigid_fit
from noctule.calibration.mocap.qualisys import Trajectory
from noctule.types import Floats

STEP_S = 0.02  # of the search; the fit that follows converges from ten times as far
FEWEST_CALLS = 10  # three numbers each, against eight unknowns
LEAST_OVERLAP = 0.1  # of the most calls that any offset covers: a short enough arc fits any path
CANDIDATES = 12  # laps resemble each other, so this many offsets of each octave of overlap get the full fit
DRIFT_SD = 50e-6  # between two crystals
FINEST_M = 0.0002  # no reference is better, so closer fits count as equal
ROUNDS = 25
FITTED_CALLS = 2000  # more would not improve eight unknowns


class ReferencePath:
    """A trajectory at any time; NaN outside it, and where more than one frame in a row is missing."""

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
    """The offsets at which a rigid motion fits best. Every sum that Kabsch's method needs is a cross-correlation."""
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
    """(5, N): one, the centred coordinates and their square; all zero where a point is NaN."""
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
    """Gauss-Newton from that offset, with Cauchy weights against stray calls. None if too few calls are covered."""
    covered = np.flatnonzero(np.isfinite(path.position_m(time_s + offset_s)[:, 0]))
    if len(covered) < FEWEST_CALLS:
        return None
    covered = covered[:: len(covered) // FITTED_CALLS + 1]
    time_s, position_m, middle_s = time_s[covered], position_m[covered], float(time_s[covered].mean())
    rotation, shift_m = (
        (np.eye(3), np.zeros(3)) if same_frame else rigid_fit(path.spline(time_s + offset_s), position_m)
    )
    free = np.array([between_s[0] < between_s[1], True] + [not same_frame] * 6)
    drift = 0.0
    for _ in range(ROUNDS):
        reference_s = (time_s + offset_s + drift * (time_s - middle_s)).clip(path.time_s[0], path.time_s[-1])
        turned_m, velocity = path.spline(reference_s) @ rotation.T, path.spline(reference_s, 1) @ rotation.T
        misfit_m = position_m - turned_m - shift_m
        distance_m = np.linalg.norm(misfit_m, axis=1)
        typical_m = max(float(np.median(distance_m)), FINEST_M)
        weights = 3 / typical_m**2 / (1 + (distance_m / (2 * typical_m)) ** 2)
        by_time = np.stack([velocity, velocity * (time_s - middle_s)[:, None] * DRIFT_SD], axis=1)
        by_shift = np.broadcast_to(np.eye(3), (len(time_s), 3, 3))
        slopes = np.concatenate([by_time, np.cross(by_shift, turned_m[:, None]), by_shift], axis=1) * free[:, None]
        normal = np.einsum("nax,nbx->ab", slopes * weights[:, None, None], slopes) + np.diag([1e-2, 1] + [1e-2] * 6)
        gradient = np.einsum("nax,nx->a", slopes, misfit_m * weights[:, None])
        gradient[1] -= drift / DRIFT_SD
        step = np.linalg.solve(normal, gradient)
        offset_s, drift = float(np.clip(offset_s + step[0], *between_s)), drift + step[1] * DRIFT_SD
        rotation, shift_m = Rotation.from_rotvec(step[2:5]).as_matrix() @ rotation, shift_m + step[5:]
        if step @ normal @ step < 0.01:
            break
    offset_sd_s = float(np.sqrt(np.linalg.inv(normal)[0, 0])) if free[0] else 0.0
    return Registration(offset_s - drift * middle_s, drift, offset_sd_s, rotation, shift_m)
