"""The BGG model: pressure = G(positions) strengths + noise, with normal priors on strengths and positions.

Shapes: F frequencies, M microphones, N sources, R columns of pressure. The frequencies share the positions and
nothing else, so their log-likelihoods add. Equation numbers are those of Applied Sciences 15, 11028 (2025).
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from noctule.cage.array import Volume
from noctule.types import Booleans, Complexes, Floats

# A position's prior variance is inverse-gamma distributed, and 2 is the smallest whole shape with a finite mean. Its
# scale is the volume's squared diagonal, so the log-prior falls by at most a third from the centre to a corner.
PRIOR_SHAPE = 2.0
CLEARANCE = 0.01  # G is singular on a microphone, so distances are at least this share of wavelength or volume size
LEAST_NOISE = 1e-10  # share of the mean power; without this floor, rounding errors in exact data pass for sources
VALUES_AT_ONCE = 16_000  # keeps the steering vectors in the processor's cache


@dataclass(frozen=True, eq=False)
class ArrayMeasurement:
    """The pressures at the microphones, and the volume in which their sources are sought."""

    pressure: Complexes  # (F, M, R): the snapshots, or fewer columns with the same sum of outer products
    snapshots: int
    microphones_m: Floats  # (M, 3)
    wavenumbers: Floats  # (F,) in rad/m
    volume: Volume
    blur: float = 0.0  # the largest share of a source's power that its steering vector misses, as windows are finite

    @cached_property
    def centre_m(self) -> Floats:
        return np.asarray((self.volume.min_m + self.volume.max_m) / 2)

    @cached_property
    def diagonal_m(self) -> float:
        return float(np.linalg.norm(self.volume.max_m - self.volume.min_m))

    @cached_property
    def clearance_m(self) -> float:
        return CLEARANCE * min(float(2 * np.pi / self.wavenumbers.max()), self.diagonal_m)

    @cached_property
    def least_noise(self) -> Floats:
        """(F,)."""
        return np.asarray(LEAST_NOISE * energy(self.pressure).mean(axis=1) / self.snapshots + 1e-30)

    def on_wall(self, positions: Floats) -> Booleans:
        """(N,) whether each lies on the volume's boundary. An axis on which the volume has no extent is ignored."""
        return np.asarray(((positions == self.volume.min_m) != (positions == self.volume.max_m)).any(axis=1))

    def distances_m(self, positions: Floats) -> Floats:
        """(M, N), never less than the clearance."""
        return np.asarray(np.maximum(cdist(self.microphones_m, positions), self.clearance_m))

    def green(self, positions: Floats) -> Complexes:
        """(F, M, N) the free-field Green's function, whose columns are the steering vectors (equation 2)."""
        distances = self.distances_m(positions)
        return np.asarray(np.exp(-1j * self.wavenumbers[:, None, None] * distances) / (4 * np.pi * distances))

    def position_variances(self, positions: Floats) -> Floats:
        """(N,) the variance of each position's prior, by the conjugate update in three dimensions (equation 30)."""
        return np.asarray((self.diagonal_m**2 + energy(positions - self.centre_m) / 2) / (PRIOR_SHAPE + 1.5 - 1))


