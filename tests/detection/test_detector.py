"""One call is one detection, whatever its shape."""

import numpy as np
import pytest

from tests.detection.made import RATE_HZ, STFT, call, flat, listened, long_tone, mixed, sweep

SHAPES = {  # the samples, and the range of the peak frequency
    "sweep": (sweep(), (35e3, 80e3)),
    "sweep into a tail": (call((0, 0.002, 0.007), (80e3, 47e3, 45e3)), (45e3, 47e3)),
    "sweep with a harmonic": (call((0, 0.004), (55e3, 28e3), harmonics=(1.0, 0.4)), (28e3, 55e3)),
    "flat": (flat(), (45.5e3, 46.5e3)),
    "long tone": (long_tone(), (107.5e3, 108.5e3)),
}


@pytest.mark.parametrize("block_frames", [257, 4096, 90_000])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_call_is_one_detection_with_its_span_and_peak_frequency(shape, block_frames):
    samples, (low_hz, high_hz) = SHAPES[shape]
    _, [(_, detection, _)] = listened(mixed((0.15, 0.02 * samples)), block_frames)
    span_s = detection.contour.frame[[0, -1]] / RATE_HZ
    assert span_s == pytest.approx([0.15, 0.15 + len(samples) / RATE_HZ], abs=2.5 * STFT.hop_s)
    assert low_hz < detection.peak_hz(detection.contour) < high_hz
    assert detection.is_flat == (shape == "flat")


def test_the_contour_follows_the_sweep():
    _, [(_, detection, _)] = listened(mixed((0.15, 0.02 * sweep())))
    expected_hz = np.interp(detection.contour.frame / RATE_HZ, (0.15, 0.153), (80e3, 35e3))
    assert detection.contour.frequency_hz[1:-1] == pytest.approx(expected_hz[1:-1], abs=STFT.bin_hz / 2)


def test_noise_alone_is_no_detection():
    assert listened(mixed(seconds=2))[1] == []


def test_each_call_of_a_buzz_is_detected():
    starts_s = 0.1 + 0.005 * np.arange(20)
    _, found = listened(mixed(*((start_s, 0.01 * sweep(52e3, 24e3, 0.001)) for start_s in starts_s)))
    assert [time_s for *_, time_s in found] == pytest.approx(starts_s + 0.0005, abs=2 * STFT.hop_s)


def test_a_quiet_high_call_beside_a_loud_low_one_is_a_detection_of_its_own():
    _, found = listened(mixed((0.15, 0.1 * sweep(35e3, 22e3, 0.006)), (0.151, 0.004 * sweep(110e3, 75e3))))
    low_hz, high_hz = sorted(detection.peak_hz(detection.contour) for _, detection, _ in found)
    assert 22e3 < low_hz < 35e3 and 75e3 < high_hz < 110e3
