"""Type names that all stages share."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# Precision is each function's own choice, so these say only what kind of number an array holds.
Floats: TypeAlias = NDArray[Any]
Complexes: TypeAlias = NDArray[Any]
Integers: TypeAlias = NDArray[Any]
Booleans: TypeAlias = NDArray[np.bool_]

Progress: TypeAlias = Callable[[float], None]
"""A callback that receives the share of a job that is done, from 0 to 1."""


def no_progress(_share: float) -> None:
    """The default `Progress`, which does nothing."""


def part_of(progress: Progress, index: int, count: int) -> Progress:
    """The `Progress` for step `index` of a job that has `count` equal steps."""
    return lambda share: progress((index + share) / count)
