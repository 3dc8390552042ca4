from itertools import pairwise

import numpy as np
import pytest

from noctule.dsp.gauss_newton import NormalEquations, gauss_newton
from noctule.types import Floats

START = np.array([-1.2, 1.0])


def residuals(point: Floats) -> Floats:
    """Of Rosenbrock's function, whose minimum is at (1, 1)."""
    return np.array([10 * (point[1] - point[0] ** 2), 1 - point[0]])


def linearise(point: Floats, least_gain: float = 0.0) -> NormalEquations:
    jacobian = np.array([[-20 * point[0], 10.0], [-1.0, 0.0]])
    return NormalEquations(jacobian.T @ jacobian, -jacobian.T @ residuals(point), least_gain=least_gain)


def gain(before: Floats, after: Floats) -> float:
    return float(residuals(before) @ residuals(before) - residuals(after) @ residuals(after)) / 2


def test_it_finds_the_minimum_and_the_information_there() -> None:
    point, equations = gauss_newton(START, linearise, 3)
    assert point == pytest.approx([1, 1])
    assert equations.information == pytest.approx(np.array([[401, -200], [-200, 100]]))


@pytest.mark.parametrize("damped", [False, True])
def test_it_stops_when_converged_and_only_undamped_steps_raise_the_cost(damped: bool) -> None:
    path = []

    def recorded(point: Floats) -> NormalEquations:
        path.append(point)
        return linearise(point, least_gain=1e-14)

    point, _ = gauss_newton(START, recorded, 100, gain=gain if damped else None)
    assert point == pytest.approx([1, 1])
    assert len(path) < 50
    assert all(gain(*pair) >= 0 for pair in pairwise(path)) == damped


@pytest.mark.parametrize("gained", [-1.0, np.nan])
def test_it_stays_where_no_step_lowers_the_cost(gained: float) -> None:
    assert gauss_newton(START, linearise, 10, gain=lambda *_: gained)[0] is START


def test_a_batch_of_fits_keeps_to_its_constraint() -> None:
    squares = np.array([[4.0], [9.0], [100.0]])
    roots, _ = gauss_newton(
        np.ones((3, 1)),
        lambda root: NormalEquations(4 * root[..., None] ** 2, 2 * root * (squares - root**2)),
        8,
        lambda root, step: np.minimum(root + step, 5.0),
    )
    assert roots.ravel() == pytest.approx([2, 3, 5])
