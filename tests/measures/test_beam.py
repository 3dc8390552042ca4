import numpy as np
import pytest
from scipy.special import j1

from noctule.measures.beam import fit_beam

SPEED = 343.0
LEVEL_DB = 110.0
PINNED_SD_DB = 2.5
FREQUENCIES = np.geomspace(80e3, 32e3, 8)
AROUND = np.array([[6.5, 4.3, 0.8], [0.5, 4.3, 2.0], [0.5, 0.5, 0.8], [6.5, 0.5, 2.0]])
ONE_SIDE = np.array([[0.5, 1.6, 1.0], [0.5, 2.4, 1.7], [0.5, 3.2, 1.0]])


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def piston_db(cosine, radius_m=0.0035):
    across = 2 * np.pi * FREQUENCIES / SPEED * radius_m * np.sqrt(1.000001 - np.clip(cosine, 0, 1) ** 2)
    return 10 * np.log10((2 * j1(across) / across) ** 2 * 10 ** (-0.8 * (1 - cosine)) + 10**-2.7)


def bell_db(cosine):
    """No piston: a bell that halves 38 degrees off the axis at 50 kHz, over a sloping floor."""
    widths = np.arccos(cosine) * FREQUENCIES / (np.radians(38) * 50e3)
    return 10 * np.log10(10 ** (-0.6 * widths**2) + 10 ** (-2.2 - 0.4 * (1 - cosine)))


def skirted_db(cosine):
    """A sharp tip with heavy skirts and no fall besides."""
    return 20 * np.log10(0.02 + 0.98 * (1 + 3 * (1 - cosine) * (FREQUENCIES / 50e3) ** 2) ** -1.7)


def lap(nodes, beam_db):
    """Errors and stated errors of the levels along one lap of a cage."""
    rng, errors, stated = np.random.default_rng(5), [], []
    for turn in np.linspace(0, 2 * np.pi, 150):
        position = np.array([3.5 + 1.8 * np.cos(turn), 2.4 + 1.1 * np.sin(turn), 1.5 + 0.4 * np.sin(3 * turn)])
        heading = unit(np.array([-1.8 * np.sin(turn), 1.1 * np.cos(turn), 0]))
        aim, directions = unit(heading + rng.normal(0, 0.2, 3)), unit(nodes - position)
        levels = LEVEL_DB + beam_db((directions @ aim)[:, None]) + rng.normal(0, 1, (len(nodes), 8))
        beam = fit_beam(levels, np.ones_like(levels), directions, FREQUENCIES, heading, SPEED)
        errors.append(abs(beam.on_axis_db.mean() - LEVEL_DB))
        stated.append(beam.level_sd_db)
    return np.array(errors), np.array(stated)


@pytest.mark.parametrize("beam_db", [piston_db, bell_db])
def test_four_nodes_around_a_cage_give_most_calls_a_level(beam_db):
    errors, stated = lap(AROUND, beam_db)
    assert np.median(np.where(stated < PINNED_SD_DB, errors, np.inf)) < 1.2
    assert np.mean(errors < 2 * stated) > 0.9


@pytest.mark.parametrize("beam_db", [piston_db, bell_db, skirted_db])
def test_nodes_on_one_side_give_a_right_level_or_none(beam_db):
    errors, stated = lap(ONE_SIDE, beam_db)
    assert np.mean(stated < PINNED_SD_DB) < 0.5
    assert np.mean((stated < PINNED_SD_DB) & (errors > 5)) < 0.02


def test_heavy_skirts_are_not_taken_for_a_wide_and_quiet_beam():
    errors, stated = lap(AROUND, skirted_db)
    assert np.median(np.where(stated < PINNED_SD_DB, errors, np.inf)) < 2


@pytest.mark.parametrize("heading", [None, np.zeros(3), np.array([0.0, -4.0, 0.0])])
def test_many_nodes_find_aim_and_spectrum_whatever_the_heading(heading):
    directions, aim = unit(np.random.default_rng(1).normal(size=(64, 3))), unit(np.array([1.0, 0.5, -0.2]))
    spectrum = LEVEL_DB - 0.4 * (np.arange(8) - 4) ** 2
    levels = spectrum + piston_db((directions @ aim)[:, None], radius_m=0.005)
    beam = fit_beam(levels, np.ones_like(levels), directions, FREQUENCIES, heading, SPEED)
    assert np.degrees(np.arccos(beam.aim @ aim)) < 1
    assert beam.on_axis_db == pytest.approx(spectrum, abs=0.7)


def test_what_nobody_heard_stays_unknown():
    directions = unit(AROUND - [3, 2, 1.5])
    levels = LEVEL_DB + piston_db(directions @ directions[:1].T)
    levels[:, 0] = levels[2] = np.nan
    beam = fit_beam(levels, np.ones_like(levels), directions, FREQUENCIES, directions[0], SPEED)
    assert np.isnan(beam.on_axis_db[0])
    assert beam.on_axis_db[1:] == pytest.approx(LEVEL_DB, abs=1.5)
    levels[1:] = np.nan
    assert fit_beam(levels, np.ones_like(levels), directions, FREQUENCIES, None, SPEED) is None


def test_one_band_is_enough_to_answer():
    directions = unit(AROUND - [3, 2, 1.5])
    levels = LEVEL_DB + piston_db(directions @ directions[:1].T)[:, 4:5]
    beam = fit_beam(levels, np.ones_like(levels), directions, FREQUENCIES[4:5], directions[0], SPEED)
    assert abs(beam.on_axis_db[0] - LEVEL_DB) < 2 * beam.level_sd_db
