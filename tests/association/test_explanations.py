"""The rates of a second sound, once a first one is known to be a call."""

import numpy as np
import pytest

from noctule.association.explanations import rates_of
from noctule.association.recent_calls import RecentCalls
from noctule.association.room import Room
from noctule.association.sounds import Sound
from noctule.cage.air import Air
from noctule.cage.clusters import clusters_of
from noctule.dsp.stft import BAT_BAND_HZ
from noctule.results.findings import Reason
from tests.detection.made import ARRAY, listened, mixed, sweep

LOW, HIGH = sweep(42e3, 23e3, 0.005), sweep(110e3, 70e3)


def rates_after(lag_s, second, band_hz=None, interval_s=0.08):
    """Each explanation's rate for a sound that follows a loud low call."""
    frequency_hz = np.linspace(*(band_hz or BAT_BAND_HZ), 96)
    first, sound = (
        Sound(*timed, frequency_hz)
        for own in ((0.3, 0.03 * LOW), (0.3 + lag_s, second))
        for timed in listened(mixed(own, seconds=0.6), band_hz=band_hz)[1]
    )
    calls = RecentCalls(clusters_of(ARRAY), len(frequency_hz), 343.0)
    calls.insert(0, first, None, Reason.FEW, (), None)
    calls.table.interval_s[:] = interval_s
    rates = rates_of([sound], [0], calls.table, Room(Air(), frequency_hz, 0.025))
    return {name: getattr(rates, name).item() for name in ("new", "clutter", "next", "direct", "echo")}


@pytest.mark.parametrize(
    ("lag_s", "amplitude", "expected"), [(0.0, 0.03, "direct"), (0.012, 0.004, "echo"), (0.08, 0.03, "next")]
)
def test_time_and_level_tell_the_direct_sound_an_echo_and_the_next_call_apart(lag_s, amplitude, expected):
    rates = rates_after(lag_s, amplitude * LOW)
    assert rates[expected] > 0.8 * sum(rates.values())


def test_a_loud_low_call_does_not_explain_a_quiet_high_one_as_its_echo():
    high, low = rates_after(0.012, 0.004 * HIGH), rates_after(0.012, 0.004 * LOW)
    assert high["echo"] + high["direct"] < 0.01 * low["echo"]
    assert high["new"] == pytest.approx(low["new"], rel=0.1)


@pytest.mark.parametrize("lag_s", [0.015, 0.04, 0.15])
def test_the_echo_rate_does_not_depend_on_the_band(lag_s):
    second = 0.003 * LOW
    assert rates_after(lag_s, second, (20e3, 45e3))["echo"] == pytest.approx(
        rates_after(lag_s, second)["echo"], rel=0.3
    )


def test_a_first_call_makes_a_companion_likely_but_not_a_much_fainter_one():
    def gain(amplitude):
        first, later = (rates_after(0.012, amplitude * LOW, interval_s=each)["new"] for each in (np.nan, 0.08))
        return first / later

    assert gain(0.02) > 5 > 2.5 > gain(0.0005)


def test_a_narrow_band_holds_less_clutter():
    def rate(band_hz):
        room = Room(Air(), np.linspace(*band_hz, 96), 0.025)
        return room.clutter_rate(np.zeros(1), np.full(1, 30.0), np.full((1, 96), 1 / 96)).item()

    assert rate((2e3, 7.5e3)) == pytest.approx(rate(BAT_BAND_HZ) / 20)
