"""One arrival of a sweep, made here from its formula."""

import numpy as np
import pytest

from noctule.association.peaks import peak_odds
from noctule.cage.array import Node
from noctule.cage.clusters import Cluster
from noctule.cage.layout import FIVE_MICROPHONES
from noctule.direction.arrival import MISMATCH_SD_S, measure_arrival
from noctule.direction.grid import Cone
from noctule.dsp.excerpt import Excerpt
from noctule.dsp.matched_filter import Peak, find_peaks
from noctule.dsp.stft import Stft
from noctule.dsp.template import template_of

RATE_HZ, SPEED_M_S, NOISE = 300e3, 343.0, 1e-3
SCALE = Stft.of(RATE_HZ, None)
BOARD = Cluster("board", Node("board", np.zeros(3), FIVE_MICROPHONES, (1, 2, 3, 4, 5)), (0, 1, 2, 3, 4))
TIME_S = np.arange(8192) / RATE_HZ


def sweep(time_s, phase=0.0):
    """Falls from 82 to 30 kHz in 3 ms about time zero."""
    envelope = np.cos(np.pi / 2 * np.clip(np.abs(time_s) / 1.5e-3, 0, 1) ** 4) ** 2
    return envelope * np.sin(phase - 2 * np.pi * 50e3 * 3e-3 * np.exp(-time_s / 3e-3))


def timed(direction, stretch=0.0, amplitude=0.05, echo=0.0, band_hz=(25e3, 90e3), start=None):
    template = template_of(sweep(TIME_S[:1200] - 2e-3), 600, RATE_HZ, band_hz)
    delays_s = (np.linalg.norm(2.5 * direction - BOARD.offsets_m, axis=1) - 2.5)[:, None] / SPEED_M_S
    own_s = (TIME_S - 0.0131 - delays_s) / (1 + stretch)
    samples = amplitude * (sweep(own_s, 1.0) + echo * sweep(own_s - 1e-3))
    samples += np.random.default_rng(0).normal(0, NOISE, samples.shape)
    excerpt = Excerpt(samples.astype(np.float32), 0.0, RATE_HZ, SCALE, np.full(len(SCALE.frequency_hz), NOISE**2))
    if start is None:
        peaks = find_peaks(excerpt, template, 3, (0, 1))
        peak = peak_odds(peaks, np.empty((0, 3)), 1.0).peaks[0]
    else:
        peak = Peak(0.0131 + start * template.coupling_s, start, 1)
    cone = Cone(np.array([1.0, 0, 0]), np.pi / 2)
    return measure_arrival(excerpt, BOARD, template, peak, cone, SPEED_M_S, MISMATCH_SD_S * SPEED_M_S)


def unit(azimuth_deg, elevation_deg):
    azimuth, elevation = np.radians([azimuth_deg, elevation_deg])
    return np.array([np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)])


@pytest.mark.parametrize("angles", [(0, 0), (33, -12), (-70, 20), (10, 65)])
@pytest.mark.parametrize("stretch", [0.0, 0.02, -0.025])
def test_direction_time_and_stretch(angles, stretch):
    arrival = timed(unit(*angles), stretch)
    assert np.degrees(np.linalg.norm(arrival.bearing[0] - unit(*angles))) < 0.05
    assert arrival.stretch == pytest.approx(stretch, abs=1e-3)
    behind_s = (np.linalg.norm(2.5 * unit(*angles) - BOARD.offsets_m, axis=1).mean() - 2.5) / SPEED_M_S
    assert arrival.time_s - stretch * arrival.coupling_s == pytest.approx(0.0131 + behind_s, abs=0.2e-6)


def test_a_call_below_the_noise_is_still_found():
    arrival = timed(unit(20, 10), amplitude=0.7 * NOISE)
    direction, sd_rad = arrival.bearing
    assert np.linalg.norm(direction - unit(20, 10)) < min(4 * sd_rad, 0.01)


def test_the_direct_sound_is_preferred_to_a_louder_echo():
    assert timed(unit(0, 0), echo=2.0).time_s == pytest.approx(0.0131, abs=3e-6)


def test_a_band_that_a_stretch_leaves_empty_spoils_nothing():
    assert timed(unit(10, 5), -0.06, band_hz=(60e3, 72e3), start=-0.06).paths_sd_m.max() < 1e-3
