import numpy as np
import pytest

from noctule.association.room import CLUTTER_PER_S_HZ, Room
from noctule.cage.air import Air, absorption_db_per_m, speed_of_sound

FREQUENCY_HZ = np.array([20e3, 80e3])
LOW, HIGH = np.eye(2)[:, None]


def room_with(echoes, delay_s, level_db, scale_db, room=None):
    room, random = room or Room(Air(), FREQUENCY_HZ, 0.025), np.random.default_rng(0)
    for _ in range(2000):
        for _ in range(echoes):
            room.add_echo(delay_s * random.lognormal(0, 0.4), random.normal(level_db, scale_db))
        room.add_hearings(1)
    return room


def test_it_learns_how_many_echoes_come_how_late_and_how_loud():
    room = room_with(5, 0.03, -20, 4)
    assert (room.echoes_per_hearing, room.delay_s) == pytest.approx((5, 0.03), rel=0.05)
    assert (room.level_db, room.scale_db) == pytest.approx((-20, 4), abs=0.3)


def test_it_forgets_echoes_that_have_ceased():
    assert room_with(0, 0, 0, 0, room_with(5, 0.03, -20, 4)).echoes_per_hearing < 0.1


def test_the_echo_rate_adds_up_to_the_number_of_echoes():
    room, delay_s, excess_db = room_with(3, 0.02, -15, 5), np.geomspace(1e-6, 100, 500), np.linspace(-150, 120, 500)
    rate = room.echo_rate(delay_s[:, None], np.zeros(1), excess_db)
    assert np.trapezoid(np.trapezoid(rate, excess_db), delay_s) == pytest.approx(3, rel=0.03)


def test_a_detour_that_doubles_the_path_costs_6_db_and_the_absorption():
    delay_s = np.full((2, 1), 4 / speed_of_sound(Air()))
    loss_db = Room(Air(), FREQUENCY_HZ, 0.025).loss_db(delay_s, np.array([4.0]), np.eye(2))
    assert loss_db[:, 0] == pytest.approx(6.02 + 4 * absorption_db_per_m(Air(), FREQUENCY_HZ), abs=0.01)


def test_clutter_is_learnt_in_its_own_band_and_forgotten():
    room = Room(Air(), FREQUENCY_HZ, 0.025)

    def rate(time_s, shares):
        return room.clutter_rate(np.array([time_s]), np.array([20.0]), shares)[0]

    quiet = rate(0, LOW)
    for time_s in np.arange(0, 20, 1 / 30):
        room.add_clutter(time_s, LOW[0], 1)
    assert rate(20, LOW) / quiet == pytest.approx(1 + 30 / (CLUTTER_PER_S_HZ * np.ptp(FREQUENCY_HZ)), rel=0.05)
    assert (rate(20, HIGH), rate(60, LOW)) == pytest.approx((quiet, quiet), rel=0.01)
