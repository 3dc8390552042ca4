"""A Kalman filter and smoother for a flying animal, whose acceleration is a random walk."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from noctule.tracking.rhythm import USUAL_INTERVAL_S, updated_interval_s
from noctule.types import Floats

ACCELERATION_SD_M_S2 = 15.0  # a turn of 1 m radius at 4 m/s
JERK_M2_S5 = 1500.0  # the acceleration changes by 10 m/s² in the 70 ms from one call to the next
SWERVE_M_S2 = 25.0  # beyond that smooth flight: wingbeats, and a dive at prey
WRONG_DOPPLER = 16.0  # squared standard errors, beyond which a call's own velocity is all but ignored

_POWERS = np.array([[5, 4, 3], [4, 3, 2], [3, 2, 1]])
_DIVISORS = np.array([[20, 8, 6], [8, 3, 2], [6, 2, 1]])
_STEP_POWERS = np.array([[0, 1, 2], [0, 0, 1], [0, 0, 0]])
_STEP_FACTORS = np.array([[1, 1, 0.5], [0, 1, 1], [0, 0, 1]])
_EYE = np.eye(3)


@dataclass(frozen=True, eq=False, slots=True)
class Motion:
    """Position and velocity (6), as one call gives them; on a track, acceleration too (9)."""

    time_s: float
    mean: Floats
    covariance: Floats
    interval_s: float = math.nan  # typical of the calls of the track so far


def begin(seen: Motion) -> Motion:
    covariance = np.eye(9) * ACCELERATION_SD_M_S2**2
    covariance[:6, :6] = seen.covariance
    return Motion(seen.time_s, np.concatenate([seen.mean, np.zeros(3)]), covariance)


def predict(motion: Motion, time_s: float) -> Motion:
    lag_s = np.asarray(time_s - motion.time_s)
    step, noise = _transition(lag_s), _noise(lag_s, _agility(np.asarray(motion.interval_s), lag_s))
    interval_s = updated_interval_s(motion.interval_s, abs(float(lag_s)))
    return Motion(time_s, step @ motion.mean, step @ motion.covariance @ step.T + noise, interval_s)


def expect(motions: Sequence[Motion], times_s: Floats) -> tuple[Floats, Floats]:
    """Where to look for K animals' next calls: position and velocity (K, 6), and a covariance that allows a swerve."""
    lag_s, interval_s = (
        np.array([(time_s - m.time_s, m.interval_s) for m, time_s in zip(motions, times_s, strict=True)])
        .reshape(-1, 2)
        .T
    )
    agility, step = _agility(interval_s, lag_s), _transition(lag_s)[:, :6]
    means = (step @ np.array([each.mean for each in motions]).reshape(-1, 9, 1))[..., 0]
    covariances = step @ np.array([each.covariance for each in motions]).reshape(-1, 9, 9) @ step.transpose(0, 2, 1)
    swerve_m_s = SWERVE_M_S2 * agility * np.abs(lag_s) / 4
    # The constants cover faults that the covariances do not know of, such as an echo inside the call.
    floors = np.stack([0.01 + swerve_m_s * np.abs(lag_s) / 2, 0.5 + swerve_m_s], axis=1).repeat(3, axis=1)
    return means, covariances + _noise(lag_s, agility)[:, :6, :6] + floors[:, None] ** 2 * np.eye(6)


def _agility(interval_s: Floats, lag_s: Floats) -> Floats:
    """A bat calls as often as its manoeuvres demand, so one that calls slowly also turns slowly."""
    return np.asarray(
        USUAL_INTERVAL_S / np.maximum(np.where(np.isnan(interval_s), np.abs(lag_s), interval_s), USUAL_INTERVAL_S)
    )


def _noise(lag_s: Floats, agility: Floats) -> Floats:
    return _each_axis(
        (JERK_M2_S5 * agility**2)[..., None, None] * np.abs(lag_s)[..., None, None] ** _POWERS / _DIVISORS
    )


def update(expected: Motion, seen: Motion) -> Motion:
    spread, miss = expected.covariance[:6, :6] + seen.covariance, seen.mean[3:] - expected.mean[3:6]
    if miss @ np.linalg.solve(spread[3:, 3:], miss) > WRONG_DOPPLER:
        slip = np.concatenate([_coupling(seen) @ miss, miss])
        spread += np.outer(slip, slip)
    gain = np.linalg.solve(spread, expected.covariance[:6]).T
    covariance = expected.covariance - gain @ expected.covariance[:6]
    mean = expected.mean + gain @ (seen.mean - expected.mean[:6])
    return Motion(seen.time_s, mean, (covariance + covariance.T) / 2, expected.interval_s)


def smooth(filtered: Motion, later: Motion) -> Motion:
    """One backward step of the Rauch-Tung-Striebel smoother. `later` is the smoothed state at the next call."""
    expected = predict(filtered, later.time_s)
    gain = np.linalg.solve(
        expected.covariance, _transition(np.asarray(later.time_s - filtered.time_s)) @ filtered.covariance
    ).T
    covariance = filtered.covariance + gain @ (later.covariance - expected.covariance) @ gain.T
    return Motion(filtered.time_s, filtered.mean + gain @ (later.mean - expected.mean), covariance)


def place(seen: Motion, tracked: Motion, time_s: float) -> Motion:
    """Where and how fast the caller was at `time_s`, which is a few milliseconds from `seen.time_s`.

    The track gives only velocity and acceleration, which undo the Doppler shift. The position stays this call's own:
    errors of survey and air are the same from call to call, so averaging would claim a precision that is not there.
    """
    lag_s, own = time_s - seen.time_s, seen.covariance
    coupling = _coupling(seen)
    lent = np.hstack([coupling + lag_s * _EYE, lag_s**2 / 2 * _EYE])
    carry = np.vstack([lent, np.hstack([_EYE, lag_s * _EYE])])
    mean, covariance = carry @ tracked.mean[3:], carry @ tracked.covariance[3:, 3:] @ carry.T
    mean[:3] += seen.mean[:3] - coupling @ seen.mean[3:]
    covariance[:3, :3] += own[:3, :3] - coupling @ own[3:, :3]
    return Motion(time_s, mean, covariance)


def _coupling(seen: Motion) -> Floats:
    """(3, 3) how a call's position moves with the velocity that is assumed for it."""
    return np.asarray(np.linalg.solve(seen.covariance[3:, 3:], seen.covariance[3:, :3]).T)


def _transition(lag_s: Floats) -> Floats:
    return _each_axis(lag_s[..., None, None] ** _STEP_POWERS * _STEP_FACTORS)


def _each_axis(matrices: Floats) -> Floats:
    """(..., 9, 9) that does to each axis what the matrices (..., 3, 3) do to position, velocity and acceleration."""
    return (matrices[..., :, None, :, None] * _EYE[:, None]).reshape(*matrices.shape[:-2], 9, 9)
