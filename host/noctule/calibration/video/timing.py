"""Each frame's time, from the LED's edges and the sync signal's.

A video gives an edge only to half a frame, may have as few as ten, and may lack frames without saying so. So a run of
intervals first finds the place, and a line with steps of whole frames is then followed outwards from it.
"""

import math
from dataclasses import dataclass

import numpy as np

from noctule.calibration.video.traces import Trace
from noctule.types import Booleans, Floats, Integers
from noctule_protocol.sync import MAX_INTERVAL_S, MIN_INTERVAL_S

EDGE_SD = 0.3  # frames: with a short exposure, an edge lies anywhere between two of them
TIMESTAMP_SD_S = 0.0003  # timestamps are often rounded to a millisecond
STRAY = 0.02  # the share of edges that are not the LED's, as when a wing passes before it
FALSE_LOCK = 1e-3  # the chance that a video of another night finds a place; it must then pass the fit as well
WINDOW_EDGES = 40
WINDOWS = 12
RATE_SD = 1e-3  # a camera that says 300 Hz may mean 299.7
MOST_LOST_FRAMES = 200  # lost without a gap in the timestamps, before the place and again after it
FEW_LOST_COST, MANY_LOST_COST, FEW = 6.0, 10.0, 3  # in natural logarithms of the odds
LOST_FRAME_COST = 0.1  # for each of many, since some count or other always fits a few edges
NUDGES = ((0, 0), (1, 0), (-1, 0), (0, 2), (0, -2), (1, 1), (1, -1), (-1, 1), (-1, -1))  # of the line, in edge errors
SETTLED_EDGES = 300  # these fix the rate so well that one line is enough
LEAST_MATCHED = 0.75
SURE = 4.0  # an account of the lost frames that is worse than the best by this much is ruled out
ASTRAY_EDGES = 3  # so many unmatched edges at an end mean that the line has lost the signal there


@dataclass(frozen=True, eq=False)
class FrameTimes:
    trace: Trace
    time_s: Floats  # (N,) the middle of each exposure on the capture's axis; NaN where it is not known
    uncertainty_s: Floats  # (N,) two standard errors, plus half of any loss of frames that may lie on either side
    rate_hz: float
    edges: int  # that were matched
    lost_frames: int  # whether or not the timestamps show them


@dataclass(frozen=True, eq=False)
class _Account:
    """One way to explain the LED's edges."""

    line: Floats  # (2,) the capture's time at the place, and its seconds in one of the camera's
    covariance: Floats  # (2, 2)
    miss_s: Floats  # (edges,)
    doubts: Floats  # (edges, counts of lost frames): how much worse the best account with that count is
    log_odds: float


def frame_times(trace: Trace, sync_s: Floats) -> FrameTimes | None:
    """None unless the LED fits the sync edges, and at one place only."""
    edges_s, period_s = trace.edges_s(), trace.period_s
    sd_s = math.hypot(EDGE_SD * period_s, TIMESTAMP_SD_S)
    if len(edges_s) < 3 or len(sync_s) < 3 or (place := _place(edges_s, sync_s, sd_s)) is None:
        return None
    origin_s = edges_s[place[0]].mean()
    edges_s = edges_s - origin_s
    lost_s = period_s * np.arange(-MOST_LOST_FRAMES, MOST_LOST_FRAMES + 1)
    account = _follow(edges_s, sync_s, lost_s, sd_s, float(np.median(sync_s[place[1]] - edges_s[place[0]])))
    line, covariance, miss_s, states = account.line, account.covariance, account.miss_s, account.doubts.argmin(axis=1)
    matched = np.abs(miss_s) < 3 * sd_s
    at_s = line[0] + line[1] * edges_s + lost_s[states]
    covered = np.abs(miss_s) < MAX_INTERVAL_S / 2 + period_s
    covered &= (at_s > sync_s[0] - period_s) & (at_s < sync_s[-1] + period_s)
    if matched.sum() < LEAST_MATCHED * covered.sum() or np.count_nonzero(np.diff(states)) > max(2, matched.sum() / 4):
        return None
    if abs(line[1] - 1) > 4 * RATE_SD or _rate_is_wrong(edges_s[matched], miss_s[matched], states[matched], sd_s):
        return None
    frames_s = trace.time_s - origin_s
    astray = _astray(frames_s, edges_s, matched, covered)
    if astray.mean() > 1 - LEAST_MATCHED:
        return None
    if states[-1] > states[0]:  # this camera does lose frames, and at the ends there is too little to show it
        astray |= (frames_s < edges_s[matched][1]) | (frames_s > edges_s[matched][-2])
    least_s, most_s = _lost_before_s(frames_s, edges_s, lost_s, account.doubts < SURE)
    time_s = line[0] + line[1] * frames_s + (least_s + most_s) / 2
    sd_line_s = np.sqrt(covariance[0, 0] + 2 * covariance[0, 1] * frames_s + covariance[1, 1] * frames_s**2)
    uncertainty_s = 2 * sd_line_s + (most_s - least_s) / 2
    unknown = astray | (uncertainty_s > max(period_s, 3 * sd_s))
    time_s[unknown] = uncertainty_s[unknown] = np.nan
    stamped = int((np.round(np.diff(trace.time_s) / period_s) - 1).clip(0).sum())
    return FrameTimes(
        trace,
        time_s,
        uncertainty_s,
        rate_hz=float(1 / (period_s * line[1])),
        edges=int(matched.sum()),
        lost_frames=stamped + int(states[-1] - states[0]),
    )


