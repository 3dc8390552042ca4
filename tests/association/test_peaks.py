import numpy as np
import pytest

from noctule.association.peaks import peak_odds
from noctule.dsp.matched_filter import LEAST_CLARITY, Peak

DIRECT, ECHO = Peak(0.010, 0.0, 300.0, 1000.0), Peak(0.013, 0.0, 600.0, 2000.0)
UNCLAIMED = np.empty((0, 3))


def claims(*peaks, correlation=0.0):
    return np.array([(peak.time_s - 1e-4, peak.time_s + 1e-4, correlation) for peak in peaks]).reshape(-1, 3)


def gain_of(peak, peaks, claimed=()):
    odds = peak_odds(peaks, claims(*claimed), 5.0)
    return odds.log_gain_m[odds.peaks.index(peak)]


def test_the_direct_peak_is_preferred_to_a_louder_echo():
    odds = peak_odds([ECHO, DIRECT], UNCLAIMED, 5.0)
    assert odds.peaks == [DIRECT, ECHO]
    assert odds.log_gain_m[0] - odds.log_gain_m[1] > np.log(5)


def test_a_faint_peak_before_a_loud_one_is_not_its_direct_sound():
    assert peak_odds([Peak(0.010, 0.0, LEAST_CLARITY + 1, 15.0), ECHO], UNCLAIMED, 5.0).peaks[0] == ECHO


def test_a_peak_that_a_known_call_claims_is_discounted():
    assert gain_of(DIRECT, [DIRECT], [DIRECT]) < gain_of(DIRECT, [DIRECT]) - 1
    assert peak_odds([DIRECT, ECHO], claims(DIRECT), 5.0).peaks == [ECHO, DIRECT]


def test_the_probabilities_add_up_to_one():
    odds = peak_odds([DIRECT, ECHO], UNCLAIMED, 5.0)
    assert np.exp(odds.log_unheard) * (1 + np.exp(odds.log_gain_m).sum() / 5.0) == pytest.approx(1)


def test_a_cluster_with_no_peak_did_not_hear_the_call():
    odds = peak_odds([], UNCLAIMED, 5.0)
    assert (odds.peaks, odds.log_unheard) == ([], 0)


def test_a_clear_peak_says_little_if_the_template_is_a_copy_of_the_call_that_is_there():
    other, copy = (peak_odds([DIRECT], claims(DIRECT, correlation=each), 5.0).log_gain_m[0] for each in (0.3, 0.99))
    assert other - copy > 2
