"""Each frame's time, found by matching the LED's edges to those of the sync signal.

A video times an edge only to half a frame, may have as few as ten edges, and may have lost frames without a gap in its
timestamps. So a short run of intervals is first matched to the sync signal (the lock). From there outwards, a line
from camera time to capture time is fitted, with a step of whole frames wherever frames were lost.
"""

import math
from dataclasses import dataclass

import numpy as np

from noctule.calibration.video.traces import Trace
from noctule.types import Booleans, Floats, Integers
from noctule_protocol.sync import MAX_INTERVAL_S, MIN_INTERVAL_S

EDGE_SD = 0.3  # in frames: with a short exposure, an edge may lie anywhere between two frames
TIMESTAMP_SD_S = 0.0003  # timestamps are often rounded to a millisecond
STRAY_SHARE = 0.02  # the share of edges that are not the LED's, as when a wing passes before it
FALSE_LOCK = 1e-3  # the chance that a video of another night locks; it must then pass the fit as well
WINDOW_EDGES = 40
WINDOWS = 12
RATE_SD = 1e-3  # a camera that says 300 Hz may mean 299.7
MOST_LOST_FRAMES = 200  # the limit on frames lost without a gap in the timestamps, on each side of the lock
FEW_LOST_COST, MANY_LOST_COST, FEW = 6.0, 10.0, 3  # penalties, in log odds, for losing up to FEW frames, or more
LOST_FRAME_COST = 0.1  # further penalty for each frame of a long loss, since some count always fits a few edges
# Starting values for the line, as changes of its offset and of its slope in standard errors of an edge.
LINE_STARTS = ((0, 0), (1, 0), (-1, 0), (0, 2), (0, -2), (1, 1), (1, -1), (-1, 1), (-1, -1))
SETTLED_EDGES = 300  # this many edges fix the rate so well that one starting value is enough
LEAST_MATCHED = 0.75
RULED_OUT = 4.0  # a count of lost frames whose log odds are this far below the best is ruled out
UNLOCKED_EDGES = 3  # this many unmatched edges at an end of the video mean that the lock is lost there


@dataclass(frozen=True, eq=False)
class FrameTimes:
    trace: Trace
    time_s: Floats  # (N,) the middle of each exposure on the capture's axis; NaN where it is not known
    uncertainty_s: Floats  # (N,) two standard errors, plus half of any loss that may lie before or after the frame
    rate_hz: float
    edges: int  # the number of LED edges that were matched
    lost_frames: int  # whether or not the timestamps show them


@dataclass(frozen=True, eq=False)
class _Hypothesis:
    """A line from camera time to capture time, and the lost frames, that together explain the LED's edges."""

    line: Floats  # (2,) the capture's time at the lock, and capture seconds per camera second
    covariance: Floats  # (2, 2)
    residual_s: Floats  # (edges,)
    costs: Floats  # (edges, counts of lost frames), as `_loss_costs` gives them
    log_odds: float


def frame_times(trace: Trace, sync_s: Floats) -> FrameTimes | None:
    """Returns None unless the LED's edges fit the sync edges at exactly one time offset."""
    edges_s, period_s = trace.edges_s(), trace.period_s
    sd_s = math.hypot(EDGE_SD * period_s, TIMESTAMP_SD_S)
    if len(edges_s) < 3 or len(sync_s) < 3 or (lock := _find_lock(edges_s, sync_s, sd_s)) is None:
        return None
    origin_s = edges_s[lock[0]].mean()
    edges_s = edges_s - origin_s
    lost_s = period_s * np.arange(-MOST_LOST_FRAMES, MOST_LOST_FRAMES + 1)
    best = _extend_lock(edges_s, sync_s, lost_s, sd_s, float(np.median(sync_s[lock[1]] - edges_s[lock[0]])))
    line, covariance, residual_s, counts = best.line, best.covariance, best.residual_s, best.costs.argmin(axis=1)
    matched = np.abs(residual_s) < 3 * sd_s
    at_s = line[0] + line[1] * edges_s + lost_s[counts]
    covered = np.abs(residual_s) < MAX_INTERVAL_S / 2 + period_s
    covered &= (at_s > sync_s[0] - period_s) & (at_s < sync_s[-1] + period_s)
    if matched.sum() < LEAST_MATCHED * covered.sum() or np.count_nonzero(np.diff(counts)) > max(2, matched.sum() / 4):
        return None
    if abs(line[1] - 1) > 4 * RATE_SD or _rate_is_wrong(edges_s[matched], residual_s[matched], counts[matched], sd_s):
        return None
    frames_s = trace.time_s - origin_s
    unlocked = _unlocked(frames_s, edges_s, matched, covered)
    if unlocked.mean() > 1 - LEAST_MATCHED:
        return None
    if counts[-1] > counts[0]:  # this camera loses frames, and near the ends too few edges would reveal a loss
        unlocked |= (frames_s < edges_s[matched][1]) | (frames_s > edges_s[matched][-2])
    least_s, most_s = _lost_before_s(frames_s, edges_s, lost_s, best.costs < RULED_OUT)
    time_s = line[0] + line[1] * frames_s + (least_s + most_s) / 2
    sd_line_s = np.sqrt(covariance[0, 0] + 2 * covariance[0, 1] * frames_s + covariance[1, 1] * frames_s**2)
    uncertainty_s = 2 * sd_line_s + (most_s - least_s) / 2
    unknown = unlocked | (uncertainty_s > max(period_s, 3 * sd_s))
    time_s[unknown] = uncertainty_s[unknown] = np.nan
    timestamp_gaps = int((np.round(np.diff(trace.time_s) / period_s) - 1).clip(0).sum())
    rate_hz, lost_frames = float(1 / (period_s * line[1])), timestamp_gaps + int(counts[-1] - counts[0])
    return FrameTimes(trace, time_s, uncertainty_s, rate_hz, int(matched.sum()), lost_frames)


