"""Whatever a microphone picks up, the pipeline goes on, lists every sound, and what it gives is finite."""

import warnings
from collections import Counter
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import noctule
from noctule import simulation as sim
from noctule.alignment import FittedClocks
from noctule.alignment.curve import lone_clock
from noctule.association.associator import Associator
from noctule.pipeline import Locator
from noctule.recording.blocks import Block
from noctule.results.findings import Findings, Kind
from tests.pipeline.scenes import assert_sounds_name_their_calls


def din(random, frames, channels):
    """Chirps, tones, bursts, steps and silences, at any level, which reach the channels at any times."""
    sound = random.normal(size=(frames, channels)) * random.choice([0, 1e-5, 1e-3])
    for _ in range(random.integers(1, 14)):
        time = np.arange(int(10 ** random.uniform(0.3, 4.2)))
        start, end = random.uniform(0, 0.5, 2)
        piece = [
            np.sin(2 * np.pi * time * (start + (end - start) * time / len(time) / 2)) * np.hanning(len(time)),
            np.sin(2 * np.pi * time * start),
            random.normal(size=len(time)),
            np.ones(len(time)),
        ][random.choice(4, p=[0.55, 0.15, 0.2, 0.1])]
        first, spread, level = random.integers(frames), random.choice([1, 30, 3000]), 10 ** random.uniform(-3, 0.5)
        for column in sound.T:
            part = column[first + random.integers(spread) :][: len(piece)]
            part += level * piece[: len(part)]
    silent = random.integers(frames)
    sound[silent : silent + random.integers(20_000), random.integers(channels)] = 0
    return np.clip(sound, -1, 1).astype(np.float32)


def assert_each_is_listed_once(detected, sounds):
    """A row with no detection of its own can only be a call that was found under another."""
    left = sorted(sounds, key=lambda each: each.kind in (Kind.PLACED, Kind.UNPLACED))
    for node, channel, time_s in detected:
        rows = [
            each for each in left if (each.node, each.channel) == (node, channel) and abs(each.time_s - time_s) < 6e-6
        ]
        assert rows, f"the sound at {time_s} s on channel {channel} of {node} is not listed"
        left.remove(rows[0])
    assert {each.kind for each in left} <= {Kind.PLACED, Kind.UNPLACED}
    assert len({each.call_time_s for each in left}) == len(left)
    assert not left or any(each.kind == Kind.PLACED for each in sounds)


def listen_to_a_din(seed):
    random = np.random.default_rng(seed)
    array = sim.PRESETS[random.choice(["cage", "unsurveyed", "sound-card", "room"])].stated_array()
    array = replace(array, band_hz=[None, (2e3, 90e3), (40e3, 45e3)][random.integers(3)])
    clocks = FittedClocks({(node.name, 0): lone_clock(200e3) for node in array.nodes})
    locator = Locator(array, clocks, noctule.Method(gcc_phat=random.random() < 0.2))
    sound, step, parts = din(random, 60_000, 6 * len(array.nodes)), random.choice([997, 4096, 50_000]), []
    detected, add = Counter(), Associator.add

    def count_and_add(associator, timed):
        source, detection, _ = timed
        detected[source.cluster.node.name, source.cluster.columns[0] + 1, sum(detection.frames) / 2 / 200e3] += 1
        add(associator, timed)

    with warnings.catch_warnings(action="error"), patch.object(Associator, "add", count_and_add):
        for first in range(0, len(sound), step):
            for index, node in enumerate(array.nodes):
                block = sound[first : first + step, 6 * index : 6 * index + 6]
                parts.append(locator.feed(Block(node.name, 0, first, block, 200e3)))
        parts.append(locator.finish())
    findings = Findings(
        **{name: [row for part in parts for row in getattr(part, name)] for name in ("calls", "unplaced", "sounds")}
    )
    assert_each_is_listed_once(detected.elements(), findings.sounds)
    assert_sounds_name_their_calls(findings)
    for each in findings.sounds:
        assert np.isfinite([each.time_s, each.margin, each.duration_s, each.peak_frequency_hz, each.snr_db]).all()
    for each in findings.unplaced:
        assert each.reason and np.isfinite([each.time_s, each.duration_s, each.peak_frequency_hz, each.snr_db]).all()
    for call in findings.calls:
        assert np.isfinite([call.time_s, *call.position_m, call.duration_s, call.peak_frequency_hz]).all()
        assert np.linalg.eigvalsh(call.covariance_m2)[0] > 0


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 2**32))
def test_a_din_breaks_nothing(seed):
    listen_to_a_din(seed)
