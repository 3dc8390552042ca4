"""How many sources there are: each must explain more than the best place in the volume would of noise alone."""

import math

import numpy as np
from scipy.special import betainc, gammaincc

from noctule.imaging.model import Measurement, Sources

# Chances that noise passes for a source. To report one where there is none is worse than to report one too many.
FALSE_FIRST_SOURCE, FALSE_FURTHER_SOURCE = 1e-5, 1e-2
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


def is_needed(fewer: Sources, more: Sources, cells: float) -> bool:
    """Whether the one source that `more` has beyond `fewer` is there."""
    measurement = more.measurement
    snapshots, microphones = more.independent_snapshots, len(measurement.microphones_m)
    floor = measurement.least_noise * measurement.snapshots * microphones
    left = np.minimum((more.unexplained + floor) / (fewer.unexplained + floor), 1.0)
    freedom = max(snapshots * (microphones - len(more)) - 1.5 * len(more) / len(left), 0.5)
    # At a fixed place, the share of noise that one more source leaves has a beta distribution. Fisher's method joins
    # the frequencies. The best of a smooth field in three dimensions then beats a level as often as the last line says.
    surprises = -np.log(np.maximum(betainc(freedom, snapshots, left), 1e-300))
    surprise = -math.log(max(gammaincc(len(left), surprises.sum()), 1e-300))
    chance = (cells * (1 + surprise) ** 1.5 + microphones) * math.exp(-surprise)
    return bool(chance < (FALSE_FURTHER_SOURCE if len(fewer) else FALSE_FIRST_SOURCE))
