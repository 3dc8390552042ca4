"""The command, on simulated sound."""

from dataclasses import replace

import pytest
from click.testing import CliRunner

import noctule
from noctule import simulation
from noctule.cage.array_file import array_to_toml
from noctule.commands import main
from noctule.simulation.flight import Straight
from tests.calibration.survey.poses import errors, roughly_measured

PERCHED = simulation.Caller(Straight((3.0, 2.0, 1.5), (0.0, 0.0, 0.0)), scan_deg=40)
SCENES = simulation.PRESETS | {"perched": replace(simulation.PRESETS["cage"], callers=(PERCHED,))}


def run_survey(folder, preset, seconds, out="fitted.toml"):
    made = simulation.simulate(folder / "night", replace(SCENES[preset], seconds=seconds, seed=1))
    (folder / "rough.toml").write_text("# measured by tape\n" + array_to_toml(roughly_measured(made.array, 1)))
    arguments = ["survey", made.recording, "--array", folder / "rough.toml", "--out", folder / out]
    return made, CliRunner().invoke(main, [*map(str, arguments), "--band", "20000", "130000"])


@pytest.mark.parametrize("preset", ["cage", "clicker"])
def test_from_a_tape_measure_to_millimetres(tmp_path, preset):
    made, result = run_survey(tmp_path, preset, 8.0)
    assert result.output.count("now good to") == 4, result.output
    assert (tmp_path / "fitted.toml").read_text().startswith("# measured by tape\n")
    fitted = noctule.load_array(tmp_path / "fitted.toml")
    assert fitted.band_hz is None
    error_m, error_deg = errors(fitted.nodes, made.scene.array.nodes)
    assert error_m.max() < 0.004
    assert error_deg.max() < 0.1
    for node, off_m, off_deg in zip(fitted.nodes, error_m, error_deg, strict=True):
        assert off_m / 4 < node.position_sd_m < 0.01
        assert off_deg / 4 < node.angle_sd_deg < 0.2


@pytest.mark.parametrize("preset", ["perched", "empty"])
def test_a_source_that_stands_still_or_none_gives_no_file(tmp_path, preset):
    _, result = run_survey(tmp_path, preset, 2.0)
    assert result.exit_code == 1
    assert "do not determine the poses" in result.output
    assert not (tmp_path / "fitted.toml").exists()


def test_the_rough_file_is_never_overwritten(tmp_path):
    assert "would be overwritten" in run_survey(tmp_path, "empty", 1.0, out="rough.toml")[1].output


def test_a_single_recorder_is_refused(tmp_path):
    made = simulation.simulate(tmp_path, "sound-card", seconds=0.5)
    with pytest.raises(noctule.InputError, match="only one"):
        noctule.survey(made.recording, made.array)
