"""Starting, stopping, triggering and resuming, as the service does."""

import os
import subprocess
import sys
import threading
import time

import psutil
import pytest

import noctule
from noctule import InputError
from noctule.capture import Controller, disk
from noctule.recording.manifest import Labels, read_manifest
from noctule_protocol.messages import Weather
from tests.capture import rig

SERVICE = """
import pathlib, sys, time
from noctule.cage.array_file import load_array
from noctule.capture import Controller
from noctule.recording.manifest import Labels
with Controller(load_array(sys.argv[1]), pathlib.Path(sys.argv[2])) as controller:
    controller.start(Labels(animal="B7"))
    time.sleep(300)
"""


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with rig.noise_cage(tmp_path_factory.mktemp("controller"), backlog_s=30) as live:
        time.sleep(1.2)  # for the captures that begin in the past
        yield live


def seconds_played(live, stream, frame=0) -> float:
    return live.origin + (stream.first_index + frame) / stream.rate_hz


def test_from_start_to_stop_with_labels_and_weather(live, tmp_path):
    class Sensor:
        def latest(self):
            return Weather(pressure_kpa=97.5)

    finished = []
    with Controller(live.array, tmp_path, weather=Sensor(), on_finished=finished.append) as controller:
        with pytest.raises(InputError, match="nothing is being recorded"):
            controller.stop()
        started, capture = time.monotonic(), controller.start(Labels(animal="B7"))
        with pytest.raises(InputError, match="still being recorded"):
            controller.start()
        rig.until(lambda: controller.status().recording.seconds > 0.3)
        controller.labels = Labels(animal="B8", notes="two\nlines")
        stopped = time.monotonic()
        assert controller.stop().wait(30)
        assert [controller.status().last.folder] == [status.folder for status in finished] == [capture.folder]
    manifest = rig.assert_is_the_noise(capture.folder)
    assert (manifest.ending, manifest.labels.animal, manifest.weather[0].pressure_kpa) == ("stopped", "B8", 97.5)
    for stream in manifest.streams:
        assert stream.confirmed
        assert seconds_played(live, stream) == pytest.approx(started, abs=0.25)
        assert seconds_played(live, stream, stream.frames) >= stopped - 0.02
        utc = time.time() - time.monotonic() + seconds_played(live, stream)
        assert stream.start_utc.timestamp() == pytest.approx(utc, abs=0.25)


def test_a_trigger_keeps_the_seconds_before_it(live, tmp_path):
    with Controller(live.array, tmp_path) as controller:
        pressed, capture = time.monotonic(), controller.trigger(before_s=1.0)
        rig.until(lambda: controller.status().links["node01"].backlog_s and capture.wait(0))
        rig.until(lambda: controller.status().links["node01"].connected)
        with pytest.raises(InputError, match="the nodes keep 30 s"):
            controller.trigger(before_s=31)
    for stream in rig.assert_is_the_noise(capture.folder).streams:
        assert stream.frames == rig.TEST_RATE_HZ
        assert seconds_played(live, stream) == pytest.approx(pressed - 1, abs=0.25)


def test_automatic_captures_follow_the_calls_and_do_not_overlap(live, tmp_path):
    with Controller(live.array, tmp_path) as controller:
        controller.calls_heard()
        assert controller.status().recording is None
        controller.set_automatic(True, before_s=1.0, quiet_s=1.0)
        heard = time.monotonic()
        controller.calls_heard()
        time.sleep(0.3)
        controller.calls_heard()
        rig.until(lambda: controller.status().last)
        controller.calls_heard()
    first, second = (rig.assert_is_the_noise(folder).streams[0] for folder in sorted(tmp_path.iterdir()))
    assert seconds_played(live, first) == pytest.approx(heard - 1, abs=0.25)
    assert seconds_played(live, first, first.frames) >= heard + 1.28
    assert seconds_played(live, second) == pytest.approx(seconds_played(live, first, first.frames), abs=0.3)


def test_a_hundred_starts_and_stops_leak_nothing(live, tmp_path):
    def held():
        processes = [psutil.Process(), *(psutil.Process(daemon.process.pid) for daemon in live.daemons.values())]
        return [
            threading.active_count(),
            *(count for each in processes for count in (each.num_fds(), each.num_threads())),
        ]

    with Controller(live.array, tmp_path) as controller:
        rig.until(lambda: all(link.connected for link in controller.status().links.values()))
        before = held()
        for _ in range(25):  # some stop before their first block, and begin while others are closing
            captures = [(controller.start(ago_s=ago_s), controller.stop())[0] for ago_s in (0, 0, 0.05, 0.05)]
            assert all(capture.wait(30) for capture in captures)
        rig.until(lambda: all(now <= then for now, then in zip(held(), before, strict=True)))
    manifests = [rig.assert_is_the_noise(folder) for folder in tmp_path.iterdir() if noctule.verify(folder).ok]
    assert [manifest.ending for manifest in manifests] == ["stopped"] * 100
    assert all(stream.confirmed for manifest in manifests for stream in manifest.streams)


def test_a_service_that_was_killed_goes_on_in_the_same_files(live, tmp_path):
    command = [sys.executable, "-c", SERVICE, rig.save_array(live.array, tmp_path / "live.toml"), tmp_path]
    with subprocess.Popen(command) as service:
        try:
            folder = rig.until(lambda: next(tmp_path.glob("*/node02.wav"), None)).parent
            rig.until(lambda: rig.seconds_on_disk(folder, "node01") > 0.3)
            with Controller(live.array, tmp_path) as rival:
                assert rival.status().recording is None
        finally:
            service.kill()
    with (folder / "node01.wav").open("ab") as file:
        file.write(b"half a block")
    time.sleep(0.7)
    with Controller(live.array, tmp_path) as controller:
        assert controller.status().recording.labels.animal == "B7"
        controller.suspend()
    with Controller(live.array, tmp_path) as controller:
        resumed = time.monotonic()
    manifest = rig.assert_is_the_noise(folder)
    assert sorted(path.name for path in folder.iterdir()) == ["manifest.json", "node01.wav", "node02.wav"]
    assert (manifest.ending, manifest.frames_lost) == ("stopped", 0)
    assert all(seconds_played(live, stream, stream.frames) > resumed - 0.02 for stream in manifest.streams)
    assert noctule.verify(folder).notes == noctule.verify(folder).faults == ()


def test_a_capture_of_another_day_is_closed_and_not_resumed(live, tmp_path):
    with Controller(live.array, tmp_path) as controller:
        folder = controller.start().folder
        rig.until(lambda: rig.seconds_on_disk(folder, "node01"))
        controller.suspend()
    os.utime(folder / "manifest.json", (0, time.time() - 86_400))
    with Controller(live.array, tmp_path) as controller:
        assert controller.status().recording is None
    assert read_manifest(folder).ending == "interrupted"
    assert noctule.verify(folder).ok


def test_the_disk_is_watched_while_idle(live, tmp_path, monkeypatch):
    bytes_per_minute = 60 * 2 * 12 * rig.TEST_RATE_HZ
    monkeypatch.setattr(disk, "usable_bytes", lambda _folder: 5 * bytes_per_minute)
    with Controller(live.array, tmp_path) as controller:
        rig.until(lambda: controller.status().disk_minutes == 5)
        assert "room for 5 minutes" in controller.status().warnings[0]
        monkeypatch.setattr(disk, "usable_bytes", lambda _folder: 0)
        with pytest.raises(InputError, match="disk is full"):
            controller.start()
        controller.set_automatic(True)
        controller.calls_heard()
        assert "calls were heard and not recorded" in controller.status().warnings[-1]
