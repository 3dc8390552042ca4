import numpy as np
import pytest

from noctule.results.findings import Call
from noctule.tracking.motion import Motion
from noctule.tracking.tracker import UntrackedCall, smoothed

COVARIANCE = np.diag([1e-6] * 3 + [4.0] * 3)


def untracked(time_s, position_m):
    """A call whose own fix says almost nothing about its velocity."""
    position_m = np.array(position_m, float)
    call = Call(0, time_s, position_m, COVARIANCE[:3, :3], duration_s=0.003)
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
