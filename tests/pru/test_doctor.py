"""`noctule-node doctor` on a healthy board, and on one with each fault."""

import math
import shutil
import subprocess
from collections.abc import Iterator

import pytest

from noctule_node import doctor
from noctule_node.config import Config
from noctule_node.pru import pins
from tests.capture.serial_ports.sensor import MDA, fake_sensor
from tests.pru.bench import codes
from tests.pru.emulator.board import EmulatedBoard
from tests.pru.emulator.converter import Converter
from tests.pru.node import NODE, daemon

RATE_HZ = 8000  # a second of it is quick to emulate


@pytest.fixture
def board(tmp_path) -> Iterator[EmulatedBoard]:
    """With the sync pin wired to channel 6."""
    converter = Converter(lambda at: [*codes(at)[:5], 21_000 * converter.sync_level + codes(at)[5] // 4000])
    with EmulatedBoard(tmp_path / "board", converter) as made, made.running():
        yield made


def failures(board: EmulatedBoard, sync_output: bool = True) -> dict[str, str]:
    findings = doctor.examine(Config(board_root=board.root, rate_hz=RATE_HZ, sync_output=sync_output))
    return {finding.check: finding.detail for finding in findings if finding.verdict == "FAILED"}


def run_doctor(board: EmulatedBoard, *options: str) -> subprocess.CompletedProcess:
    (board.root / "node.toml").write_text(f'board_root = "."\nrate_hz = {RATE_HZ}\nsync_output = true\n')
    command = [*NODE, "doctor", f"--config={board.root}/node.toml", *options]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_healthy_node_passes_and_is_left_stopped(board):
    with fake_sensor([MDA]) as port:
        result = run_doctor(board, f"--weather={port}")
    checks = [line.split()[:2] for line in result.stdout.splitlines()[:-1]]
    assert checks == [[name, "ok"] for name in ("overlay", "pins", "remoteproc", "ring", "ADC", "sync", "weather")]
    assert result.returncode == 0 and "28.5 °C" in result.stdout and board.subsystem.cores == [None, None]


def test_beside_a_running_daemon_it_only_watches(board, tmp_path):
    with daemon(tmp_path, f"--board-root={board.root}", f"--rate-hz={RATE_HZ}", "--sync-output"):
        assert failures(board) == {}
        assert board.converter.resets == 1 and not board.subsystem.halted


def test_without_the_overlay_it_touches_no_memory_and_fails(board):
    shutil.rmtree(board.ring_node)
    (board.root / "dev/mem").unlink()
    result = run_doctor(board)
    assert result.returncode == 1 and result.stdout.count("FAILED") == 1 and result.stdout.count("not run") == 4
    assert "boot-overlay enable" in result.stdout and "Traceback" not in result.stderr


def sync_input(volts):
    def rewire(board: EmulatedBoard) -> None:
        board.converter.codes = lambda at: [*codes(at)[:5], round(6553 * volts(at / RATE_HZ))]

    return rewire


FAULTS = {
    "memory in use": (
        lambda board: (board.root / "proc/iomem").write_text("80000000-9fdfffff : System RAM\n"),
        "overlay",
        "Linux uses",
    ),
    "HDMI audio": (lambda board: board.set_pad(pins.SCLK.pad, 0x02), "pins", "P9_28 (SCLK) is 0x02, not 0x05"),
    "no driver": (lambda board: (board.core_folders[1] / "name").unlink(), "remoteproc", "modprobe pru_rproc"),
    "no converter": (lambda board: setattr(board.converter, "fault", "missing"), "ADC", "P8_11"),
    "stuck converter": (lambda board: setattr(board.converter, "fault", "stuck"), "ADC", "BUSY stays high"),
    "open line": (
        lambda board: setattr(board.converter, "codes", lambda at: [*codes(at)[:2], 0, 0, *codes(at)[4:]]),
        "ADC",
        "SDO_B (P9_29)",
    ),
    "hum for sync": (sync_input(lambda time_s: 0.5 * math.sin(314 * time_s)), "sync", "Wire P9_42"),
    "a clock for sync": (sync_input(lambda time_s: 3.3 * (time_s % 0.04 < 0.02)), "sync", "not the sync signal"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_named_with_its_remedy(board, fault):
    damage, check, remedy = FAULTS[fault]
    damage(board)
    found = failures(board)
    assert list(found) == [check] and remedy in found[check]


def test_memory_that_cannot_be_mapped_is_named(board):
    (board.root / "dev/mem").unlink()
    assert "Run as root" in failures(board)["ring"]


def test_an_array_without_a_sync_source_is_told_to_choose_one(board):
    assert "sync_output = true" in failures(board, sync_output=False)["sync"]
