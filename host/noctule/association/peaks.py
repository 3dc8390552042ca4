"""Which of the matched filter's peaks at a cluster is the direct sound, before its time has been compared."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from noctule.dsp.matched_filter import LEAST_CLARITY, Peak
from noctule.types import Floats

UNHEARD_ODDS = 0.3  # that a cluster's microphone shows no peak for a call that another cluster detected
LEAST_UNHEARD_SHARE = 0.03  # however clear the peaks are, they may all be of other sounds
CLARITY_RANGE = 7.0  # the natural logarithm of a direct sound's clarity is spread evenly over about this much
NOISE_PEAKS = 0.2  # that noise alone puts into the span that is searched
CLAIMED_ODDS = 0.1  # for a peak that comes with the direct sound of a known call
ECHO_SHARE = 0.1  # of a peak's power; one that comes before it with more than this is probably its direct sound
SURE_PRECEDENCE = 0.95
COPY_POWER = 6  # a copy's correlation c has the density (n + 1) c^n, where that of another call is even


@dataclass(frozen=True, eq=False)
class PeakOdds:
    peaks: list[Peak]  # the most probable first
    log_gain_m: Floats  # of each: its odds against no direct peak at all, times the length of path that was searched
    log_unheard: float  # the probability that none is the direct sound


def peak_odds(peaks: Sequence[Peak], claimed: Floats, searched_m: float) -> PeakOdds:
    """Weigh each peak against chance. The more peaks a cluster has, the less each of them says.

    `claimed` (N, 3) has the span in which each known call would make a peak, and its correlation with the template.
    """
    if not peaks:
        return PeakOdds([], np.empty(0), 0.0)
    time_s, clarity, power = np.array([(peak.time_s, peak.clarity, peak.power) for peak in peaks]).T
    within = (claimed[:, :1] < time_s) & (time_s < claimed[:, 1:2])
    is_claimed = within.any(axis=0)
    # Noise makes peaks whose clarity falls off exponentially. Other sounds make them with a long tail.
    chance = NOISE_PEAKS * np.exp(LEAST_CLARITY - clarity) + (len(peaks) - 0.8) * LEAST_CLARITY / clarity**2
    odds = np.where(is_claimed, CLAIMED_ODDS, 1.0) / (CLARITY_RANGE * clarity * chance)
    # The direct sound comes first. (i, j) is the probability that peak j is an echo of peak i.
    is_real = np.where(is_claimed, 0.0, 1 - NOISE_PEAKS * np.exp(LEAST_CLARITY - clarity) / chance)
    loud_enough = 1 / (1 + np.square(ECHO_SHARE * power / power[:, None]))
    is_echo = SURE_PRECEDENCE * (time_s[:, None] < time_s) * is_real[:, None] * loud_enough
    # What an echo loses goes to its direct sound, which it confirms.
    is_direct = 1 - is_echo.max(axis=0)
    sources = is_echo * is_direct[:, None]
    odds = odds * is_direct + sources / np.maximum(sources.sum(axis=0), 1) @ odds
    unheard = UNHEARD_ODDS + LEAST_UNHEARD_SHARE * odds.sum()
    # A template that is a copy of a known call matches that call, however clear the peak.
    odds *= 1 - (1 - LEAST_UNHEARD_SHARE) * (within * claimed[:, 2:] ** COPY_POWER).max(axis=0, initial=0)
    order = np.argsort(-odds)
    gain_m = np.log(odds[order] / unheard * searched_m)
    return PeakOdds([peaks[index] for index in order], gain_m, math.log(unheard / (unheard + odds.sum())))
