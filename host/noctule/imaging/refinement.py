"""Moving all sources together to the nearest peak of the posterior, and the covariance there."""

from dataclasses import replace

import numpy as np

from noctule.dsp.gauss_newton import NormalEquations, gauss_newton
from noctule.imaging.model import Sources, adjoint
from noctule.types import Floats

MOST_STEPS = 40
LEAST_GAIN = 0.01  # in nats: a seventh of a standard deviation from the peak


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
    # The box bounds the error as a uniform prior would, and a flat one holds that coordinate.
    box = np.tile(12 / np.maximum(volume.max_m - volume.min_m, 1e-9) ** 2, count)
    descent, information = slope_and_information(sources)
    joint = np.linalg.inv(information / sources.redundancy + np.diag(box))
    beyond = joint @ descent / sources.redundancy  # to the peak, if a wall or an early end of the search kept it away
    joint += np.outer(beyond, beyond)
    return np.asarray(np.einsum("ninj->nij", joint.reshape(count, 3, count, 3)))


def slope_and_information(sources: Sources) -> tuple[Floats, Floats]:
    """Minus the gradient (3N,) of the cost in the positions, and its Gauss-Newton Hessian (3N, 3N)."""
    measurement, green, strengths = sources.measurement, sources.green, sources.strengths
    distances = measurement.distances_m(sources.positions)
    outward = (sources.positions - measurement.microphones_m[:, None]) / distances[..., None]
    # A phase that all microphones share changes nothing, and must not look like a change of strength.
    shared = np.einsum("mn,mni->ni", distances**-2, outward) / (distances**-2).sum(axis=0)[:, None]
    rates = -1j * measurement.wavenumbers[:, None, None, None] * (outward - shared) - outward / distances[..., None]
    slopes = (green[..., None] * rates).reshape(*green.shape[:2], -1)  # (F, M, 3N)
    noise = sources.noise[:, None, None]

    # The misfit pulls G towards the residual; the log-determinant pulls it by S^-1 G Gamma = G covariance / noise.
    spread = green @ sources.strength_covariance
    pull = (sources.residual @ adjoint(strengths) - measurement.snapshots * spread) / noise
    descent = 2 * (slopes.conj() * pull.repeat(3, axis=2)).real.sum(axis=(0, 1))

    # Only the part of a slope that a change of the strengths cannot imitate carries information.
    distinct = slopes - spread @ (adjoint(green) @ slopes) / noise
    powers = (strengths.conj() @ strengths.mT).repeat(3, axis=1).repeat(3, axis=2)
    information = 2 * (adjoint(slopes) @ distinct * powers / noise).real.sum(axis=0)

    prior = (1 / measurement.position_variances(sources.positions)).repeat(3)
    return descent - prior * (sources.positions - measurement.centre_m).ravel(), information + np.diag(prior)
