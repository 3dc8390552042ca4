"""The simulator's speed, and the plan's prediction beside what is measured: `python -m benchmarks.simulation`."""

import argparse
import resource
import tempfile
import time
from dataclasses import replace

import numpy as np

import noctule
from noctule.simulation import PRESETS, Scene, score
from noctule.simulation.planning.audibility import Conditions, expected_error_m

SURVEYS = {"exact": (0.0, 0.0), "2 mm, 0.05°": (0.002, 0.05), "5 cm, 4°": (0.05, 4.0)}


def speed(name: str, seconds: float) -> None:
    with tempfile.TemporaryDirectory() as folder:
        start_s = time.process_time()
        noctule.simulate(folder, name, seconds=seconds)
        times = seconds / (time.process_time() - start_s)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(f"{name:12} {seconds:5g} s  {times:5.1f} times real time on one core, peak so far {peak_mb:.0f} MB")


def predicted_and_measured(scene: Scene) -> tuple[float, float, float, float]:
    """The predicted and measured median error in mm, then the predicted and measured share of calls placed."""
    with tempfile.TemporaryDirectory() as folder:
        night = noctule.simulate(folder, scene, write_truth=False)
        measured = score(noctule.locate(night.recording, night.array).calls, night.truth, within_m=1.0)
    calls, caller = night.truth.calls, scene.callers[0]
    conditions = Conditions(caller.voice, caller.level_db, scene.noise_db, float(np.max(scene.rate_hz)))
    points_m, aims = np.array([call.position_m for call in calls]), np.array([call.aim for call in calls])
    errors_mm = 1000 * expected_error_m(night.array, points_m, aims, conditions)
    placed = np.isfinite(errors_mm)
    median_mm = float(np.median(errors_mm[placed])) if placed.any() else np.nan
    return median_mm, measured.median_mm, float(placed.mean()), measured.placed / len(calls)


def prediction(name: str, survey: str, level_db: float | None = None) -> None:
    scene = replace(PRESETS[name], seconds=3, survey_error_m=SURVEYS[survey][0], survey_error_deg=SURVEYS[survey][1])
    scene = replace(scene, callers=(replace(scene.callers[0], level_db=level_db or scene.callers[0].level_db),))
    means = np.mean([predicted_and_measured(replace(scene, seed=seed)) for seed in range(3)], axis=0)
    figures = "predicted {:6.2f} mm, measured {:6.2f} mm; placed {:4.0%} and {:4.0%}".format(*means)
    print(f"{name:12} {survey:12} {scene.callers[0].level_db:3.0f} dB  {figures}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["speed", "plan"])
    parser.add_argument("--seconds", type=float, default=120, help="of the long run; each takes 14 MB of disk")
    arguments = parser.parse_args()
    if arguments.part == "speed":
        for preset in ("cage", "trio", "horseshoe", "reverberant", "hall"):
            speed(preset, 8)
        speed("cage", arguments.seconds)
    else:
        for survey in SURVEYS:
            prediction("cage", survey)
        for preset in ("pipistrelle", "horseshoe", "hall", "sound-card"):
            prediction(preset, "exact")
        prediction("sound-card", "2 mm, 0.05°")
        for level in (92, 86, 83):
            prediction("cage", "exact", level)
