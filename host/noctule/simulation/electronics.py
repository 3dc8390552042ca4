"""What the converter records besides sound: its own noise, the sync signal, and interference."""

from functools import cache
from statistics import NormalDist

import numpy as np

from noctule.simulation.crystals import Crystal
from noctule.simulation.scene import Faults, Scene
from noctule.types import Floats
from noctule_protocol.sync import MAX_INTERVAL_S, MIN_INTERVAL_S

SYNC_LEVEL = 0.33  # 3.3 V into a range of 10 V
EDGE_WIDTH = 0.6  # in frames: the time constant of the filtered edge, which is a logistic curve
EDGE_REACH = np.arange(-7, 9)  # frames around an edge, beyond which the curve is flat
MAINS_HZ = 50
CLICK = 0.2 * np.exp(-np.arange(16) / 3) * np.cos(1.1 * np.arange(16))


def white_noise(random: np.random.Generator, shape: tuple[int, int]) -> Floats:
    """Gaussian noise of variance 1. A table look-up from 16 random bits is several times faster than `normal`."""
    count = shape[0] * shape[1]
    bits = np.asarray(random.bit_generator.random_raw(count // 4 + 1)).view(np.uint16)
    return _gaussian_quantiles().take(bits[:count].astype(np.intp), mode="wrap").reshape(shape)


@cache
def _gaussian_quantiles() -> Floats:
    return np.array(list(map(NormalDist().inv_cdf, ((np.arange(2**16) + 0.5) / 2**16).tolist())), np.float32)


def sync_edges_s(scene: Scene) -> Floats:
    """The edges in the scene's time, from before any node starts to after all stop. The first one rises."""
    random = scene.random("sync")
    lead_s = scene.start_spread_s + 1.0
    count = round((scene.seconds + 2 * lead_s) * 1.5 / (MIN_INTERVAL_S + MAX_INTERVAL_S)) * 2 + 50
    edges_s = np.cumsum(random.uniform(MIN_INTERVAL_S, MAX_INTERVAL_S, count))
    if not scene.loops:
        return edges_s - lead_s
    # A loop needs an even number of edges. Their times are scaled slightly so that they fill it exactly.
    period = edges_s[: 2 * (np.searchsorted(edges_s, scene.seconds) // 2 + 1)]
    repeats = int(lead_s // scene.seconds) + 1
    return np.asarray((period / period[-1] + np.arange(-repeats, repeats + 1)[:, None]).ravel() * scene.seconds)


class SyncInput:
    """The sync signal as one node receives it."""

    def __init__(self, scene: Scene, crystal: Crystal, faults: Faults) -> None:
        edges_s = sync_edges_s(scene)
        edges_s = edges_s + scene.random("jitter", faults.node).normal(0, faults.sync_jitter_s, len(edges_s))
        high = np.arange(len(edges_s)) % 2 == 0
        if faults.sync_missing_s:
            high &= (edges_s < faults.sync_missing_s[0]) | (edges_s > faults.sync_missing_s[1])
        self.edges = crystal.frame(edges_s)
        self.steps = np.diff(high * SYNC_LEVEL, prepend=0.0) * (-1 if faults.sync_inverted else 1)
        self.leak = 1 / (faults.sync_coupling_s * crystal.rate_hz) if faults.sync_coupling_s else 0.0  # per frame
        self.levels = self.steps.copy()  # just after each edge
        for index, kept in enumerate(np.exp(-self.leak * np.diff(self.edges))):
            self.levels[index + 1] += kept * self.levels[index]
        if faults.sync_inverted and not self.leak:
            self.levels += SYNC_LEVEL

    def add_to(self, channel: Floats, first: int) -> None:
        count = len(channel)
        low, high = np.searchsorted(self.edges, [first - len(EDGE_REACH), first + count + len(EDGE_REACH)])
        for index in range(low - 1, high):
            edge = self.edges[index] - first
            start, end = np.ceil(self.edges[index : index + 2] - first).clip(0, count).astype(int)
            fading = np.exp(-self.leak * (np.arange(start, end) - edge)) if self.leak else 1.0
            channel[start:end] += np.float32(self.levels[index]) * fading
            near = EDGE_REACH + int(np.floor(edge))
            near = near[(near >= 0) & (near < count)]
            channel[near] += self.steps[index] * (1 / (1 + np.exp((edge - near) / EDGE_WIDTH)) - (near >= edge))


def tones(first: int, count: int, rate_hz: float, amplitudes: dict[float, float]) -> Floats:
    """A sum of steady sines. `amplitudes` maps each frequency in Hz to its amplitude."""
    frames = np.arange(first, first + count)
    total = np.zeros(count, np.float32)
    for frequency_hz, amplitude in amplitudes.items():
        cycles = frames * (frequency_hz / rate_hz)
        total += amplitude * np.sin((2 * np.pi * (cycles - np.floor(cycles))).astype(np.float32))
    return total


def add_clicks(microphones: Floats, expected: float, random: np.random.Generator) -> None:
    for frame in random.integers(0, microphones.shape[1], random.poisson(expected)):
        affected = microphones[:, frame : frame + len(CLICK)]
        affected += random.normal() * random.uniform(0.5, 1, (len(affected), 1)) * CLICK[: affected.shape[1]]
