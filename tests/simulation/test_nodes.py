"""Clocks, sync, noise and faults, as the blocks show them."""

from dataclasses import replace

import numpy as np
import pytest

from noctule.simulation import PRESETS, Faults, blocks, looped, truth_of, with_nodes
from noctule_protocol.sync import MAX_INTERVAL_S, MIN_INTERVAL_S

CAGE = replace(PRESETS["cage"], seconds=1.0)
QUIET = replace(with_nodes(CAGE, 2), callers=())


def audio(scene, **options):
    parts = {node.name: [] for node in scene.array.nodes}
    for block in blocks(scene, **options):
        assert block.first == sum(map(len, parts[block.node]))
        parts[block.node].append(block.samples)
    return {name: np.concatenate(samples).astype(float) for name, samples in parts.items()}


def edges(sync):
    """The frame of each edge, interpolated from the area under its step."""
    level = sync / (0.33 * 32768)
    crossings = [frame for frame in np.flatnonzero(np.diff(level > 0.5)) if 8 < frame < len(sync) - 8]
    return np.array(
        [frame + 7.5 - np.abs(level[frame - 6 : frame + 8] - round(level[frame - 7])).sum() for frame in crossings]
    )


def test_all_nodes_see_the_same_edges_on_their_own_clocks():
    scene = replace(QUIET, rate_hz=(284_900, 192_000), clock_error_ppm=50, clock_wander_ppm=5, noise_db=20)
    clocks = truth_of(scene).clocks
    first, second = ([clocks.clock(name).time_s(edge) for edge in edges(x[:, 5])] for name, x in audio(scene).items())
    apart_s = np.abs(np.subtract.outer(first, second)).min(axis=1)
    assert (apart_s < 20e-9).sum() >= len(first) - 3 >= 8
    assert MIN_INTERVAL_S <= np.diff(first).min() <= np.diff(first).max() <= MAX_INTERVAL_S
    assert clocks.clock("node01").time_s(284_900) == pytest.approx(1.0, abs=1e-12)
    assert clocks.clock("node02").time_s(clocks.clock("node02").frame(900.0)) == pytest.approx(900.0, abs=1e-10)


def test_noise_is_white_independent_and_at_its_level():
    noise = np.hstack([samples[:, :5] for samples in audio(QUIET).values()])
    assert 110 + 20 * np.log10(noise.std() * 2**0.5 / 32768) == pytest.approx(QUIET.noise_db, abs=0.1)
    correlations = np.corrcoef(np.hstack([noise[1:], noise[:-1]]).T)
    assert np.abs(correlations - np.eye(20)).max() < 0.01


def test_the_seed_decides_the_samples_and_the_block_size_does_not():
    scene = replace(CAGE, seconds=0.5)
    assert np.array_equal(audio(scene)["node03"], audio(scene, block_frames=1000)["node03"])
    assert not np.array_equal(audio(scene)["node03"], audio(replace(scene, seed=1))["node03"])


def test_faults_of_microphones():
    faults = Faults("node01", dead=(2,), clipping=(3,), hum_db=70, whine_db=60, whine_hz=30e3)
    heard = audio(replace(CAGE, seconds=2.0, faults=(faults, Faults("node02", clicks_per_s=20))))
    faulty = heard["node01"]
    assert faulty[:, 1].std() < 1
    assert faulty[:, 2].max() == 32767
    spectrum = np.abs(np.fft.rfft(faulty[:, 0]))
    assert spectrum.argmax() / 2 == 50
    assert (2000 + spectrum[2000:].argmax()) / 2 == pytest.approx(30e3, abs=3)
    assert np.abs(heard["node02"][:, :5]).max() > 4 * np.abs(heard["node03"][:, :5]).max()


def test_faults_of_the_sync_signal():
    def sync(**fault):
        return audio(replace(QUIET, faults=(Faults("node01", **fault),)))["node01"][:, 5]

    clean = sync()
    assert np.corrcoef(clean, sync(sync_inverted=True))[0, 1] < -0.999
    assert 0.3 < np.std(edges(sync(sync_jitter_s=2e-6)) - edges(clean)) < 1
    missing_s = edges(sync(sync_missing_s=(0.3, 0.8))) / 284_900
    assert not ((missing_s > 0.3 + MAX_INTERVAL_S) & (missing_s < 0.8)).any()
    coupled, edge = sync(sync_coupling_s=0.001), round(edges(clean)[0])
    assert coupled[edge + 295] / coupled[edge + 10] == pytest.approx(np.exp(-1), abs=0.01)


def test_a_loop_has_no_seam():
    scene = looped(replace(CAGE, noise_db=-20, start_spread_s=0.0), 0.5)
    truth = truth_of(scene)
    assert truth.position_m(0, 0.1) == pytest.approx(scene.callers[0].flight.position_m(np.array(0.6)), abs=1e-3)
    # A node that starts later records the same loop, rotated: its seam falls where the other recording is continuous.
    turned = replace(scene, start_spread_s=0.4)
    shift = round(float(truth_of(turned).clocks.crystals["node02"].frame(0.0)))
    straight, later = audio(scene)["node02"], np.roll(audio(turned)["node02"], -shift, axis=0)
    assert edges(later[:, 5]) == pytest.approx(edges(straight[:, 5]), abs=0.51)
    power = [np.add.reduceat(x[:, 0] ** 2, np.arange(0, len(x), 5000)) for x in (straight, later)]
    assert power[1] == pytest.approx(power[0], abs=0.01 * power[0].max())
