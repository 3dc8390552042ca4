"""Counting the calls that the live analysis heard and placed during a capture."""

from array import array
from bisect import bisect_left, insort

from noctule.console.service.messages import LiveCalls


class CallCounter:
    """Keeps each call's time on the host's clock, also between captures, because a triggered one starts in the past."""

    def __init__(self) -> None:
        self._placed, self._unplaced = array("d"), array("d")

    def add(self, found: LiveCalls) -> None:
        for times, calls in ((self._placed, found.calls), (self._unplaced, found.unplaced)):
            for call in calls:
                insort(times, found.unix_s(call))

    def count(self, start_unix_s: float, seconds: float) -> tuple[int, int]:
        """How many calls were heard, and how many of them placed."""
        placed, unplaced = (
            bisect_left(times, start_unix_s + seconds) - bisect_left(times, start_unix_s)
            for times in (self._placed, self._unplaced)
        )
        return placed + unplaced, placed

    def forget(self, before_unix_s: float) -> None:
        for times in (self._placed, self._unplaced):
            del times[: bisect_left(times, before_unix_s)]
