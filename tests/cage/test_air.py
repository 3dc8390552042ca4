import numpy as np
import pytest

from noctule.cage.air import Air, absorption_db_per_m, speed_of_sound, speed_of_sound_relative_sd

OCTAVES_HZ = 1000 * 10 ** (0.3 * np.arange(-4, 4))


@pytest.mark.parametrize(
    ("celsius", "percent", "db_per_km"),
    [
        (10, 70, [0.1, 0.4, 1.0, 1.9, 3.7, 9.7, 32.8, 117]),
        (20, 70, [0.1, 0.3, 1.1, 2.8, 5.0, 9.0, 22.9, 76.6]),
        (30, 70, [0.1, 0.3, 1.0, 3.1, 7.4, 12.7, 23.1, 59.3]),
        (15, 20, [0.3, 0.6, 1.2, 2.7, 8.2, 28.2, 88.8, 202]),
        (15, 50, [0.1, 0.5, 1.2, 2.2, 4.2, 10.8, 36.2, 129]),
    ],
)
def test_absorption_is_that_of_iso_9613_2_table_2(celsius, percent, db_per_km):
    assert 1000 * absorption_db_per_m(Air(celsius, percent), OCTAVES_HZ) == pytest.approx(
        db_per_km, abs=0.05, rel=0.004
    )


@pytest.mark.parametrize(("celsius", "percent", "hz", "db_per_km"), [(-20, 10, 10**1.7, 0.589), (20, 15, 10**3.8, 175)])
def test_absorption_is_that_of_iso_9613_1_table_1(celsius, percent, hz, db_per_km):
    assert 1000 * absorption_db_per_m(Air(celsius, percent), np.array(hz)) == pytest.approx(db_per_km, rel=0.003)


def test_absorption_scales_with_pressure_as_the_standard_says():
    """Absorption over pressure depends only on frequency over pressure and humidity over pressure."""
    share, hz = 85 / 101.325, np.array([25e3, 82e3])
    high_up = absorption_db_per_m(Air(35, 50 * share, 85), hz * share)
    assert high_up == pytest.approx(share * absorption_db_per_m(Air(35, 50), hz))


@pytest.mark.parametrize(
    ("celsius", "percent", "kpa", "m_s"),
    [
        (0, 0.5, 101.325, 331.51),
        (0, 99.5, 101.325, 331.90),
        (10, 30.3, 101.325, 337.70),
        (20, 0.8, 101.325, 343.33),
        (20, 60.2, 101.325, 344.17),
        (30, 30.3, 101.325, 349.88),
        (30, 98.9, 101.325, 351.51),
        (20, 0, 85.1, 343.35),
    ],
)
def test_speed_is_that_of_cramers_figures(celsius, percent, kpa, m_s):
    """The values are the pyfar project's readings of the paper's curves, good to about 0.1 m/s."""
    assert speed_of_sound(Air(celsius, percent, kpa)) == pytest.approx(m_s, abs=0.15)


@pytest.mark.parametrize(("celsius", "kpa", "vapour_kpa"), [(35, 101.325, 5.629), (35, 85, 5.629), (20, 85, 2.339)])
def test_speed_in_hot_or_thin_air_is_that_of_the_gas_mixture(celsius, kpa, vapour_kpa):
    water = 0.6 * vapour_kpa / kpa
    heat_capacity = 3.503 * (1 - water) + 4.04 * water  # at constant pressure, over the gas constant
    molar_mass = 0.028965 * (1 - water) + 0.018015 * water
    ideal = np.sqrt(heat_capacity / (heat_capacity - 1) * 8.31446 * (celsius + 273.15) / molar_mass)
    assert speed_of_sound(Air(celsius, 60, kpa)) == pytest.approx(ideal, rel=6e-4)


def test_a_degree_is_a_sixth_of_a_percent_and_a_stated_speed_stands():
    assert speed_of_sound_relative_sd(Air(temperature_sd_c=1)) == pytest.approx(0.0017, rel=0.01)
    assert speed_of_sound(Air(35, speed_of_sound_m_s=338.0)) == 338.0
