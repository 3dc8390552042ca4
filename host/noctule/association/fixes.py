"""A fix, and the odds that its arrivals give it against a chance agreement."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from noctule.direction.arrival import Arrival
from noctule.dsp.densities import log_normal
from noctule.dsp.template import Template
from noctule.position import model
from noctule.position.solve import Solution
from noctule.tracking.motion import Motion
from noctule.types import Floats

# Stated errors are often too small. These are added when arrivals are matched, but not when a position is stated.
SLACK_PER_M = 0.002  # of path: a wind of 0.7 m/s, or 1.2 degrees Celsius
SLACK_RAD = math.radians(0.4)
SPOILT_SHARE = 0.05  # of the direct arrivals at a board, whose phases another sound has spoilt
OVERLAP_SHARE = 0.08  # of the power of a direct arrival, that echoes within the call typically hold
LINEAR_SHARE = 0.25  # of the range, within which the arrivals change in proportion to the position
LEVER_SHARE = 0.6  # of a board's radius: the rms path that a turn of one radian adds


@dataclass(frozen=True, eq=False)
class Fix:
    """A position that some arrivals agree on."""

    template: Template
    solution: Solution
    arrivals: tuple[Arrival, ...]  # the seed first
    log_evidence_m3: float  # times a prior density at the position, this gives the odds against chance
    spread_m2: Floats  # (3, 3) the covariance, with the slack
    strays: tuple[Arrival, ...] = ()  # on time but from elsewhere, as at a tripod that was moved


def seen_motion(solution: Solution) -> Motion:
    """The position and velocity that one call gives."""
    moving = slice(model.VELOCITY.stop)
    return Motion(solution.time_s, solution.state[moving], solution.covariance[moving, moving].copy())


def bearing_sd_rad(arrival: Arrival, range_m: Floats | float) -> Floats:
    """The error of a board's bearing for each axis, with that of its pose and the slack."""
    cluster = arrival.cluster
    stated_m2 = float(np.mean(cluster.microphone_sd_m**2)) / len(arrival.paths_m)
    variance = (
        arrival.bearing[1] ** 2
        + stated_m2 / (LEVER_SHARE * cluster.radius_m) ** 2
        + cluster.angle_sd_rad**2
        + SLACK_RAD**2
    )
    return np.asarray(np.sqrt(variance + (cluster.position_sd_m / range_m) ** 2))


def log_wavefront(arrival: Arrival) -> float:
    """The logarithm of the probability that a board's phases are those of one wavefront from the lobe measured."""
    cluster, count, wavenumber = arrival.cluster, len(arrival.paths_m), 2 * math.pi / arrival.wavelength_m
    mismatch = wavenumber**2 * (arrival.mismatch_m**2 + float(np.mean(cluster.microphone_sd_m**2)))
    expected, found = OVERLAP_SHARE - math.expm1(-mismatch) + count / (arrival.snr + count), 1 - arrival.coherence
    # A sound from elsewhere is as coherent as this in some of the directions that the board can tell apart.
    # A tone has no envelope to help, and each direction takes up two of its phases.
    cells, found = (wavenumber * LEVER_SHARE * cluster.radius_m) ** 2, max(found, 0.0)
    chance_lobes = cells * (
        count * found ** (count - 1) if len(arrival.band_hz) > 1 else found ** ((count - 3) / 2) / (2 * count)
    )
    return -2 * max(found / expected - 1, 0.0) - math.log1p(chance_lobes)


@dataclass(frozen=True, eq=False)
class Agreement:
    """How well each of C arrivals agrees with a solution, as logarithms."""

    time: Floats  # (C,) the density of its residual, per metre of path
    direction: Floats  # (C,) the odds that its phases give; zero for a single microphone
    log_volume: float  # of the positions and emission times that fit as well, in cubic metres times metres
    spread_m2: Floats

    @staticmethod
    def of(solution: Solution, arrivals: Sequence[Arrival], template: Template, lobe_probability: float) -> "Agreement":
        seen = solution.seen
        away = solution.position_m - seen.centres_m
        range_m = np.linalg.norm(away, axis=1)
        unit = away / range_m[:, None]
        slack_m2 = (SLACK_PER_M * range_m) ** 2 + (template.resolution_s * seen.speed_m_s / 2) ** 2
        weight = 1 / (model.path_variance_m2(seen, range_m) + slack_m2)
        centred = unit - weight @ unit / weight.sum()
        information = (centred.T * weight) @ centred + np.eye(3) / range_m.min() ** 2
        direction = np.zeros(len(arrivals))
        for index, arrival in enumerate(arrivals):
            if arrival.lobe is not None:
                variance = float(bearing_sd_rad(arrival, range_m[index])) ** 2
                off_rad2 = float(np.square(arrival.bearing_near(unit[index]) - unit[index]).sum())
                is_real = log_wavefront(arrival) if index or not lobe_probability else math.log(lobe_probability)
                # A direction that is not related to the position is spread evenly over a hemisphere.
                direction[index] = is_real - math.log(variance) - off_rad2 / (2 * variance)
                information += (np.eye(3) - np.outer(unit[index], unit[index])) / (variance * range_m[index] ** 2)
            elif arrival.cluster.gives_direction:
                direction[index] = math.log(SPOILT_SHARE)
        log_volume = 2 * math.log(2 * math.pi) - (float(np.linalg.slogdet(information)[1]) + math.log(weight.sum())) / 2
        residual_m = solution.residuals[:, 0]
        time = log_normal(residual_m - np.median(residual_m) * (len(residual_m) > 4), weight**-0.5)
        return Agreement(
            time, direction, log_volume, np.linalg.inv(information + np.eye(3) / (LINEAR_SHARE * range_m.min()) ** 2)
        )
