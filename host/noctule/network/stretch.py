"""How far a reader has got in one stream of a node."""

import time
from dataclasses import dataclass

from noctule_protocol.messages import Layout

# A message can only be late, so the earliest estimate of a frame's time is the best. It is let slip by more than
# two crystals can differ.
SLIP = 500e-6
SETTLING_S = 5.0  # after this, drift would spoil `start_utc` more than waiting mends it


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
    _dated: float = 0.0
    _settled: float | None = None

    def date(self, frame: int, age_s: float, now: float, *, afresh: bool = False) -> None:
        """Take in that the node, a moment ago, said that `frame` was `age_s` old."""
        rate_hz = self.layout.true_rate_hz
        origin = now - age_s - frame / rate_hz
        if self._origin is not None and not afresh:
            origin = min(origin, self._origin + SLIP * (now - self._dated))
        self._origin, self._dated = origin, now
        self._settled = self._settled or now + SETTLING_S
        if now < self._settled:
            self.start_utc = time.time() - time.monotonic() + origin + self.first / rate_hz

    def lag_s(self, now: float) -> float:
        return 0.0 if self._origin is None else max(now - self._origin - self.end / self.layout.true_rate_hz, 0.0)
