import numpy as np
import pytest

import noctule
from noctule.imaging.model import ArrayMeasurement, sources_at
from noctule.imaging.refinement import refined
from tests.imaging.study import (
    FREQUENCIES_HZ,
    MICROPHONES_M,
    SOURCES_M,
    SPEED_M_S,
    TOP_M,
    VOLUME,
    Errors,
    complex_normal,
    pressure_of,
    scattered,
)

EQUAL = np.ones(3)


@pytest.fixture
def rng():
    return np.random.default_rng(77)


@pytest.mark.parametrize(("snr_db", "most_mm", "most_db"), [(30, 2.5, 0.15), (10, 35, 1.5)])
def test_the_published_study(snr_db, most_mm, most_db, rng):
    errors, counts = [], []
    for hz in FREQUENCIES_HZ:
        image = noctule.bgg(pressure_of(SOURCES_M, EQUAL, hz, snr_db, rng), MICROPHONES_M, hz, VOLUME)
        errors.append(Errors.of(image.positions, image.strengths, SOURCES_M))
        counts.append(len(image.positions))
    assert 1e3 * np.mean([error.distances_m for error in errors]) < most_mm
    assert np.mean([error.levels_db for error in errors]) < most_db
    assert snr_db < 30 or np.mean(np.equal(counts, 3)) >= 0.95


def test_the_published_settings_find_the_sources_without_refinement(rng):
    image = noctule.bgg(pressure_of(SOURCES_M, EQUAL, 2000, 30, rng), MICROPHONES_M, 2000, VOLUME, preset="paper")
    errors = Errors.of(image.positions, image.strengths, SOURCES_M)
    assert len(image.positions) == 3
    assert errors.distances_m.max() < 0.005 and errors.levels_db.max() < 0.3


def test_exact_data_give_exact_sources_with_their_phases(rng):
    strengths = np.array([2j, -1.0, 0.3 + 0.4j]) * 1e-7
    image = noctule.bgg(pressure_of(SOURCES_M, strengths, 1200, np.inf, rng), MICROPHONES_M, 1200, VOLUME)
    assert image.positions == pytest.approx(SOURCES_M, abs=1e-5)
    assert image.strengths == pytest.approx(strengths, rel=1e-3)
    assert image.levels_db[1] == pytest.approx(20 * np.log10(1e-7 / (0.4 * np.pi) / 20e-6), abs=0.01)


@pytest.mark.parametrize(("microphones", "snapshots"), [(121, 1), (121, 50), (12, 1), (12, 300)])
def test_noise_alone_gives_no_source(microphones, snapshots, rng):
    places = rng.permutation(MICROPHONES_M)[:microphones]
    for hz in FREQUENCIES_HZ:
        image = noctule.bgg(complex_normal(rng, microphones, snapshots), places, hz, VOLUME)
        assert image.positions.shape == (0, 3) and image.covariances.shape == (0, 3, 3)


def test_silence_gives_no_source():
    assert noctule.bgg(np.zeros(121), MICROPHONES_M, 1000, VOLUME).strengths.shape == (0,)


@pytest.mark.parametrize("snapshots", [1, 20])
def test_the_covariances_match_the_scatter(snapshots, rng):
    squares = []
    for _ in range(25):
        pressure = pressure_of(SOURCES_M, np.exp(2j * np.pi * rng.random((3, snapshots))), 1100, 20, rng)
        image = noctule.bgg(pressure, MICROPHONES_M, 1100, VOLUME)
        for true_m, index in zip(
            SOURCES_M, Errors.of(image.positions, image.strengths, SOURCES_M).nearest, strict=True
        ):
            miss_m = image.positions[index] - true_m
            squares.append(miss_m @ np.linalg.solve(image.covariances[index], miss_m))
    assert np.mean(squares) == pytest.approx(3, rel=0.3)


def test_many_snapshots_lift_sources_out_of_the_noise_and_give_their_rms(rng):
    strengths = complex_normal(rng, 3, 400) * [[1.0], [0.8], [0.6]]
    image = noctule.bgg(pressure_of(SOURCES_M, strengths, 1800, -12, rng), MICROPHONES_M, 1800, VOLUME)
    errors = Errors.of(image.positions, image.strengths, SOURCES_M, np.sqrt(np.mean(np.abs(strengths) ** 2, axis=1)))
    assert len(image.positions) == 3
    assert errors.distances_m.max() < 0.02 and errors.levels_db.max() < 0.7


def test_errors_of_the_microphones_do_not_become_sources_however_many_the_snapshots(rng):
    gains = 1 + 0.25 * complex_normal(rng, 121, 1)
    pressure = gains * pressure_of(SOURCES_M, complex_normal(rng, 3, 500), 1800, 30, rng)
    assert len(noctule.bgg(pressure, MICROPHONES_M, 1800, VOLUME).positions) == 3


def test_with_few_microphones_the_sources_do_not_hide_each_other(rng):
    places = MICROPHONES_M[::5]
    image = noctule.bgg(pressure_of(SOURCES_M, EQUAL, 1500, 30, rng, places), places, 1500, VOLUME)
    assert len(image.positions) == 3
    assert Errors.of(image.positions, image.strengths, SOURCES_M).distances_m.max() < 0.01


