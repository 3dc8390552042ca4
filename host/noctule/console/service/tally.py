"""Counting the calls that the live analysis heard and placed during a capture."""

from array import array
from bisect import bisect_left, insort

from noctule.console.service.reports import Heard


class Tally:
    """A trigger reaches back, so the times are kept, by the host's clock, whether or not a capture runs."""

    def __init__(self) -> None:
        self._placed, self._unplaced = array("d"), array("d")

    def add(self, heard: Heard) -> None:
        for times, calls in ((self._placed, heard.calls), (self._unplaced, heard.unplaced)):
            for call in calls:
                insort(times, heard.unix_s(call))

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