@dataclass(frozen=True, eq=False)
class Sources:
    """The sources at one step of the search, with the strengths, residual and cost that follow from them."""

    measurement: ArrayMeasurement
    positions: Floats  # (N, 3)
    variances: Floats  # (F, N) of the strengths: the paper's gamma
    noise: Floats  # (F,) variance: the paper's beta

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def green(self) -> Complexes:
        return self.measurement.green(self.positions)

    @cached_property
    def _precision(self) -> Complexes:
        """(F, N, N) of the strengths, scaled by their prior deviations so that it stays finite at zero variance."""
        scaled = self.green * np.sqrt(self.variances / self.noise[:, None])[:, None]
        return np.asarray(adjoint(scaled) @ scaled + np.eye(len(self)))

    @cached_property
    def strength_covariance(self) -> Complexes:
        """(F, N, N), a posteriori."""
        deviations = np.sqrt(self.variances)
        return np.asarray(np.linalg.inv(self._precision) * deviations[:, :, None] * deviations[:, None])

    @cached_property
    def strengths(self) -> Complexes:
        """(F, N, R), the posterior mean."""
        beamformed = adjoint(self.green) @ self.measurement.pressure
        return np.asarray(self.strength_covariance @ beamformed / self.noise[:, None, None])

    @property
    def mean_squares(self) -> Floats:
        """(F, N) of the strengths. Their posterior variance is included, or they would read low in strong noise."""
        variance = np.einsum("fnn->fn", self.strength_covariance).real
        return np.asarray(energy(self.strengths) / self.measurement.snapshots + variance)

    @cached_property
    def residual(self) -> Complexes:
        """(F, M, R)."""
        return np.asarray(self.measurement.pressure - self.green @ self.strengths)

    @cached_property
    def cost(self) -> float:
        """The negative log-posterior of all positions together: equation 20 with every source in its covariance."""
        measurement = self.measurement
        misfit = energy(self.residual).sum(axis=1) @ (1 / self.noise)
        strength_prior = (energy(self.strengths) / np.maximum(self.variances, 1e-300)).sum()
        log_determinant = measurement.snapshots * np.linalg.slogdet(self._precision)[1].sum()
        prior = energy(self.positions - measurement.centre_m) @ (0.5 / measurement.position_variances(self.positions))
        return float(misfit + strength_prior + log_determinant + prior)

    @cached_property
    def unexplained(self) -> Floats:
        """(F,): the energy outside the span of the sources (equation 28)."""
        basis, pressure = np.linalg.qr(self.green)[0], self.measurement.pressure
        return np.asarray(energy(pressure - basis @ (adjoint(basis) @ pressure)).sum(axis=1))

    @cached_property
    def independent_snapshots(self) -> float:
        """How many snapshots of white noise the residual is worth.

        Errors of the microphones and echoes return in every snapshot, so more snapshots do not average them away.
        They concentrate the residual's energy in a few dimensions. For T white snapshots, `concentration` is 1/M + 1/T.
        """
        snapshots, microphones = self.measurement.snapshots, len(self.measurement.microphones_m)
        if snapshots == 1:
            return 1.0
        totals = energy(self.residual).sum(axis=1) + 1e-100
        concentration = (energy(adjoint(self.residual) @ self.residual).sum(axis=1) / totals**2).mean()
        return float(1 / np.clip(concentration - 1 / (microphones - len(self)), 1 / snapshots, 1.0))

    @property
    def redundancy(self) -> float:
        """The factor by which `cost` overstates the evidence, because the snapshots are not independent."""
        return self.measurement.snapshots / self.independent_snapshots

    def residual_for(self, index: int) -> Complexes:
        """(F, M, R): the pressure less all other sources (equation 9). An `index` of N stands for a new source."""
        own = slice(index, index + 1)
        return np.asarray(self.residual + self.green[:, :, own] @ self.strengths[:, own])

    def placed(self, index: int, position: Floats) -> "Sources":
        """A copy with that source moved or added, and its variance at the fixed point for its new position."""
        green = self.measurement.green(position[None])
        power = energy(adjoint(green) @ self.residual_for(index))[:, 0] / self.measurement.snapshots
        variance = fixed_point_variance(power, energy(green[..., 0]), self.noise)
        others = self.without(index)
        positions = np.insert(others.positions, index, position, axis=0)
        return replace(self, positions=positions, variances=np.insert(others.variances, index, variance, axis=1))

    def without(self, index: int) -> "Sources":
        kept = np.arange(len(self)) != index
        return replace(self, positions=self.positions[kept], variances=self.variances[:, kept])

    @cached_property
    def reweighted(self) -> "Sources":
        """A copy with the variances at their fixed points (equation 27) and the noise from the projection (29)."""
        measurement = self.measurement
        freedom = measurement.snapshots * (len(measurement.microphones_m) - len(self))
        noise = self.unexplained / freedom + measurement.least_noise
        gains = energy(adjoint(self.green))
        power = energy(adjoint(self.green) @ self.residual + gains[..., None] * self.strengths) / measurement.snapshots
        return replace(self, variances=fixed_point_variance(power, gains, noise[:, None]), noise=noise)


