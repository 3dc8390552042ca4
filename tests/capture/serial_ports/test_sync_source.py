"""`noctule sync-source`. Pyserial's loop:// stands for the adapter, since a pseudo-terminal has no RTS."""

import signal
import subprocess
import time
from itertools import pairwise

import pytest
from serial.urlhandler.protocol_loop import Serial as Loop

import noctule
from noctule.capture import serial_ports
from tests.capture.rig import NOCTULE
from tests.capture.serial_ports.sensor import fake_sensor


class Clock:
    """Replaces the module `time`, so that a simulated minute passes at once and machine load does not matter."""

    now = 0.0

    def monotonic(self) -> float:
        return self.now

    def sleep(self, seconds: float) -> None:
        self.now += seconds


def intervals_s(monkeypatch) -> list[float]:
    clock, changes = Clock(), []
    monkeypatch.setattr(serial_ports, "time", clock)
    monkeypatch.setattr(Loop, "_update_rts_state", lambda port: changes.append((clock.now, port.rts)))
    edges = noctule.sync_source("loop://", 60)
    times, levels = zip(*changes[-edges - 1 :], strict=True)
    assert levels == tuple(number % 2 == 1 for number in range(edges + 1))
    return [later - earlier for earlier, later in pairwise(times)]


def test_rts_alternates_at_intervals_that_fill_their_range_and_differ_between_runs(monkeypatch):
    first, second = intervals_s(monkeypatch), intervals_s(monkeypatch)
    assert 2 / 300 <= min(first) < 0.012 and 0.128 < max(first) <= 40 / 300
    assert sum(first) / len(first) == pytest.approx(0.07, abs=0.008)
    assert first[:10] != second[:10]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_the_command_runs_until_it_is_told_to_stop(ending):
    with subprocess.Popen([*NOCTULE, "sync-source", "loop://"], stdout=subprocess.PIPE, text=True) as process:
        assert "Ctrl-C" in process.stdout.readline()
        time.sleep(0.2)
        process.send_signal(ending)
        assert process.stdout.read().startswith("Sent ")
    assert process.returncode == 0


def test_a_port_without_rts_is_refused():
    with fake_sensor([]) as port, pytest.raises(noctule.InputError, match="RTS line cannot be set"):
        noctule.sync_source(port, 1)
