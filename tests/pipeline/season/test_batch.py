"""A season of captures, on this machine's cores and on a Dask cluster."""

import csv
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import soundfile
from distributed import Client

import noctule as api
from noctule import simulation as sim
from noctule.cage.array_file import array_to_toml
from noctule.recording.manifest import Labels
from noctule.results.tables import CALL_COLUMNS
from tests.pipeline.scenes import CAGE, made
from tests.recording.captures import write_capture, write_stream
from tests.simulation.terminal import noctule

ROUGH = replace(CAGE.array, nodes=tuple(replace(n, position_sd_m=0.05, angle_sd_deg=4.0) for n in CAGE.array.nodes))


def capture(folder, scratch, seed, seconds=0.8, truly=CAGE.array, scene="cage", **labels):
    night = made(scratch / str(seed), scene, seconds, seed, array=truly)
    folder.mkdir(parents=True)
    sounds = {node.name: soundfile.read(night.recording / f"{node.name}.wav", dtype="int16") for node in ROUGH.nodes}
    streams = [write_stream(folder, name, 1, *sound) for name, sound in sounds.items()]
    write_capture(folder, ROUGH, streams, labels=Labels(**labels))
    return night


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def same_as_locate(table, tree, name, scratch):
    noctule("locate", tree / name, "--out", scratch / "calls.csv", "--workers", 1)
    own = [{column: row[column] for column in CALL_COLUMNS} for row in rows(table) if row["capture"] == name]
    sounds = [rows(path) for path in table.with_suffix(".parts").glob("*/*.sounds.csv")]
    return len(own) > 3 and own == rows(scratch / "calls.csv") and rows(scratch / "calls.sounds.csv") in sounds


def test_one_table_with_labels_that_resumes_and_survives_a_bad_capture(tmp_path):
    tree, out = tmp_path / "season", tmp_path / "season.csv"
    capture(tree / "may" / "a", tmp_path, 1, animal="=B12", trial="3")
    capture(tree / "june" / "a", tmp_path, 2)
    (tree / "broken").mkdir()
    (tree / "broken" / "manifest.json").write_text("{")
    said = noctule("batch", tree, "--out", out, fails=True)
    assert "Located 2 captures and kept 0" in said
    assert [row["capture"] for row in rows(tmp_path / "season.failed.csv")] == ["broken"]
    assert {(row["capture"], row["animal"], row["trial"]) for row in rows(out)} == {
        ("may/a", "'=B12", "3"),
        ("june/a", "", ""),
    }
    assert same_as_locate(out, tree, "may/a", tmp_path)

    before = out.read_bytes()
    (tree / "broken" / "manifest.json").unlink()
    next((tmp_path / "season.parts").glob("*/calls.done")).unlink()  # as an interruption leaves it
    assert "Located 1 captures and kept 1" in noctule("batch", tree, "--out", out)
    assert out.read_bytes() == before
    assert "Located 2 captures and kept 0" in noctule("batch", tree, "--out", out, "--speed-of-sound", 345)


def test_a_survey_serves_only_its_own_set_up(tmp_path):
    tree, survey = tmp_path / "season", tmp_path / "fitted.toml"
    moved = (replace(node, position_m=node.position_m + 0.02 * index) for index, node in enumerate(CAGE.array.nodes))
    capture(tree / "before", tmp_path, 1)
    capture(tree / "tripods moved", tmp_path, 2, truly=replace(CAGE.array, nodes=tuple(moved)))
    capture(tree / "crude boards", tmp_path, 3, scene="crude")
    survey.write_text(array_to_toml(sim.PRESETS["cage"].stated_array()))
    season = api.batch(tree, tmp_path / "season.csv", [survey])
    assert season.arrays == {"before": str(survey), "crude boards": str(survey), "tripods moved": "as recorded"}
    for folder in (tmp_path / "season.parts").iterdir():
        [sounds] = folder.glob("*.sounds.csv")
        named = {(row["call_id"], row["call_time_s"]) for row in rows(sounds) if row["call_id"]}
        assert named == {(row["call_id"], row["time_s"]) for row in rows(folder / "calls.csv")}
    # The first calls of any capture state more, since its boards have yet to be trusted.
    before, moved = (
        [float(row["cov_xx_m2"]) for row in rows(tmp_path / "season.csv") if row["capture"] == name]
        for name in ("before", "tripods moved")
    )
    assert max(before[len(before) // 2 :]) < 0.005**2 < min(moved)


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two worker processes on loopback."""
    place, dask = tmp_path / "scheduler.json", [sys.executable, "-m", "dask"]
    common = [
        "--host",
        "127.0.0.1",
        "--scheduler-file",
        str(place),
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    commands = [["scheduler", "--port", "0"]] + [["worker", "--nthreads", "1", "--no-nanny"]] * 2
    processes = [
        subprocess.Popen([*dask, *each, *common], cwd=tmp_path, stderr=subprocess.DEVNULL) for each in commands
    ]
    try:
        with Client(scheduler_file=str(place), timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_that_loses_a_worker_gives_the_results_of_locate(tmp_path, cluster):
    (client, workers), tree, out = cluster, tmp_path / "season", tmp_path / "season.csv"
    capture(tree / "long", tmp_path, 1, seconds=14)
    capture(tree / "short", tmp_path, 2)
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(api.batch, tree, out, scheduler=client.scheduler.address)
        while not running.done() and not all(client.processing().values()):
            time.sleep(0.01)
        assert not running.done()
        workers[0].kill()
        assert running.result().failed == {}
    assert same_as_locate(out, tree, "long", tmp_path)
    assert same_as_locate(out, tree, "short", tmp_path)