def test_the_search_reaches_the_best_fit_where_two_sources_can_imitate_three(rng):
    wavenumbers, box = np.array([2 * np.pi * 400 / SPEED_M_S]), noctule.Volume(*np.array(VOLUME))
    for _ in range(40):
        pressure = pressure_of(SOURCES_M, EQUAL, 400, 28, rng)
        from_truth = refined(
            sources_at(ArrayMeasurement(pressure[None, :, None], 1, MICROPHONES_M, wavenumbers, box), SOURCES_M)
        )
        assert noctule.bgg(pressure, MICROPHONES_M, 400, VOLUME).noise_variance < 1.005 * from_truth.noise[0]


def test_one_faulty_microphone_is_no_source(rng):
    pressure = pressure_of(SOURCES_M, EQUAL, 1500, 30, rng)
    pressure[20] *= -2
    image = noctule.bgg(pressure, MICROPHONES_M, 1500, VOLUME)
    assert len(image.positions) == 3
    assert Errors.of(image.positions, image.strengths, SOURCES_M).distances_m.max() < 0.005


@pytest.mark.parametrize("outside_m", [(0.56, 0.1, 0.2), (0.1, -0.7, 0.3), (0.0, 0.2, -0.1)])
def test_a_source_outside_the_volume_makes_none_inside(outside_m, rng):
    pressure = pressure_of(np.array([SOURCES_M[2], outside_m]), np.ones(2), 1000, 30, rng)
    assert noctule.bgg(pressure, MICROPHONES_M, 1000, VOLUME).positions == pytest.approx(SOURCES_M[2:], abs=0.005)


def test_a_source_on_the_floor_is_kept(rng):
    floor = np.array([[0.1, 0.1, 0.0]])
    for _ in range(10):
        image = noctule.bgg(pressure_of(floor, np.ones(1), 1000, 20, rng), MICROPHONES_M, 1000, VOLUME)
        assert image.positions == pytest.approx(floor, abs=0.015)


def test_eight_sources_and_the_limit_on_their_number(rng):
    places = scattered(8, rng)
    pressure = pressure_of(places, np.exp(2j * np.pi * rng.random(8)), 2500, 30, rng)
    image = noctule.bgg(pressure, MICROPHONES_M, 2500, VOLUME, max_sources=12)
    assert len(image.positions) == 8
    assert Errors.of(image.positions, image.strengths, places).distances_m.max() < 0.005
    assert len(noctule.bgg(pressure, MICROPHONES_M, 2500, VOLUME, max_sources=2).positions) == 2


def test_a_band_sums_the_evidence_of_its_frequencies(rng):
    frequencies = np.linspace(1000, 3000, 20)
    pressure = [pressure_of(SOURCES_M, np.exp(2j * np.pi * rng.random(3)), hz, -3, rng) for hz in frequencies]
    image = noctule.bgg(pressure, MICROPHONES_M, frequencies, VOLUME)
    errors = Errors.of(image.positions, image.strengths, SOURCES_M, np.sqrt(20))
    assert len(image.positions) == 3
    assert errors.distances_m.max() < 0.015 and errors.levels_db.max() < 1


def test_a_seed_repeats_exactly_and_leaves_the_input_alone(rng):
    pressure = pressure_of(SOURCES_M, EQUAL, 800, 10, rng)
    kept = pressure.copy()
    one, two = (noctule.bgg(pressure, MICROPHONES_M, 800, VOLUME, seed=5) for _ in range(2))
    assert np.array_equal(one.positions, two.positions) and np.array_equal(one.strengths, two.strengths)
    assert np.array_equal(pressure, kept)


def test_a_flat_volume_holds_the_sources_in_its_plane(rng):
    places = SOURCES_M * [1, 1, 0] + [0, 0, 0.2]
    pressure = pressure_of(places, EQUAL, 1500, 30, rng)
    image = noctule.bgg(pressure, MICROPHONES_M, 1500, ((0.5, 0.5, 0.2), (-0.5, -0.5, 0.2)))
    assert Errors.of(image.positions, image.strengths, places).distances_m.max() < 0.002


def test_a_flat_array_needs_the_volume_to_pick_the_side(rng):
    pressure = pressure_of(SOURCES_M, EQUAL, 2000, 30, rng, TOP_M)
    assert len(noctule.bgg(pressure, TOP_M, 2000, VOLUME).positions) == 3
    with pytest.raises(noctule.InputError, match="either side"):
        noctule.bgg(pressure, TOP_M, 2000, ((-0.5, -0.5, 0), (0.5, 0.5, 1)))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"pressure": np.ones(120)}, r"shape is \(120,\)"),
        ({"pressure": np.ones((5, 121))}, r"shape is \(5, 121\)"),
        ({"pressure": np.full(121, np.nan)}, "not finite"),
        ({"microphones": MICROPHONES_M.T}, r"shape is \(3, 121\)"),
        ({"pressure": np.ones(3), "microphones": MICROPHONES_M[:3]}, "there are 3"),
        ({"frequency_hz": 0}, "not a positive"),
        ({"frequency_hz": 5e5}, "the limit is"),
        ({"volume": ((0, 0, 0), (0, 0, 0))}, "two different corners"),
        ({"max_sources": 0}, "1 to 32"),
        ({"preset": "best"}, "default or paper"),
    ],
)
def test_bad_input_names_its_cause(change, cause):
    good = {"pressure": np.ones(121), "microphones": MICROPHONES_M, "frequency_hz": 1000, "volume": VOLUME}
    with pytest.raises(noctule.InputError, match=cause):
        noctule.bgg(**good | change)
