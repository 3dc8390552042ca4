import numpy as np
import pytest

from noctule.alignment import EdgeFinder, find_edges, match_edges
from noctule.recording.blocks import Block
from tests.alignment.rig import Recorder, sync_edges


@pytest.mark.parametrize("rate_hz", [44100, 192000, 500000])
@pytest.mark.parametrize("wiring", [{}, {"gain": -0.3}, {"coupling_s": 1e-3}, {"coupling_s": 0.05, "gain": 0.6}])
def test_edges_are_timed_far_below_a_sample(rate_hz, wiring):
    recorder, edges_s = Recorder("a", 0, 2, rate_hz=rate_hz, **wiring), sync_edges(2)
    found = find_edges(recorder.samples(edges_s)[:, 1], rate_hz, 32768)
    true = recorder.own_edges_s(edges_s[edges_s < 2.2])[: len(found.frames)] * rate_hz
    assert len(found.frames) == np.sum(edges_s < 1.998)
    assert np.abs(found.frames - true).max() < 0.02
    assert found.heights[::2] == pytest.approx(recorder.gain, rel=0.03)


@pytest.mark.parametrize("block_frames", [97, 2500, 10007])
def test_the_cutting_into_blocks_changes_nothing(block_frames):
    samples, finder = Recorder("a", 0, 4).samples(sync_edges(4, low_s=0.003, high_s=0.01)), EdgeFinder(2)
    starts = range(0, len(samples), block_frames)
    frames = np.concatenate(
        [finder.feed(Block("a", 0, at, samples[at : at + block_frames], 48000)).frames for at in starts]
    )
    whole = find_edges(samples[:, 1], 48000, 32768).frames
    assert len(frames) > 0.98 * len(whole)
    assert frames == pytest.approx(whole[: len(frames)], abs=1e-6)


def test_noise_hum_clicks_and_calls_are_no_edges():
    time_s = np.arange(600_000) / 300_000
    signal = np.random.default_rng(0).normal(0, 1e-3, len(time_s)) + 0.3 * np.sin(2 * np.pi * 50 * time_s)
    signal[::7001] += 0.5
    signal += 0.2 * np.sin(2 * np.pi * 45e3 * time_s) * (time_s % 0.1 < 0.003)
    assert len(find_edges(signal, 300_000).frames) == 0


SIGNALS = {
    "own": lambda rng, count: rng.uniform(0.0067, 0.133, count),
    "fast": lambda rng, count: rng.uniform(0.001, 0.005, count),
    "slow": lambda rng, count: rng.uniform(0.5, 2.0, count),
    "narrow": lambda rng, count: rng.uniform(0.045, 0.055, count),
    "whole milliseconds": lambda rng, count: rng.integers(20, 81, count) / 1000,
    "shift register": lambda rng, count: rng.geometric(0.5, count) / 100,
}


@pytest.mark.parametrize("kind", SIGNALS)
def test_any_labs_signal_matches_itself_and_no_other_night(kind):
    rng = np.random.default_rng(1)
    for count in (400, 400, 400, 50_000):
        edges_s, other_night_s = (np.cumsum(SIGNALS[kind](rng, count)) for _ in range(2))
        own_s = (edges_s[count // 2 :] - 1234.5) * 1.0004 + rng.normal(0, 3e-6, count // 2)
        match = match_edges(own_s, edges_s)
        assert np.array_equal(match.other, match.own + count // 2)
        assert match_edges(own_s, other_night_s) is None


def test_short_spans_of_different_nights_never_match():
    rng = np.random.default_rng(2)
    for make in SIGNALS.values():
        assert not any(match_edges(np.cumsum(make(rng, 12)), np.cumsum(make(rng, 300))) for _ in range(100))


def test_missing_and_doubled_edges_are_stepped_over():
    rng, edges_s = np.random.default_rng(3), sync_edges(20)
    own_s, other_s = (
        np.sort(np.r_[edges_s[rng.random(len(edges_s)) > 0.15], rng.choice(edges_s, 20, replace=False) + late_s])
        for late_s in (4e-4, 7e-4)
    )
    match = match_edges(own_s + 7, other_s)
    assert np.array_equal(own_s[match.own], other_s[match.other])


@pytest.mark.parametrize("intervals_s", [[0.02], [0.02, 0.05], np.diff(sync_edges(1))])
def test_a_signal_that_repeats_is_ambiguous(intervals_s):
    edges_s = np.cumsum(np.tile(intervals_s, 400 // len(intervals_s)))
    for seed in range(10):
        own_s, other_s = edges_s + np.random.default_rng(seed).normal(0, 2e-5, (2, len(edges_s)))
        assert match_edges(own_s[51:], other_s) is None
