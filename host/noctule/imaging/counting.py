"""The test of a source's significance: it must explain more than the best position would explain of pure noise."""

import math

import numpy as np
from scipy.special import betainc, gammaincc

from noctule.imaging.model import ArrayMeasurement, Sources, adjoint, energy
from noctule.types import Floats, Integers

# False-alarm probabilities. The first is stricter, since a source in pure noise misleads more than one too many.
FALSE_FIRST_SOURCE, FALSE_FURTHER_SOURCE = 1e-5, 3e-3
SPLIT_COHERENCE = 0.8  # two sources whose steering vectors are this coherent may be one source and its blur
FEWEST_MICROPHONES = 3.0  # the effective number that must hear a source; an eighth of all, in a small array
SAMPLED_POINTS = 64  # few are enough, because the resolution changes slowly over the volume


def resolution_cells(measurement: ArrayMeasurement, rng: np.random.Generator) -> float:
    """How many places in the volume the microphones tell apart, at the highest frequency."""
    volume = measurement.volume
    points = rng.uniform(volume.min_m, volume.max_m, (SAMPLED_POINTS, 3))
    distances = measurement.distances_m(points).T[..., None]
    weights = distances**-2 / (distances**-2).sum(axis=1, keepdims=True)
    outward = (points[:, None] - measurement.microphones_m) / distances
    slopes = outward * (-1j * measurement.wavenumbers.max() - 1 / distances) * (volume.max_m - volume.min_m)
    slopes -= (weights * slopes).sum(axis=1, keepdims=True)
    # How fast the unit steering vector turns along each principal axis, in radians per side of the volume.
    turning = np.sqrt(np.abs(np.linalg.eigvalsh(((weights * slopes).conj().mT @ slopes).real)))
    return float(np.prod(1 + turning / math.sqrt(math.pi), axis=1).mean())


def is_significant(fewer: Sources, more: Sources, index: int, cells: float) -> bool:
    """Whether source `index` of `more` is significant. `fewer` is the best fit without it."""
    measurement = more.measurement
    gained = (fewer.unexplained - more.unexplained).sum()
    if measurement.blur and gained < measurement.blur * energy(measurement.pressure).sum() and _is_split(more):
        return False
    snapshots, microphones = more.independent_snapshots, len(measurement.microphones_m)
    floor = measurement.least_noise * measurement.snapshots * microphones
    left = np.minimum((more.unexplained + floor) / (fewer.unexplained + floor), 1.0)
    # A microphone's error grows with its signal, so the source is tested against the noise at the microphones near it.
    noise = energy(more.residual).sum(axis=0) + 1e-100
    local = max(float(_shares(more)[:, index] @ noise / noise.mean()), 1.0)
    left = 1 / (1 + (1 / left - 1) / local)
    freedom = max(snapshots * (microphones - len(more)) - 1.5 * len(more) / len(left), 0.5)
    # At a fixed position, the share of pure noise that one more source leaves is beta distributed. Fisher's method
    # combines the frequencies' p-values. `chance` then allows for the search over a smooth field in three dimensions.
    log_p = np.log(np.maximum(betainc(freedom, snapshots, left), 1e-300))
    joint_log_p = math.log(max(gammaincc(len(left), -log_p.sum()), 1e-300))
    chance = (cells * (1 - joint_log_p) ** 1.5 + microphones) * math.exp(joint_log_p)
    # Sound from outside the volume ends up on its walls, so a source there must meet the stricter test too.
    on_wall = measurement.on_wall(more.positions)[index]
    return bool(chance < (FALSE_FURTHER_SOURCE if len(fewer) and not on_wall else FALSE_FIRST_SOURCE))


def faulty_microphones(sources: Sources) -> Integers:
    """The microphones that hear a source almost alone. Such a source is more likely a fault than a sound."""
    shares = _shares(sources)
    heard_by_few = 1 / energy(shares.T) < min(FEWEST_MICROPHONES, len(shares) / 8)
    return np.asarray(shares.argmax(axis=0)[heard_by_few])


def _shares(sources: Sources) -> Floats:
    """(M, N): each microphone's share of each source's power."""
    powers = sources.measurement.distances_m(sources.positions) ** -2
    return np.asarray(powers / powers.sum(axis=0))


def _is_split(sources: Sources) -> bool:
    steering = adjoint(sources.green)
    units = steering / np.sqrt(energy(steering))[..., None]
    return bool(np.triu((np.abs(units @ adjoint(units)) ** 2).mean(axis=0), 1).max() > SPLIT_COHERENCE)
