"""Moving all sources together to the nearest peak of the posterior, and the covariance there."""

from dataclasses import replace

import numpy as np

from noctule.imaging.model import Sources, adjoint
from noctule.types import Floats

MOST_STEPS = 40
LEAST_GAIN = 0.01  # in nats: a seventh of a standard deviation from the peak
FIRST_DAMPING, MOST_DAMPING = 1e-3, 1e4


def refined(sources: Sources) -> Sources:
    """Levenberg-Marquardt on the positions, with variances and noise brought up to date after each step."""
    volume, damping = sources.measurement.volume, FIRST_DAMPING
    sources = sources.reweighed()
    least_gain = LEAST_GAIN * sources.redundancy
    for _ in range(MOST_STEPS if len(sources) else 0):
        descent, information = slope_and_information(sources)
        pressed = np.where(descent.reshape(-1, 3) < 0, volume.min_m, volume.max_m) == sources.positions
        free = ~pressed.ravel()
        descent, information = descent * free, information * (np.outer(free, free) | np.eye(len(free), dtype=bool))
        while True:
            step = np.linalg.solve(information + damping * np.diag(information.diagonal()), descent)
            positions = np.clip(sources.positions + step.reshape(-1, 3), volume.min_m, volume.max_m)
            moved = replace(sources, positions=positions)
            if moved.cost <= sources.cost:
                break
            damping *= 8
            if damping > MOST_DAMPING:
                return sources
        gain, damping, sources = sources.cost - moved.cost, damping / 5, moved.reweighed()
        if gain < least_gain:
            break
    return sources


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
