"""Rough poses to start a survey from, and the errors that remain after it."""

from dataclasses import replace

import numpy as np

from noctule.cage.poses import rigid_fit, turn_deg


def roughly_measured(array, seed):
    """Each node is 10 cm and 10 degrees off along every axis, and states a tape measure's errors."""
    signs = np.random.default_rng(seed).choice([-1.0, 1.0], (len(array.nodes), 6))
    nodes = (
        replace(
            node,
            position_m=node.position_m + 0.1 * sign[:3],
            azimuth_deg=node.azimuth_deg + 10 * sign[3],
            elevation_deg=node.elevation_deg + 10 * sign[4],
            roll_deg=node.roll_deg + 10 * sign[5],
            position_sd_m=0.05,
            angle_sd_deg=4.0,
        )
        for node, sign in zip(array.nodes, signs, strict=True)
    )
    return replace(array, nodes=tuple(nodes))


def errors(nodes, true_nodes):
    """Each node's error in metres and in degrees, after the best rigid motion onto the true nodes."""
    true_nodes = true_nodes[: len(nodes)]
    fitted_m, true_m = (np.array([node.position_m for node in each]) for each in (nodes, true_nodes))
    turn, shift = rigid_fit(fitted_m, true_m)
    twists = [turn @ node.rotation @ true.rotation.T for node, true in zip(nodes, true_nodes, strict=True)]
    return np.linalg.norm(fitted_m @ turn.T + shift - true_m, axis=1), turn_deg(np.array(twists))
