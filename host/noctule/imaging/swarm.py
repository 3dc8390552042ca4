"""Particle swarm optimisation in a box (the paper's equations 23 to 26)."""

from collections.abc import Callable

import numpy as np

from noctule.cage.array import Volume
from noctule.types import Floats

FIRST_INERTIA, LAST_INERTIA = 1.1, 0.1
ACCELERATION = 1.49  # towards a particle's own best place, and towards the swarm's
# The paper stops at a gain under 1e-6. We measure it over 20 iterations, so that one without gain does not stop it.
LEAST_GAIN, PATIENCE = 1e-6, 20
SETTLING_INERTIA = 0.5  # above it the swarm does not contract, so a lack of gain does not mean convergence


def swarm_minimum(
    fitness: Callable[[Floats], Floats], starts: Floats, volume: Volume, iterations: int, rng: np.random.Generator
) -> Floats:
    """The best place (3,) that particles from `starts` (P, 3) find. `fitness` maps places (P, 3) to values (P,)."""
    places, velocities = starts, np.zeros_like(starts)
    own_best, own_values = starts.copy(), fitness(starts)
    history = [own_values.min()]
    for inertia in np.linspace(FIRST_INERTIA, LAST_INERTIA, iterations):
        to_own, to_best = ACCELERATION * rng.random((2, *places.shape))
        best = own_best[own_values.argmin()]
        velocities = inertia * velocities + to_own * (own_best - places) + to_best * (best - places)
        moved = np.clip(places + velocities, volume.min_m, volume.max_m)
        places, velocities = moved, moved - places
        values = fitness(places)
        better = values < own_values
        own_best[better], own_values[better] = places[better], values[better]
        history.append(own_values.min())
        if inertia < SETTLING_INERTIA and history[max(-PATIENCE - 1, -len(history))] - history[-1] < LEAST_GAIN:
            break
    return np.asarray(own_best[own_values.argmin()])
