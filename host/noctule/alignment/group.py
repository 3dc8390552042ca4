"""Fitting the clocks of whole streams that share one sync signal."""

from dataclasses import dataclass

import numpy as np

from noctule.alignment.curve import Curve, CurveClock, Knot
from noctule.alignment.faults import (
    absence_notices,
    own_jitters_s,
    pairing_notices,
    quiet_limit_s,
    signal_notices,
    upside_down,
)
from noctule.alignment.follower import EdgeList, Follower
from noctule.recording import Stream
from noctule.results.findings import Notice
from noctule.types import Floats

MIN_OVERLAP_S = 0.25  # by the host's clock, which is good to some tens of milliseconds


@dataclass(frozen=True)
class Member:
    stream: Stream
    follower: Follower
    ledger: EdgeList  # as this stream found it
    written_s: Floats  # own times of the edges that it added


def gather(root: Stream, followers: dict[Stream, Follower]) -> list[Member]:
    """Tie to `root` all streams that can be, directly or through each other, and take them out of `followers`.

    The root's edges begin the ledger, and each stream that joins adds its own where the ledger has none.
    """
    leader = followers.pop(root)
    leader.curve.append(Knot(0.0, 0.0))
    ledger = leader.edges
    members = [Member(root, leader, EdgeList(), ledger.between()[0])]
    count = 0
    while count < len(members):
        count = len(members)
        for stream, follower in list(followers.items()):
            if stream.start_utc_s is None:
                follower.follow(ledger)
            elif beside := [member for member in members if _ran_together(member.stream, stream)]:
                follower.follow(ledger, *_expected(stream, beside))
            if len(follower.curve):
                follower.curve.smooth()
                extended, written_s = _extended(ledger, follower)
                members.append(Member(stream, followers.pop(stream), ledger, written_s))
                ledger = extended
    return members


def _ran_together(one: Stream, other: Stream) -> bool:
    """By the host's clock. A sync source that restarts may repeat itself, so matching edges prove nothing."""
    starts_s = [stream.start_utc_s or 0.0 for stream in (one, other)]
    ends_s = [(stream.start_utc_s or 0.0) + stream.frames / stream.rate_hz for stream in (one, other)]
    return one.node != other.node and min(ends_s) - max(starts_s) > MIN_OVERLAP_S


def _expected(stream: Stream, beside: list[Member]) -> tuple[float, tuple[float, float]]:
    """The offset that the host's clock suggests, and the part of the ledger that the streams `beside` it cover."""
    curves = [(member.follower.curve, member.stream.frames / member.stream.rate_hz) for member in beside]
    guess_s = curves[0][0].common_s((stream.start_utc_s or 0.0) - (beside[0].stream.start_utc_s or 0.0))
    return guess_s, (min(curve.common_s(0) for curve, _ in curves), max(curve.common_s(end) for curve, end in curves))


def _extended(ledger: EdgeList, follower: Follower) -> tuple[EdgeList, Floats]:
    (known_s, known_signs), (own_s, signs) = ledger.between(), follower.edges.between()
    times_s = np.array([follower.curve.common_s(time_s) for time_s in own_s.tolist()])
    marks, after = np.r_[-np.inf, known_s, np.inf], np.searchsorted(known_s, times_s)
    since_s, until_s = times_s - marks[after], marks[after + 1] - times_s
    new = (since_s + until_s > quiet_limit_s(known_s)) & (np.minimum(since_s, until_s) > 1e-3)
    extended = EdgeList()
    extended.extend(
        np.insert(known_s, after[new], times_s[new]),
        np.insert(known_signs, after[new], signs[new] * (-1 if follower.polarity < 0 else 1)),
    )
    return extended, own_s[new]


def clocks_and_notices(members: list[Member], shift_s: float) -> tuple[dict[Stream, CurveClock], list[Notice]]:
    followers = [member.follower for member in members]
    clocks, notices = {}, []
    for member, jitter_s in zip(members, own_jitters_s(followers[1:]), strict=True):
        stream, follower = member.stream, member.follower
        clocks[stream] = clock = CurveClock(_vouched_for(member, members), stream.rate_hz, shift_s)
        notices += signal_notices(stream.node, upside_down(follower, followers), follower.droop, jitter_s)
        notices += absence_notices(stream, follower.edges, clock)
        if member is not members[0]:
            notices += pairing_notices(stream, follower, member.ledger, clock)
    return clocks, notices


def _vouched_for(member: Member, members: list[Member]) -> Curve:
    """The stream's curve, with a knot of no error at each edge that it wrote and another stream confirmed.

    A clock's error thus means its error against the other clocks, which is what a position feels. Even the first
    node's, which is the axis by definition, grows while its sync signal is away.
    """
    curve = member.follower.curve
    times_s = np.array([curve.common_s(own_s) for own_s in member.written_s.tolist()])
    witness = np.full(len(times_s), -1)
    for index, other in enumerate(members):
        witness[(witness < 0) & np.isin(times_s, other.follower.partners_s)] = index
    if not np.any(witness >= 0):
        return curve
    vouched, kept = Curve(), 0 if member.follower.paired_s else len(curve)
    for own_s, time_s, index in zip(member.written_s.tolist(), times_s.tolist(), witness.tolist(), strict=True):
        while kept < len(curve) and curve[kept].own_s < own_s:
            vouched.append(curve[kept])
            kept += 1
        if index >= 0:
            seen = members[index].follower.curve.near(time_s)
            drift = (curve.common_s(own_s + 0.01) - (own_s + 0.01) - (time_s - own_s)) / 0.01
            vouched.append(Knot(own_s, time_s - own_s, drift, 0.0, 0.0, seen.drift_variance, seen.wander))
    for index in range(kept, len(curve)):
        vouched.append(curve[index])
    return vouched
