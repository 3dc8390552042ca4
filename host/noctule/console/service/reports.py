"""What the service and its analysis process say to each other."""

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from noctule.results.findings import Call, Unplaced

MOST_LAG_S = 2.0  # behind the nodes, before the analysis skips ahead


@dataclass(frozen=True)
class Heard:
    calls: list[Call]
    unplaced: list[Unplaced]
    now_unix_s: float  # the host's clock when the axis stood at `now_s`, good to some tens of milliseconds
    now_s: float | None  # None while no node has a clock

    def unix_s(self, call: Call | Unplaced) -> float:
        return self.now_unix_s if self.now_s is None else self.now_unix_s - self.now_s + call.time_s


@dataclass(frozen=True)
class NodeHealth:
    locked: bool = False
    unlocked_s: float = 0.0  # of its own sound, since it last was
    drift_ppm: float | None = None
    microphones: list[dict[str, Any]] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # on its sync signal


@dataclass(frozen=True)
class Health:
    nodes: dict[str, NodeHealth] = field(default_factory=dict)
    knocked: str | None = None
    lag_s: float = 0.0
    skipped_s: float = 0.0


@dataclass(frozen=True)
class ClipsWanted:
    """Asks for the `Clips` of the latest call."""


@dataclass(frozen=True)
class Clips:
    """All that BGG needs for one instant. If it was asked for and there is no recent call, `of_nodes` is empty."""

    time_s: float
    of_nodes: dict[str, tuple[NDArray[Any], float, float]]
    starts: list[Call]
    requested: bool
