"""`noctule view`, through its API."""

import base64
import csv
import io

import numpy as np
import pytest
import soundfile

from noctule import InputError, simulation, view
from noctule.results.findings import Unplaced
from noctule.results.tables import count_sounds, write_findings
from tests.console.rig import Console
from tests.simulation.known_findings import findings_from


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return simulation.simulate(tmp_path_factory.mktemp("review") / "night {1} #2", "cage", seconds=2, seed=5)


@pytest.fixture(scope="module")
def console(made):
    with Console("view", made.recording, "--array", made.array_file) as running:
        yield running


NAME = "night%20%7B1%7D%20%232"


@pytest.fixture(scope="module")
def call(console):
    found = console.flight(NAME)["calls"][8]
    return found | {"path": f"captures/{NAME}/calls/{found['call_id']}"}


def picture(part):
    return np.frombuffer(base64.b64decode(part["levels"]), np.uint8).reshape(-1, part["height"])


def test_a_recording_without_a_table_gets_one(console, made):
    calls = console.flight(NAME)["calls"]
    errors_m = [np.linalg.norm(call["position_m"] - made.truth.position_m(0, call["time_s"])) for call in calls]
    assert len(calls) > 0.8 * len(made.truth.calls) and np.median(errors_m) < 0.005
    assert (made.recording / "calls.csv").is_file()
    assert count_sounds(made.recording / "calls.csv")["placed"] >= len(calls)


def test_each_node_shows_the_sweep_in_the_middle_of_its_spectrogram(console, call):
    answer = console.api("GET", call["path"])
    assert [part["name"] for part in answer["spectrograms"]] == ["node01", "node02", "node03", "node04"]
    assert max(abs(hearing["residual_m"]) for hearing in answer["hearings"]) < 0.01
    levels = max(map(picture, answer["spectrograms"]), key=np.max)
    early, late = (levels[round(share * len(levels))] for share in (0.42, 0.58))
    assert early.argmax() > late.argmax() + 5 and min(early.max(), late.max()) > 150 > levels[:20].max()


def test_the_posterior_peaks_at_the_call(console, call):
    views = console.api("GET", f"{call['path']}/posterior")["views"]
    for levels in map(picture, views):
        peak = np.array(np.unravel_index(levels.argmax(), levels.shape)) / levels.shape
        assert peak == pytest.approx([0.5, 0.5], abs=0.25) and np.median(levels) < 64
    assert len(views) == 3


def test_a_call_is_heard_ten_times_slower(console, call):
    samples, rate_hz = soundfile.read(io.BytesIO(console.api("GET", f"{call['path']}/sound.wav")))
    assert 2500 < np.abs(np.fft.rfft(samples)).argmax() * rate_hz / len(samples) < 9500


def test_bgg_finds_the_call_again(console, call):
    sources = console.api("POST", f"{call['path']}/image")["sources"]
    assert sources[0]["position_m"] == pytest.approx(call["position_m"], abs=0.03)


def test_a_download_has_the_edits_and_the_recording_is_untouched(console, call, made):
    def rows(table):
        return list(csv.DictReader(io.StringIO(console.api("GET", f"captures/{NAME}/tables/{table}").decode())))

    before = {path: path.stat().st_mtime_ns for path in made.recording.iterdir()}
    console.api("PUT", f"{call['path']}/edit", {"rejected": True})
    assert str(call["call_id"]) not in [row["call_id"] for row in rows("calls.csv")]
    assert "rejected by the operator" in [row["reason"] for row in rows("calls.unplaced.csv")]
    console.api("PUT", f"{call['path']}/edit", {"track": 9})
    assert [row["call_id"] for row in rows("calls.csv") if row["track"] == "9"] == [str(call["call_id"])]
    assert before == {path: path.stat().st_mtime_ns for path in before}
    assert console.fetch("GET", f"/api/captures/{NAME}/calls/99999")[0] == 409


def test_one_recorder_shows_each_microphone(tmp_path):
    made = simulation.simulate(tmp_path / "night", "sound-card", seconds=1)
    with Console("view", made.recording, "--array", made.array_file, "--calls", tmp_path / "own.csv") as console:
        first = console.flight(made.recording.name)["calls"][0]
        assert len(console.api("GET", f"captures/{made.recording.name}/calls/{first['call_id']}")["spectrograms"]) == 4
    assert (tmp_path / "own.csv").is_file()


def test_a_table_with_no_sounds_and_an_unknown_reason_opens_and_gains_no_sounds(tmp_path):
    made, reason = simulation.simulate(tmp_path / "night", "cage", seconds=0.5), "a steady tone cannot be timed"
    findings = findings_from(made.truth)
    findings.unplaced.append(Unplaced(0.2, "node01", reason, 0.02, 5e4, 20))
    write_findings(tmp_path / "calls.csv", findings)
    with Console("view", made.recording, "--array", made.array_file, "--calls", tmp_path / "calls.csv") as console:
        assert [each["reason"] for each in console.flight("night")["unplaced"]] == [reason]
        console.api("PUT", f"captures/night/calls/{findings.calls[0].call_id}/edit", {"rejected": True})
        assert reason.encode() in console.api("GET", "captures/night/tables/calls.unplaced.csv")
    assert not (tmp_path / "calls.sounds.csv").exists()


def test_an_empty_recording_is_an_empty_flight(tmp_path):
    made = simulation.simulate(tmp_path / "night", "cage", seconds=0)
    with Console("view", made.recording, "--array", made.array_file) as console:
        assert console.flight("night")["calls"] == []


def test_a_recording_without_an_array_is_refused_in_the_terminal(tmp_path):
    made = simulation.simulate(tmp_path / "night", "cage", seconds=0)
    with pytest.raises(InputError, match="Give --array"):
        view(made.recording, browser=False)
