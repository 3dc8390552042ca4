"""The rise of a tone, made here from its formula."""

import numpy as np
import pytest

from noctule.dsp.onset import HALF_BAND, Baseband, OnsetMatch, onset_of

RATE_HZ, TONE_HZ, RISE_S = 300e3, 46e3, 1e-3
TIME_S = np.arange(6000) / RATE_HZ


def tone(start_s, stretch=0.0):
    own_s = (TIME_S - start_s) / (1 + stretch)
    envelope = np.sin(np.pi / 2 * np.clip(np.minimum(own_s, 0.008 - own_s) / RISE_S, 0, 1)) ** 2
    return envelope * np.sin(2 * np.pi * TONE_HZ * own_s)


ONSET = onset_of(tone(0.005)[:3000].astype(np.float32), 1500, RATE_HZ, 45e3)  # its time zero is the tone's start


def timed(samples, near_s):
    """The time, its error and the stretch of the best match within a rise time of `near_s`."""
    frequency_hz = np.fft.rfftfreq(len(samples), 1 / RATE_HZ)
    inside = np.abs(frequency_hz / TONE_HZ - 1) < HALF_BAND
    noisy = samples + np.random.default_rng(0).normal(0, 1e-3, len(samples))
    match = OnsetMatch.of(Baseband.of(frequency_hz[inside], np.fft.rfft(noisy)[None, inside]), ONSET)
    zero_s = np.arange(len(match.misfit)) * match.band.step_s - ONSET.envelope_s[0]
    return match.refined(int(np.where(np.abs(zero_s - near_s) < RISE_S, match.misfit, np.inf).argmin()))


def test_an_onset_has_the_frequency_and_the_rise_time_of_its_tone():
    low, high = 2 / np.pi * np.arcsin(np.sqrt([0.1, 0.8]))
    assert ONSET.tone_hz == pytest.approx(TONE_HZ, abs=50)
    assert ONSET.rise_s == pytest.approx((high - low) * RISE_S, rel=0.15)


@pytest.mark.parametrize("start_s", [0.004, 0.006123, 0.00901])
@pytest.mark.parametrize(("gain", "stretch"), [(1.0, 0.0), (0.1, 0.015), (0.3, -0.02)])
def test_the_time_and_the_stretch_of_a_rise(start_s, gain, stretch):
    time_s, sd_s, found = timed(gain * tone(start_s, stretch), start_s)
    assert abs(time_s - start_s) < min(2 * sd_s, 0.03 * RISE_S)
    assert sd_s < 0.1 * RISE_S
    assert found == pytest.approx(stretch, abs=1e-3)


@pytest.mark.parametrize("sign", [1, -1])
def test_an_echo_that_comes_after_the_rise_does_not_move_it(sign):
    assert timed(tone(0.006) + sign * 0.8 * tone(0.0075), 0.006)[0] == pytest.approx(0.006, abs=0.02 * RISE_S)


def test_a_tone_that_sounds_beneath_the_rise_widens_the_error_enough():
    time_s, sd_s, _ = timed(tone(0.006) + 0.2 * tone(0.002), 0.006)
    assert sd_s > 2 * timed(tone(0.006), 0.006)[1]
    assert abs(time_s - 0.006) < 3 * sd_s