def sources_at(measurement: ArrayMeasurement, positions: Floats) -> Sources:
    """Sources at these places (N, 3), with variances and noise fitted from a start that constrains no strength."""
    unbounded = np.full((len(measurement.wavenumbers), len(positions)), measurement.diagonal_m**2 / LEAST_NOISE)
    return Sources(measurement, positions, unbounded, np.ones(len(unbounded))).reweighted


def fixed_point_variance(power: Floats, gain: Floats, noise: Floats) -> Floats:
    """The fixed point of equation 27, where `power` is |g^H y|^2 per snapshot and `gain` is |g|^2.

    The published iteration overshoots, and for a strong source it oscillates about this value for thousands of steps.
    """
    return np.asarray(np.maximum(power / gain - noise, 0.0) / gain)


def evidence(ratio: Floats) -> Floats:
    """Log-odds of one source against none, per snapshot, for `ratio` = |g^H y|^2 / (|g|^2 beta).

    These are equations 21 and 22 with the variance at its fixed point.
    """
    ratio = np.maximum(ratio, 1.0)
    return np.asarray(ratio - 1 - np.log(ratio))


class Fitness:
    """The negative log-posterior of one source's position against its residual, less constants (equation 20)."""

    def __init__(self, sources: Sources, index: int) -> None:
        self.measurement = measurement = sources.measurement
        whitened = sources.residual_for(index) / np.sqrt(sources.noise * measurement.snapshots)[:, None, None]
        # Real and imaginary parts are stored side by side, which avoids building complex steering vectors.
        self.in_phase, self.quadrature = (
            part.astype(np.complex64, order="C").view(np.float32) for part in (whitened, 1j * whitened)
        )
        offsets = measurement.microphones_m - measurement.centre_m
        # One matrix product with this gives all squared distances from points to microphones, as |a|^2 - 2 a.b + |b|^2.
        self.augmented_microphones = np.vstack([-2 * offsets.T, energy(offsets), np.ones(len(offsets))])
        current = sources.positions[index : index + 1] if index < len(sources) else measurement.centre_m[None]
        self.position_variance = measurement.position_variances(current)[0]

    def __call__(self, points: Floats) -> Floats:
        """Values (P,) at points (P, 3)."""
        offsets = points - self.measurement.centre_m
        squares = energy(offsets)
        augmented = np.column_stack([offsets, np.ones(len(points)), squares])
        step = max(VALUES_AT_ONCE // self.augmented_microphones.shape[1], 1)
        power = np.concatenate([self._ratios(augmented[at : at + step]) for at in range(0, len(points), step)], axis=1)
        odds = self.measurement.snapshots * evidence(power.astype(float)).sum(axis=0)
        return np.asarray(squares / (2 * self.position_variance) - odds)

    def _ratios(self, augmented: Floats) -> Floats:
        """(F, P): |g^H y|^2 / (|g|^2 beta) per snapshot. Single precision makes the sines ten times faster."""
        distances = (augmented @ self.augmented_microphones).astype(np.float32)
        np.sqrt(np.maximum(distances, self.measurement.clearance_m**2, out=distances), out=distances)
        spreading, power = 1 / distances, []
        for index, wavenumber in enumerate(self.measurement.wavenumbers.tolist()):
            phase = wavenumber * distances
            cosine, sine = np.cos(phase), np.sin(phase, out=phase)
            cosine *= spreading
            sine *= spreading
            power.append(energy(cosine @ self.in_phase[index] + sine @ self.quadrature[index]))
        return np.asarray(np.array(power) / energy(spreading))


def energy(values: Complexes) -> Floats:
    """Sum of squared magnitudes along the last axis."""
    return np.asarray(np.vecdot(values, values).real)


def adjoint(matrices: Complexes) -> Complexes:
    return np.asarray(matrices.conj().mT)
