"""From a fix to a row of the table: times, frequencies, levels, and each cluster's hearing."""

import math
from collections.abc import Collection

import numpy as np

from noctule.cage.air import Air
from noctule.detection.detections import Detection
from noctule.direction.arrival import Arrival
from noctule.measures.level import levels_of
from noctule.position.fix import Fix
from noctule.position.model import TEMPLATE_STRETCH, VELOCITY
from noctule.results.findings import Call, Hearing
from noctule.tracking.motion import Motion
from noctule.tracking.tracker import UntrackedCall

POOR_FIT = 4.0  # a fit is flagged if its residuals have widened the covariance by more than this factor
LOOSE_CLOCK_M = 0.01


def untracked_call_of(
    call_id: int, fix: Fix, detection: Detection, air: Air, clipped: Collection[str]
) -> UntrackedCall:
    """`detection` is the seed. The clusters named in `clipped` give no level."""
    solution, contour = fix.solution, detection.contour
    # The seed heard the call stretched by its own Doppler shift, which the fit has found.
    own = 1 + float(solution.state[TEMPLATE_STRETCH])
    first_s, last_s = ((contour.frame[[0, -1]] - detection.frame) / detection.stft.rate_hz * own).tolist()
    middle_s = (first_s + last_s) / 2
    levels = levels_of(fix, detection, air, clipped)
    hearings = [
        _hearing(fix, arrival, middle_s, float(solution.residuals[index, 0]), levels.apparent_db[index])
        for index, arrival in enumerate(fix.arrivals)
    ]
    hearings += [_hearing(fix, arrival, middle_s, None, None) for arrival in fix.strays]
    flags = {
        "clipped": any(arrival.cluster.name in clipped for arrival in fix.arrivals),
        "unchecked": solution.redundancy == 0,
        "two_nodes": len(fix.arrivals) == 2,
        "poor_fit": solution.widening > POOR_FIT,
        "loose_sync": solution.seen.path_sd_m.max()
        > LOOSE_CLOCK_M + 3 * solution.seen.speed_m_s * max(a.time_sd_s for a in fix.arrivals),
    }
    call = Call(
        call_id=call_id,
        time_s=solution.time_s + middle_s,
        position_m=solution.position_m,
        covariance_m2=solution.covariance[:3, :3],
        duration_s=max(last_s - first_s, detection.stft.hop_s),
        start_frequency_hz=float(contour.frequency_hz[0]) / own,
        end_frequency_hz=float(contour.frequency_hz[-1]) / own,
        peak_frequency_hz=levels.peak_hz / own,
        source_level_db=levels.source_db,
        aim=levels.aim,
        flags=tuple(flag for flag, holds in flags.items() if holds),
        hearings=tuple(sorted(hearings, key=lambda hearing: (hearing.node, hearing.channel))),
    )
    moving = slice(VELOCITY.stop)
    seen = Motion(solution.time_s, solution.state[moving], solution.covariance[moving, moving].copy())
    return UntrackedCall(call, seen)


def _hearing(fix: Fix, arrival: Arrival, middle_s: float, residual_m: float | None, level_db: float | None) -> Hearing:
    """`residual_m` is None for an arrival that was left out of the fit. Its residual is then worked out here."""
    cluster, solution, used = arrival.cluster, fix.solution, residual_m is not None
    toward = solution.position_m + solution.state[VELOCITY] * arrival.paths_instant_s - cluster.centre_m
    range_m = math.sqrt(toward @ toward)
    direction = residual_deg = None
    if arrival.lobe is not None:
        direction = arrival.bearing[0]
        if cluster.normal is not None and (direction @ cluster.normal) * (toward @ cluster.normal) < 0:
            direction = direction - 2 * (direction @ cluster.normal) * cluster.normal
        residual_deg = math.degrees(2 * math.asin(min(1.0, float(np.linalg.norm(direction - toward / range_m)) / 2)))
    if residual_m is None:
        flight_s = arrival.time_s + arrival.stretch * (arrival.paths_instant_s - arrival.coupling_s) - solution.time_s
        residual_m = flight_s * solution.seen.speed_m_s - range_m
    return Hearing(
        name=cluster.name,
        node=cluster.node.name,
        channel=cluster.columns[0] + 1,
        arrival_s=arrival.passes_s(middle_s),
        snr_db=10 * math.log10(arrival.snr + 1e-9),
        residual_m=residual_m,
        direction=direction,
        residual_deg=residual_deg,
        apparent_level_db=level_db,
        used=used,
    )
