"""The simulator against physics worked out here by other means."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import freqs, hilbert

from noctule.cage.air import Air, absorption_db_per_m
from noctule.simulation import (
    Boards,
    Caller,
    Room,
    Scene,
    Straight,
    Voice,
    Waved,
    blocks,
    box,
    recorder_array,
    truth_of,
    voices,
)

RATE_HZ, SPEED_M_S = 300_000, 340.0
TONE = Voice(0.02, (40e3, 40e3), variation=0.0)
SWEEP = Voice(0.002, (70e3, 30e3), variation=0.0)


def one_call(microphones_m, flight, voice, room=None, boards=None, wind_m_s=(0, 0, 0), **caller):
    """Each microphone's analytic signal for a single call, recorded with ideal equipment; and that call's truth."""
    array = replace(
        recorder_array(box(9, 9, 9), microphones_m), air=Air(speed_of_sound_m_s=SPEED_M_S, wind_m_s=wind_m_s)
    )
    scene = Scene(
        array,
        (Caller(flight, voice, 120, 0.1, scan_deg=0, span_s=(0.02, 0.07), **caller),),
        room,
        seconds=0.3,
        rate_hz=RATE_HZ,
        noise_db=0,
        draught_m_s=0,
        microphone_gain_sd_db=0,
        microphone_delay_sd_s=0,
        clock_error_ppm=0,
        clock_wander_ppm=0,
        boards=boards,
    )
    (call,) = truth_of(scene).calls
    return hilbert(np.concatenate([block.samples for block in blocks(scene)]).T / 32768), call


def frequency_hz(signal):
    return np.angle(np.vdot(signal[:-1], signal[1:])) / (2 * np.pi) * RATE_HZ


def level_db(signal):
    return 110 + 20 * np.log10(np.abs(signal).max())


def test_each_microphone_has_its_own_doppler_shift():
    (ahead, behind), _ = one_call([(8, 4, 4), (1, 4, 4)], Straight((4, 4, 4), (6, 0, 0)), TONE)
    assert frequency_hz(ahead) == pytest.approx(40e3 / (1 - 6 / SPEED_M_S), abs=1)
    assert frequency_hz(behind) == pytest.approx(40e3 / (1 + 6 / SPEED_M_S), abs=1)


def test_a_passing_sweep_has_the_phase_of_its_retarded_time():
    microphone, flight = np.array([5.0, 4.3, 4.0]), Straight((3, 4, 4), (8, 0, 0))
    (signal,), call = one_call([microphone], flight, replace(SWEEP, contour_hz=(50e3, 25e3)))
    frames = np.flatnonzero(np.abs(signal) > 0.5 * np.abs(signal).max())
    emitted_s = frames / RATE_HZ
    for _ in range(8):
        emitted_s = frames / RATE_HZ - np.linalg.norm(flight.position_m(emitted_s) - microphone, axis=1) / SPEED_M_S
    cycles = 50e3 * 0.002 / np.log(0.5) * 0.5 ** ((emitted_s - call.time_s) / 0.002 + 0.5)
    left_rad = np.unwrap(np.angle(signal[frames] * np.exp(-2j * np.pi * cycles)))
    assert np.ptp(left_rad) < 0.15  # of 300 rad; the filter's dispersion accounts for half of it
    assert call.arrival_s[0] == pytest.approx(call.time_s + np.linalg.norm(call.position_m - microphone) / SPEED_M_S)


def test_level_falls_by_spreading_absorption_and_the_beam():
    off = np.radians(TONE.beam_deg)
    microphones = [(4, 4, 4), (1 + 3 * np.cos(off), 4 + 3 * np.sin(off), 4)]
    (on_axis, at_the_side), call = one_call(microphones, Waved((1, 4, 4)), replace(TONE, beam_hz=40e3))
    expected_db = call.source_level_db - 20 * np.log10(30) - 3 * absorption_db_per_m(Air(), np.array(40e3))
    assert level_db(on_axis) == pytest.approx(expected_db, abs=0.05)
    assert level_db(at_the_side) == pytest.approx(expected_db - 6, abs=0.2)
    assert call.snr_db[0] == pytest.approx(expected_db, abs=0.05)
    assert abs(np.angle(np.vdot(on_axis, at_the_side))) > 0.1


def test_the_beam_narrows_with_frequency():
    def side_db(hz):
        (front, side), _ = one_call([(2, 4, 4), (1, 5, 4)], Waved((1, 4, 4)), replace(TONE, contour_hz=(hz, hz)))
        return level_db(side) - level_db(front)

    assert side_db(80e3) < side_db(30e3) - 8


def test_the_floor_echo_comes_from_the_mirror_image():
    room = Room(box(9, 9, 9), walls=0, floor=0.5, ceiling=0, clutter=0)
    (with_floor,), _ = one_call([(5, 4, 1.5)], Waved((1, 4, 1.5)), SWEEP, room, aim_at_m=(3, 4, 0))
    (direct,), _ = one_call([(5, 4, 1.5)], Waved((1, 4, 1.5)), SWEEP, aim_at_m=(3, 4, 0))
    (at_five_metres,), _ = one_call([(6, 4, 1.5)], Waved((1, 4, 1.5)), SWEEP)
    assert np.abs(with_floor - direct - at_five_metres / 2).max() < 0.02 * np.abs(at_five_metres).max()


def test_reverberation_decays_as_stated_and_differs_between_microphones():
    room = Room(box(5, 4, 3), 0, 0, 0, clutter=0, reverberation_s=0.25)
    low = Voice(0.002, (2e3, 6e3), variation=0.0)
    (one, other), call = one_call([(3, 2, 1), (3, 3, 1)], Waved((1, 2, 1)), low, room)
    start = round((call.arrival_s[0] + 0.02) * RATE_HZ)
    early, late = (np.linalg.norm(one[first : first + 15_000]) for first in (start, start + 30_000))
    assert 20 * np.log10(early / late) == pytest.approx(60 * 0.1 / 0.25 + 1, abs=2.5)
    assert abs(np.vdot(one[start:], other[start:])) < 0.3 * np.linalg.norm(one[start:]) * np.linalg.norm(other[start:])


def test_the_filter_stops_what_would_alias():
    (passed,), _ = one_call([(1.2, 4, 4)], Waved((1, 4, 4)), TONE)
    (stopped,), _ = one_call([(1.2, 4, 4)], Waved((1, 4, 4)), replace(TONE, contour_hz=(230e3, 230e3)))
    assert level_db(stopped) < level_db(passed) - 35


def test_the_wind_carries_the_wavefront_with_it():
    microphones, wind_m_s = np.array([(8, 4, 4), (0, 4, 4), (4, 8, 4)]), np.array([10, 0, 0])
    signals, call = one_call(microphones, Waved((4, 4, 4)), TONE, wind_m_s=tuple(wind_m_s))
    expected_s = 4 / np.array([SPEED_M_S + 10, SPEED_M_S - 10, np.sqrt(SPEED_M_S**2 - 10**2)])
    assert call.arrival_s - call.time_s == pytest.approx(expected_s, abs=1e-9)
    middles_s = np.abs(signals) ** 2 @ np.arange(signals.shape[1]) / (np.abs(signals) ** 2).sum(axis=1) / RATE_HZ
    assert np.diff(middles_s) == pytest.approx(np.diff(expected_s), abs=2e-5)


def test_the_acoustic_centre_lies_further_away_from_the_side():
    _, call = one_call([(6, 4, 4), (4, 6, 4)], Waved((4, 4, 4)), SWEEP, centre_shift_m=0.002)
    assert (call.arrival_s - call.time_s) * SPEED_M_S == pytest.approx([2, 2.002], abs=1e-7)


def test_microphones_are_displaced_by_the_stated_amount():
    microphones = np.random.default_rng(0).uniform(1, 8, (60, 3))
    boards = Boards(displacement_sd_m=0.0012, tolerance=0, reflectors=0)
    _, call = one_call(microphones, Waved((0, 4, 4)), SWEEP, boards=boards)
    longer_m = (call.arrival_s - call.time_s) * SPEED_M_S - np.linalg.norm(microphones - (0, 4, 4), axis=1)
    assert longer_m.std() == pytest.approx(0.0012, rel=0.25)


def test_the_mismatch_is_that_of_two_analogue_filters():
    def response(resonance_hz, low_pass_hz):
        return freqs([1], np.polymul([resonance_hz**-2, 1 / (2 * resonance_hz), 1], [1 / low_pass_hz, 1]), hz)[1]

    hz = np.linspace(5e3, 120e3, 50)
    assert Boards().mismatch(hz, 1.1, 0.9) == pytest.approx(response(27.5e3, 90e3) / response(25e3, 100e3))


def test_at_the_resonance_the_phases_scatter_by_twice_the_quality_times_the_tolerance():
    microphones, tone = [(3, 4, 3 + step / 30) for step in range(60)], replace(TONE, contour_hz=(25e3, 25e3))
    ideal, _ = one_call(microphones, Waved((1, 4, 4)), tone)
    detuned, _ = one_call(microphones, Waved((1, 4, 4)), tone, boards=Boards(displacement_sd_m=0, reflectors=0))
    assert np.angle((detuned * ideal.conj()).sum(axis=1)).std() == pytest.approx(2 * 2.0 * 0.03, rel=0.25)


def test_the_mount_returns_a_weak_early_echo():
    boards = Boards(displacement_sd_m=0, tolerance=0, reflectors=1, reflector_range_m=(0.1, 0.1), reflection=0.1)
    (direct,), _ = one_call([(1, 4, 4)], Waved((5, 4, 4)), SWEEP, aim_at_m=(1, 4, 4))
    (both,), _ = one_call([(1, 4, 4)], Waved((5, 4, 4)), SWEEP, boards=boards, aim_at_m=(1, 4, 4))
    assert level_db(both - direct) - level_db(direct) == pytest.approx(-20, abs=1)
    lag = np.abs(np.fft.ifft(np.fft.fft(both - direct) * np.fft.fft(direct).conj())).argmax()
    assert 0.1 <= lag / RATE_HZ * SPEED_M_S <= 0.201  # the reflector is beside or behind the microphone


def test_a_trill_swings_at_its_rate_and_depth():
    (signal,), call = one_call([(2, 4, 4)], Waved((1, 4, 4)), replace(TONE, trill_depth_hz=5e3, trill_rate_hz=300))
    frames = round(call.arrival_s[0] * RATE_HZ) + np.arange(-1500, 1500)
    since_start_s = (frames + 0.5) / RATE_HZ - call.arrival_s[0] + TONE.duration_s / 2
    swing_hz = np.angle(signal[frames + 1] * signal[frames].conj()) / (2 * np.pi) * RATE_HZ - 40e3
    assert swing_hz == pytest.approx(5e3 * np.sin(2 * np.pi * 300 * since_start_s), abs=100)


@pytest.mark.parametrize(
    ("voice", "peak_hz"), [(voices.FLAT_PIPISTRELLE, 46e3), (voices.NOCTULE, 20e3), (voices.LONG_TONE, 108e3)]
)
def test_a_tonal_voice_has_its_power_at_its_frequency(voice, peak_hz):
    (signal,), _ = one_call([(2, 4, 4)], Waved((1, 4, 4)), replace(voice, variation=0.0))
    power, hz = np.abs(np.fft.fft(signal)) ** 2, np.fft.fftfreq(len(signal), 1 / RATE_HZ)
    assert power[np.abs(hz - peak_hz) < 1e3].sum() > 0.85 * power.sum()
