"""How many sources there are: each must explain more than the best place in the volume would of noise alone."""

import math

import numpy as np
from scipy.special import betainc, gammaincc

from noctule.imaging.model import Measurement, Sources, adjoint, energy
from noctule.types import Floats, Integers

# Chances that noise passes for a source. To report one where there is none is worse than to report one too many.
FALSE_FIRST_SOURCE, FALSE_FURTHER_SOURCE = 1e-5, 3e-3
TWIN_COHERENCE = 0.8  # sources that the microphones hear so alike may be one source and its blur
FEWEST_HEARERS = 3.0  # microphones, weighted by what they hear of a source; in a small array, an eighth of them
SAMPLED_POINTS = 64  # resolution changes slowly over the volume


def resolution_cells(measurement: Measurement, rng: np.random.Generator) -> float:
    """How many places in the volume the microphones tell apart, at the highest frequency."""
    volume = measurement.volume
    points = rng.uniform(volume.min_m, volume.max_m, (SAMPLED_POINTS, 3))
    distances = measurement.distances_m(points).T[..., None]
    weights = distances**-2 / (distances**-2).sum(axis=1, keepdims=True)
    outward = (points[:, None] - measurement.microphones_m) / distances
    slopes = outward * (-1j * measurement.wavenumbers.max() - 1 / distances) * (volume.max_m - volume.min_m)
    slopes -= (weights * slopes).sum(axis=1, keepdims=True)
    # How fast the unit steering vector turns along each principal axis, in radians a side of the volume.
    turning = np.sqrt(np.abs(np.linalg.eigvalsh(((weights * slopes).conj().mT @ slopes).real)))
    return float(np.prod(1 + turning / math.sqrt(math.pi), axis=1).mean())


def is_needed(fewer: Sources, more: Sources, index: int, cells: float) -> bool:
    """Whether source `index` of `more` is there; `fewer` is the best fit without it."""
    measurement = more.measurement
    gained = (fewer.unexplained - more.unexplained).sum()
    if measurement.blur and gained < measurement.blur * energy(measurement.pressure).sum() and _has_twins(more):
        return False
    snapshots, microphones = more.independent_snapshots, len(measurement.microphones_m)
    floor = measurement.least_noise * measurement.snapshots * microphones
    left = np.minimum((more.unexplained + floor) / (fewer.unexplained + floor), 1.0)
    # Microphones err in proportion to what they hear, so the noise that counts is that of those near the source.
    noise = energy(more.residual).sum(axis=0) + 1e-100
    local = max(float(_shares(more)[:, index] @ noise / noise.mean()), 1.0)
    left = 1 / (1 + (1 / left - 1) / local)
    freedom = max(snapshots * (microphones - len(more)) - 1.5 * len(more) / len(left), 0.5)
    # At a fixed place, the share of noise that one more source leaves has a beta distribution. Fisher's method joins
    # the frequencies. The best of a smooth field in three dimensions then beats a level as often as the last line says.
    surprises = -np.log(np.maximum(betainc(freedom, snapshots, left), 1e-300))
    surprise = -math.log(max(gammaincc(len(left), surprises.sum()), 1e-300))
    chance = (cells * (1 + surprise) ** 1.5 + microphones) * math.exp(-surprise)
    # Sound from outside the volume ends up on its walls, so a source there must meet the stricter test too.
    on_wall = measurement.on_wall(more.positions)[index]
    return bool(chance < (FALSE_FURTHER_SOURCE if len(fewer) and not on_wall else FALSE_FIRST_SOURCE))


def faulty_microphones(sources: Sources) -> Integers:
    """Those that hear a source almost alone: it is more likely their own fault than a sound."""
    shares = _shares(sources)
    lonely = 1 / energy(shares.T) < min(FEWEST_HEARERS, len(shares) / 8)
    return np.asarray(shares.argmax(axis=0)[lonely])


def _shares(sources: Sources) -> Floats:
    """(M, N): each microphone's share of each source's power."""
    powers = sources.measurement.distances_m(sources.positions) ** -2
    return np.asarray(powers / powers.sum(axis=0))


def _has_twins(sources: Sources) -> bool:
    heard = adjoint(sources.green)
    units = heard / np.sqrt(energy(heard))[..., None]
    return bool(np.triu((np.abs(units @ adjoint(units)) ** 2).mean(axis=0), 1).max() > TWIN_COHERENCE)
