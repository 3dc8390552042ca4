"""BGG across clusters: the positions that best explain the wavefronts of several.

The gain between clusters is unknown, so a position's posterior is the product of those from each cluster alone.
The envelopes' arrival times are used too, with errors wide enough for an unknown Doppler shift.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from noctule.dsp.gauss_newton import NormalEquations, gauss_newton
from noctule.imaging.model import energy
from noctule.imaging.wavefronts import Wavefront
from noctule.types import Floats

FLIGHT_SD_M_S = 4.0  # a bat's unknown velocity, on each axis
ENVELOPE_SD_S = 50e-6  # of a wavefront's time, from windows some forty times as long
SMEAR = 0.15  # the clusters measure their directions at instants that differ by this share of the call's duration
GATE = 30.0  # squared misfit of a direction and a time together; wide, because overlapping sounds bias both
ROBUST_SCALE = 6.0  # the squared misfit that halves a wavefront's weight
NEAREST_M = 0.2  # closer to a cluster, its wavefronts are far from plane
CROSSINGS_FOR_EACH = 3  # pairs of rays that are followed up, for each wavefront


@dataclass(frozen=True, eq=False)
class Origin:
    """Where and when some wavefronts set out. The first of them has the most evidence."""

    wavefronts: tuple[Wavefront, ...]
    position_m: Floats  # (3,)
    covariance_m2: Floats  # (3, 3)
    misfits: Floats  # squared, of each wavefront

    @cached_property
    def ranges_m(self) -> Floats:
        return np.sqrt(energy(self.position_m - np.array([front.cluster.centre_m for front in self.wavefronts])))

    @property
    def score(self) -> float:
        """More clusters count first, then the closer fit and the stronger evidence."""
        return float((GATE - self.misfits).sum() + sum(math.log(front.evidence) for front in self.wavefronts))


def lag_s(first: Wavefront, second: Wavefront, speed_m_s: float) -> tuple[float, float]:
    """How much later the same frequencies passed as `second` than as `first`, and the error of that."""
    lags = np.interp(first.frequency_hz, second.frequency_hz, second.bin_time_s, np.nan, np.nan) - first.bin_time_s
    lags = np.sort(lags[np.isfinite(lags)])
    loosest_s = max(first.duration_s, second.duration_s) / 2 + ENVELOPE_SD_S
    if len(lags) < 4:
        return second.time_s - first.time_s, loosest_s
    doppler_s = FLIGHT_SD_M_S / speed_m_s * max(first.coupling_s, second.coupling_s)
    scatter_s = (lags[3 * len(lags) // 4] - lags[len(lags) // 4]) / 2
    return float(lags[len(lags) // 2]), min(math.hypot(ENVELOPE_SD_S, doppler_s, scatter_s), loosest_s)


def find_origins(wavefronts: Sequence[Wavefront], speed_m_s: float, speed_relative_sd: float) -> list[Origin]:
    """Best first; each wavefront belongs to one at most."""
    if not wavefronts:
        return []
    joiner = _Joiner(sorted(wavefronts, key=lambda front: -front.evidence), speed_m_s, speed_relative_sd)
    candidates: list[Origin] = []
    for pair, point in joiner.crossings():
        if not any(len(known.wavefronts) > 2 and set(pair) <= set(known.wavefronts) for known in candidates):
            candidates += filter(None, [joiner.completed(pair, point)])
    origins, taken = [], set[Wavefront]()
    while candidates:
        candidates.sort(key=lambda origin: origin.score)
        best = candidates.pop()
        free = [front for front in best.wavefronts if front not in taken]
        if len(free) == len(best.wavefronts):
            origins.append(best)
            taken.update(free)
        else:
            candidates += filter(None, [joiner.fitted(free, best.position_m)])
    return origins


class _Joiner:
    def __init__(self, wavefronts: list[Wavefront], speed_m_s: float, speed_relative_sd: float) -> None:
        self.wavefronts, self.speed_m_s, self.speed_relative_sd = wavefronts, speed_m_s, speed_relative_sd
        self.centres_m = np.array([front.cluster.centre_m for front in wavefronts])
        self.directions = np.array([front.direction for front in wavefronts])
        self.times_s = np.array([front.time_s for front in wavefronts])
        self.durations_s = np.array([front.duration_s for front in wavefronts])
        # Rough errors for gating: of each direction along its cluster's second best axis, and of the cluster's place.
        information = np.linalg.eigvalsh(np.array([front.information for front in wavefronts]))[:, 1]
        self.angle_sd = np.hypot(2 / np.sqrt(information), [front.cluster.angle_sd_rad for front in wavefronts])
        self.place_sd_m = np.array([_place_sd_m(front) for front in wavefronts])

    def crossings(self) -> list[tuple[tuple[Wavefront, Wavefront], Floats]]:
        """Pairs of rays that nearly meet at one time, and where; the strongest first."""
        order = np.argsort(self.times_s)
        # Only wavefronts within a crossing of the array can be one call, which keeps this linear in the time span.
        apart_s = np.linalg.norm(np.ptp(self.centres_m, axis=0)) / self.speed_m_s + self.durations_s.max()
        ends = np.searchsorted(self.times_s[order], self.times_s[order] + apart_s, "right")
        one = np.repeat(order, ends - np.arange(len(order)) - 1)
        other = np.concatenate([order[index + 1 : end] for index, end in enumerate(ends)])

        base, rays = self.centres_m[other] - self.centres_m[one], self.directions
        cosine = np.vecdot(rays[one], rays[other])
        along_one, along_other = np.vecdot(base, rays[one]), np.vecdot(base, rays[other])
        ranges = np.array([along_one - cosine * along_other, cosine * along_one - along_other]) / (1.000001 - cosine**2)
        points = self.centres_m[[one, other]] + ranges[..., None] * rays[[one, other]]
        variance = ((self.angle_sd[[one, other]] * ranges) ** 2 + self.place_sd_m[[one, other]] ** 2).sum(axis=0)
        late_m = (self.times_s[other] - self.times_s[one]) * self.speed_m_s - (ranges[1] - ranges[0])
        slack_m = self.durations_s[[one, other]].max(axis=0) * self.speed_m_s
        slack_m += 3 * np.sqrt(variance / (1.000001 - cosine**2))
        meet = (
            (ranges.min(axis=0) > NEAREST_M) & (energy(points[0] - points[1]) < 9 * variance) & (abs(late_m) < slack_m)
        )
        chosen = np.flatnonzero(meet)[np.argsort((one + other)[meet], kind="stable")][: CROSSINGS_FOR_EACH * len(order)]
        return [((self.wavefronts[one[at]], self.wavefronts[other[at]]), points[:, at].mean(axis=0)) for at in chosen]

    def completed(self, pair: Sequence[Wavefront], point: Floats) -> Origin | None:
        """The pair's origin, with the wavefront of each other cluster that fits it best."""
        if (origin := self.fitted(pair, point)) is None:
            return None
        offsets = origin.position_m - self.centres_m
        ranges = np.sqrt(energy(offsets))
        spread_m2 = origin.covariance_m2.trace()
        variance = self.angle_sd**2 + (self.place_sd_m**2 + spread_m2) / ranges**2
        turned = energy(offsets / ranges[:, None] - self.directions) / variance
        emitted_s = origin.wavefronts[0].time_s - origin.ranges_m[0] / self.speed_m_s
        slack_s = np.maximum(self.durations_s, origin.wavefronts[0].duration_s) + 3 * spread_m2**0.5 / self.speed_m_s
        late = ((self.times_s - ranges / self.speed_m_s - emitted_s) / (slack_s + ENVELOPE_SD_S)) ** 2
        members = {front.cluster: front for front in pair}
        near = np.flatnonzero((turned < GATE) & (late < 1))
        for index in near[np.argsort((turned + 9 * late)[near] // ROBUST_SCALE, kind="stable")]:
            members.setdefault(self.wavefronts[index].cluster, self.wavefronts[index])
        if len(members) == 2:
            return origin
        return self.fitted(list(members.values()), origin.position_m) or origin

    def fitted(self, wavefronts: Sequence[Wavefront], start_m: Floats) -> Origin | None:
        """The peak of the posterior, after leaving out the wavefronts that do not fit."""
        members = sorted(wavefronts, key=lambda front: -front.evidence)
        while len(members) >= 2:
            origin = self._peak(members, start_m)
            if origin.misfits.max() < GATE:
                return origin if origin.ranges_m.min() > NEAREST_M else None
            del members[origin.misfits.argmax()]
        return None

    def _peak(self, members: list[Wavefront], position: Floats) -> Origin:
        centres = np.array([front.cluster.centre_m for front in members])
        directions = np.array([front.direction for front in members])
        lags_m, lag_sd_m = self.speed_m_s * np.array([lag_s(members[0], f, self.speed_m_s) for f in members]).T
        ranges = np.sqrt(energy(position - centres)) + 1e-9
        place_variance = np.array([_place_sd_m(front) for front in members]) ** 2
        pose_variance = place_variance / ranges**2 + [front.cluster.angle_sd_rad**2 for front in members]
        own = np.array([front.information for front in members])
        information = np.zeros((len(members), 4, 4))
        information[:, :3, :3] = np.linalg.solve(np.eye(3) + pose_variance[:, None, None] * own, own)
        information[:, 3, 3] = 1 / (lag_sd_m**2 + place_variance + (self.speed_relative_sd * ranges) ** 2)

        start, misfits = np.append(position, np.median(lags_m - ranges)), np.zeros(len(members))
        slopes = np.zeros((len(members), 4, 4))
        slopes[:, 3, 3] = 1

        def linearise(state: Floats) -> NormalEquations:
            ranges = np.sqrt(energy(state[:3] - centres)) + 1e-9
            slopes[:, 3, :3] = units = (state[:3] - centres) / ranges[:, None]
            slopes[:, :3, :3] = (np.eye(3) - units[:, :, None] * units[:, None]) / ranges[:, None, None]
            errors = np.column_stack([directions - units, lags_m - ranges - state[3]])
            pulls = np.einsum("cij,cj->ci", information, errors)
            misfits[:] = np.vecdot(errors, pulls)
            # The start is too rough to tell outliers, so the first step weighs all wavefronts alike.
            weighted = slopes.mT if state is start else slopes.mT / (1 + misfits / ROBUST_SCALE)[:, None, None]
            joint = (weighted @ information @ slopes).sum(axis=0) + 1e-4 * np.eye(4)
            return NormalEquations(joint, np.einsum("cij,cj->i", weighted, pulls))

        peak, equations = gauss_newton(start, linearise, 4)
        return Origin(tuple(members), peak[:3], np.linalg.inv(equations.information)[:3, :3], misfits)


def _place_sd_m(front: Wavefront) -> float:
    """How far the cluster may be from its stated place, or the bat from where the other clusters heard it."""
    return math.hypot(front.cluster.position_sd_m, FLIGHT_SD_M_S * SMEAR * front.duration_s)
