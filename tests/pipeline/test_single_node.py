"""Bearings, detection and the posteriors."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile

import noctule
from noctule import simulation as sim
from noctule.simulation import voices
from tests.pipeline.scenes import CAGE, made


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    return made(tmp_path_factory.mktemp("cage"), "cage", 1.5)


def test_bearings_leave_out_echoes(night):
    score = sim.score_bearings(noctule.bearings(night.recording, night.array), night.truth)
    assert score.recall >= 0.97
    assert score.false <= 0.05 * score.heard
    assert score.mean_deg < 0.1


def test_one_node_is_enough(night):
    found = noctule.bearings(night.recording / "node03.wav", night.array)
    assert {bearing.node for bearing in found} == {"node03"}
    assert len(found) >= 0.8 * len(night.truth.calls)


def test_the_posterior_over_directions_peaks_at_the_bearing(night):
    bearing = max(noctule.bearings(night.recording / "node03.wav", night.array), key=lambda each: each.snr_db)
    posterior = noctule.direction_posterior(night.recording, night.array, "node03", bearing.time_s)
    assert posterior.probability.sum() == pytest.approx(1)
    assert posterior.probability[posterior.directions @ bearing.direction > np.cos(np.radians(2))].sum() > 0.9
    forward = posterior.directions @ night.array.node("node03").rotation[:, 0]
    assert np.histogram(forward, 4, (0, 1))[0] / len(forward) == pytest.approx(0.25, abs=0.002)  # equal areas


def test_the_posterior_over_positions_has_the_stated_mean_and_covariance(night):
    true = night.truth.calls[8]
    posterior = noctule.position_posterior(night.recording, night.array, true.time_s)
    points_m = np.stack(np.meshgrid(*posterior.axes_m, indexing="ij"), axis=-1).reshape(-1, 3)
    weights = posterior.probability.ravel()
    assert weights @ points_m == pytest.approx(true.position_m, abs=0.01)
    assert np.cov(points_m.T, aweights=weights).diagonal() == pytest.approx(
        posterior.call.covariance_m2.diagonal(), rel=0.3
    )


def sweep(rate_hz, start_hz, end_hz, duration_s):
    time_s = np.arange(round(duration_s * rate_hz)) / rate_hz
    return np.hanning(len(time_s)) ** 0.5 * np.sin(
        2 * np.pi * time_s * (start_hz + (end_hz - start_hz) * time_s / duration_s / 2)
    )


def test_a_template_finds_fainter_calls_and_only_its_own(tmp_path):
    rate_hz, sound = 250_000, np.random.default_rng(2).normal(0, 0.01, 250_000)
    own, other = sweep(rate_hz, 80e3, 30e3, 0.004), sweep(rate_hz, 30e3, 60e3, 0.004)
    for first in (50_000, 62_000, 150_000):  # the second lies across the edge of a block
        sound[first : first + len(own)] += 0.007 * own
    sound[200_000 : 200_000 + len(other)] += 0.05 * other
    soundfile.write(tmp_path / "night.wav", sound, rate_hz)
    soundfile.write(tmp_path / "call.wav", np.pad(own / 2, 3000), rate_hz)
    assert [call.time_s for call in noctule.detect(tmp_path / "night.wav")] == pytest.approx([0.802], abs=1e-3)
    found = noctule.detect(tmp_path / "night.wav", method=noctule.Method(template=tmp_path / "call.wav"))
    assert [call.time_s for call in found] == pytest.approx([0.202, 0.25, 0.602], abs=1e-3)


def test_a_template_serves_locate(tmp_path):
    voice = voices.Voice(0.003, (70e3, 69.9e3, 30e3), shares=(0, 0.01, 1), variation=0.0)
    night = made(tmp_path, "cage", 1.5, callers=(replace(CAGE.callers[0], voice=voice),))
    shares = np.linspace(0, 1, 900)
    phase = 2 * np.pi * voice.duration_s * np.interp(shares, voices.SHARES, voice.cycles_per_s)
    soundfile.write(
        tmp_path / "call.wav", np.interp(shares, voices.SHARES, voice.envelope) * np.sin(phase) / 2, 300_000
    )
    calls = noctule.locate(night.recording, night.array, method=noctule.Method(template=tmp_path / "call.wav")).calls
    score = sim.score(calls, night.truth)
    assert (score.recall, score.false) == (1, 0)
    assert score.median_mm < 3


@pytest.mark.parametrize(
    "voice", [voices.MYOTIS, voices.PIPISTRELLE, voices.SEROTINE, voices.HORSESHOE, voices.CAROLLIA]
)
def test_each_kind_of_call_is_detected_once(tmp_path, voice):
    caller = replace(sim.PRESETS["speaker"].callers[0], voice=voice, level_db=118, aim_at_m=(0.3, 0.3, 0.4))
    night = made(tmp_path, "sound-card", 1.2, callers=(caller,), rate_hz=250_000)
    found = noctule.detect(night.recording)
    assert len(found) == len(night.truth.calls)
    assert np.median([call.duration_s for call in found]) == pytest.approx(voice.duration_s, rel=0.35)


def test_a_bearing_and_a_position_from_given_windows(tmp_path):
    night = made(tmp_path, "cage", 1.5, start_spread_s=0.0, clock_error_ppm=0.0, clock_wander_ppm=0.0)
    sounds = {node.name: soundfile.read(night.recording / f"{node.name}.wav")[0] for node in night.array.nodes}
    calls, turned_deg = [], []
    for true in night.truth.calls:
        first, best = round((true.time_s - 0.002) * 284_900), int(np.argmax(true.snr_db))
        call = noctule.position_in(
            {name: sound[first : first + 8192] for name, sound in sounds.items()}, 284_900, night.array
        )
        calls += [replace(call, time_s=call.time_s + first / 284_900)] if call else []
        node, first = night.array.nodes[best], round((true.arrival_s[best] - 0.003) * 284_900)
        bearing = noctule.bearing_in(sounds[node.name][first : first + 1700], 284_900, night.array, node.name)
        toward = true.position_m - node.world_microphones_m.mean(axis=0)
        turned_deg.append(np.degrees(np.linalg.norm(bearing.direction - toward / np.linalg.norm(toward))))
    score = sim.score(calls, night.truth)
    assert score.recall >= 0.9
    assert score.false == 0
    assert score.median_mm < 3
    assert np.median(turned_deg) < 0.1
    noise = np.random.default_rng(0).normal(size=(2000, 6))
    assert noctule.bearing_in(noise, 284_900, night.array, "node01") is None
