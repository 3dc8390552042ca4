"""Error and cost of a survey on simulated cages: `python -m benchmarks.survey [SCENE ...] [--seed N]`.

Each scene has 8 s of calls, and each node is stated 10 cm and 10 degrees off along every axis.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from threadpoolctl import threadpool_limits

import noctule
from noctule import simulation
from tests.calibration.survey.poses import errors, roughly_measured

SCENES = ("cage", "pipistrelle", "horseshoe", "clicker", "reverberant", "faults", "hall", "speaker")


def measure(name: str, seed: int, folder: Path) -> str:
    made = simulation.simulate(folder, replace(simulation.PRESETS[name], seconds=8.0, seed=seed))
    begin = time.process_time()
    try:
        found = noctule.survey(made.recording, roughly_measured(made.array, seed))
    except noctule.InputError as error:
        return error.cause
    seconds = time.process_time() - begin
    nodes = [found.array.node(report.name) for report in found.nodes if report.is_determined]
    error_m, error_deg = errors(nodes, [made.scene.array.node(node.name) for node in nodes])
    stated_m, stated_deg = max(node.position_sd_m for node in nodes), max(node.angle_sd_deg for node in nodes)
    return (
        f"{len(nodes)} of {len(found.nodes)} determined; "
        f"worst node {error_m.max() * 1e3:.1f} mm (stated {stated_m * 1e3:.1f}), "
        f"{error_deg.max():.3f} degrees (stated {stated_deg:.3f}), {seconds:.1f} s of CPU"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", default=SCENES)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for scene in arguments.scenes:
        with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
            print(f"{scene}: {measure(scene, arguments.seed, Path(folder))}", flush=True)
