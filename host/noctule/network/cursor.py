"""How far a reader has got in one stream of a node, and when that was by the host's clock."""

import math
import time
from dataclasses import dataclass

from noctule_protocol.messages import Layout

# A message can only be late, so the smallest offset between two clocks is the best. It is let slip by more than two
# crystals can differ.
SLIP = 500e-6
SETTLING_S = 5.0  # after this, drift would spoil `start_utc` more than waiting mends it


class NodeClock:
    """Turns a node's monotonic time into the host's, however long the block in question has waited in a queue."""

    def __init__(self) -> None:
        self.offset_s, self._observed = math.inf, 0.0

    def observe(self, node_time_s: float, now: float) -> None:
        """Take in a message that left the node at that time, or later."""
        self.offset_s = min(now - node_time_s, self.offset_s + SLIP * (now - self._observed))
        self._observed = now


@dataclass
class Stretch:
    """The part of a stream that a reader asked for. Each frame from `first` up to `end` has come, or never will."""

    stream: int
    layout: Layout
    first: int
    end: int
    limit: int | None = None  # where a reader of a fixed length stops
    confirmed: bool = False  # the node has said that `end` is the end
    start_utc: float = 0.0  # of `first`, as a POSIX time
    _origin: float | None = None  # the monotonic time of frame 0
    _settled: float | None = None

    def date(self, frame: int, instant: float, now: float) -> None:
        """Take in that `frame` was made at that instant of the host's monotonic clock."""
        rate_hz = self.layout.true_rate_hz
        self._origin, self._settled = instant - frame / rate_hz, self._settled or now + SETTLING_S
        if now < self._settled:
            self.start_utc = time.time() - time.monotonic() + self._origin + self.first / rate_hz

    def lag_s(self, now: float) -> float:
        return 0.0 if self._origin is None else max(now - self._origin - self.end / self.layout.true_rate_hz, 0.0)
