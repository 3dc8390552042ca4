"""`locate`, `bearings` and `detect`, as a user runs them."""

import csv

import numpy as np
import pytest
import soundfile

from noctule import simulation as sim
from noctule.results.tables import read_findings, write_csv, write_findings
from tests.pipeline.scenes import made, scored
from tests.simulation.terminal import noctule


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    return made(tmp_path_factory.mktemp("cage"), "cage", 1.2)


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_table_holds_what_the_function_finds(night, tmp_path):
    said = noctule("locate", night.recording, "--array", night.array_file, "--out", tmp_path / "calls.csv")
    found, read = scored(night, night.array_file)[0].calls, read_findings(tmp_path / "calls.csv").calls
    assert f"Placed {len(night.truth.calls)} of {len(night.truth.calls)} calls, on 1 track" in said
    assert sim.score(read, night.truth).recall == 1
    for one, other in zip(found, read, strict=True):
        assert other.position_m == pytest.approx(one.position_m, abs=1e-6)
        assert other.covariance_m2 == pytest.approx(one.covariance_m2)
        assert (other.call_id, other.track, other.flags) == (one.call_id, one.track, one.flags)
        assert np.allclose([h.direction for h in other.hearings], [h.direction for h in one.hearings], atol=1e-6)
    assert rows(tmp_path / "calls.csv")[0]["nodes"] == "node01 node02 node03 node04"


def test_the_table_of_sounds_points_to_the_calls_and_outlives_a_rewriting(night, tmp_path):
    table = tmp_path / "calls.csv"
    noctule("locate", night.recording, "--array", night.array_file, "--out", table)
    sounds = rows(tmp_path / "calls.sounds.csv")
    named = {(row["call_id"], row["call_time_s"]) for row in sounds if row["call_id"]}
    assert named == {(row["call_id"], row["time_s"]) for row in rows(table)}
    write_findings(table, read_findings(table))
    assert rows(tmp_path / "calls.sounds.csv") == sounds


@pytest.mark.parametrize("part", ["sounds.csv", "hearings.csv", "unplaced.csv"])
def test_no_file_beside_the_table_overwrites_an_input(tmp_path, part):
    card, microphones = made(tmp_path, "sound-card", 0.1), tmp_path / f"calls.{part}"
    places = ([channel, *place] for channel, place in enumerate(card.array.nodes[0].microphones_m.tolist(), start=1))
    write_csv(microphones, ("channel", "x", "y", "z"), places)
    before = microphones.read_bytes()
    said = noctule("locate", card.recording, "--array", microphones, "--out", tmp_path / "calls.csv", fails=True)
    assert "one of the inputs" in said
    assert microphones.read_bytes() == before


def test_azimuth_runs_from_x_to_y_and_elevation_upwards(night, tmp_path):
    noctule("bearings", night.recording / "node01.wav", "--array", night.array_file, "--out", tmp_path / "b.csv")
    row = max(rows(tmp_path / "b.csv"), key=lambda row: float(row["snr_db"]))
    true = min(night.truth.calls, key=lambda call: abs(call.arrival_s[0] - float(row["time_s"])))
    x, y, z = true.position_m - night.array.nodes[0].world_microphones_m.mean(axis=0)
    assert float(row["azimuth_deg"]) == pytest.approx(np.degrees(np.arctan2(y, x)), abs=0.2)
    assert float(row["elevation_deg"]) == pytest.approx(np.degrees(np.arctan2(z, np.hypot(x, y))), abs=0.2)


@pytest.mark.parametrize("frames", [0, 1, 100, 30_000])
@pytest.mark.parametrize("command", ["locate", "bearings", "detect"])
def test_an_empty_or_silent_recording_gives_an_empty_table(night, tmp_path, command, frames):
    soundfile.write(tmp_path / "node01.wav", np.zeros((frames, 6)), 284_900)
    array = () if command == "detect" else ("--array", night.array_file)
    noctule(command, tmp_path / "node01.wav", *array, "--out", tmp_path / "out.csv")
    assert rows(tmp_path / "out.csv") == []


def test_no_input_is_overwritten(night):
    before = night.array_file.read_bytes()
    for out in (night.array_file, night.recording / "node01.wav"):
        assert "overwritten" in noctule(
            "locate", night.recording, "--array", night.array_file, "--out", out, fails=True
        )
    assert night.array_file.read_bytes() == before


def test_a_slow_file_needs_a_band(tmp_path):
    soundfile.write(tmp_path / "slow.wav", np.zeros(48_000), 48_000)
    said = noctule("detect", tmp_path / "slow.wav", "--out", tmp_path / "out.csv", fails=True)
    assert "slow" in said
    assert "--band" in said


def test_a_silent_template_is_refused(night, tmp_path):
    soundfile.write(tmp_path / "call.wav", np.zeros(1000), 250_000)
    options = ("--template", tmp_path / "call.wav", "--out", tmp_path / "out.csv")
    assert "call.wav: it holds no call" in noctule("detect", night.recording, *options, fails=True)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    write_csv(tmp_path / "table.csv", ["label", "number"], [["=1+1", -2.5], ["@bat", float("nan")]])
    assert rows(tmp_path / "table.csv") == [{"label": "'=1+1", "number": "-2.5"}, {"label": "'@bat", "number": ""}]
