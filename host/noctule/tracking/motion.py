"""A Kalman filter and smoother for a flying animal, whose acceleration is a random walk."""

from dataclasses import dataclass

import numpy as np

from noctule.types import Floats

ACCELERATION_SD_M_S2 = 15.0  # a turn of 1 m radius at 4 m/s
JERK_M2_S5 = 1500.0  # the acceleration changes by 10 m/s² in the 70 ms from one call to the next
WRONG_DOPPLER = 16.0  # squared standard errors, beyond which a call's own velocity is all but ignored

_POWERS = np.array([[5, 4, 3], [4, 3, 2], [3, 2, 1]])
_DIVISORS = np.array([[20, 8, 6], [8, 3, 2], [6, 2, 1]])
_EYE = np.eye(3)


@dataclass(frozen=True, eq=False, slots=True)
class Motion:
    """Position and velocity (6), as one call gives them; on a track, acceleration too (9)."""

    time_s: float
    mean: Floats
    covariance: Floats


def begin(seen: Motion) -> Motion:
    covariance = np.eye(9) * ACCELERATION_SD_M_S2**2
    covariance[:6, :6] = seen.covariance
    return Motion(seen.time_s, np.concatenate([seen.mean, np.zeros(3)]), covariance)


def predict(motion: Motion, time_s: float) -> Motion:
    step = _transition(time_s - motion.time_s)
    noise = _each_axis(JERK_M2_S5 * abs(time_s - motion.time_s) ** _POWERS / _DIVISORS)
    return Motion(time_s, step @ motion.mean, step @ motion.covariance @ step.T + noise)


def update(expected: Motion, seen: Motion) -> Motion:
    spread, miss = expected.covariance[:6, :6] + seen.covariance, seen.mean[3:] - expected.mean[3:6]
    if miss @ np.linalg.solve(spread[3:, 3:], miss) > WRONG_DOPPLER:
        slip = np.concatenate([_coupling(seen) @ miss, miss])
        spread += np.outer(slip, slip)
    gain = np.linalg.solve(spread, expected.covariance[:6]).T
    covariance = expected.covariance - gain @ expected.covariance[:6]
    return Motion(seen.time_s, expected.mean + gain @ (seen.mean - expected.mean[:6]), (covariance + covariance.T) / 2)


def smooth(filtered: Motion, later: Motion) -> Motion:
    """One backward step of the Rauch-Tung-Striebel smoother. `later` is the smoothed state at the next call."""
    expected = predict(filtered, later.time_s)
    gain = np.linalg.solve(expected.covariance, _transition(later.time_s - filtered.time_s) @ filtered.covariance).T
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


def _transition(lag_s: float) -> Floats:
    return _each_axis(np.array([[1, lag_s, lag_s**2 / 2], [0, 1, lag_s], [0, 0, 1]]))


def _each_axis(matrix: Floats) -> Floats:
    return (matrix[:, None, :, None] * _EYE[:, None]).reshape(9, 9)