def _place(edges_s: Floats, sync_s: Floats, sd_s: float) -> tuple[slice, slice] | None:
    """A run of the LED's edges and the sync's that are the same. Windows all along the video are tried in turn."""
    firsts = np.linspace(0, max(len(edges_s) - WINDOW_EDGES, 0), min(WINDOWS, len(edges_s) // WINDOW_EDGES + 1))
    needed = math.log(len(sync_s) * len(firsts) / FALSE_LOCK)
    sync_intervals_s, own_sd_s = np.diff(sync_s), math.sqrt(2) * sd_s
    peak = (MAX_INTERVAL_S - MIN_INTERVAL_S) / (math.sqrt(2 * math.pi) * own_sd_s)
    for first in firsts.astype(int):
        intervals_s = np.diff(edges_s[first : first + WINDOW_EDGES])
        # Along each diagonal (one shift of the edges against each other), the best sum of log odds over a run. A run
        # may leave out the window's ends, at a price, since there are then many more runs to choose from.
        cut = math.log(len(intervals_s))
        diagonals = len(sync_intervals_s) + len(intervals_s) - 1
        running, best = np.zeros(diagonals), np.full(diagonals, -np.inf)
        started, runs = np.zeros(diagonals, int), np.zeros((2, diagonals), int)
        for index, interval_s in enumerate(intervals_s):
            own = slice(len(intervals_s) - 1 - index, diagonals - index)
            started[running < -cut] = index
            np.maximum(running, -cut, out=running)
            running[own] += np.log(2 * STRAY + peak * np.exp(-0.5 * ((sync_intervals_s - interval_s) / own_sd_s) ** 2))
            ended = running - cut * (index < len(intervals_s) - 1)
            better = own.start + np.flatnonzero(ended[own] > best[own])
            best[better], runs[0, better], runs[1, better] = ended[better], started[better], index
        diagonal = int(best.argmax())
        rival = np.delete(best, range(max(diagonal - 4, 0), min(diagonal + 5, diagonals))).max(initial=0.0)
        if best[diagonal] > max(needed, rival - math.log(FALSE_LOCK)):
            shift = diagonal - len(intervals_s) + 1
            start, end = max(runs[0, diagonal], -shift), runs[1, diagonal] + 2
            start = max(start, (start + end) // 2 - 3)  # the middle alone, where a lost frame is least likely
            end = min(end, start + 7)
            return slice(first + start, first + end), slice(start + shift, end + shift)
    return None


def _follow(edges_s: Floats, sync_s: Floats, lost_s: Floats, sd_s: float, start_s: float) -> _Account:
    """Fit ever longer stretches. A slow camera passes for one that loses frames, so each tries several lines."""
    line, reach_s = np.array([start_s, 1.0]), 1.0
    while True:
        near_s = edges_s[np.abs(edges_s) <= reach_s]
        nudges = NUDGES if len(near_s) < SETTLED_EDGES else NUDGES[:1]
        starts = line + np.multiply(nudges, [sd_s, sd_s / reach_s])
        accounts = [_account(near_s, sync_s, lost_s, sd_s, start) for start in starts]
        line = max(accounts, key=lambda account: account.log_odds).line
        if len(near_s) == len(edges_s):
            return _account(edges_s, sync_s, lost_s, sd_s, line)
        reach_s *= 2


def _account(edges_s: Floats, sync_s: Floats, lost_s: Floats, sd_s: float, line: Floats) -> _Account:
    """The lost frames that best explain the edges on that line, and then the line that best fits those."""
    misses_s = _miss_s((line[0] + line[1] * edges_s)[:, None] + lost_s, sync_s)
    doubts = _doubts(_log_odds(misses_s, sd_s), int(np.abs(edges_s).argmin()))
    states = doubts.argmin(axis=1)
    miss_s, basis = misses_s[np.arange(len(states)), states], np.vander(edges_s, 2, increasing=True)
    weighted = basis.T * (np.abs(miss_s) < 3 * sd_s) / sd_s**2
    covariance = np.linalg.inv(weighted @ basis + np.diag([1.0, RATE_SD**-2]))
    step = covariance @ (weighted @ miss_s - [0, (line[1] - 1) / RATE_SD**2])
    line, miss_s, losses = line + step, miss_s - basis @ step, np.diff(states)
    price = np.where(losses > FEW, MANY_LOST_COST + LOST_FRAME_COST * losses, FEW_LOST_COST * (losses > 0)).sum()
    log_odds = _log_odds(miss_s, sd_s).sum() - price - ((line[1] - 1) / RATE_SD) ** 2 / 2
    return _Account(line, covariance, miss_s, doubts, float(log_odds))


def _miss_s(time_s: Floats, sync_s: Floats) -> Floats:
    """From each time to the nearest sync edge."""
    return np.asarray(sync_s[np.searchsorted((sync_s[1:] + sync_s[:-1]) / 2, time_s)] - time_s)


def _log_odds(miss_s: Floats, sd_s: float) -> Floats:
    peak = (MIN_INTERVAL_S + MAX_INTERVAL_S) / 2 / (math.sqrt(2 * math.pi) * sd_s)
    return np.asarray(np.log(STRAY + peak * np.exp(-0.5 * (miss_s / sd_s).astype(np.float32) ** 2)))


def _doubts(fits: Floats, anchor: int) -> Floats:
    """For each edge and each count of lost frames, how much worse the best account with that count is than the best.

    Frames are only ever lost, so the count only rises; it is about zero at the anchor.
    """
    fits[anchor, np.abs(np.arange(fits.shape[1]) - MOST_LOST_FRAMES) > FEW] = -1e6
    totals = _best_before(fits) + fits + _best_before(fits[::-1, ::-1])[::-1, ::-1]
    return np.asarray(totals.max(axis=1, keepdims=True) - totals)


def _best_before(fits: Floats) -> Floats:
    """Viterbi's forward pass, without each edge's own fit."""
    before = np.zeros(fits.shape, np.float32)
    price = LOST_FRAME_COST * np.arange(fits.shape[1])
    for index in range(1, len(fits)):
        total = before[index - 1] + fits[index - 1]
        total -= total.max()
        before[index] = np.maximum(total, np.maximum.accumulate(total + price) - price - MANY_LOST_COST)
        for lost in range(1, FEW + 1):
            np.maximum(before[index, lost:], total[:-lost] - FEW_LOST_COST, out=before[index, lost:])
    return before


def _rate_is_wrong(edges_s: Floats, miss_s: Floats, states: Integers, sd_s: float) -> bool:
    """Whether the misses grow steadily between the losses, which then only stand in for another rate."""
    stretch = np.unique(states, return_inverse=True)[1]
    within_s = edges_s - (np.bincount(stretch, edges_s) / np.bincount(stretch))[stretch]
    return bool(abs(within_s @ miss_s) > 4 * sd_s * np.linalg.norm(within_s))


def _lost_before_s(frames_s: Floats, edges_s: Floats, lost_s: Floats, possible: Booleans) -> tuple[Floats, Floats]:
    """The least and the most time that can have been lost before each frame."""
    least_s, most_s = lost_s[possible.argmax(axis=1)], lost_s[::-1][possible[:, ::-1].argmax(axis=1)]
    after = np.searchsorted(edges_s, frames_s)
    return least_s[np.maximum(after - 1, 0)], most_s[np.minimum(after, len(edges_s) - 1)]


def _astray(frames_s: Floats, edges_s: Floats, matched: Booleans, covered: Booleans) -> Booleans:
    """The frames beyond the first or last run of matched edges, where the edges out there should have matched."""
    runs = np.flatnonzero(np.convolve(matched, np.ones(ASTRAY_EDGES), "valid") == ASTRAY_EDGES)
    if not len(runs):
        return np.ones(len(frames_s), bool)
    first, last, missed = runs[0], runs[-1] + ASTRAY_EDGES - 1, covered & ~matched
    early = (frames_s < edges_s[first]) & (missed[:first].sum() >= ASTRAY_EDGES)
    return np.asarray(early | (frames_s > edges_s[last]) & (missed[last:].sum() >= ASTRAY_EDGES))
