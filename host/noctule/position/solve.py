"""The posterior of one call's position and velocity: its maximum, its covariance, and its values on a grid."""

from dataclasses import dataclass

import numpy as np

from noctule.cage.air import speed_of_sound, speed_of_sound_relative_sd
from noctule.cage.array import Array
from noctule.cage.clusters import clusters_of
from noctule.direction.arrival import MISMATCH_SD_S
from noctule.position import model
from noctule.position.model import EMISSION, POSITION, SLOWNESS, TEMPLATE_STRETCH, UNKNOWNS, VELOCITY, Observations
from noctule.types import Floats

SPEED_SD_M_S = 6.0  # along each axis; bats fly at 2 to 9 m/s
POSITION_SD_M = 1e3  # only so that a position which the arrivals leave open has a covariance to say so
PLANNED_MISMATCH_SD_S = 1.3 * MISMATCH_SD_S  # a plan cannot count on a good board
MOST_STEPS = 12
TRUSTED_MISFIT = 4.0  # a measurement that is further off than this, in variances, loses weight in proportion


@dataclass(frozen=True, eq=False)
class Solution:
    seen: Observations
    state: Floats  # (UNKNOWNS,)
    covariance: Floats  # (UNKNOWNS, UNKNOWNS), widened where the residuals ask for it
    residuals: Floats  # (C, 2 + M), as `model.predict` has them
    misfit: Floats  # (C, 3) squared residual over its variance: of path, recession and direction
    redundancy: int  # measurements of place beyond the four that a position and an emission time need
    widening: float

    @property
    def position_m(self) -> Floats:
        return self.state[POSITION]

    @property
    def time_s(self) -> float:
        """When the template's time zero left the caller."""
        return float(self.seen.origin_s + self.state[EMISSION] / self.seen.speed_m_s)

    @property
    def sd_m(self) -> float:
        return float(np.sqrt(self.covariance[POSITION, POSITION].trace()))


def solve(seen: Observations, start_m: Floats, slowness_sd: float) -> Solution:
    """Climb from `start_m` to the posterior's maximum, by Gauss-Newton steps with robust weights."""
    state, prior, measured = np.zeros(UNKNOWNS), prior_information(slowness_sd), model.measured(seen)
    state[POSITION] = start_m
    ranges_m = np.linalg.norm(start_m - seen.centres_m, axis=1)
    state[EMISSION] = seen.path_m[0] - ranges_m[0]
    counts = np.maximum(seen.present.sum(axis=1) - 1, 1)
    group = np.minimum(np.arange(measured.shape[1]), 2)
    weights, whitener = np.ones((len(measured), 3)), model.whitener(seen, state)
    spare = max(1, len(measured) - 4 + int((seen.present.sum(axis=1) - 1).clip(0).sum()))

    def widening(misfit: Floats) -> float:
        return max(1.0, float(misfit[:, 0].sum() + misfit[:, 2] @ counts) / spare)

    settled = 0
    for count in range(MOST_STEPS):
        residuals = measured - model.predict(seen, state)
        white = (whitener @ residuals[..., None])[..., 0]
        misfit = np.add.reduceat(white * white, (0, 1, 2), axis=1)
        misfit[:, 2] /= counts
        if settled:
            # Where all the errors are larger than stated, no one of them is singled out.
            weights = np.minimum(1, TRUSTED_MISFIT * widening(weights * misfit) / (misfit + 1e-12))
        root = np.sqrt(weights)[:, group]
        design = ((whitener @ model.jacobian(seen, state)) * root[..., None]).reshape(-1, UNKNOWNS)
        information = design.T @ design + np.diag(prior)
        pull = design.T @ (white * root).ravel()
        pull[3:] -= prior[3:] * state[3:]
        step = np.linalg.solve(information, pull)
        gain = float(step @ pull)
        if gain < 0.05 and settled:
            break
        # Far from a small array the range is nearly free, and a full step could leap through the array.
        moved_m = float(np.linalg.norm(step[POSITION]))
        state = state + step * min(1.0, 0.5 * ranges_m.min() / (moved_m + 1e-12) + 0.05)
        settled += settled or moved_m < 0.01 * ranges_m.min() or count >= 4
        if settled == 1:
            whitener = model.whitener(seen, state)
    redundancy = int(len(measured) + 2 * seen.present.any(axis=1).sum() - 4)
    wider = widening(weights * misfit)
    return Solution(seen, state, np.linalg.inv(information) * wider, residuals, misfit, redundancy, wider)


