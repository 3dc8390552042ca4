"""Frame times from brightness traces, over many random sync signals."""

import numpy as np
import pytest

from noctule.calibration.video.timing import frame_times
from noctule.calibration.video.traces import Trace
from tests.calibration.video.camera import lit_share, sync_s


def filmed(edges_s, time_s, exposure_s=1e-4):
    """With timestamps that say 300 Hz, whatever the truth."""
    frames = np.arange(len(time_s))
    return Trace(frames, frames / 300, lit_share(edges_s, time_s, exposure_s))


@pytest.mark.parametrize(("video_s", "night_s"), [(0.7, 10), (0.7, 600), (2, 3600)])
def test_within_half_a_frame(video_s, night_s):
    errors = []
    for seed in range(25):
        time_s = 0.6 * night_s + np.arange(video_s * 300) / 300
        if times := frame_times(filmed(sync_s(seed, night_s), time_s), sync_s(seed, night_s)):
            errors.append(300 * np.abs(times.time_s - time_s).max())
    assert len(errors) >= (25 if video_s == 2 else 23)
    assert np.max(errors) < 0.5


def test_no_lock_on_another_night_or_a_signal_that_repeats():
    time_s = 3 + np.arange(210) / 300
    assert not any(frame_times(filmed(sync_s(seed, 10), time_s), sync_s(seed + 1, 120)) for seed in range(200))
    looped_s = np.concatenate([sync_s(0, 10), 20 + sync_s(0, 10)])
    assert frame_times(filmed(looped_s, time_s), looped_s) is None


def test_a_camera_at_299_7_hz_that_loses_frames_without_saying_so():
    edges_s = sync_s(3, 40)
    time_s = 5 + np.delete(np.arange(9000), [1000, 4000, 4001, *range(7000, 7030)]) / 299.7
    times = frame_times(filmed(edges_s, time_s, 0.001), edges_s)
    sure = times.uncertainty_s < 0.5 / 300
    assert np.abs(times.time_s - time_s)[sure].max() < 0.5 / 300
    assert np.nanmax(np.abs(times.time_s - time_s) - times.uncertainty_s) < 0.1 / 300
    assert (times.lost_frames, sure.mean() > 0.97) == (33, True)
    assert times.rate_hz == pytest.approx(299.7, abs=0.01)


@pytest.mark.parametrize("true_hz", [250, 291, 305])
def test_a_wrong_frame_rate_is_refused(true_hz):
    time_s = 3 + np.arange(600) / true_hz
    assert not any(frame_times(filmed(sync_s(seed, 10), time_s), sync_s(seed, 10)) for seed in range(10))
