"""Taking a known call out of the samples."""

import numpy as np
import pytest

from noctule.association.uncovering import CANCELLED_DB
from noctule.detection.residual import residual_detections, without_call
from noctule.dsp.template import template_of
from tests.detection.made import RATE_HZ, STFT, listened, mixed, sweep

LOUD = sweep(80e3, 35e3, 0.004)
TEMPLATE = template_of(np.pad(LOUD, 300).astype(np.float32), 900, RATE_HZ, (30e3, 85e3))


def energy_db(samples, reference):
    return 10 * np.log10(np.square(samples).sum() / np.square(reference).sum())


def test_the_call_goes_at_each_microphone_whatever_its_gain_and_delay():
    samples = np.array(
        [mixed((at_s, gain * LOUD), seconds=0.02, noise=0) for at_s, gain in ((0.008, 1), (0.009, -0.3))]
    )
    rest = without_call(samples, RATE_HZ, TEMPLATE, 0.0, np.array([0.010, 0.011]))
    assert max(map(energy_db, rest, samples)) < -20


def test_most_of_a_sweep_that_crosses_the_call_stays():
    quiet = mixed((0.009, 0.2 * sweep(90e3, 30e3, 0.002)), seconds=0.02, noise=0)
    both = quiet + mixed((0.008, LOUD), seconds=0.02, noise=0)
    [rest] = without_call(both[None], RATE_HZ, TEMPLATE, 0.0, np.array([0.010]))
    assert energy_db(rest - quiet, quiet) < -5


def test_a_sweep_under_a_louder_one_is_detected_in_what_is_left():
    source, [_] = listened(mixed((0.15, 0.05 * LOUD), (0.1504, 0.015 * LOUD)))
    found = residual_detections(source, TEMPLATE, 0.0, np.array([0.152]))
    own, detection, _ = max(found, key=lambda each: each[1].ridge.strength)
    middle_s = np.array([0.1515, 0.1525, 0.1535])
    found_hz = np.interp(middle_s, detection.contour.frame / RATE_HZ, detection.contour.frequency_hz)
    assert found_hz == pytest.approx(np.interp(middle_s, (0.1504, 0.1544), (80e3, 35e3)), abs=STFT.bin_hz / 4)
    left = own.buffer.cut(round(0.15 * RATE_HZ), 1500, [0])
    assert energy_db(left, 0.015 * LOUD) == pytest.approx(0, abs=1)


def test_what_is_left_of_a_lone_call_is_too_weak_to_pass_for_another():
    source, [(_, whole, _)] = listened(mixed((0.15, 0.005 * LOUD)))
    left = [each.ridge.strength for _, each, _ in residual_detections(source, TEMPLATE, 0.0, np.array([0.152]))]
    assert max(left, default=0) < whole.ridge.strength / 10 ** (CANCELLED_DB / 10)
