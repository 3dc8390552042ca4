from dataclasses import replace

import numpy as np
import pytest

from noctule.results.findings import Call
from noctule.tracking.motion import Motion
from noctule.tracking.tracker import UntrackedCall, smoothed

COVARIANCE = np.diag([1e-6] * 3 + [4.0] * 3)


def untracked(time_s, position_m, duration_s=0.003, end_hz=None):
    """A call whose own fix says almost nothing about its velocity."""
    position_m = np.array(position_m, float)
    call = Call(0, time_s, position_m, COVARIANCE[:3, :3], duration_s=duration_s, end_frequency_hz=end_hz)
    return UntrackedCall(call, Motion(time_s, np.concatenate([position_m, np.zeros(3)]), COVARIANCE))


def test_the_velocity_around_a_circle():
    times_s = np.arange(30) * 0.07
    calls = smoothed(untracked(time_s, (2 * np.cos(2 * time_s), 2 * np.sin(2 * time_s), 1)) for time_s in times_s)
    expected = 4 * np.column_stack([-np.sin(2 * times_s), np.cos(2 * times_s), 0 * times_s])
    assert np.abs([call.velocity_m_s for call in calls] - expected)[2:-2].max() < 0.03


def test_the_track_leaves_each_position_and_its_error_alone():
    seen = [untracked(index * 0.07, (index * 0.2, 0.002 * (-1) ** index, 1)) for index in range(10)]
    for before, after in zip(seen, smoothed(seen), strict=True):
        assert after.position_m == pytest.approx(before.call.position_m)
        assert after.covariance_m2 == pytest.approx(before.call.covariance_m2)


def test_paths_that_cross_keep_their_animals():
    one = [untracked(time_s, (3 * time_s, 3 * time_s, 1)) for time_s in np.arange(-0.7, 0.7, 0.07)]
    other = [untracked(time_s, (3 * time_s, -3 * time_s, 1.05)) for time_s in np.arange(-0.68, 0.7, 0.08)]
    assert {(call.track, round(call.position_m[2], 2)) for call in smoothed(one + other)} == {(1, 1.0), (2, 1.05)}


def test_a_lone_call_has_no_track_and_no_velocity():
    first, second, lone = smoothed([untracked(0, (0, 0, 1)), untracked(0.07, (0.2, 0, 1)), untracked(5, (1, 1, 1))])
    assert (first.track, second.track, lone.track) == (1, 1, None)
    assert (second.interval_s, lone.interval_s, lone.velocity_m_s) == (0.07, None, None)


def test_a_long_track_is_smoothed_in_pieces_with_no_seam():
    times_s = np.arange(0, 70, 0.1)
    calls = smoothed(untracked(time_s, (2 * np.cos(time_s), 2 * np.sin(time_s), 1)) for time_s in times_s)
    assert [(call.call_id, call.track) for call in calls] == [(index + 1, 1) for index in range(len(times_s))]
    assert [np.linalg.norm(call.velocity_m_s) for call in calls[5:-5]] == pytest.approx([2] * 690, abs=2e-3)


def test_one_call_a_second_is_one_track():
    def circling(time_s):
        """At 7 m/s, with a velocity from the Doppler shifts that is good to 1 m/s."""
        cosine, sine = np.cos(time_s / 3), np.sin(time_s / 3)
        state = np.array([21 * cosine, 21 * sine, 15, -7 * sine, 7 * cosine, 0])
        return replace(untracked(time_s, state[:3]), seen=Motion(time_s, state, np.diag([0.01] * 3 + [1.0] * 3)))

    calls = smoothed(map(circling, range(20)))
    assert {call.track for call in calls} == {1}
    assert [call.interval_s for call in calls[1:]] == [1] * 19


def test_a_buzz_and_the_pause_after_it_stay_on_the_track():
    intervals_s = np.r_[[0.08] * 6, np.geomspace(0.06, 0.005, 10), [0.005] * 25, 0.15, [0.08] * 5]
    calls = smoothed(
        untracked(time_s, (2 * np.cos(2 * time_s), 2 * np.sin(2 * time_s), 1), *shape)
        for time_s, interval_s in zip(np.cumsum(intervals_s), intervals_s, strict=True)
        for shape in [(0.0007, 22e3) if interval_s < 0.01 else (0.003, 32e3)]
    )
    assert {call.track for call in calls} == {1}
    assert [call.interval_s for call in calls[1:]] == pytest.approx(intervals_s[1:])


def test_two_species_keep_their_tracks_where_their_motion_alone_would_swap_them():
    """Each turns where they meet, and flies on along the other's line."""

    def tracks(*shapes):
        calls = smoothed(
            untracked(time_s, (3 * time_s, side * 0.8 * abs(time_s), 1), *shape)
            for side, first_s, shape in zip((1, -1), (-0.7, -0.695), shapes, strict=True)
            for time_s in first_s + 0.1 * np.arange(15)
        )
        return {(call.track, call.duration_s) for call in calls}

    assert tracks((0.003, 45e3), (0.008, 25e3)) == {(1, 0.003), (2, 0.008)}
    assert len(tracks((0.003, 45e3), (0.00301, 45e3))) > 2


def test_an_error_that_the_calls_share_is_added_whole_and_leaves_the_track_alone():
    seen, wind_m2 = [untracked(index * 0.07, (index * 0.2, 0, 1)) for index in range(10)], np.diag([0.04, 0.04, 0.001])
    windy = smoothed(replace(each, shared_covariance_m2=wind_m2) for each in seen)
    for calm, call in zip(smoothed(seen), windy, strict=True):
        assert call.covariance_m2 == pytest.approx(calm.covariance_m2 + wind_m2)
        assert call.velocity_m_s == pytest.approx(calm.velocity_m_s)


def test_a_second_bat_that_first_calls_beside_a_new_track_gets_its_own():
    one = [untracked(time_s, (3 * time_s, 0, 1)) for time_s in np.arange(8) * 0.08]
    other = [untracked(time_s, (0.1 - 2 * time_s, 0.3, 1.05)) for time_s in 0.035 + np.arange(8) * 0.08]
    assert {(call.track, round(call.position_m[2], 2)) for call in smoothed(one + other)} == {(1, 1.0), (2, 1.05)}
