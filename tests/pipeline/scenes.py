"""Simulated nights, located."""

from dataclasses import replace

import numpy as np
from scipy.stats import binom

import noctule
from noctule import simulation as sim
from noctule.cage.array import Volume
from noctule.results.findings import Kind

CAGE = sim.PRESETS["cage"]


def made(folder, scene, seconds=2.0, seed=7, **changes):
    scene = sim.PRESETS[scene] if isinstance(scene, str) else scene
    return sim.simulate(folder / "night", replace(scene, seconds=seconds, seed=seed, **changes))


def scored(night, array=None, within_m=0.1, **options):
    findings = noctule.locate(night.recording, array or night.array, **options)
    return findings, sim.score(findings.calls, night.truth, within_m=within_m, unplaced=findings.unplaced)


def widened(array, by_m):
    return replace(array, volume=Volume(array.volume.min_m - by_m, array.volume.max_m + by_m))


def assert_sounds_name_their_calls(findings):
    """Each call has a direct sound among the sounds, and each sound but clutter names a call that exists."""
    placed_s, unplaced_s = ({round(call.time_s, 7) for call in calls} for calls in (findings.calls, findings.unplaced))

    def named_s(kind):
        return {sound.call_time_s for sound in findings.sounds if sound.kind == kind}

    assert (len(placed_s), len(unplaced_s)) == (len(findings.calls), len(findings.unplaced))
    assert (named_s(Kind.PLACED), named_s(Kind.UNPLACED)) == (placed_s, unplaced_s)
    assert named_s(Kind.ECHO) <= placed_s | unplaced_s
    assert named_s(Kind.CLUTTER) <= {None}


def share_inside(scores):
    """Of the placed calls of all the scores, whose 95 % region holds the caller."""
    return np.average([score.inside_95_ellipsoid for score in scores], weights=[score.placed for score in scores])


def assert_covers(scores):
    """No more calls lie outside their 95 % regions than chance allows in 99 runs of 100."""
    count = sum(score.placed for score in scores)
    assert round((1 - share_inside(scores)) * count) <= binom.ppf(0.99, count, 0.05)
