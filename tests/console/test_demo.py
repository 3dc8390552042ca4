import signal
import subprocess

import psutil
import pytest

from noctule import verify
from noctule.results.tables import read_findings
from tests.capture.rig import NOCTULE
from tests.console.rig import Console


def test_six_seconds_place_forty_calls_and_leave_a_capture(tmp_path):
    command = [*NOCTULE, "demo", "--seconds=6", "--no-browser", "--port=0", f"--out={tmp_path / 'demo'}"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert len(read_findings(tmp_path / "demo" / "calls.csv").calls) >= 40
    assert " m/s" in run.stdout and "0 frames lost" in run.stdout and not run.stderr
    assert not verify(tmp_path / "demo").faults

    again = subprocess.run(command, capture_output=True, text=True, check=False)
    assert again.returncode == 1 and "never overwrites" in again.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_it_runs_four_daemons_and_leaves_nothing_behind(tmp_path, monkeypatch, number):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with Console("demo") as console:
        console.until(lambda status: status["calls"]["placed"])
        console.api("POST", "start")
        children = psutil.Process(console.process.pid).children()
        assert sum("noctule_node" in child.cmdline() for child in children) == 4
        assert "placed" in console.end(number)
    assert not list(tmp_path.iterdir())
