"""The model and its solution, on arrivals worked out here."""

from dataclasses import replace

import numpy as np
import pytest

from noctule import simulation as sim
from noctule.association import candidates
from noctule.cage.clusters import clusters_of
from noctule.position import model
from noctule.position.solve import solve

CLUSTERS = clusters_of(sim.PRESETS["cage"].array)
CENTRES_M, OFFSETS_M = (np.array([getattr(each, name) for each in CLUSTERS]) for name in ("centre_m", "offsets_m"))
PLACE_M, VELOCITY_M_S, COUPLING_S = np.array([2.2, 3.1, 1.7]), np.array([3.0, -2.5, 0.4]), -0.02


def observed(survey_m=0.0):
    """A bat whose sweep is timed where it was 20 ms before, which is 8 cm away."""
    ranges_m = np.linalg.norm(PLACE_M - CENTRES_M, axis=1)
    recession_m_s = (PLACE_M - CENTRES_M) @ VELOCITY_M_S / ranges_m
    paths_m = np.linalg.norm(PLACE_M - CENTRES_M[:, None] - OFFSETS_M, axis=2) - ranges_m[:, None]
    each = np.ones(len(CLUSTERS))
    places = CENTRES_M, OFFSETS_M, np.ones(paths_m.shape, bool), survey_m * each, 0 * each
    times = (
        ranges_m + paths_m.mean(axis=1) + recession_m_s * COUPLING_S,
        1e-4 * each,
        COUPLING_S * each,
        recession_m_s,
        0.01 * each,
    )
    return model.Observations(343.0, 1.0, *places, *times, paths_m, np.full(paths_m.shape, 3e-5), 0 * each)


def test_the_doppler_shift_is_undone():
    solution = solve(observed(), PLACE_M + 0.2, 0.0)
    assert solution.position_m == pytest.approx(PLACE_M, abs=2e-4)
    assert solution.state[model.VELOCITY] == pytest.approx(VELOCITY_M_S, abs=0.02)
    assert solution.time_s == pytest.approx(1.0, abs=2e-6)


@pytest.mark.parametrize("survey_m", [0.0, 0.01])
def test_the_covariance_is_the_scatter(survey_m):
    seen, random, distances = observed(survey_m), np.random.default_rng(3), []
    colour = np.linalg.inv(model.whitener(seen, solve(seen, PLACE_M, 0.0).state))
    for _ in range(150):
        errors = (colour @ random.normal(size=(*colour.shape[:2], 1)))[..., 0] + model.measured(seen)
        paths_m = errors[:, 2:] - errors[:, 2:].mean(axis=1, keepdims=True)
        solution = solve(replace(seen, path_m=errors[:, 0], recession_m_s=errors[:, 1], paths_m=paths_m), PLACE_M, 0.0)
        miss_m = solution.position_m - PLACE_M
        distances.append(miss_m @ np.linalg.solve(solution.covariance[:3, :3], miss_m))
    assert np.mean(distances) == pytest.approx(3, rel=0.25)


def in_wind(wind_m_s):
    """A still bat, each of whose wavefronts is a sphere that drifts with the air."""
    microphones_m, flight_s = CENTRES_M[:, None] + OFFSETS_M, np.zeros(OFFSETS_M.shape[:2])
    for _ in range(6):
        flight_s = np.linalg.norm(PLACE_M + flight_s[..., None] * wind_m_s - microphones_m, axis=2) / 343.0
    path_m = 343.0 * flight_s.mean(axis=1)
    return replace(observed(), path_m=path_m, paths_m=343.0 * flight_s - path_m[:, None], recession_m_s=0 * path_m)


def test_a_stated_wind_is_undone():
    wind_m_s = np.array([3.0, -2.0, 0.0])
    assert np.linalg.norm(solve(in_wind(wind_m_s), PLACE_M, 0.0).position_m - PLACE_M) > 0.01
    stated = replace(in_wind(wind_m_s), wind_m_s=wind_m_s)
    assert solve(stated, PLACE_M + 0.1, 0.0).position_m == pytest.approx(PLACE_M, abs=1e-3)


def test_the_winds_part_of_the_covariance_is_the_scatter_that_an_unknown_wind_causes():
    def solved(wind_m_s):
        return solve(replace(in_wind(wind_m_s), wind_sd_m_s=0.5), PLACE_M, 0.0)

    misses_m = np.array([solved(wind_m_s).position_m - PLACE_M for wind_m_s in 0.5 * np.eye(3)])
    stated_m2 = solved(np.zeros(3)).wind_covariance_m2
    assert stated_m2[:2, :2] == pytest.approx((misses_m.T @ misses_m)[:2, :2], abs=0.15 * stated_m2.max())
    assert not solve(observed(), PLACE_M, 0.0).wind_covariance_m2.any()


def test_candidates_hold_the_source():
    ranges_m = np.linalg.norm(PLACE_M - CENTRES_M, axis=1)
    lags_m = np.column_stack([ranges_m[1:] - ranges_m[0] + 0.7, ranges_m[1:] - ranges_m[0]])
    table = candidates.PeakTable(CENTRES_M[0], CENTRES_M[1:], lags_m, np.zeros((3, 2)))
    on_ray_m = candidates.along_ray(table, (PLACE_M - CENTRES_M[0]) / ranges_m[0])
    scores, picks = table.assign(on_ray_m, np.full((len(on_ray_m), 3), 0.01))
    assert on_ray_m[scores.argmax()] == pytest.approx(PLACE_M)
    assert picks[scores.argmax()].tolist() == [1, 1, 1]
    assert np.linalg.norm(candidates.from_triples(table) - PLACE_M, axis=1).min() < 1e-6
