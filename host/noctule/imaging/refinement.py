"""Moves all sources together to the nearest peak of the posterior, and gives their covariances there."""

from dataclasses import replace

import numpy as np

from noctule.dsp.gauss_newton import NormalEquations, gauss_newton
from noctule.imaging.model import Sources, adjoint
from noctule.types import Floats

MOST_STEPS = 40
LEAST_GAIN = 0.01  # in log-posterior; it corresponds to a seventh of a standard deviation from the peak


def refined(sources: Sources) -> Sources:
    """Levenberg-Marquardt on the positions, with variances and noise brought up to date after each step."""
    if not len(sources):
        return sources.reweighted
    volume, least_gain = sources.measurement.volume, LEAST_GAIN * sources.reweighted.redundancy

    def linearise(at: Sources) -> NormalEquations:
        descent, information = slope_and_information(at.reweighted)
        # A coordinate that the gradient presses against a wall of the volume is held fixed.
        free = (np.where(descent.reshape(-1, 3) < 0, volume.min_m, volume.max_m) != at.positions).ravel()
        coupled = np.outer(free, free) | np.eye(len(free), dtype=bool)
        return NormalEquations(information * coupled, descent * free, least_gain=least_gain)

    def move(at: Sources, step: Floats) -> Sources:
        return replace(at.reweighted, positions=np.clip(at.positions + step.reshape(-1, 3), volume.min_m, volume.max_m))

    return gauss_newton(sources, linearise, MOST_STEPS, move, lambda at, to: at.reweighted.cost - to.cost)[0].reweighted


def position_covariances(sources: Sources) -> Floats:
    """(N, 3, 3): each source's, with the other positions and all strengths unknown."""
    count, volume = len(sources), sources.measurement.volume
    # The volume bounds the error as a uniform prior would. Along an axis on which it has no extent, the error is zero.
    box = np.tile(12 / np.maximum(volume.max_m - volume.min_m, 1e-9) ** 2, count)
    descent, information = slope_and_information(sources)
    joint = np.linalg.inv(information / sources.redundancy + np.diag(box))
    # If a wall or an early stop kept the sources from the peak, the remaining step counts as error too.
    beyond = joint @ descent / sources.redundancy
    joint += np.outer(beyond, beyond)
    return np.asarray(np.einsum("ninj->nij", joint.reshape(count, 3, count, 3)))


def slope_and_information(sources: Sources) -> tuple[Floats, Floats]:
    """Minus the gradient (3N,) of the cost in the positions, and its Gauss-Newton Hessian (3N, 3N)."""
    measurement, green, strengths = sources.measurement, sources.green, sources.strengths
    distances = measurement.distances_m(sources.positions)
    outward = (sources.positions - measurement.microphones_m[:, None]) / distances[..., None]
    # The strength's phase absorbs any path change that all microphones share, so that part is taken out of the slopes.
    shared = np.einsum("mn,mni->ni", distances**-2, outward) / (distances**-2).sum(axis=0)[:, None]
    rates = -1j * measurement.wavenumbers[:, None, None, None] * (outward - shared) - outward / distances[..., None]
    slopes = (green[..., None] * rates).reshape(*green.shape[:2], -1)  # (F, M, 3N)
    noise = sources.noise[:, None, None]

    # The gradient by G has two terms: the misfit's, and the log-determinant's, S^-1 G Gamma = G covariance / noise.
    spread = green @ sources.strength_covariance
    pull = (sources.residual @ adjoint(strengths) - measurement.snapshots * spread) / noise
    descent = 2 * (slopes.conj() * pull.repeat(3, axis=2)).real.sum(axis=(0, 1))

    # Only the part of a slope that a change of the strengths cannot imitate carries information.
    distinct = slopes - spread @ (adjoint(green) @ slopes) / noise
    powers = (strengths.conj() @ strengths.mT).repeat(3, axis=1).repeat(3, axis=2)
    information = 2 * (adjoint(slopes) @ distinct * powers / noise).real.sum(axis=0)

    prior = (1 / measurement.position_variances(sources.positions)).repeat(3)
    return descent - prior * (sources.positions - measurement.centre_m).ravel(), information + np.diag(prior)
