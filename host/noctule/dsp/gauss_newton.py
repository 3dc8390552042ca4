"""Gauss-Newton iteration for the small fits that run on every call, where `scipy.optimize` has too much overhead."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from noctule.types import Floats

FIRST_DAMPING, MOST_DAMPING = 1e-3, 1e4  # as shares of the information's diagonal


@dataclass(eq=False)
class NormalEquations:
    """A fit linearised at one state. Leading axes hold independent fits, which need a fixed number of steps."""

    information: Floats  # (..., N, N) the Gauss-Newton Hessian of the cost
    descent: Floats  # (..., N) minus the gradient of the cost
    least_gain: float = field(default=0.0, kw_only=True)  # a step that lowers the cost by less ends the iteration

    def step(self, damping: float = 0.0) -> Floats:
        matrix = self.information + damping * np.diag(self.information.diagonal()) if damping else self.information
        return np.linalg.solve(matrix, self.descent[..., None])[..., 0]


State = TypeVar("State")
Equations = TypeVar("Equations", bound=NormalEquations)


def gauss_newton(
    state: State,
    linearise: Callable[[State], Equations],
    most_steps: int,
    move: Callable[[State, Floats], State] = operator.add,
    gain: Callable[[State, State], float] | None = None,
) -> tuple[State, Equations]:
    """Minimise a cost from `state` in one or more steps. Returns the final state and the last linearisation.

    `move` applies a step, and may shorten it or constrain the result. If `gain` measures the fall in cost from one
    state to the next, each step is damped until the cost does not rise (Levenberg-Marquardt).
    """
    damping = FIRST_DAMPING
    for _ in range(most_steps):
        equations = linearise(state)
        if gain is None:
            step = equations.step()
            if equations.least_gain and step @ equations.descent / 2 < equations.least_gain:
                break
            state = move(state, step)
        else:
            while not (gained := gain(state, moved := move(state, equations.step(damping)))) >= 0:  # or is NaN
                if (damping := damping * 8) > MOST_DAMPING:
                    return state, equations
            state, damping = moved, damping / 5
            if gained < equations.least_gain:
                break
    return state, equations
