"""When an animal calls next."""

import numpy as np

from noctule.dsp.densities import student
from noctule.types import Floats

SHORTEST_PAUSE_S = 0.003  # a feeding buzz reaches about 220 calls a second
LISTENING_S = 0.005  # a bat pauses longer by as much as its call lasts, up to this
USUAL_INTERVAL_S = 0.07  # of a bat that searches near vegetation, or flies in a cage
LONGEST_SILENCE_S = 3.0  # after which a call is never given to the same animal
STEADY_SPREAD = 0.3  # of the logarithm of the interval, while an animal keeps its rhythm
FREE_SPREAD = 1.1  # the same over all rhythms, from a buzz to a call a second
CHANGE_SHARE = 0.25  # of the intervals: a buzz begins or ends, or calls were missed


def next_call_density(lag_s: Floats | float, interval_s: Floats | float, duration_s: Floats | float) -> Floats:
    """The density, per second, of an animal's next call `lag_s` after its last. An unknown `interval_s` is NaN."""
    later_s = np.maximum(lag_s, SHORTEST_PAUSE_S)
    free = student(np.log(later_s / USUAL_INTERVAL_S), FREE_SPREAD)
    steady = student(np.log(later_s / interval_s), STEADY_SPREAD)
    density = np.where(np.isnan(steady), free, CHANGE_SHARE * free + (1 - CHANGE_SHARE) * steady) / later_s
    pause = (lag_s - duration_s) / (SHORTEST_PAUSE_S + np.minimum(duration_s, LISTENING_S))
    return np.asarray(density * np.clip(pause, 0, 1) ** 6 * (lag_s < LONGEST_SILENCE_S))


def updated_interval_s(interval_s: float, lag_s: float) -> float:
    """An animal's typical interval, once it has called again after `lag_s`."""
    return lag_s if np.isnan(interval_s) else float(np.sqrt(interval_s * lag_s))
