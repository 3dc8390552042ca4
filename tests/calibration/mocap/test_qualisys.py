import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from noctule import InputError, read_qualisys
from tests.calibration.mocap.exports import write_export

PATH_M = np.linspace([1, 2, 3], [2, -2, 0.5], 6)
WITH_GAP_M = np.where(np.arange(6)[:, None] == 0, np.nan, PATH_M)


@pytest.mark.parametrize("first_frame", [None, 12])
@pytest.mark.parametrize("types", [False, True])
@pytest.mark.parametrize("unseen", ["0.000", "NULL", ""])
def test_markers_in_each_layout(tmp_path, first_frame, types, unseen):
    markers = {"Bat back": WITH_GAP_M, "7": PATH_M + 1}
    bat, other = read_qualisys(
        write_export(tmp_path / "a.tsv", markers, 200, first_frame=first_frame, types=types, unseen=unseen)
    )
    assert (bat.name, other.name, bat.rotation) == ("Bat back", "7", None)
    assert bat.position_m == pytest.approx(PATH_M[1:])
    assert other.position_m == pytest.approx(PATH_M + 1)
    assert bat.time_s == pytest.approx((np.arange(1, 6) + (first_frame or 1) - 1) / 200)


@pytest.mark.parametrize("first_frame", [None, 1])
def test_bodies(tmp_path, first_frame):
    rotations = Rotation.random(6, 1).as_matrix()
    bodies = {"one": (WITH_GAP_M, rotations), "two": (PATH_M, rotations[::-1])}
    one, two = read_qualisys(write_export(tmp_path / "a.tsv", bodies, first_frame=first_frame))
    assert one.rotation == pytest.approx(rotations[1:], abs=1e-5)
    assert two.rotation == pytest.approx(rotations[::-1], abs=1e-5)
    assert two.position_m == pytest.approx(PATH_M)


def test_as_a_spreadsheet_saves_it(tmp_path):
    path = write_export(tmp_path / "a.tsv", {"bat": PATH_M}, first_frame=3)
    path.write_text("\ufeffFlight 3;;\n" + path.read_text().replace("\t", ";").replace(".", ",") + ";;\n")
    assert read_qualisys(path)[0].position_m == pytest.approx(PATH_M)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text[text.index("1000.0") :], "no line MARKER_NAMES"),
        (lambda text: text[:-15], "line 12 has 2 cells"),
        (lambda text: text.replace("1200.00000", "12oo"), "line 8 has '12oo'"),
        (lambda text: text.replace("FRAMES\t6", "FRAMES\t7"), "6 rows of 7 frames"),
        (lambda text: text.replace("FREQUENCY\t100", "FREQUENCY\tEXT"), "FREQUENCY"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, spoil, cause):
    path = write_export(tmp_path / "a.tsv", {"bat": PATH_M})
    path.write_text(spoil(path.read_text()))
    with pytest.raises(InputError, match=cause):
        read_qualisys(path)
