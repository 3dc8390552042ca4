"""The daemon's PRU source, on an emulated board."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from noctule import simulation
from noctule.network import Aggregator
from noctule_node.config import Config
from noctule_node.pru import source as source_module
from noctule_node.pru import timing
from noctule_node.pru.board import Board
from noctule_node.pru.firmware import IMAGES
from noctule_node.pru.source import PruSource
from noctule_node.pru.timing import frame_cycles
from noctule_node.source import Chunk, NodeError
from tests.capture.rig import until
from tests.pru.bench import CODES, checked_spans, codes
from tests.pru.emulator.board import EmulatedBoard, ring_bytes
from tests.pru.emulator.converter import Converter
from tests.pru.node import NODE, daemon, first_frames


@pytest.fixture
def board(tmp_path) -> Iterator[EmulatedBoard]:
    with EmulatedBoard(tmp_path / "board", Converter(codes)) as made:
        yield made


@pytest.fixture
def patient(monkeypatch):
    """The emulator runs only when a test says so, however long that takes."""
    monkeypatch.setattr(source_module, "SILENCE_S", 1e9)
    monkeypatch.setattr(source_module, "RETRY_S", 0.0)


def after(board: EmulatedBoard, source: PruSource, frames: int, *, from_start: bool = False) -> list[Chunk]:
    board.run(from_start * timing.POWER_UP_CYCLES + frames * source.layout.rate_denominator)
    return source.read()


def states(board: EmulatedBoard) -> list[str]:
    return [(folder / "state").read_text().strip() for folder in board.core_folders]


def test_it_finds_the_cores_by_name_loads_the_firmware_and_stops_it_again(board, patient):
    (board.root / "lib/firmware" / IMAGES[0].name).write_bytes(b"of another version")
    with closing(PruSource(Board(board.root))) as source:
        assert (source.layout.rate_numerator, source.layout.rate_denominator) == (200_000_000, 702)
        assert checked_spans(after(board, source, 110, from_start=True)) == [(0, 96)]
        assert source.status().state == "running" and states(board) == ["running", "running"]
    assert states(board) == ["offline", "offline"]
    assert (board.root / "sys/class/remoteproc/remoteproc1/state").read_text() == "offline\n"


def test_the_ring_is_mapped_uncached(board, monkeypatch):
    opened, real = [], os.open
    monkeypatch.setattr(os, "open", lambda path, flags, *more: opened.append((path, flags)) or real(path, flags, *more))
    PruSource(Board(board.root)).close()
    assert [flags & os.O_SYNC for path, flags in opened if str(path).endswith("dev/mem")] == [os.O_SYNC] * 2


def test_an_overrun_of_the_ring_is_a_gap_of_known_size_and_a_new_stream_still_steps_back(tmp_path, patient):
    with EmulatedBoard(tmp_path, Converter(codes), ring_bytes(256)) as board, closing(PruSource(Board(tmp_path))) as it:
        marker, *chunks = after(board, it, 1010, from_start=True)
        assert marker == Chunk(0, b"") and checked_spans(chunks) == [(996 - 252, 996)]


@pytest.mark.parametrize(("fault", "cause"), [("missing", "BUSY stays low"), ("stuck", "BUSY stays high")])
def test_a_fault_is_reported_until_the_converter_is_back_and_then_a_new_stream_begins(board, patient, fault, cause):
    with closing(PruSource(Board(board.root))) as source:
        after(board, source, 100, from_start=True)
        board.converter.fault = fault
        after(board, source, 10)
        for _ in range(3):
            assert after(board, source, 20, from_start=True) == []
            assert source.status().state == "fault" and cause in source.status().detail
        board.converter.fault = None
        assert checked_spans(after(board, source, 50, from_start=True)) == [(0, 36)]
        assert source.status().state == "running"


def test_firmware_that_falls_silent_is_started_again(board, monkeypatch):
    monkeypatch.setattr(source_module, "SILENCE_S", 0.0)
    with closing(PruSource(Board(board.root))) as source:
        first = board.subsystem.cores[0]
        assert source.read() == [] and "no frames" in source.status().detail
        assert board.subsystem.cores[0] is not first


def test_a_second_daemon_is_refused_and_leaves_the_first_alone(board, patient):
    with closing(PruSource(Board(board.root))) as source:
        chunks = after(board, source, 50, from_start=True)
        with pytest.raises(NodeError, match="another noctule-node"):
            PruSource(Board(board.root))
        assert checked_spans(chunks + after(board, source, 48)) == [(0, 84)]


def test_rates_become_the_nearest_period():
    assert [frame_cycles(rate) for rate in (284_900, 285_000, 250_000, 192_000, 8000)] == [702, 702, 800, 1042, 25000]
    for rate in (285_400, 7999, 285, 0, -1, float("nan"), float("inf")):
        with pytest.raises(NodeError, match="from 8000 to 284900"):
            Config(rate_hz=rate)


def test_a_machine_that_is_no_node_gets_a_remedy(tmp_path):
    (tmp_path / "node.toml").touch()
    command = [*NODE, f"--config={tmp_path}/node.toml", f"--board-root={tmp_path}", f"--keys={tmp_path}"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1 and "boot-overlay enable" in result.stderr and "Traceback" not in result.stderr


def test_the_whole_chain_gives_the_host_the_simulated_sound_bit_for_bit(tmp_path):
    scene = replace(simulation.PRESETS["cage"], seconds=0.5)
    heard = np.concatenate([block.samples for block in simulation.blocks(scene) if block.node == "node01"])
    loudest = int(np.abs(heard[1500:-1500, 0].astype(int)).argmax())
    sound = heard[loudest : loudest + 3000]  # a call, and its first echoes
    assert sound[1000:2000, 0].std() > 2 * heard[:, 0].std()
    converter = Converter(lambda conversion: sound[(conversion - timing.SETTLING_FRAMES) % len(sound)].tolist())
    with EmulatedBoard(tmp_path / "board", converter) as board, board.running():
        with daemon(tmp_path, f"--board-root={board.root}", "--sync-output") as (array, process):
            assert np.array_equal(first_frames(array, len(sound)), sound)
        assert process.returncode == 0 and states(board) == ["offline", "offline"]
    assert converter.sync_edges and set(np.diff(converter.instants)) == {702}


def test_a_daemon_takes_over_from_one_that_was_killed(board, tmp_path):
    with board.running():
        with daemon(tmp_path, f"--board-root={board.root}") as (array, process):
            first_frames(array, 20)
            process.kill()
        assert states(board) == ["running", "running"]
        with daemon(tmp_path, f"--board-root={board.root}", "--rate-hz=192000") as (array, _):
            assert np.array_equal(first_frames(array, 300), CODES[:300])
    assert board.converter.resets == 2 and set(np.diff(board.converter.instants)) == {1042}


def test_the_host_is_told_of_a_missing_converter_and_of_an_overrun(board, tmp_path):
    board.converter.fault = "missing"
    with board.running(), daemon(tmp_path, f"--board-root={board.root}") as (array, _), Aggregator(array) as reader:
        blocks = []

        def link():
            blocks.extend(reader.poll(0.05))
            return reader.status()["node01"]

        until(lambda: "BUSY stays low" in (link().problem or ""))
        board.converter.fault = None
        until(lambda: link().frames)
        stalls = [1200 * 702]
        board.subsystem.costs.ddr_stall = lambda: stalls.pop() if stalls else 0
        lost = until(lambda: link().overrun_frames)
        until(lambda: link().frames_lost)
    (_, before), (later, _) = checked_spans([Chunk(block.first, block.samples.tobytes()) for block in blocks])
    assert later - before == lost == reader.status()["node01"].frames_lost
