"""Looks for the calls that a placed call hides."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from noctule.association.recent_calls import RecentCall, RecentCalls
from noctule.association.sounds import Sound
from noctule.detection.cluster_detector import ClusterDetector
from noctule.detection.residual import residual_detections

CANCELLED_DB = 15.0  # by which a call can be taken out of the samples
MOST_CLUSTERS = 2  # the loudest, at which that is done; at the others a hidden call is detected as well as ever


def sounds_under(call: RecentCall, calls: RecentCalls, sources: Sequence[ClusterDetector]) -> Iterator[Sound]:
    """What is left where the call is loudest, once it is taken out. An animal that is known to be alone hides none."""
    sound, fix = call.sound, call.fix
    if fix is None or not fix.template.is_sweep or sound.cancelled_db is not None or calls.is_alone(call):
        return
    by_name = {source.cluster.name: source for source in [*sources, sound.source]}
    # The flat end of a sweep is no part of its template, and stays.
    weight = fix.template.at(sound.frequency_hz)[0]
    left = np.where(weight > weight.max() / 2, 10 ** (-CANCELLED_DB / 10), 1.0)
    for arrival in sorted(fix.arrivals, key=lambda each: -each.snr)[:MOST_CLUSTERS]:
        times_s = arrival.passes_s(0.0) + arrival.paths_m / fix.solution.seen.speed_m_s + arrival.cluster.delays_s
        for timed in residual_detections(by_name[arrival.cluster.name], fix.template, arrival.stretch, times_s):
            under = Sound(*timed, sound.frequency_hz)
            under.cancelled_db = -10 * math.log10(under.shares**2 @ left / (under.shares @ under.shares))
            if under.level_db > sound.level_db + call.gain_db[calls.index_of(under)] - CANCELLED_DB:
                yield under
