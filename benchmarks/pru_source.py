"""The daemon's CPU time and memory with the PRU source: `python -m benchmarks.pru_source`.

The emulator is far slower than a board, so the ring is filled with noise and only its frame count advances in real
time. The daemon is the real one, with a full backlog and one host reading under CURVE. The ring is in cached memory,
unlike on a board.
"""

import os
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.capture import MB, cpu_s
from noctule.network import Aggregator
from noctule_node.pru import memory, timing
from noctule_node.pru.board import MappedMemory
from noctule_node.pru.firmware import FIRST_FRAME
from noctule_node.pru.ring import ring_frames
from tests.pru.bench import codes
from tests.pru.emulator.board import EmulatedBoard
from tests.pru.emulator.converter import Converter
from tests.pru.node import daemon

FILLING_S, MEASURING_S = 68, 20
BUDGET_PERCENT, BUDGET_MB = 1.5, 300


def count_in_real_time(ring: MappedMemory, done: threading.Event) -> None:
    began = time.monotonic()
    while not done.wait(0.002):
        batches = int((time.monotonic() - began) * timing.CLOCK_HZ / timing.FRAME_CYCLES / memory.BATCH_FRAMES)
        ring.set_word(memory.Ring.WRITTEN, FIRST_FRAME + batches * memory.BATCH_FRAMES)


def measure(folder: Path, board: EmulatedBoard) -> bool:
    ring, done = MappedMemory(board.subsystem.ddr), threading.Event()
    noise = np.random.default_rng(0).integers(-32768, 32768, (ring_frames(ring), memory.CHANNELS), dtype=np.int16)
    ring.bytes[memory.Ring.FRAMES : memory.Ring.FRAMES + noise.nbytes] = noise.tobytes()
    with daemon(folder, f"--board-root={board.root}") as (array, process):
        threading.Thread(target=count_in_real_time, args=(ring, done), daemon=True).start()
        node = psutil.Process(process.pid)

        def percent_while_streaming(seconds: float, live: bool) -> float:
            with Aggregator(array, live=live) as reader:
                reader.poll(5)
                began, before = time.monotonic(), cpu_s(node)
                while time.monotonic() < began + seconds:
                    for block in reader.poll(1):
                        places = (FIRST_FRAME + np.arange(block.first, block.end)) % len(noise)
                        assert np.array_equal(block.samples, noise[places])
                assert reader.status()["node01"].frames_lost == 0
                return 100 * (cpu_s(node) - before) / (time.monotonic() - began)

        percent_while_streaming(FILLING_S, live=False)
        recording, live = (percent_while_streaming(MEASURING_S, live) for live in (False, True))
        megabytes = node.memory_info().rss / MB
        done.set()
    print(f"every frame bit for bit; load average {os.getloadavg()[0]:.1f}")
    print(f"{recording:.2f} % of a core for a recorder, {live:.2f} % for live positions (budget {BUDGET_PERCENT})")
    print(f"{megabytes:.0f} MB with the ring and a full backlog (budget {BUDGET_MB})")
    return max(recording, live) < BUDGET_PERCENT and megabytes < BUDGET_MB


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, EmulatedBoard(Path(name, "board"), Converter(codes)) as emulated:
        is_met = measure(Path(name), emulated)
    sys.exit(0 if is_met else "The budget is missed.")