def _find_lock(edges_s: Floats, sync_s: Floats, sd_s: float) -> tuple[slice, slice] | None:
    """A run of LED edges, and the run of sync edges that it matches. Windows along the video are tried in turn."""
    firsts = np.linspace(0, max(len(edges_s) - WINDOW_EDGES, 0), min(WINDOWS, len(edges_s) // WINDOW_EDGES + 1))
    needed = math.log(len(sync_s) * len(firsts) / FALSE_LOCK)
    sync_intervals_s, own_sd_s = np.diff(sync_s), math.sqrt(2) * sd_s
    peak = (MAX_INTERVAL_S - MIN_INTERVAL_S) / (math.sqrt(2 * math.pi) * own_sd_s)
    for first in firsts.astype(int):
        intervals_s = np.diff(edges_s[first : first + WINDOW_EDGES])
        # For each diagonal (one shift between the two lists of edges), find the run with the highest sum of log odds.
        # A run may omit the window's ends, but with a penalty, since there are then many more runs to choose from.
        end_penalty = math.log(len(intervals_s))
        diagonals = len(sync_intervals_s) + len(intervals_s) - 1
        total, best = np.zeros(diagonals), np.full(diagonals, -np.inf)
        started, runs = np.zeros(diagonals, int), np.zeros((2, diagonals), int)
        for index, interval_s in enumerate(intervals_s):
            own = slice(len(intervals_s) - 1 - index, diagonals - index)
            started[total < -end_penalty] = index
            np.maximum(total, -end_penalty, out=total)
            total[own] += np.log(
                2 * STRAY_SHARE + peak * np.exp(-0.5 * ((sync_intervals_s - interval_s) / own_sd_s) ** 2)
            )
            ended = total - end_penalty * (index < len(intervals_s) - 1)
            better = own.start + np.flatnonzero(ended[own] > best[own])
            best[better], runs[0, better], runs[1, better] = ended[better], started[better], index
        diagonal = int(best.argmax())
        rival = np.delete(best, range(max(diagonal - 4, 0), min(diagonal + 5, diagonals))).max(initial=0.0)
        if best[diagonal] > max(needed, rival - math.log(FALSE_LOCK)):
            shift = diagonal - len(intervals_s) + 1
            start, end = max(runs[0, diagonal], -shift), runs[1, diagonal] + 2
            start = max(start, (start + end) // 2 - 3)  # keep the middle, where a lost frame is least likely
            end = min(end, start + 7)
            return slice(first + start, first + end), slice(start + shift, end + shift)
    return None


def _extend_lock(edges_s: Floats, sync_s: Floats, lost_s: Floats, sd_s: float, start_s: float) -> _Hypothesis:
    """Fit ever longer spans around the lock. A low rate can mimic lost frames, so several starting lines are tried."""
    line, reach_s = np.array([start_s, 1.0]), 1.0
    while True:
        near_s = edges_s[np.abs(edges_s) <= reach_s]
        steps = LINE_STARTS if len(near_s) < SETTLED_EDGES else LINE_STARTS[:1]
        starts = line + np.multiply(steps, [sd_s, sd_s / reach_s])
        hypotheses = [_hypothesis(near_s, sync_s, lost_s, sd_s, start) for start in starts]
        line = max(hypotheses, key=lambda hypothesis: hypothesis.log_odds).line
        if len(near_s) == len(edges_s):
            return _hypothesis(edges_s, sync_s, lost_s, sd_s, line)
        reach_s *= 2


def _hypothesis(edges_s: Floats, sync_s: Floats, lost_s: Floats, sd_s: float, line: Floats) -> _Hypothesis:
    """Choose the lost frames that best explain the edges on that line, then refit the line by linear least squares."""
    residuals_s = _to_nearest_edge_s((line[0] + line[1] * edges_s)[:, None] + lost_s, sync_s)
    costs = _loss_costs(_log_odds(residuals_s, sd_s), int(np.abs(edges_s).argmin()))
    counts = costs.argmin(axis=1)
    residual_s, basis = residuals_s[np.arange(len(counts)), counts], np.vander(edges_s, 2, increasing=True)
    weighted = basis.T * (np.abs(residual_s) < 3 * sd_s) / sd_s**2
    covariance = np.linalg.inv(weighted @ basis + np.diag([1.0, RATE_SD**-2]))
    step = covariance @ (weighted @ residual_s - [0, (line[1] - 1) / RATE_SD**2])
    line, residual_s, losses = line + step, residual_s - basis @ step, np.diff(counts)
    penalty = np.where(losses > FEW, MANY_LOST_COST + LOST_FRAME_COST * losses, FEW_LOST_COST * (losses > 0)).sum()
    log_odds = _log_odds(residual_s, sd_s).sum() - penalty - ((line[1] - 1) / RATE_SD) ** 2 / 2
    return _Hypothesis(line, covariance, residual_s, costs, float(log_odds))


def _to_nearest_edge_s(time_s: Floats, sync_s: Floats) -> Floats:
    return np.asarray(sync_s[np.searchsorted((sync_s[1:] + sync_s[:-1]) / 2, time_s)] - time_s)


def _log_odds(residual_s: Floats, sd_s: float) -> Floats:
    peak = (MIN_INTERVAL_S + MAX_INTERVAL_S) / 2 / (math.sqrt(2 * math.pi) * sd_s)
    return np.asarray(np.log(STRAY_SHARE + peak * np.exp(-0.5 * (residual_s / sd_s).astype(np.float32) ** 2)))


def _loss_costs(fits: Floats, anchor: int) -> Floats:
    """The cost, in log odds below the best explanation, of assuming each count of lost frames at each edge.

    Frames are only ever lost, so the count never falls. It is held near zero at the edge `anchor`.
    """
    fits[anchor, np.abs(np.arange(fits.shape[1]) - MOST_LOST_FRAMES) > FEW] = -1e6
    totals = _viterbi_forward(fits) + fits + _viterbi_forward(fits[::-1, ::-1])[::-1, ::-1]
    return np.asarray(totals.max(axis=1, keepdims=True) - totals)


def _viterbi_forward(fits: Floats) -> Floats:
    """The log odds of the best sequence of counts that leads to each edge and count, without that edge's own term."""
    before = np.zeros(fits.shape, np.float32)
    penalty = LOST_FRAME_COST * np.arange(fits.shape[1])
    for index in range(1, len(fits)):
        total = before[index - 1] + fits[index - 1]
        total -= total.max()
        before[index] = np.maximum(total, np.maximum.accumulate(total + penalty) - penalty - MANY_LOST_COST)
        for lost in range(1, FEW + 1):
            np.maximum(before[index, lost:], total[:-lost] - FEW_LOST_COST, out=before[index, lost:])
    return before


def _rate_is_wrong(edges_s: Floats, residual_s: Floats, counts: Integers, sd_s: float) -> bool:
    """Whether the residuals have a slope between losses. The supposed losses then only make up for a wrong rate."""
    span = np.unique(counts, return_inverse=True)[1]
    within_s = edges_s - (np.bincount(span, edges_s) / np.bincount(span))[span]
    return bool(abs(within_s @ residual_s) > 4 * sd_s * np.linalg.norm(within_s))


def _lost_before_s(frames_s: Floats, edges_s: Floats, lost_s: Floats, possible: Booleans) -> tuple[Floats, Floats]:
    """The least and the most time that can have been lost before each frame."""
    least_s, most_s = lost_s[possible.argmax(axis=1)], lost_s[::-1][possible[:, ::-1].argmax(axis=1)]
    after = np.searchsorted(edges_s, frames_s)
    return least_s[np.maximum(after - 1, 0)], most_s[np.minimum(after, len(edges_s) - 1)]


def _unlocked(frames_s: Floats, edges_s: Floats, matched: Booleans, covered: Booleans) -> Booleans:
    """The frames before the first or after the last run of matched edges, if several edges there failed to match."""
    runs = np.flatnonzero(np.convolve(matched, np.ones(UNLOCKED_EDGES), "valid") == UNLOCKED_EDGES)
    if not len(runs):
        return np.ones(len(frames_s), bool)
    first, last, missed = runs[0], runs[-1] + UNLOCKED_EDGES - 1, covered & ~matched
    early = (frames_s < edges_s[first]) & (missed[:first].sum() >= UNLOCKED_EDGES)
    return np.asarray(early | (frames_s > edges_s[last]) & (missed[last:].sum() >= UNLOCKED_EDGES))
