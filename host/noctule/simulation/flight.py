"""Where a caller is at each instant."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from noctule.types import Floats

Point = tuple[float, float, float]


class Flight(Protocol):
    def position_m(self, time_s: Floats) -> Floats:
        """(..., 3) for times (...)."""


def velocity_m_s(flight: Flight, time_s: Floats) -> Floats:
    step_s = 1e-4
    return np.asarray((flight.position_m(time_s + step_s) - flight.position_m(time_s - step_s)) / (2 * step_s))


@dataclass(frozen=True)
class Laps:
    """Laps of an ellipse, which rise, fall and swerve. The path closes after two."""

    centre_m: Point
    radii_m: Point  # the third is how far the height varies
    speed_m_s: float = 4.0  # roughly; negative is clockwise
    start_deg: float = 0.0

    def closing_after(self, seconds: float) -> "Laps":
        """At the nearest speed that brings the path back to its start after that time."""
        slowest_m_s = 2 * np.pi * (self.radii_m[0] + self.radii_m[1]) / seconds
        rounds = max(1, round(abs(self.speed_m_s) / slowest_m_s))
        return replace(self, speed_m_s=float(np.copysign(rounds * slowest_m_s, self.speed_m_s)))

    def position_m(self, time_s: Floats) -> Floats:
        angle = np.radians(self.start_deg) + time_s * self.speed_m_s / np.mean(self.radii_m[:2])
        swerve = 0.93 + 0.07 * np.sin(1.5 * angle + 1)
        unit = np.stack([swerve * np.cos(angle), swerve * np.sin(angle), np.sin(0.5 * angle + 0.4)], axis=-1)
        return np.asarray(self.centre_m + unit * self.radii_m)


@dataclass(frozen=True)
class Waved:
    """A source waved by hand, sinusoidally along each axis. With zero `reach_m`, it stands still."""

    centre_m: Point
    reach_m: Point = (0.0, 0.0, 0.0)
    periods_s: Point = (7.3, 4.7, 3.1)

    def position_m(self, time_s: Floats) -> Floats:
        phases = 2 * np.pi * np.asarray(time_s)[..., None] / self.periods_s
        return np.asarray(self.centre_m + np.sin(phases) * self.reach_m)


@dataclass(frozen=True)
class Straight:
    start_m: Point
    velocity_m_s: Point

    def position_m(self, time_s: Floats) -> Floats:
        return np.asarray(self.start_m + np.asarray(time_s)[..., None] * self.velocity_m_s)
