"""Scores results against the truth. A figure is NaN if there are no rows to compute it from."""

import math
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass

import numpy as np

from noctule.results.findings import Bearing, Call, Unplaced
from noctule.simulation.truth import Truth

HEARD_DB = 6.0
BEARING_HEARD_DB = 10.0
CHI_SQUARED_95 = 7.815  # in three dimensions
CHI_SQUARED_MEDIAN = 2.366
SLACK_S = 0.001  # a row matches a call if their times differ by less than this plus half the call's duration


@dataclass(frozen=True)
class Score:
    heard: int  # calls that two nodes, or four scattered microphones, heard 6 dB above the noise
    placed: int  # rows that match a true call, whether or not it counts as heard
    recall: float  # the share of the heard calls that were placed
    false: int  # rows that match no call: spurious, duplicate, or too far off
    median_mm: float  # distance from where the caller was at the row's own time
    p95_mm: float
    inside_95_ellipsoid: float
    ellipsoid_fit: float  # typical error over stated error; ideally 1
    velocity_median_m_s: float
    level_median_db: float
    on_own_track: float  # the share of placed calls on the one track that best follows their animal
    listed: float  # the share of the heard calls that were placed, or that an unplaced row matches
    phantoms: int  # unplaced rows that match no call, or a call that is already listed
    duration_p90: float  # the relative error of the duration that nine placed calls in ten stay under


@dataclass(frozen=True)
class BearingScore:
    heard: int  # arrivals 10 dB above the noise
    recall: float
    false: int
    mean_deg: float
    p95_deg: float


def matches(calls: Sequence[Call], truth: Truth, within_m: float = 0.1) -> dict[int, Call]:
    """Maps each index into `truth.calls` to its matching row, if any. Of several rows, the nearest in time wins."""
    times_s = np.array([true.time_s for true in truth.calls])
    reach_s = SLACK_S + max((true.duration_s for true in truth.calls), default=0.0) / 2
    candidates = []
    for row, call in enumerate(calls):
        for index in range(*np.searchsorted(times_s, [call.time_s - reach_s, call.time_s + reach_s])):
            true = truth.calls[index]
            late_s = abs(call.time_s - true.time_s)
            off_m = np.linalg.norm(call.position_m - truth.position_m(true.animal, call.time_s))
            if off_m <= within_m and late_s <= SLACK_S + true.duration_s / 2 + off_m / 300:
                candidates.append((late_s, row, index))
    return {index: calls[row] for index, row in _one_to_one(candidates).items()}


def score(calls: Sequence[Call], truth: Truth, within_m: float = 0.1, *, unplaced: Sequence[Unplaced] = ()) -> Score:
    found = matches(calls, truth, within_m)
    only_listed = _unplaced_matches(unplaced, truth, found.keys())
    needed = 2 if truth.array.nodes[0].has_face else 4
    heard = {index for index, true in enumerate(truth.calls) if (true.snr_db >= HEARD_DB).sum() >= needed}
    errors_mm, squared, velocities, levels, durations = [], [], [], [], []
    tracks: Counter[tuple[int, int]] = Counter()
    for index, call in found.items():
        true = truth.calls[index]
        error_m = call.position_m - truth.position_m(true.animal, call.time_s)
        errors_mm.append(1e3 * float(np.linalg.norm(error_m)))
        squared.append(float(error_m @ np.linalg.solve(call.covariance_m2, error_m)))
        if call.velocity_m_s is not None:
            velocities.append(float(np.linalg.norm(call.velocity_m_s - true.velocity_m_s)))
        if call.source_level_db is not None:
            levels.append(abs(call.source_level_db - true.source_level_db))
        if call.duration_s is not None:
            durations.append(abs(call.duration_s / true.duration_s - 1))
        if call.track is not None:
            tracks[true.animal, call.track] += 1
    own_tracks = _one_to_one([(-count, track, animal) for (animal, track), count in tracks.items()])
    return Score(
        heard=len(heard),
        placed=len(found),
        recall=_share(len(heard & found.keys()), len(heard)),
        false=len(calls) - len(found),
        median_mm=_percentile(errors_mm, 50),
        p95_mm=_percentile(errors_mm, 95),
        inside_95_ellipsoid=_share(sum(value <= CHI_SQUARED_95 for value in squared), len(squared)),
        ellipsoid_fit=math.sqrt(_percentile(squared, 50) / CHI_SQUARED_MEDIAN),
        velocity_median_m_s=_percentile(velocities, 50),
        level_median_db=_percentile(levels, 50),
        on_own_track=_share(sum(tracks[pair] for pair in own_tracks.items()), len(found)),
        listed=_share(len(heard & (found.keys() | only_listed)), len(heard)),
        phantoms=len(unplaced) - len(only_listed),
        duration_p90=_percentile(durations, 90),
    )


