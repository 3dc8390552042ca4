import csv

import h5py
import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from matplotlib.image import imread

import noctule
from noctule import simulation
from noctule.commands import main
from noctule.imaging.calls import ImagedCall
from tests.imaging.overlap import miss_m
from tests.imaging.study import wheel

RATE_HZ, SPEED_M_S = 25_600, 343.0
CAMERA_M = np.column_stack([0.5 * wheel(7, 4), np.zeros(28)])
SOURCES_M = np.array([[-0.12, 0.1, 0.4], [0.15, -0.05, 0.5]])
LEVELS_DB = np.array([100.0, 94.0])
BOX = ["--volume", "-0.4", "-0.4", "0.2", "0.4", "0.4", "0.8", "--speed-of-sound", str(SPEED_M_S)]
TONE = ["--frequency", "3010", *BOX]


def sound_pa(spectra):
    """(frames, microphones) of sources whose spectra (2, bins) have an rms of 1 in time."""
    ranges_m = np.linalg.norm(CAMERA_M[:, None] - SOURCES_M, axis=2)[..., None]
    frequency_hz = np.fft.rfftfreq(RATE_HZ // 2, 1 / RATE_HZ)
    paths = 20e-6 * 10 ** (LEVELS_DB[:, None] / 20) * 0.1 / ranges_m
    sound = np.fft.irfft((paths * np.exp(-2j * np.pi * frequency_hz * ranges_m / SPEED_M_S) * spectra).sum(axis=1)).T
    return sound + np.random.default_rng(0).normal(0, 0.003, sound.shape)


def tones_pa():
    return sound_pa(np.fft.rfft(np.sqrt(2) * np.sin(2 * np.pi * 3010 * np.arange(RATE_HZ // 2) / RATE_HZ)))


def save_hdf5(path, samples, **attributes):
    with h5py.File(path, "w") as file:
        file.create_dataset("time_data", data=samples.astype("f4")).attrs.update(attributes)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f'<pos Name="Point {n}" x="\t{x} " y="{y}" z="{z}"/>\n' for n, (x, y, z) in enumerate(CAMERA_M))
    (tmp_path / "camera.xml").write_text(
        f'<?xml version="1.1" encoding="utf-8"?>\n<MicArray name="c">{rows}</MicArray>'
    )
    save_hdf5(tmp_path / "take.h5", tones_pa(), sample_freq=float(RATE_HZ))
    return tmp_path


def run(*arguments):
    return CliRunner().invoke(main, ["image", *map(str, arguments)], catch_exceptions=False)


def assert_both_sources(folder, levels_db=LEVELS_DB, unit="dB SPL"):
    with (folder / "sources.csv").open() as file:
        rows = list(csv.DictReader(file))
    places = [[float(row[f"{axis}_m"]) for axis in "xyz"] for row in rows]
    assert np.array(places) == pytest.approx(SOURCES_M, abs=0.003)
    assert [float(row["level_db"]) for row in rows] == pytest.approx(levels_db, abs=0.4)
    assert {row["level_unit"] for row in rows} == {unit}


def test_acoulars_files_give_coherent_sources_a_table_and_a_picture(folder):
    result = run("take.h5", "--array", "camera.xml", *TONE)
    assert "Found 2 sources" in result.output
    assert_both_sources(folder)
    red, _, blue = imread(folder / "sources.png")[:, :500, :3].T  # the 3D view, left of the colour bar
    assert ((red > 0.9) & (blue < 0.2)).any()  # the strongest source is yellow


def test_a_band_gives_each_source_once_with_its_level_in_that_band(folder):
    noises = np.fft.rfft(np.random.default_rng(1).normal(size=(2, RATE_HZ // 2)))
    save_hdf5(folder / "take.h5", sound_pa(noises), sample_freq=RATE_HZ)
    run("take.h5", "--array", "camera.xml", "--band", 2000, 5200, *BOX, "--picture", "band.svg")
    assert_both_sources(folder, LEVELS_DB + 10 * np.log10(3200 / (RATE_HZ / 2)))
    assert "<svg" in (folder / "band.svg").read_text()


def test_the_time_span_chooses_what_is_imaged(folder):
    quiet = np.random.default_rng(2).normal(0, 0.003, (RATE_HZ, 28))
    save_hdf5(folder / "take.h5", np.vstack([quiet, tones_pa(), quiet]), sample_freq=RATE_HZ)
    assert "Found 0 sources" in run("take.h5", "--array", "camera.xml", *TONE, "--end", 0.99).output
    run("take.h5", "--array", "camera.xml", *TONE, "--start", 1.1, "--end", 1.4)
    assert_both_sources(folder)


def test_a_calibration_is_applied_and_a_dead_microphone_left_out(folder):
    factors, samples = np.random.default_rng(3).uniform(0.3, 3, 28), tones_pa()
    samples[:, 4] = 0
    save_hdf5(folder / "take.h5", samples / factors, sample_freq=RATE_HZ)
    (folder / "cal.xml").write_text("<Calib>" + "".join(f'<pos factor="{f}"/>' for f in factors) + "</Calib>")
    run("take.h5", "--array", "camera.xml", *TONE, "--calibration", "cal.xml")
    assert_both_sources(folder)


def test_a_wav_file_with_a_table_gives_levels_of_full_scale(folder):
    soundfile.write(folder / "take.wav", tones_pa()[:, ::-1] / 10, RATE_HZ)
    rows = "".join(f"{28 - index},{x},{y},{z}\n" for index, (x, y, z) in enumerate(CAMERA_M))
    (folder / "mics.csv").write_text("channel,x,y,z\n" + rows)
    run("take.wav", "--array", "mics.csv", *TONE)
    assert_both_sources(folder, LEVELS_DB - 20 * np.log10(10 / np.sqrt(2) / 20e-6), "dBFS")


def test_an_empty_recording_gives_an_empty_table(folder):
    save_hdf5(folder / "take.h5", np.empty((0, 28)), sample_freq=RATE_HZ)
    assert run("take.h5", "--array", "camera.xml", *TONE).exit_code == 0
    assert len((folder / "sources.csv").read_text().splitlines()) == 1


def test_nodes_give_each_call_once(tmp_path):
    made = simulation.simulate(tmp_path / "night", "pair", seconds=1.5, seed=6, write_truth=False)
    sources = noctule.image(made.recording, made.array_file, start_s=0.3, end_s=1.0)
    true_calls = [call for call in made.truth.calls if 0.3 < call.time_s < 1.0]
    assert len(sources) == len(true_calls) > 12
    assert max(miss_m(sources, true) for true in true_calls) < 0.03


@pytest.mark.parametrize("levels_db", [(None, 100.0), (None, None)])
def test_a_call_with_no_level_has_an_empty_cell_and_is_drawn(tmp_path, monkeypatch, levels_db):
    made = simulation.simulate(tmp_path / "night", "cage", seconds=0.8, write_truth=False)
    calls = [
        ImagedCall(0.3, np.full(3, 1.0 + n), 1e-6 * np.eye(3), level_db, ()) for n, level_db in enumerate(levels_db)
    ]
    monkeypatch.setattr("noctule.imaging.recordings.calls_between", lambda *_: calls)
    result = run(made.recording, "--array", made.array_file, "--out", tmp_path / "sources.csv")
    assert result.output.count("level unknown") == levels_db.count(None)
    with (tmp_path / "sources.csv").open() as file:
        assert [row["level_db"] for row in csv.DictReader(file)] == [str(level_db or "") for level_db in levels_db]
    assert imread(tmp_path / "sources.png").size


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (BOX, "no frequency is given"),
        (TONE[:2], "where sources can be"),
        ([*TONE, "--band", 1000, 2000], "one of the two"),
        (["--frequency", 20000, *BOX], "half the sample rate"),
        (["--frequency", 3, *BOX], "in hertz"),
        (["--band", 14000, 20000, *BOX], "nothing above 12800 Hz"),
        ([*TONE, "--start", 7], "runs from 0.000 to 0.500 s"),
        ([*TONE, "--start", "nan"], "runs from"),
        ([*TONE, "--end", 0.001], "further apart"),
        ([*TONE, "--out", "take.h5"], "one of the inputs"),
        ([*TONE, "--out", "camera.xml"], "one of the inputs"),
        ([*TONE, "--out", "both.png"], "same name"),
        ([*TONE, "--picture", "it.doc"], "no kind of picture"),
        ([*TONE, "--calibration", "camera.xml"], "nothing for factor"),
        ([*TONE, "--max-sources", 99], "1 to 32"),
    ],
)
def test_bad_options_name_their_cause_and_write_nothing(folder, arguments, cause):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = run("take.h5", "--array", "camera.xml", *arguments)
    assert result.exit_code == 1 and cause in result.output
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda f: (f / "take.h5").write_bytes((f / "take.h5").read_bytes()[:5000]), "cannot be read as HDF5"),
        (lambda f: h5py.File(f / "take.h5", "w").close(), "no dataset `time_data`"),
        (lambda f: (f / "take.h5").unlink(), "no such recording"),
        (lambda f: save_hdf5(f / "take.h5", np.ones((999, 28))), "sample_freq"),
        (lambda f: save_hdf5(f / "take.h5", np.ones((999, 30)), sample_freq=RATE_HZ), "30 channels"),
        (lambda f: (f / "camera.xml").write_text("<MicArray>"), "not valid XML"),
        (lambda f: (f / "camera.xml").write_text("<MicArray/>"), "no <pos>"),
        (lambda f: (f / "camera.xml").write_text('<a><pos x="0,1" y="0" z="0"/></a>'), "'0,1' for x"),
    ],
)
def test_bad_files_name_their_cause(folder, spoil, cause):
    spoil(folder)
    result = run("take.h5", "--array", "camera.xml", *TONE)
    assert result.exit_code == 1 and cause in result.output
