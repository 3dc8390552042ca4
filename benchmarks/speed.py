"""Times each command and its Python function on a small and a large input, and `locate` at scale.

    python -m benchmarks.speed [commands | scale] [--seed N]

Each run is a process of its own, and its memory is that of all its processes together. `scale` needs 12 GB of disk.
The commands that serve until they are stopped are timed by `benchmarks.live` and `benchmarks.capture`.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from noctule import simulation as sim
from noctule.cage.array_file import array_to_toml
from noctule.capture.playback import replaying

COMMAND = Path(sys.executable).with_name("noctule")
NIGHT, TABLE = "'night', 'night/array.toml'", "'calls.csv'"
ARRAY = "night --array night/array.toml"
JOBS = (
    ("simulate cage --seconds {seconds} --out scratch", "simulate('scratch', seconds={seconds})"),
    ("init --nodes {nodes} --out scratch/a.toml", "init('scratch/a.toml', nodes={nodes})"),
    ("plan --array many.toml --out scratch/plan.png", "plan('many.toml', 'scratch/plan.png')"),
    (f"align {ARRAY}", f"align({NIGHT}, 'clocks.csv')"),
    ("detect night", "detect('night')"),
    (f"bearings {ARRAY}", f"bearings({NIGHT})"),
    (f"locate {ARRAY}", f"locate({NIGHT})"),
    (f"survey {ARRAY} --out scratch/fitted.toml", f"survey({NIGHT})"),
    (
        f"image {ARRAY} --start 0.5 --end {{image_end}} --band 30000 80000",
        f"image({NIGHT}, start_s=0.5, end_s={{image_end}}, band_hz=(3e4, 8e4))",
    ),
    (
        "compare calls.csv night/truth/flight.tsv --offset-between -1 1",
        f"compare({TABLE}, 'night/truth/flight.tsv', offset_between_s=(-1, 1))",
    ),
    (f"align-video night/truth/led.csv {ARRAY}", f"align_video('night/truth/led.csv', {NIGHT}, 'frames.csv')"),
    ("report calls.csv", f"report({TABLE})"),
    ("export calls.csv --out scratch", f"export({TABLE}, 'scratch')"),
    ("record --array live.toml --seconds {capture_s} --out scratch", "record('live.toml', 'scratch', {capture_s})"),
    ("verify season/capture", "verify('season/capture')"),
    ("info season/capture", "info('season/capture')"),
    ("batch season --out scratch/season.csv", "batch('season', 'scratch/season.csv', workers=2)"),
)
SIZES = (
    {"seconds": 4, "nodes": 4, "image_end": 0.6, "capture_s": 2},
    {"seconds": 60, "nodes": 16, "image_end": 1.5, "capture_s": 20},
)


def run(command: list[str], folder: Path) -> tuple[float, float, str]:
    """Seconds, peak MB and what it printed."""
    shutil.rmtree(folder / "scratch", ignore_errors=True)
    begin, peak = time.perf_counter(), 0
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        watched = psutil.Process(process.pid)
        while True:
            with suppress(subprocess.TimeoutExpired):
                printed = process.communicate(timeout=0.2)[0]
                break
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in [watched, *watched.children(recursive=True)]))
    if process.returncode:
        raise SystemExit(f"{shlex.join(command)} failed")
    return time.perf_counter() - begin, peak / 1e6, printed


def noctule(arguments: str, folder: Path) -> tuple[float, float, str]:
    return run([str(COMMAND), *arguments.split()], folder)


def function(call: str, folder: Path) -> float:
    """The seconds that a call of a `noctule` function takes, not counting its import."""
    name = call.partition("(")[0]
    script = f"import time; from noctule import {name}; t = time.perf_counter(); {call}; print(time.perf_counter() - t)"
    return float(run([sys.executable, "-c", script], folder)[2].split()[-1])


def commands(seed: int) -> None:
    cells: dict[str, list[str]] = {}
    for size in SIZES:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            night = sim.simulate(folder / "night", "cage", seconds=size["seconds"], seed=seed)
            noctule(f"init --nodes {size['nodes']} --out many.toml", folder)
            for arguments, call in JOBS:
                arguments, call = arguments.format(**size), call.format(**size)
                if arguments.startswith("record"):
                    with replaying(night.recording, night.array) as live:
                        (folder / "live.toml").write_text(array_to_toml(live.array), encoding="utf-8")
                        noctule(arguments.replace("scratch", "season/capture"), folder)
                        (took_s, peak_mb, _), function_s = noctule(arguments, folder), function(call, folder)
                else:
                    (took_s, peak_mb, _), function_s = noctule(arguments, folder), function(call, folder)
                cells.setdefault(arguments.split()[0], []).extend(
                    [f"{took_s:.2f}", f"{function_s:.2f}", f"{peak_mb:.0f}"]
                )
    print("| Command | Small: command s | function s | MB | Large: command s | function s | MB |")
    for command, figures in cells.items():
        print(f"| `{command}` | {' | '.join(figures)} |")


def drop_from_cache(folder: Path) -> None:
    """Drop the WAV files from the page cache, so that they are read from disk as a long recording would be."""
    os.sync()
    for path in folder.glob("*.wav"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def scale(seed: int) -> None:
    cage, hall = sim.PRESETS["cage"], sim.PRESETS["hall"]
    cases = [("one bat", cage, seconds) for seconds in (1, 80, 800)] + [("no bat", replace(cage, callers=()), 200)]
    cases += [("one bat in a hall", sim.with_nodes(hall, nodes), 16) for nodes in (4, 16, 32, 64)]
    with tempfile.TemporaryDirectory() as name:
        print(f"`--help`: {min(noctule('--help', Path(name))[0] for _ in range(3)):.2f} s")
    print("| `locate` | Nodes | Length s | From disk: s | times real time | Again: s | times real time | MB | Placed |")
    for label, scene, seconds in cases:
        with tempfile.TemporaryDirectory() as name:
            sim.simulate(Path(name, "night"), scene, seconds=seconds, seed=seed, write_truth=False)
            drop_from_cache(Path(name, "night"))
            (cold_s, _, _), (took_s, peak_mb, printed) = (noctule(f"locate {ARRAY}", Path(name)) for _ in range(2))
        placed = printed.partition("Placed ")[2].partition(" calls")[0]
        times = " | ".join(f"{each_s:.1f} | {seconds / each_s:.1f}" for each_s in (cold_s, took_s))
        figures = f"{seconds} | {times} | {peak_mb:.0f} | {placed}"
        print(f"| {label} | {len(scene.array.nodes)} | {figures} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", nargs="?", choices=["commands", "scale"])
    parser.add_argument("--seed", type=int, default=30)
    options = parser.parse_args()
    for part in (commands, scale):
        if options.part in (None, part.__name__):
            part(options.seed)
