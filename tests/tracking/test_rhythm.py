import numpy as np
import pytest

from noctule.tracking.rhythm import LONGEST_SILENCE_S, next_call_density

LAGS_S = np.geomspace(1e-4, 10, 4000)


@pytest.mark.parametrize("interval_s", [0.01, 0.07, 1.0])
def test_the_next_call_is_expected_after_the_animals_own_interval(interval_s):
    density = next_call_density(LAGS_S, interval_s, 0.001)
    assert LAGS_S[(density * LAGS_S).argmax()] == pytest.approx(interval_s, rel=0.05)
    assert 0.9 < np.trapezoid(density, LAGS_S) <= 1


def test_no_call_comes_during_the_last_one_or_after_a_long_silence():
    assert not next_call_density(np.array([-0.05, 0.0, 0.039, LONGEST_SILENCE_S]), np.nan, 0.04).any()
