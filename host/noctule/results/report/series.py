"""The calls as columns of numbers, ready to be drawn."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from noctule.results.findings import Call
from noctule.results.report.style import GREY, TRACK_COLOURS
from noctule.types import Floats

LONGEST_JOIN = 4  # in call intervals: a line across a longer silence would show a path that nobody measured


@dataclass(frozen=True, eq=False)
class Series:
    """Calls of one colour, track after track. What is not known is NaN."""

    name: str
    colour: str
    time_s: Floats
    position_m: Floats  # (N, 3)
    speed_m_s: Floats
    interval_s: Floats
    level_db: Floats
    error_m: Floats  # the root of the covariance's trace
    hearings: Floats
    breaks: list[int]  # indices of the calls that are not joined to the previous one by a line

    def joined(self, values: Floats) -> Floats:
        """The values with NaN at each break, which interrupts a plotted line."""
        return np.insert(values, self.breaks, np.nan, axis=0)


def by_track(calls: Sequence[Call]) -> dict[int | None, list[Call]]:
    """Group the calls by track, in the order of the track numbers; the calls on no track come last."""
    tracks: dict[int | None, list[Call]] = {}
    for call in sorted(calls, key=lambda call: (call.track is None, call.track, call.time_s)):
        tracks.setdefault(call.track, []).append(call)
    return tracks


def series_of(calls: Sequence[Call]) -> list[Series]:
    """One series for each track. With more tracks than colours, tracks share a series and no series is named."""
    tracks = by_track(calls)
    alone = tracks.pop(None, [])
    series = []
    for index, colour in enumerate(TRACK_COLOURS[: len(tracks)]):
        own = list(tracks.values())[index :: len(TRACK_COLOURS)]
        name = f"Track {own[0][0].track}" if len(tracks) <= len(TRACK_COLOURS) else ""
        series.append(_series(name, colour, [call for track in own for call in track]))
    return series + ([_series("On no track", GREY, alone)] if alone else [])


def _series(name: str, colour: str, calls: list[Call]) -> Series:
    rows = [
        (
            call.time_s,
            None if call.velocity_m_s is None else np.linalg.norm(call.velocity_m_s),
            call.interval_s,
            call.source_level_db,
            np.trace(call.covariance_m2) ** 0.5,
            sum(hearing.used for hearing in call.hearings) or None,
            call.track,
        )
        for call in calls
    ]
    time_s, speed_m_s, interval_s, level_db, error_m, hearings, track = np.array(rows, float).T
    steps_s = np.diff(time_s)
    joins = (np.diff(track) == 0) & (steps_s <= LONGEST_JOIN * np.percentile(steps_s if len(steps_s) else 0, 90))
    breaks = (np.flatnonzero(~joins) + 1).tolist()
    position_m = np.array([call.position_m for call in calls])
    return Series(name, colour, time_s, position_m, speed_m_s, interval_s, level_db, error_m, hearings, breaks)
