"""The pipeline as the live service feeds it: small blocks, and nodes that misbehave."""

from dataclasses import replace

import numpy as np
import pytest

from noctule import simulation as sim
from noctule.pipeline import Locator
from noctule.results.findings import Findings
from tests.pipeline.scenes import CAGE

SCENE = replace(CAGE, seconds=3.0, seed=11)


@pytest.fixture(scope="module")
def night():
    return list(sim.blocks(SCENE, block_frames=4096)), sim.truth_of(SCENE)


def run(blocks, clocks):
    """The calls, and how far the blocks had come when each was given out."""
    locator, calls, given_s = Locator(SCENE.stated_array(), clocks), [], []
    for block in blocks:
        found = locator.feed(block).calls
        calls += found
        given_s += [clocks.clock(block.node, 0).time_s(block.end)] * len(found)
    return calls + locator.finish().calls, given_s


def test_calls_across_block_edges_come_once_and_need_little_later_sound(night):
    blocks, truth = night
    calls, given_s = run(blocks, truth.clocks)
    score = sim.score(calls, truth)
    assert (score.recall, score.false, score.on_own_track) == (1, 0, 1)
    assert score.median_mm < 3
    assert np.percentile([at_s - call.time_s for at_s, call in zip(given_s, calls, strict=False)], 90) < 0.09


def test_a_node_that_stops_is_not_waited_for(night):
    blocks, truth = night
    calls, given_s = run([block for block in blocks if block.node != "node02" or block.first < 285_000], truth.clocks)
    assert sim.score(calls, truth).recall >= 0.95
    assert len(given_s) >= len(calls) - 2


def test_nothing_shifts_after_a_gap(night):
    blocks, truth = night
    kept = [block for block in blocks if block.node != "node03" or not 200_000 < block.first < 300_000]
    calls, _ = run(kept, truth.clocks)
    score = sim.score(calls, truth)
    assert (score.recall, score.false) == (1, 0)
    assert all(len(call.hearings) == 4 for call in calls[-5:])


def test_a_node_that_lags_steadily_is_waited_for(night):
    blocks, truth = night
    order = sorted(blocks, key=lambda block: block.first + 300_000 * (block.node == "node04") * (block.first > 0))
    calls, _ = run(order, truth.clocks)
    assert all(len(call.hearings) == 4 for call in calls[-5:])


class Drifted:
    """Clocks that lost their sync long ago: each is off by up to a millisecond, and says so."""

    def __init__(self, clocks, node=None):
        self.clocks, self.node = clocks, node
        self.off_s = node and (int(node[-1]) - 2.5) * 4e-4

    def clock(self, node, stream):
        return Drifted(self.clocks.clock(node, stream), node)

    def time_s(self, frame):
        return self.clocks.time_s(frame) + self.off_s

    def frame(self, time_s):
        return self.clocks.frame(time_s - self.off_s)

    def sd_s(self, time_s):
        return 5e-4


def test_without_sync_the_bearings_alone_place_the_calls(night):
    blocks, truth = night
    calls, _ = run(blocks, Drifted(truth.clocks))
    score = sim.score(calls, truth)
    assert score.recall >= 0.9
    assert score.false == 0
    assert score.median_mm < 8
    assert all("loose_sync" in call.flags for call in calls)


def test_a_sound_that_waited_until_its_tape_was_gone_is_dropped(night, monkeypatch):
    blocks, truth = night
    monkeypatch.setattr("noctule.pipeline.locator.LONGEST_LAG_S", 0.2)
    locator = Locator(SCENE.stated_array(), truth.clocks)
    monkeypatch.setattr(locator, "_advance", lambda *_: Findings())
    for block in blocks:
        locator.feed(block)
    monkeypatch.undo()
    calls = locator.finish().calls
    assert sim.score(calls, truth).false == 0
    assert 1 < calls[0].time_s < 2.5
