"""Each node's true clock. The scene's own time is perfect, and is zero at the first node's first frame."""

from dataclasses import dataclass

import numpy as np

from noctule.simulation.scene import Scene
from noctule.types import Floats

WANDER_PERIODS_S = np.array(
    [23.0, 140.0, 900.0]
)  # the rate wanders with temperature, from draughts to the night's cooling


@dataclass(frozen=True, eq=False)
class Crystal:
    rate_hz: int  # the nominal rate, as in the file's header
    true_rate_hz: float
    start_s: float
    frames: int
    wander: Floats  # (3,) the amplitude of the relative change of rate, for each of `WANDER_PERIODS_S`
    wander_phases: Floats  # (3,)

    def frame(self, scene_s: Floats | float) -> Floats:
        elapsed_s = np.asarray(scene_s) - self.start_s
        return np.asarray((elapsed_s + self._gained_s(elapsed_s)) * self.true_rate_hz)

    def scene_s(self, frame: Floats | float) -> Floats:
        elapsed_s = np.asarray(frame) / self.true_rate_hz
        return np.asarray(self.start_s + elapsed_s - self._gained_s(elapsed_s - self._gained_s(elapsed_s)))

    def _gained_s(self, elapsed_s: Floats) -> Floats:
        angular = 2 * np.pi / WANDER_PERIODS_S
        swings = np.sin(elapsed_s[..., None] * angular + self.wander_phases) - np.sin(self.wander_phases)
        return np.asarray(swings @ (self.wander / angular))


def crystals_of(scene: Scene) -> dict[str, Crystal]:
    crystals: dict[str, Crystal] = {}
    for node, rate_hz in zip(scene.array.nodes, np.broadcast_to(scene.rate_hz, len(scene.array.nodes)), strict=True):
        random = scene.random("crystal", node.name)
        true_rate_hz = float(rate_hz * (1 + 1e-6 * random.normal(0, scene.clock_error_ppm)))
        frames = round(scene.seconds * (true_rate_hz if scene.loops else round(rate_hz)))
        crystals[node.name] = Crystal(
            rate_hz=round(rate_hz),
            true_rate_hz=frames / scene.seconds if scene.loops else true_rate_hz,
            start_s=random.uniform(-1, 1) * scene.start_spread_s if crystals else 0.0,
            frames=frames,
            wander=1e-6 * scene.clock_wander_ppm * random.normal(0, [0.3, 0.6, 1.2]),
            wander_phases=random.uniform(0, 2 * np.pi, 3),
        )
    return crystals


@dataclass(frozen=True)
class TrueClock:
    """An exact `Clock`, which converts between one node's frames and the capture's time axis."""

    crystal: Crystal
    first_node: Crystal

    def time_s(self, frame: float) -> float:
        return float(self.first_node.frame(self.crystal.scene_s(frame))) / self.first_node.rate_hz

    def frame(self, time_s: float) -> float:
        return float(self.crystal.frame(self.first_node.scene_s(time_s * self.first_node.rate_hz)))

    def sd_s(self, time_s: float) -> float:
        return 0.0


@dataclass(frozen=True)
class TrueClocks:
    crystals: dict[str, Crystal]

    @property
    def first_node(self) -> Crystal:
        return next(iter(self.crystals.values()))

    def clock(self, node: str, stream: int = 0) -> TrueClock:
        return TrueClock(self.crystals[node], self.first_node)
