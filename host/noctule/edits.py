"""The operator's corrections to a table of calls. They are kept in a file beside it, so a rerun cannot lose them."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace
from math import dist
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from noctule.errors import InputError
from noctule.files import replacing
from noctule.results.findings import Call, Findings, Unplaced
from noctule.results.tables import read_findings

# A new survey shifts an emission time by the change in position over the speed of sound. This tolerance allows for
# 0.7 m, and is less than half the call interval of the fastest feeding buzz.
SAME_CALL_S = 0.002
SAME_INSTANT_S = 0.0003  # calls this close in time are the same whatever their positions, as after a change of origin
ROUGH_SPEED_OF_SOUND_M_S = 343.0
REJECTED = "rejected by the operator"


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class CallKey(_Model):
    """Identifies a call even if a rerun changes its `call_id`. The position separates two bats that call at once."""

    time_s: float
    position_m: tuple[float, float, float]

    @classmethod
    def of(cls, call: Call) -> "CallKey":
        return cls(time_s=call.time_s, position_m=call.position_m.tolist())

    def index_in(self, calls: Sequence[Call]) -> int | None:
        """The index of this call in `calls`, which are in order of time; None if it is not among them."""
        first = bisect_left(calls, self.time_s - SAME_CALL_S, key=_time_s)
        misfits_s = {}
        for index in range(first, bisect_right(calls, self.time_s + SAME_CALL_S, key=_time_s)):
            late_s = abs(calls[index].time_s - self.time_s)
            apart_s = dist(calls[index].position_m, self.position_m) / ROUGH_SPEED_OF_SOUND_M_S
            if late_s < SAME_INSTANT_S or apart_s < SAME_CALL_S:
                misfits_s[index] = late_s + apart_s
        return min(misfits_s, key=misfits_s.__getitem__, default=None)


class Edit(_Model):
    call: CallKey
    rejected: bool = False
    track: int | None = None
    joins: CallKey | None = None  # a call on that track, by which the track is found if a rerun renumbers it


class _EditsFile(_Model):
    version: Literal[1] = 1
    edits: list[Edit]


def edits_path(table: Path) -> Path:
    return table.with_suffix(".edits.json")


def read_edits(table: Path) -> list[Edit]:
    path = edits_path(table)
    if not path.exists():
        return []
    try:
        return _EditsFile.model_validate_json(path.read_text(encoding="utf-8-sig", errors="replace")).edits
    except ValidationError as error:
        fault = error.errors()[0]
        cause = f"not a file of edits ({' '.join(map(str, fault['loc']))} {fault['msg']})"
        raise InputError(path, cause, "Mend it, or move it away to drop the edits") from None


def edit_call(table: Path, calls: Sequence[Call], index: int, *, rejected: bool, track: int | None) -> None:
    """Save an edit of `calls[index]`, replacing any earlier edit of that call.

    `calls` are the table's own, unedited and in order of time. A `track` of None keeps the call's original track.
    """
    edits = [edit for edit in read_edits(table) if edit.call.index_in(calls) != index]
    if track == calls[index].track:
        track = None
    if rejected or track is not None:
        members = [call for call in calls if track is not None and call.track == track]
        joins = CallKey.of(members[len(members) // 2]) if members else None
        edits.append(Edit(call=CallKey.of(calls[index]), rejected=rejected, track=track, joins=joins))
    with replacing(edits_path(table)) as draft:
        draft.write_text(_EditsFile(edits=edits).model_dump_json(indent=1), encoding="utf-8")


def mark_edits(calls: Sequence[Call], edits: Sequence[Edit]) -> list[Call]:
    """The same calls (in order of time), each on the track it was moved to, flagged `moved` or `rejected`."""
    marked = list(calls)
    taken = {call.track for call in calls if call.track is not None}
    own = sorted({edit.track for edit in edits if edit.track is not None and edit.joins is None})
    # A track that the operator began keeps its number, unless a rerun has given that to another animal.
    renumbered = {track: max(taken | {*own}) + 1 + rank for rank, track in enumerate(own) if track in taken}
    for edit in edits:
        if (index := edit.call.index_in(calls)) is None:
            continue
        call = calls[index]
        if edit.track is not None:
            joined = edit.joins.index_in(calls) if edit.joins else None
            track = renumbered.get(edit.track, edit.track) if joined is None else calls[joined].track
            if track != call.track:
                call = replace(call, track=track, velocity_m_s=None, flags=(*call.flags, "moved"))
        marked[index] = replace(call, flags=(*call.flags, "rejected")) if edit.rejected else call
    return marked


def apply_edits(findings: Findings, edits: Sequence[Edit]) -> Findings:
    """Move rejected calls to the unplaced ones and moved calls to their new track, and update the call intervals."""
    calls = sorted(findings.calls, key=_time_s)
    marked = mark_edits(calls, edits)
    kept = [call for call in marked if "rejected" not in call.flags]
    was, now = _previous_times_s(calls), _previous_times_s(kept)
    for index, call in enumerate(kept):
        if (previous_s := now[call.call_id]) != was[call.call_id]:
            kept[index] = replace(call, interval_s=None if previous_s is None else call.time_s - previous_s)
    rejected = [_as_unplaced(call) for call in marked if "rejected" in call.flags]
    return replace(findings, calls=kept, unplaced=sorted([*findings.unplaced, *rejected], key=_time_s))


def read_edited(table: Path) -> Findings:
    """Read a table of calls and apply the operator's edits."""
    return apply_edits(read_findings(table), read_edits(table))


def _time_s(call: Call | Unplaced) -> float:
    return call.time_s


def _previous_times_s(calls: Sequence[Call]) -> dict[int, float | None]:
    latest: dict[int | None, float] = {}
    previous = {}
    for call in calls:
        previous[call.call_id] = None if call.track is None else latest.get(call.track)
        latest[call.track] = call.time_s
    return previous


def _as_unplaced(call: Call) -> Unplaced:
    best = max(call.hearings, key=lambda hearing: hearing.snr_db, default=None)
    time_s, node, snr_db = (best.arrival_s, best.node, best.snr_db) if best else (call.time_s, "", 0.0)
    return Unplaced(time_s, node, REJECTED, call.duration_s or 0.0, call.peak_frequency_hz or 0.0, snr_db)
