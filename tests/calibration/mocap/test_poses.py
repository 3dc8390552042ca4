from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from noctule.cage.array_file import array_to_toml, load_array
from noctule.cage.poses import with_pose
from noctule.simulation import PRESETS
from tests.calibration.mocap.exports import write_export
from tests.simulation.terminal import noctule

SCENE = PRESETS["unsurveyed"]
QUARTER_TURN, SHIFT_M = Rotation.from_euler("z", 90, degrees=True).as_matrix(), np.array([2.5, -3.5, 0.0])
MARKERS_M = np.array([[0, 0.08, 0.06], [0, -0.08, 0.06], [-0.03, 0, -0.07]])


@pytest.fixture
def run(tmp_path):
    (tmp_path / "rough.toml").write_text("# the north cage\n" + array_to_toml(SCENE.stated_array()))

    def run(items, *options, **expected):
        export = write_export(tmp_path / "nodes.tsv", items)
        files = ("--array", tmp_path / "rough.toml", "--out", tmp_path / "new.toml")
        return noctule("poses", export, *files, *options, **expected)

    return run


def bodies(turn=QUARTER_TURN):
    return {
        f"Node {node.name[-2:]}": (
            np.tile(turn @ node.position_m + SHIFT_M, (20, 1)),
            np.tile(turn @ node.rotation, (20, 1, 1)),
        )
        for node in SCENE.array.nodes
    }


def assert_true_poses(path):
    for node, true in zip(load_array(path).nodes, SCENE.array.nodes, strict=True):
        assert node.world_microphones_m == pytest.approx(true.world_microphones_m @ QUARTER_TURN.T + SHIFT_M, abs=3e-5)
        assert (node.position_sd_m, node.angle_sd_deg) == (0.0005, 0.3)


def test_bodies_give_the_poses_and_the_volume_follows(run, tmp_path):
    items = bodies()
    items["Node 02"][0][3] += 0.5  # one frame with swapped markers
    items["corner"] = items.pop("Node 03")
    run(items, "--body", "node03=corner")
    assert_true_poses(tmp_path / "new.toml")
    assert (tmp_path / "new.toml").read_text().startswith("# the north cage")
    assert load_array(tmp_path / "new.toml").volume.min_m == pytest.approx([-2.5, -3.5, 0], abs=0.25)


def test_three_markers_give_a_pose(run, tmp_path):
    items = {
        f"{name} - {number}": position + rotation @ marker
        for name, (position, rotation) in bodies().items()
        for number, marker in enumerate(MARKERS_M, start=1)
    }
    assert "no rigid bodies" in run(items, fails=True)
    assert "from where --marker" in run(items, *(x for m in 2 * MARKERS_M for x in ("--marker", *m)), fails=True)
    run(items, *(x for marker in MARKERS_M for x in ("--marker", *marker)))
    assert_true_poses(tmp_path / "new.toml")


def test_what_would_give_wrong_poses_is_refused(run, tmp_path):
    assert "nothing in it is called node04" in run(dict(list(bodies().items())[:3]), fails=True)
    with_the_rooms_axes = {name: (position, np.tile(np.eye(3), (20, 1, 1))) for name, (position, _) in bodies().items()}
    assert "board's axes" in run(with_the_rooms_axes, fails=True)
    assert "one of the inputs" in run(bodies(), "--out", tmp_path / "rough.toml", fails=True)
    moved = bodies()
    moved["Node 01"][0][14:] += 0.03
    assert "Node 01 moves by 52 mm" in run(moved, fails=True)
    assert not (tmp_path / "new.toml").exists()
    run(moved, "--at", 0.05)
    assert_true_poses(tmp_path / "new.toml")


@pytest.mark.parametrize("elevation_deg", [-90, -35, 90])
def test_any_rotation_becomes_angles(elevation_deg):
    node = replace(SCENE.array.nodes[0], azimuth_deg=-140, elevation_deg=elevation_deg, roll_deg=25)
    assert with_pose(node, node.rotation, node.position_m).rotation == pytest.approx(node.rotation)
