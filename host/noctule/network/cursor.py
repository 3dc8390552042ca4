"""How far a reader has got in one stream of a node, and when that was by the host's clock."""

import math
import time
from dataclasses import dataclass

from noctule_protocol.messages import Layout

# Transmission only adds delay, so the smallest observed offset between two clocks is the most accurate. The estimate
# may rise at this rate, which is more than two crystals can differ, so that it follows their drift.
MAX_DRIFT = 500e-6
SETTLING_S = 5.0  # `start_utc` is refined for this long; later, clock drift outweighs the gain from more messages


class NodeClock:
    """Estimates the offset from a node's monotonic clock to the host's, unaffected by time spent in queues."""

    def __init__(self) -> None:
        self.offset_s, self._observed = math.inf, 0.0

    def observe(self, node_time_s: float, now: float) -> None:
        """Update the offset with a message that left the node no earlier than `node_time_s` and is here by `now`."""
        self.offset_s = min(now - node_time_s, self.offset_s + MAX_DRIFT * (now - self._observed))
        self._observed = now


@dataclass
class StreamCursor:
    """A reader's progress through one stream. Each frame from `first` up to `end` has been received or given up."""

    stream: int
    layout: Layout
    first: int
    end: int
    limit: int | None = None  # the frame at which a read of fixed length ends
    confirmed: bool = False  # the node has confirmed that no frames follow `end`
    start_utc: float = 0.0  # POSIX time of frame `first`
    _origin: float | None = None  # the monotonic time of frame 0
    _settled: float | None = None

    def update_time(self, frame: int, instant: float, now: float) -> None:
        """Update the stream's timing, given that `frame` was sampled at `instant` on the host's monotonic clock."""
        rate_hz = self.layout.true_rate_hz
        self._origin, self._settled = instant - frame / rate_hz, self._settled or now + SETTLING_S
        if now < self._settled:
            self.start_utc = time.time() - time.monotonic() + self._origin + self.first / rate_hz

    def lag_s(self, now: float) -> float:
        return 0.0 if self._origin is None else max(now - self._origin - self.end / self.layout.true_rate_hz, 0.0)
