from dataclasses import replace

import numpy as np
import pytest

from noctule import Volume
from noctule.imaging.model import ArrayMeasurement, Fitness, fixed_point_variance, sources_at
from noctule.imaging.refinement import slope_and_information
from noctule.imaging.swarm import swarm_minimum
from tests.imaging import study

BOX = Volume(*np.array(study.VOLUME))


def state(snapshots, frequencies_hz=(900.0, 2100.0)):
    rng = np.random.default_rng(snapshots)
    strengths = study.complex_normal(rng, 3, snapshots)
    pressure = np.array([study.pressure_of(study.SOURCES_M, strengths, hz, 10, rng) for hz in frequencies_hz])
    wavenumbers = 2 * np.pi * np.array(frequencies_hz) / study.SPEED_M_S
    measurement = ArrayMeasurement(pressure, snapshots, study.MICROPHONES_M, wavenumbers, BOX)
    return sources_at(measurement, study.SOURCES_M + rng.normal(0, 0.01, (3, 3)))


def plain_cost(pressure, green, variances, noise):
    """Equation 20 as printed, with the full covariance matrix, less its value for no source."""
    covariance = noise * np.eye(len(green)) + (green * variances) @ green.conj().T
    misfit = np.trace(pressure.conj().T @ np.linalg.solve(covariance, pressure)).real
    return misfit + pressure.shape[1] * np.linalg.slogdet(covariance / noise)[1]


@pytest.mark.parametrize("snapshots", [1, 4])
@pytest.mark.parametrize("index", [1, 3])
def test_the_fast_fitness_is_the_plain_matrix_form(snapshots, index):
    sources = state(snapshots)
    measurement, fitness = sources.measurement, Fitness(sources, index)
    points = np.vstack([study.SOURCES_M, np.random.default_rng(0).uniform(BOX.min_m, BOX.max_m, (6, 3))])
    for point, fast in zip(points, fitness(points), strict=True):
        plain = np.sum((point - measurement.centre_m) ** 2) / (2 * fitness.position_variance)
        parts = zip(sources.residual_for(index), measurement.green(point[None]), sources.noise, strict=True)
        for residual, green, noise in parts:
            heard = np.mean(np.abs(green.conj().T @ residual) ** 2)
            variance = fixed_point_variance(heard, np.linalg.norm(green) ** 2, noise)
            plain += plain_cost(residual, green, variance, noise) - np.linalg.norm(residual) ** 2 / noise
        assert fast == pytest.approx(plain, rel=1e-4, abs=1e-3)


@pytest.mark.parametrize("snapshots", [1, 4])
def test_the_joint_cost_is_the_plain_matrix_form(snapshots):
    sources = state(snapshots)
    measurement = sources.measurement
    plain = sum(map(plain_cost, measurement.pressure, sources.green, sources.variances, sources.noise))
    squares = ((sources.positions - measurement.centre_m) ** 2).sum(axis=1)
    assert sources.cost == pytest.approx(
        plain + (squares / measurement.position_variances(sources.positions)).sum() / 2
    )


def test_the_published_update_leaves_the_fixed_point_variance_unchanged():
    sources = state(1, (900.0,))
    green, residual, noise = sources.green[0, :, 0], sources.residual_for(0)[0, :, 0], sources.noise[0]
    variance = fixed_point_variance(abs(green.conj() @ residual) ** 2, np.linalg.norm(green) ** 2, noise)
    solved = np.linalg.solve(noise * np.eye(len(green)) + variance * np.outer(green, green.conj()), green)
    assert abs(solved.conj() @ residual) ** 2 / (green.conj() @ solved).real == pytest.approx(1)


def test_the_slope_is_the_derivative_of_the_cost():
    sources = state(4)
    steps = 1e-6 * np.eye(9).reshape(9, 3, 3)
    costs = np.array(
        [[replace(sources, positions=sources.positions + s * step).cost for step in steps] for s in (-1, 1)]
    )
    assert slope_and_information(sources)[0] == pytest.approx((costs[0] - costs[1]) / 2e-6, rel=1e-4, abs=0.1)


def test_the_swarm_finds_the_lowest_of_many_dips():
    def dips(points):
        offsets = points - [0.31, -0.2, 0.07]
        return (3 * offsets**2 - 0.1 * np.cos(40 * offsets)).sum(axis=1)

    rng = np.random.default_rng(0)
    best = swarm_minimum(dips, rng.uniform(BOX.min_m, BOX.max_m, (200, 3)), BOX, 200, rng)
    assert best == pytest.approx([0.31, -0.2, 0.07], abs=1e-3)