def posterior_on(solution: Solution, points_m: Floats) -> Floats:
    """The probability of each of the points (N, 3), with the other unknowns integrated out to first order."""
    seen, others = solution.seen, slice(3, None)
    whitener = model.whitener(seen, solution.state) / np.sqrt(solution.widening)
    states = np.tile(solution.state, (len(points_m), 1))
    states[:, POSITION] = points_m
    white = np.einsum("cij,ncj->nci", whitener, model.measured(seen) - model.predict(seen, states))
    white = white.reshape(len(points_m), -1)
    design = (whitener @ model.jacobian(seen, solution.state)).reshape(-1, UNKNOWNS)[:, others]
    spread = np.linalg.inv(np.linalg.inv(solution.covariance)[others, others])
    pull = white @ design
    misfit = (white * white).sum(axis=1) - ((pull @ spread) * pull).sum(axis=1)
    density = np.exp((misfit.min() - misfit) / 2)
    return np.asarray(density / density.sum())


def covariance_at(
    array: Array, points_m: Floats, snr_db: Floats, centre_hz: float = 50e3, bandwidth_hz: float = 40e3
) -> Floats:
    """(N, 3, 3) that a call on a track would get at each of the points (N, 3).

    `snr_db` (N, clusters) is its energy over the noise at one microphone, after the matched filter; NaN or minus
    infinity where a cluster does not hear it.
    """
    clusters, speed_m_s = clusters_of(array), speed_of_sound(array.air)
    count, most = len(clusters), max(len(cluster.members) for cluster in clusters)
    sizes = np.array([len(cluster.members) for cluster in clusters])
    present = (np.arange(most) < sizes[:, None]) & (sizes[:, None] > 1)
    offsets_m, stated_m = np.zeros((count, most, 3)), np.zeros((count, most))
    for index, cluster in enumerate(clusters):
        offsets_m[index, : sizes[index]], stated_m[index, : sizes[index]] = cluster.offsets_m, cluster.microphone_sd_m
    places = np.array([cluster.centre_m for cluster in clusters]), offsets_m, present
    surveyed = np.array([(cluster.position_sd_m, cluster.angle_sd_rad) for cluster in clusters]).T
    free, zero = [0, 1, 2, EMISSION, SLOWNESS], np.zeros(count)
    prior = np.diag(prior_information(speed_of_sound_relative_sd(array.air))[free])
    covariances = np.empty((len(points_m), 3, 3))
    for index, (point_m, snr) in enumerate(zip(points_m, 10 ** (np.nan_to_num(snr_db, nan=-np.inf) / 10), strict=True)):
        phase_m = speed_m_s / (2 * np.pi * np.sqrt(2 * snr + 1e-12))
        path_sd_m = phase_m * np.sqrt(12 / sizes) / bandwidth_hz
        paths_sd_m = np.sqrt(
            (phase_m[:, None] / centre_hz) ** 2 + (PLANNED_MISMATCH_SD_S * speed_m_s) ** 2 + stated_m**2
        )
        errors = zero, path_sd_m, zero, zero, zero + np.inf, 0 * stated_m, paths_sd_m, zero
        seen = Observations(speed_m_s, 0.0, *places, surveyed[0], surveyed[1], *errors)
        state = np.concatenate([point_m, np.zeros(UNKNOWNS - 3)])
        design = (model.whitener(seen, state) @ model.jacobian(seen, state))[snr > 0].reshape(-1, UNKNOWNS)[:, free]
        covariances[index] = np.linalg.inv(design.T @ design + prior)[POSITION, POSITION]
    return covariances


def prior_information(slowness_sd: float) -> Floats:
    """The reciprocal variance of each unknown."""
    sd = np.full(UNKNOWNS, POSITION_SD_M)
    sd[VELOCITY], sd[SLOWNESS], sd[TEMPLATE_STRETCH] = SPEED_SD_M_S, max(slowness_sd, 1e-7), 0.03
    return np.asarray(sd**-2.0)
