"""Probability densities of errors. Student's allows for measurements that are sometimes much worse than stated."""

import math

import numpy as np

from noctule.types import Floats

# Degrees of freedom of Student's t distribution.
FREEDOM = 4.0  # one value in 20 is three scales off, and one in 2,000 ten
MOTION_FREEDOM = 16.0  # an animal may swerve more than expected, but it cannot leap


def log_normal(miss: Floats, sd: Floats) -> Floats:
    return np.asarray(-np.square(miss / sd) / 2 - np.log(math.sqrt(2 * math.pi) * sd))


def student(miss: Floats | float, scale: Floats | float) -> Floats:
    """The density of each miss, in the reciprocal of its unit."""
    return np.asarray(_peak(1, FREEDOM) / scale * (1 + np.square(miss / scale) / FREEDOM) ** (-(FREEDOM + 1) / 2))


def student_of_vectors(miss: Floats, spread: Floats) -> Floats:
    """The density of misses (..., N) whose scale is given by the matrices `spread` (..., N, N)."""
    count = miss.shape[-1]
    squared = (miss * np.linalg.solve(spread, miss[..., None])[..., 0]).sum(axis=-1)
    return np.asarray(
        _peak(count, MOTION_FREEDOM)
        / np.sqrt(np.linalg.det(spread))
        * (1 + squared / MOTION_FREEDOM) ** (-(MOTION_FREEDOM + count) / 2)
    )


def _peak(count: int, freedom: float) -> float:
    return float(math.gamma((freedom + count) / 2) / math.gamma(freedom / 2) / (freedom * math.pi) ** (count / 2))
