"""Error and cost of alignment on simulated nodes: `python -m benchmarks.alignment [--seconds S]`."""

import argparse
import tempfile
import time
import timeit
from dataclasses import replace
from pathlib import Path

import numpy as np

from noctule import simulation
from noctule.alignment import Aligner, blocks_in_time_order, fit_clocks
from noctule.recording import open_recording
from noctule.recording.blocks import Clocks

LIVE_BLOCK_S = 0.02
NODES = ("node01", "node02", "node03", "node04")
CASES = {
    "cable": (),
    "inverted, AC-coupled": (simulation.Faults("node02", sync_inverted=True, sync_coupling_s=1e-3),),
    "missing for 2 s": (simulation.Faults("node01", sync_missing_s=(3.0, 5.0)),),
    "radio, 5 µs jitter": tuple(simulation.Faults(node, sync_jitter_s=5e-6) for node in NODES),
}


def clock_errors(clocks: Clocks, true: Clocks, time_s: float) -> list[tuple[float, float]]:
    """The true and the stated error of each node's clock, relative to the first node's."""
    readings = []
    for node in NODES:
        if clock := clocks.clock(node, 0):
            readings.append((clock.time_s(true.clock(node, 0).frame(time_s)), clock.sd_s(time_s)))
    return [(own_s - readings[0][0], np.hypot(sd_s, readings[0][1])) for own_s, sd_s in readings[1:]]


def rms_ns(rows: list[tuple[float, float]]) -> str:
    return "{:.0f} ns (stated {:.0f})".format(*1e9 * np.sqrt(np.mean(np.square(rows), axis=0)))


def measure(faults: tuple[simulation.Faults, ...], seconds: float, folder: Path) -> str:
    scene = replace(simulation.PRESETS["cage"], seconds=seconds, faults=faults)
    made = simulation.simulate(folder, scene)
    recording, true = open_recording(made.recording, made.array), made.truth.clocks
    begin = time.process_time()
    clocks = fit_clocks(recording, made.array)
    offline_s = time.process_time() - begin
    offline = [row for time_s in np.arange(0.2, seconds - 0.2, 0.1) for row in clock_errors(clocks, true, time_s)]

    aligner, live, live_s, locked_s = Aligner(made.array), [], 0.0, None
    for block in blocks_in_time_order(recording, clocks, clocks.start_s, clocks.end_s, LIVE_BLOCK_S):
        begin = time.process_time()
        aligner.feed(block)
        live_s += time.process_time() - begin
        now_s = clocks.clock(block.node, 0).time_s(block.end)
        if block.node == NODES[-1] and all(aligner.clock(node, 0) for node in NODES):
            locked_s = locked_s or now_s - max(start_s for start_s, _ in clocks.spans_s.values())
            live += clock_errors(aligner, true, now_s)
    clock = clocks.clock(NODES[1], 0)
    lookup_us = timeit.timeit(lambda: clock.time_s(1e6), number=10_000, timer=time.process_time) * 100
    return (
        f"offline {rms_ns(offline)}, {offline_s / seconds * 1e3:.1f} ms CPU/s, {lookup_us:.1f} µs a look-up; "
        f"live {rms_ns(live)}, {live_s / seconds * 1e3:.1f} ms CPU/s, locked after {locked_s:.2f} s"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20.0)
    seconds = parser.parse_args().seconds
    for name, faults in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            print(f"{name}: {measure(faults, seconds, Path(folder))}", flush=True)
