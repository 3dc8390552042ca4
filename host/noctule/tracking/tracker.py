"""Assigns each placed call to an animal's track."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from noctule.results.findings import Call
from noctule.tracking import motion
from noctule.tracking.motion import Motion
from noctule.types import Floats

LOST_AFTER_S = 0.6  # a bat can be anywhere in a cage by then
FASTEST_M_S = 15.0
GATE = 30.0  # squared distance in standard errors, of position and velocity together
SWERVE_M_S2 = 25.0  # acceleration that the filter's smooth flight leaves out, such as wingbeats or a dive at prey
ESTABLISHED_CALLS = 3
LOOK_AHEAD_S = 3.0  # calls that come later than this do not change a smoothed state
HELD_S = 30.0  # the smoother runs whenever it holds calls over this long a time
NEAR_M = 0.4  # two bats seldom fly closer
USEFUL_SPEED_SD_M_S = 1.0  # a velocity that is known less well is left empty


@dataclass(frozen=True, eq=False, slots=True)
class UntrackedCall:
    """A placed call before tracking: its row of the table, and the position and velocity from its fix alone."""

    call: Call
    seen: Motion


@dataclass(eq=False)
class Track:
    number: int
    state: Motion
    last_call: Call
    calls: int = 1


class Tracker:
    """The live filter. Each animal's calls must come in order."""

    def __init__(self) -> None:
        self._tracks: list[Track] = []
        self._begun = 0

    def animals(self, time_s: float) -> int:
        return len(self._established(time_s))

    def expected(self, time_s: float) -> list[tuple[Floats, float]]:
        """Where each established animal should be, and within what radius."""
        places = []
        for state in (track.state for track in self._established(time_s)):
            lag_s, speed_sd = time_s - state.time_s, math.sqrt(state.covariance[3:6, 3:6].trace())
            radius_m = 0.1 + 2 * math.sqrt(state.covariance[:3, :3].trace()) + 2 * speed_sd * abs(lag_s)
            places.append((state.mean[:3] + lag_s * state.mean[3:6], radius_m + SWERVE_M_S2 * lag_s**2 / 2))
        return places

    def continues(self, untracked: UntrackedCall) -> bool:
        """Whether the call lies on an established track."""
        return self._nearest(untracked, self._established(untracked.seen.time_s)) is not None

    def passes_near(self, untracked: UntrackedCall) -> bool:
        places = self.expected(untracked.seen.time_s)
        return any(math.dist(centre_m, untracked.seen.mean[:3]) < radius_m + NEAR_M for centre_m, radius_m in places)

    def add(self, untracked: UntrackedCall) -> tuple[Call, Motion]:
        """The call with its track and interval, and the filter's state."""
        call, seen = untracked.call, untracked.seen
        self._tracks = [track for track in self._tracks if seen.time_s - track.state.time_s < LOST_AFTER_S]
        found = self._nearest(untracked, self._tracks)
        if found is None:
            self._begun += 1
            self._tracks.append(Track(self._begun, motion.begin(seen), call))
            return replace(call, track=self._begun), self._tracks[-1].state
        track, expected = found
        call = replace(call, track=track.number, interval_s=call.time_s - track.last_call.time_s)
        track.state, track.last_call, track.calls = motion.update(expected, seen), call, track.calls + 1
        return call, track.state

    def _established(self, time_s: float) -> list[Track]:
        """The tracks that are long and fresh enough to say where an animal is."""
        fresh = (track for track in self._tracks if abs(time_s - track.state.time_s) < LOST_AFTER_S / 2)
        return [track for track in fresh if track.calls >= ESTABLISHED_CALLS]

    def _nearest(self, untracked: UntrackedCall, tracks: list[Track]) -> tuple[Track, Motion] | None:
        seen, best, lowest = untracked.seen, None, math.inf
        slack_m = 0.05 + 4 * math.sqrt(seen.covariance[:3, :3].trace())
        for track in tracks:
            lag_s, last = seen.time_s - track.state.time_s, track.last_call
            overlaps = untracked.call.time_s - last.time_s < (last.duration_s or 0) / 2
            if overlaps or lag_s <= 0 or math.dist(seen.mean[:3], track.state.mean[:3]) > FASTEST_M_S * lag_s + slack_m:
                continue
            expected = motion.predict(track.state, seen.time_s)
            # The floors allow for errors that the covariances leave out, such as an echo that overlaps the call.
            floors = np.repeat([0.01 + SWERVE_M_S2 * lag_s**2 / 8, 0.5 + SWERVE_M_S2 * lag_s / 4], 3) ** 2
            spread = expected.covariance[:6, :6] + seen.covariance + np.diag(floors)
            miss = seen.mean - expected.mean[:6]
            # One call's Doppler can be quite wrong, so it may help to choose a track, but cannot rule one out.
            apart = float(miss[:3] @ np.linalg.solve(spread[:3, :3], miss[:3]))
            distance = min(float(miss @ np.linalg.solve(spread, miss)), apart + GATE / 2)
            cost = distance + float(np.linalg.slogdet(spread)[1]) - GATE * (track.calls >= ESTABLISHED_CALLS)
            if distance < GATE and cost < lowest:
                best, lowest = (track, expected), cost
        return best


def placed(call: Call, seen: Motion, tracked: Motion) -> Call:
    """The call at the middle of its emission, given the track's state."""
    then = motion.place(seen, tracked, call.time_s)
    known = then.covariance[3:, 3:].trace() < 3 * USEFUL_SPEED_SD_M_S**2
    position_m, covariance_m2 = then.mean[:3].copy(), then.covariance[:3, :3].copy()
    return replace(
        call, position_m=position_m, covariance_m2=covariance_m2, velocity_m_s=then.mean[3:].copy() if known else None
    )


def smoothed(untracked_calls: Iterable[UntrackedCall]) -> list[Call]:
    """The calls in order, each placed with the help of later ones too. A lone call has no track."""
    return list(smooth_in_order(sorted(untracked_calls, key=lambda each: each.call.time_s)))


def smooth_in_order(untracked_calls: Iterable[UntrackedCall]) -> Iterator[Call]:
    """As `smoothed`, for calls that already come in order. It holds only the last half minute of them."""
    tracker, numbers = Tracker(), dict[int | None, int]()
    steps: list[tuple[Call, Motion, Motion]] = []

    def before(time_s: float) -> Iterator[Call]:
        later: dict[int | None, Motion] = {}
        ripe = []
        for call, seen, state in reversed(steps):
            is_alone = call.interval_s is None and call.track not in later
            later[call.track] = state = motion.smooth(state, later[call.track]) if call.track in later else state
            if call.time_s < time_s:
                ripe.append((placed(call, seen, state), is_alone))
        del steps[: len(ripe)]
        for call, is_alone in reversed(ripe):
            yield replace(call, track=None if is_alone else numbers.setdefault(call.track, len(numbers) + 1))

    for number, untracked in enumerate(untracked_calls, start=1):
        call, state = tracker.add(untracked)
        steps.append((replace(call, call_id=number), untracked.seen, state))
        if call.time_s - steps[0][0].time_s > HELD_S:
            yield from before(call.time_s - LOOK_AHEAD_S)
    yield from before(math.inf)
