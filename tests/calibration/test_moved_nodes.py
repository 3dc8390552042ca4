from dataclasses import replace

import numpy as np
import pytest

from noctule import Call
from noctule.calibration.moved_nodes import MovedNodeDetector
from noctule.results.findings import Hearing
from tests.capture.rig import cage_of, with_node

STATED = cage_of(4)


def turned(array, name, degrees):
    return with_node(array, name, azimuth_deg=array.node(name).azimuth_deg + degrees)


def fly(detector, real, calls=100, echoes=0.1, step=0.15):
    """Fly laps. The bearings are measured by the `real` nodes, but converted with the stated orientations."""
    random = np.random.default_rng(1)
    for angle in step * np.arange(calls):
        position = np.array([3.5 + 2 * np.cos(angle), 2.5 + 1.4 * np.sin(angle), 1.5])
        hearings = []
        for node in real.nodes:
            stated = STATED.node(node.name)
            towards = stated.rotation @ node.rotation.T @ (position - node.position_m)
            towards += random.normal(0, 1.0 if random.random() < echoes else 0.005, 3)
            hearings.append(Hearing(node.name, node.name, 1, 0.0, 30.0, 0.001, towards / np.linalg.norm(towards)))
        detector.add(Call(0, 0.0, position, 0.03**2 * np.eye(3), hearings=tuple(hearings)))
    return detector.moved_node()


def test_a_rough_survey_is_not_reported_but_a_later_turn_is_until_it_is_undone():
    detector, rough = MovedNodeDetector(STATED), turned(turned(STATED, "node01", 9), "node03", -7)
    assert fly(detector, rough) is None
    assert fly(detector, turned(rough, "node03", 8)) == "node03"
    assert fly(detector, rough) is None


@pytest.mark.parametrize(("angle_sd_deg", "degrees"), [(4.0, 30), (0.1, 3)])
def test_a_turn_before_the_service_began_is_reported_too(angle_sd_deg, degrees):
    nodes = tuple(replace(node, angle_sd_deg=angle_sd_deg, position_sd_m=0.002) for node in STATED.nodes)
    assert fly(MovedNodeDetector(replace(STATED, nodes=nodes)), turned(STATED, "node02", degrees)) == "node02"


def test_a_node_that_misses_a_whole_flight_is_reported_but_not_one_behind_a_perched_bat():
    without = replace(STATED, nodes=STATED.nodes[:1] + STATED.nodes[2:])
    assert fly(MovedNodeDetector(STATED), without) == "node02"
    assert fly(MovedNodeDetector(STATED), without, step=0.0) is None
