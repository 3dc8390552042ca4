"""Finds the position of one call, from its loudest arrival and a matched filter at every other cluster."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from noctule.cage.clusters import Cluster
from noctule.direction.arrival import Arrival
from noctule.direction.measuring import LOUD_SNR, ExcerptSource, measure_towards
from noctule.dsp.matched_filter import GREATEST_STRETCH, Peak, find_peaks, margin_s
from noctule.dsp.template import Template
from noctule.position import candidates
from noctule.position.fix import Fix, Setting
from noctule.position.model import SLOWNESS, TEMPLATE_STRETCH, VELOCITY, Observations
from noctule.position.solve import SPEED_SD_M_S, Solution, solve
from noctule.results.findings import Reason
from noctule.types import Floats

PEAKS_PER_CLUSTER = 6
MOST_TRIES = 4
RIVAL_MARGIN = 1.5  # of score; a second position that comes this near to the first makes the call ambiguous
TRACK_BONUS = 3.0  # of score, for a place where an animal is expected
CLAIMED_COST = 0.5  # scales the merit of a peak that is already another call's direct sound
OUTSIDE_COST = 0.5  # of score; if it were larger, wrong peaks inside the volume would beat an image source outside
FIRM_SCORE = 2.0  # by which the merit of the peaks must exceed the cost of their residuals
UNCHECKED_SCORE = 8.0  # three peaks 14 dB above their background, where no fifth microphone can check them
FIRM_SHARE = 0.7  # a position must account for this share of the summed merit of each microphone's clearest peak
LEAST_MATCH = 0.7  # with the template, for an arrival that made no peak and is measured at its predicted time

# Users often understate their errors, so an arrival is rejected only if it is also off by more than these.
SLACK_PER_M = 0.004  # of path: a wind of 1.4 m/s, or 2.4 degrees Celsius
SLACK_RAD = math.radians(1.6)
LEVER_SHARE = 0.6  # of a board's radius: the rms path that a turn of one radian adds
OUTLIER = 4.0  # in standard errors


class Search:
    def __init__(
        self, seed: Arrival, own: ExcerptSource, others: Sequence[ExcerptSource], template: Template, setting: Setting
    ):
        self.seed, self.template, self.setting = seed, template, setting
        self._seed_clock_s = own.clock_sd_s(seed.time_s)
        self._resolution_m = setting.speed_m_s / template.bandwidth_hz
        self._sources: list[ExcerptSource] = []
        self._peaks: list[list[Peak]] = []
        seed_m = seed.cluster.centre_m + seed.cluster.offsets_m[0]
        seed_s = (
            seed.time_s + seed.paths_m[0] / setting.speed_m_s + seed.stretch * (template.coupling_s - seed.coupling_s)
        )
        own_m, lags_m, merits = [], [], []
        for source in others:
            cluster = source.cluster
            clock_m = setting.speed_m_s * math.hypot(source.clock_sd_s(seed.time_s), self._seed_clock_s)
            sd_m = math.hypot(cluster.position_sd_m, seed.cluster.position_sd_m, clock_m)
            apart_m = 1.02 * math.dist(cluster.centre_m, seed_m) + cluster.radius_m + 3 * sd_m
            span_s = apart_m / setting.speed_m_s + GREATEST_STRETCH * abs(template.coupling_s)
            excerpt = source.excerpt(seed_s - span_s - margin_s(template), seed_s + span_s + margin_s(template), 1)
            if excerpt is None:
                continue
            peaks = find_peaks(excerpt, template, PEAKS_PER_CLUSTER, (seed_s - span_s, seed_s + span_s))
            # A weaker, earlier peak is usually the direct sound. It is used only if spare microphones can check it.
            if len(others) > 3 and not cluster.gives_direction:
                peaks = [replace(peak, time_s=peak.time_s - peak.lead_s) for peak in peaks]
            padding = PEAKS_PER_CLUSTER - len(peaks)
            self._sources.append(source)
            self._peaks.append(peaks)
            own_m.append(sd_m)
            lags_m.append([(peak.time_s - seed_s) * setting.speed_m_s for peak in peaks] + [math.nan] * padding)
            merits.append([self._merit(cluster, peak) for peak in peaks] + [0.0] * padding)
        self._own_sd_m = np.array(own_m)
        # A nearly flat array fits a source's mirror image in its plane almost as well as the source. With enough
        # microphones to check one another, it is safe to favour the one inside the volume.
        self._outside_cost = OUTSIDE_COST + 2 * max(len(self._sources) - 3, 0) * (seed.lobe is None)
        microphones_m = np.array([each.cluster.centre_m + each.cluster.offsets_m[0] for each in self._sources])
        self._table = candidates.PeakTable(seed_m, microphones_m, np.array(lags_m), np.array(merits))

    def best(self) -> Fix | Reason:
        """The position that fits best, which may lie outside the volume."""
        if not self._sources:
            return Reason.ALONE
        if not any(self._peaks):
            return Reason.FEW
        if self.seed.lobe is None:
            points_m = candidates.from_triples(self._table)
        else:
            points_m = candidates.along_ray(self._table, self.seed.bearing[0])
        if not len(points_m):
            return Reason.FEW
        sd_m = self._place_sd_m(points_m)
        scores, picks = self._table.assign(points_m, self._lag_sd_m(points_m, sd_m))
        scores += TRACK_BONUS * self.setting.expects(points_m, sd_m)
        scores -= self._outside_cost * (self.setting.volume.distance_outside_m(points_m) > 2 * sd_m)
        fixes: list[Fix] = []
        for _ in range(MOST_TRIES):
            index = int(scores.argmax())
            if scores[index] <= max((fix.score - RIVAL_MARGIN for fix in fixes), default=0.0):
                break
            fix = self._verify(points_m[index], float(sd_m[index]), picks[index].tolist())
            if fix is not None:
                fixes.append(fix)
            # The same peaks near the same place would give the same answer.
            same = ((picks == picks[index]) | (picks < 0)).all(axis=1)
            if self.seed.lobe is None:
                range_m = math.dist(points_m[index], self._table.seed_m)
                same &= np.linalg.norm(points_m - points_m[index], axis=1) < 0.25 * range_m
            scores[same] = -math.inf
        return self._choose(fixes) if fixes else Reason.DISAGREE

    def _choose(self, fixes: list[Fix]) -> Fix:
        best, *rest = sorted(fixes, key=lambda fix: (not fix.is_firm, -fix.score))
        for other in rest:
            apart_m = math.dist(other.solution.position_m, best.solution.position_m)
            distinct = apart_m > 3 * math.hypot(other.solution.sd_m, best.solution.sd_m) + self._resolution_m
            as_good = other.is_inside and best.is_inside and other.is_firm >= best.is_firm
            if distinct and as_good and other.score > best.score - RIVAL_MARGIN and not self._trails(other, best):
                return replace(best, rival_m=other.solution.position_m)
        return best

    def _trails(self, one: Fix, other: Fix) -> bool:
        """Whether a fix differs from another by taking echoes that come close behind its arrivals."""
        times_s = {arrival.cluster.name: arrival.time_s for arrival in other.arrivals}
        later_s = [each.time_s - times_s[each.cluster.name] for each in one.arrivals if each.cluster.name in times_s]
        least_s = 1 / self.template.bandwidth_hz
        return min(later_s) > -least_s and least_s < max(later_s) < 2 * self.template.half_s

    def _merit(self, cluster: Cluster, peak: Peak) -> float:
        near_s = 2 * cluster.radius_m / self.setting.speed_m_s + self.template.half_s / 2
        claimed = any(abs(peak.time_s - each.get(cluster.name, math.inf)) < near_s for each in self.setting.claimed_s)
        return candidates.merit(peak.clarity) * (CLAIMED_COST if claimed and len(cluster.members) == 1 else 1)

    def _place_sd_m(self, points_m: Floats) -> Floats:
        """How far from the caller a candidate may lie, across the seed's line of sight."""
        seed = self.seed
        if seed.lobe is None:
            return np.full(len(points_m), seed.cluster.position_sd_m)
        own_rad = float(np.linalg.norm(seed.cluster.microphone_sd_m)) / len(seed.paths_m) / seed.cluster.radius_m
        angle_rad = math.hypot(seed.bearing[1], seed.cluster.angle_sd_rad, own_rad, SLACK_RAD / 4)
        flown_m = SPEED_SD_M_S / 2 * (self.template.coupling_s - seed.paths_instant_s)
        return np.asarray(np.hypot(angle_rad * np.linalg.norm(points_m - seed.cluster.centre_m, axis=1), flown_m))

    def _lag_sd_m(self, points_m: Floats, place_sd_m: Floats) -> Floats:
        ranges_m = np.linalg.norm(points_m[:, None] - self._table.microphones_m, axis=2)
        variance = self._own_sd_m**2 + (SLACK_PER_M * ranges_m) ** 2 + (self._resolution_m / 2) ** 2
        return np.asarray(np.sqrt(variance + (1.5 * place_sd_m[:, None]) ** 2))

    def _verify(self, point_m: Floats, sd_m: float, picks: list[int]) -> Fix | None:
        """Measure the picked peaks, solve, and leave out the arrivals that disagree, worst first."""
        timed = {i: self._arrival(i, self._peaks[i][pick], point_m, sd_m) for i, pick in enumerate(picks) if pick >= 0}
        kept = {index: arrival for index, arrival in timed.items() if arrival is not None}
        solution = self._settle(kept, point_m)
        if solution is None:
            return None
        more = kept | self._seek(solution, sd_m, kept, picks)
        if len(more) > len(kept) and (wider := self._settle(more, solution.position_m)) and len(more) > len(kept):
            solution, kept = wider, more
        slack_m = 2 * solution.sd_m + self._resolution_m
        is_inside = bool(self.setting.volume.distance_outside_m(solution.position_m) <= min(slack_m, 0.3 + sd_m))
        merit = sum(
            self._table.merit[index, picks[index]] if picks[index] >= 0 else candidates.AGREEMENT / 2 for index in kept
        )
        score = float(merit - np.square(self._offences(solution, list(kept.values()))).sum() / 2)
        is_firm = self._is_firm(solution, merit) and score > (FIRM_SCORE if solution.redundancy else UNCHECKED_SCORE)
        score += TRACK_BONUS * float(self.setting.expects(solution.position_m, solution.sd_m))
        score -= self._outside_cost * (not is_inside)
        strays = self._strays(solution, [index for index in range(len(picks)) if index not in kept]) if is_firm else ()
        return Fix(self.template, solution, (self.seed, *kept.values()), strays, score, is_firm, is_inside)

    def _seek(self, solution: Solution, sd_m: float, kept: dict[int, Arrival], picks: list[int]) -> dict[int, Arrival]:
        """The arrivals that can be found at the other clusters, now that the place is better known. Updates `picks`."""
        missing = [index for index in range(len(picks)) if index not in kept]
        if not missing:
            return {}
        place_m, found = solution.position_m, {}
        again = self._table.assign(
            place_m[None], self._lag_sd_m(place_m[None], np.full(1, min(solution.sd_m / 2, sd_m)))
        )
        for index in missing:
            pick, cluster, arrival = int(again[1][0, index]), self._sources[index].cluster, None
            if pick not in (-1, picks[index]):
                arrival = self._arrival(index, self._peaks[index][pick], place_m, solution.sd_m)
            elif (
                pick < 0
                and cluster.gives_direction
                and math.hypot(solution.sd_m, self._own_sd_m[index]) < self._resolution_m / 2
            ):
                # A board steered to the predicted direction and time can find a call that one microphone misses.
                arrival, pick = self._arrival(index, self._expected(solution, cluster), place_m, solution.sd_m), -1
                arrival = arrival if arrival and arrival.lobe is not None and arrival.match > LEAST_MATCH else None
            if arrival is not None:
                found[index], picks[index] = arrival, pick
        return found

    def _expected(self, solution: Solution, cluster: Cluster) -> Peak:
        away, state = solution.position_m - cluster.centre_m - cluster.offsets_m[0], solution.state
        flight_s = math.sqrt(away @ away) * (1 + state[SLOWNESS]) / self.setting.speed_m_s
        stretch = away @ state[VELOCITY] / math.sqrt(away @ away) / self.setting.speed_m_s + state[TEMPLATE_STRETCH]
        return Peak(solution.time_s + flight_s + stretch * self.template.coupling_s, stretch, 0.0)

    def _arrival(self, index: int, peak: Peak, point_m: Floats, sd_m: float) -> Arrival | None:
        volume, speed_m_s = self.setting.volume, self.setting.speed_m_s
        arrival = measure_towards(self._sources[index], self.template, peak, point_m, sd_m, volume, speed_m_s)
        return arrival and self.setting.delays.corrected(arrival)

    def _settle(self, kept: dict[int, Arrival], start_m: Floats) -> Solution | None:
        """Solve, and remove the arrivals that do not fit from `kept`."""
        while True:
            arrivals = [self.seed, *kept.values()]
            if len(arrivals) < 2 or len(arrivals) + 2 * sum(each.lobe is not None for each in arrivals) < 4:
                return None
            clocks_s = [self._seed_clock_s, *(self._sources[index].clock_sd_s(self.seed.time_s) for index in kept)]
            seen = Observations.of(arrivals, clocks_s, self.setting.speed_m_s)
            solution = solve(seen, start_m, self.setting.slowness_sd)
            offences = self._offences(solution, list(kept.values()))
            if offences.max() <= OUTLIER:
                return solution if np.linalg.norm(solution.state[VELOCITY]) < 5 * SPEED_SD_M_S else None
            # The seed stays: it is the sound that is to be explained.
            del kept[list(kept)[int(offences[1:].argmax())]]

    def _offences(self, solution: Solution, others: list[Arrival]) -> Floats:
        """Each arrival's residual in standard errors, which are widened by the slack."""
        seen, residuals = solution.seen, solution.residuals
        ranges_m = np.linalg.norm(solution.position_m - seen.centres_m, axis=1)
        slack_m = np.hypot(SLACK_PER_M * ranges_m, self._resolution_m) / OUTLIER * 2
        sizes = np.maximum(seen.present.sum(axis=1, keepdims=True), 1)
        inside_m = (
            residuals[:, 2:] - (residuals[:, 2:] * seen.present).sum(axis=1, keepdims=True) / sizes
        ) * seen.present
        radii_m = np.array([arrival.cluster.radius_m for arrival in (self.seed, *others)]) + 1e-9
        turn_variance = seen.angle_sd_rad**2 + (seen.position_sd_m / ranges_m) ** 2 + (SLACK_RAD / OUTLIER) ** 2
        turned = np.square(inside_m).sum(axis=1) / sizes[:, 0] / (LEVER_SHARE * radii_m) ** 2 / turn_variance
        late = np.minimum(solution.misfit[:, 0], (residuals[:, 0] / slack_m) ** 2)
        return np.asarray(
            np.sqrt(np.maximum(late, np.minimum(solution.misfit[:, 2] * np.maximum(sizes[:, 0] - 1, 1), turned)))
        )

    def _strays(self, solution: Solution, left_out: list[int]) -> tuple[Arrival, ...]:
        """Arrivals that came on time but from the wrong direction, as they do at a board that has been moved."""
        boards = [index for index in left_out if self._sources[index].cluster.gives_direction]
        if not boards:
            return ()
        place_m = solution.position_m[None]
        picks = self._table.assign(place_m, self._lag_sd_m(place_m, np.full(1, 0.02)))[1][0].tolist()
        found = (self._arrival(i, self._peaks[i][picks[i]], place_m[0], math.inf) for i in boards if picks[i] >= 0)
        return tuple(
            arrival for arrival in found if arrival and arrival.lobe is not None and arrival.snr > LOUD_SNR / 4
        )

    def _is_firm(self, solution: Solution, merit: float) -> bool:
        """Two boards, or four microphones, can agree by chance. Where the array has more, more must agree."""
        count, listening = len(solution.misfit), 1 + len(self._sources)
        if solution.seen.present.any():
            return count >= min(3, listening)
        return count >= min(5, listening) and merit >= FIRM_SHARE * self._table.merit.max(axis=1).sum()
