"""Simulated nights, located."""

from dataclasses import replace

import noctule
from noctule import simulation as sim
from noctule.cage.array import Volume

CAGE = sim.PRESETS["cage"]


def made(folder, scene, seconds=2.0, seed=7, **changes):
    scene = sim.PRESETS[scene] if isinstance(scene, str) else scene
    return sim.simulate(folder / "night", replace(scene, seconds=seconds, seed=seed, **changes))


def scored(night, array=None, within_m=0.1, **options):
    findings = noctule.locate(night.recording, array or night.array, **options)
    return findings, sim.score(findings.calls, night.truth, within_m=within_m)


def widened(array, by_m):
    return replace(array, volume=Volume(array.volume.min_m - by_m, array.volume.max_m + by_m))
