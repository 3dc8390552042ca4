import csv
from dataclasses import replace

import numpy as np
import pytest

from noctule import align_video
from noctule.results.tables import write_findings
from noctule.simulation import PRESETS, Faults, simulate, with_nodes
from noctule.simulation.electronics import sync_edges_s
from tests.calibration.video.camera import LED_PX, film, lit_share
from tests.simulation.known_findings import findings_from
from tests.simulation.terminal import noctule

HALF_A_FRAME_S = 0.5 / 300
SCENE = replace(with_nodes(PRESETS["cage"], 2), rate_hz=96_000, faults=(Faults("node01", sync_missing_s=(1.3, 2.1)),))
EDGES_S = sync_edges_s(SCENE)
KEPT = np.delete(np.arange(600), [40, 41, 170, *range(300, 312), 450])


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("night"), SCENE)


def on_axis_s(night, scene_s):
    return night.truth.clocks.first_node.frame(scene_s) / 96_000


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.avi", "mjpeg")])
def test_two_seconds_of_encoded_video_with_dropped_frames(night, tmp_path, name, codec):
    time_s = 0.8123 + KEPT / 300
    times = align_video(film(tmp_path / name, EDGES_S, time_s, KEPT, codec=codec), night.recording, night.array_file)
    assert np.abs(times.time_s - on_axis_s(night, time_s)).max() < HALF_A_FRAME_S
    assert times.lost_frames == 16
    assert times.trace.led_px == pytest.approx(LED_PX, abs=2)


def test_the_papers_short_video_in_slow_motion_and_each_calls_frame(night, tmp_path):
    time_s = 2.5 + np.arange(210) / 300
    video = film(tmp_path / "a.mov", EDGES_S, time_s, range(210), rate=30, size=(400, 240))
    write_findings(tmp_path / "calls.csv", findings_from(night.truth))
    command = ("align-video", video, night.recording, "--array", night.array_file, "--out", tmp_path / "frames.csv")
    assert "slow motion" in noctule(*command, "--led", 90, 30, 20, 20, fails=True)
    assert "210 of 210 frames" in noctule(*command, "--fps", 300, "--calls", tmp_path / "calls.csv")
    true_s = on_axis_s(night, time_s)
    assert [float(row["time_s"]) for row in rows(tmp_path / "frames.csv")] == pytest.approx(true_s, abs=HALF_A_FRAME_S)
    for row in rows(tmp_path / "frames.calls.csv"):
        if true_s[0] < float(row["time_s"]) < true_s[-1]:
            assert true_s[int(row["frame"])] + float(row["after_frame_s"]) == pytest.approx(
                float(row["time_s"]), abs=5e-4
            )
            assert abs(float(row["after_frame_s"])) <= HALF_A_FRAME_S
        elif abs(float(row["time_s"]) - true_s.mean()) > 0.36:
            assert row["frame"] == ""


@pytest.mark.parametrize(
    ("header", "row", "fps"),
    [
        ("time_s,brightness", "{time:.6f},{value:.2f}", None),
        ("\ufeffLED 3;;\n\nBrightness;Time (ms);Gain", "{value:.0f};{ms};3", None),
        (" ,Label,Area,Mean", "{frame},a.avi,25,{value:.2f}", 300),
        ("", "{time:.6f} {value:.2f}", None),
    ],
)
def test_a_brightness_trace(night, tmp_path, header, row, fps):
    time_s = 1.1 + KEPT / 300
    values = 20 + 90 * lit_share(EDGES_S, time_s, 0.002)
    lines = [
        row.format(frame=frame + 1, time=frame / 300, ms=f"{frame / 0.3:.2f}".replace(".", ","), value=value)
        for frame, value in zip(KEPT, values, strict=True)
    ]
    (tmp_path / "led.csv").write_text("\n".join([header, *lines]))
    times = align_video(tmp_path / "led.csv", night.recording, night.array_file, fps=fps)
    assert times.time_s == pytest.approx(on_axis_s(night, time_s), abs=HALF_A_FRAME_S)


def test_refusals(night, tmp_path):
    def refusal(video, *options):
        files = ("--array", night.array_file, "--out", tmp_path / "frames.csv")
        return noctule("align-video", video, night.recording, *files, *options, fails=True)

    time_s = np.arange(300) / 300
    other_night = film(tmp_path / "other.mp4", sync_edges_s(replace(SCENE, seed=5)), time_s, range(300))
    assert "do not fit" in refusal(other_night)
    assert "nothing in it blinks" in refusal(film(tmp_path / "short.mp4", EDGES_S, time_s[:9], range(9)))
    assert "outside the picture" in refusal(other_night, "--led", 150, 0, 20, 20)
    assert "holds no video" in refusal(night.folder / "node01.wav")
    assert "No such file" in refusal(tmp_path / "missing.mp4")
    (tmp_path / "cut.mp4").write_bytes(other_night.read_bytes()[:2000])
    assert "cannot be decoded" in refusal(tmp_path / "cut.mp4")
    (tmp_path / "led.txt").write_text("1\n2\n3\n")
    assert "--fps" in refusal(tmp_path / "led.txt")
    assert not (tmp_path / "frames.csv").exists()


def test_an_empty_recording_gives_an_empty_table(tmp_path):
    empty = simulate(tmp_path / "empty", SCENE, seconds=0)
    (tmp_path / "led.csv").write_text("time_s,brightness\n")
    align_video(tmp_path / "led.csv", empty.recording, empty.array_file, tmp_path / "frames.csv")
    assert rows(tmp_path / "frames.csv") == []
