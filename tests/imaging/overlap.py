"""Two bats whose calls overlap in time and band."""

from dataclasses import replace

import numpy as np

from noctule import simulation
from noctule.cage.air import speed_of_sound
from noctule.imaging.calls import reach_s, separate_calls
from noctule.simulation.flight import Straight

CALL_S = 0.15


def two_bats(seed: int) -> simulation.Scene:
    """Each calls once, from anywhere in the cage, so that the two calls reach one of the nodes together."""
    scene, rng = simulation.PRESETS["cage"], np.random.default_rng(seed)
    node, callers = scene.array.nodes[seed % 4], []
    for place in rng.uniform((1.3, 1.0, 0.7), (5.7, 4.0, 2.3), (2, 3)):
        turn = rng.uniform(0, 2 * np.pi)
        velocity = 4.0 * np.array([np.cos(turn), np.sin(turn), 0.0])
        time_s = CALL_S - np.linalg.norm(place - node.position_m) / speed_of_sound(scene.array.air)
        flight = Straight(tuple(place - velocity * time_s), tuple(velocity))
        level_db = rng.uniform(108, 116)
        once = {"interval_s": 1e-3, "span_s": (time_s, time_s + 0.6e-3)}
        callers.append(replace(scene.callers[0], flight=flight, level_db=level_db, **once))
    return replace(scene, callers=tuple(callers), seconds=0.3, start_spread_s=0.01, seed=seed)


def excerpts_of(scene: simulation.Scene, truth) -> dict:
    """Each node's whole recording, timed by the true clocks."""
    blocks, excerpts = list(simulation.blocks(scene)), {}
    for node in scene.array.nodes:
        samples = np.concatenate([block.samples for block in blocks if block.node == node.name])
        clock = truth.clocks.clock(node.name, 0)
        excerpts[node.name] = samples, clock.time_s(0), len(samples) / (clock.time_s(len(samples)) - clock.time_s(0))
    return excerpts


def imaged(excerpts: dict, array, time_s: float, starts=()) -> list:
    reach, cut = reach_s(array), {}
    for name, (samples, first_s, rate_hz) in excerpts.items():
        first, end = (max(round((time_s + side * reach - first_s) * rate_hz), 0) for side in (-1, 1))
        cut[name] = samples[first:end], first_s + first / rate_hz, rate_hz
    return separate_calls(cut, array, time_s, starts)


def miss_m(calls: list, true) -> float:
    """From a true call to the nearest that was found at its time."""
    timely = (call for call in calls if abs(call.time_s - true.time_s) < true.duration_s / 2 + 2e-3)
    return min((float(np.linalg.norm(call.position_m - true.position_m)) for call in timely), default=np.inf)