def score_bearings(bearings: Sequence[Bearing], truth: Truth, within_deg: float = 5.0) -> BearingScore:
    heard = recalled = 0
    errors_deg: list[float] = []
    for column, node in enumerate(truth.array.nodes):
        arrivals_s = np.array([true.arrival_s[column] for true in truth.calls])
        reaches_s = np.array([SLACK_S + true.duration_s / 2 for true in truth.calls])
        candidates, off_deg = [], {}
        for row, bearing in enumerate(bearing for bearing in bearings if bearing.node == node.name):
            for index in np.flatnonzero(np.abs(arrivals_s - bearing.time_s) <= reaches_s).tolist():
                true, late_s = truth.calls[index], bearing.time_s - arrivals_s[index]
                towards = true.position_m + late_s * true.velocity_m_s - node.world_microphones_m.mean(axis=0)
                across = np.linalg.norm(np.cross(towards, bearing.direction))
                off_deg[index, row] = math.degrees(math.atan2(across, towards @ bearing.direction))
                if off_deg[index, row] <= within_deg:
                    candidates.append((abs(late_s), row, index))
        found = _one_to_one(candidates)
        loud = {index for index, true in enumerate(truth.calls) if true.snr_db[column] >= BEARING_HEARD_DB}
        heard, recalled = heard + len(loud), recalled + len(loud & found.keys())
        errors_deg += [off_deg[pair] for pair in found.items()]
    return BearingScore(
        heard=heard,
        recall=_share(recalled, heard),
        false=len(bearings) - len(errors_deg),
        mean_deg=_share(sum(errors_deg), len(errors_deg)),
        p95_deg=_percentile(errors_deg, 95),
    )


def _unplaced_matches(unplaced: Sequence[Unplaced], truth: Truth, placed: Container[int]) -> set[int]:
    """The indices into `truth.calls` that are not placed, and whose arrival at a row's node matches that row's time."""
    owners = np.array(
        [node.name for node in truth.array.nodes for _ in range(1 if node.has_face else len(node.channels))]
    )
    arrivals_s = np.reshape([true.arrival_s for true in truth.calls], (-1, len(owners)))
    reaches_s = np.array([SLACK_S + true.duration_s / 2 for true in truth.calls])
    candidates = []
    for row, sound in enumerate(unplaced):
        in_file_s = truth.clocks.clock(sound.node).frame(sound.time_s) / truth.clocks.crystals[sound.node].rate_hz
        late_s = np.abs(arrivals_s[:, owners == sound.node] - in_file_s).min(axis=1)
        near = np.flatnonzero(late_s <= reaches_s).tolist()
        candidates += [(late_s[index], row, index) for index in near if index not in placed]
    return set(_one_to_one(candidates))


def _one_to_one(candidates: Sequence[tuple[float, int, int]]) -> dict[int, int]:
    """Greedy assignment from (cost, value, key) candidates: the cheapest first, using no value or key twice."""
    chosen: dict[int, int] = {}
    taken = set()
    for _, value, key in sorted(candidates):
        if key not in chosen and value not in taken:
            chosen[key] = value
            taken.add(value)
    return chosen


def _share(part: float, whole: int) -> float:
    return part / whole if whole else math.nan


def _percentile(values: list[float], percent: float) -> float:
    return float(np.percentile(values, percent)) if values else math.nan
