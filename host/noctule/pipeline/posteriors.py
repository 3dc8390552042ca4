"""One call's posteriors on a grid: over positions, and over the directions from one node."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from noctule.alignment import FittedClocks, fit_clocks
from noctule.association.fixes import Fix
from noctule.association.sounds import Sound
from noctule.cage.air import speed_of_sound
from noctule.cage.array import Array, Volume
from noctule.cage.clusters import clusters_of, volume_of
from noctule.detection.method import Method
from noctule.direction import grid
from noctule.direction.arrival import beams_of, reach_s, spectra_at
from noctule.errors import InputError
from noctule.pipeline.offline import Job, locate_span
from noctule.pipeline.single_node import run_alone
from noctule.position.solve import Solution, posterior_on
from noctule.recording import Recording, array_for, open_recording
from noctule.results.findings import Call, Unplaced
from noctule.tracking.tracker import UntrackedCall
from noctule.types import Floats

NEAR_S = 0.05  # a call counts as the one asked for within this time
REACH_SD = 4.0
FINENESS = 3.0  # times the grid that is searched, so that a lobe has a shape


@dataclass(frozen=True, eq=False)
class PositionPosterior:
    call: Call  # as that call alone places it, without its track's velocity
    axes_m: tuple[Floats, Floats, Floats]
    probability: Floats  # (x, y, z), which sums to one


@dataclass(frozen=True, eq=False)
class DirectionPosterior:
    time_s: float  # in the node's own file
    directions: Floats  # (N, 3) unit vectors that share the node's front hemisphere equally
    probability: Floats  # (N,), which sums to one


def position_posterior(
    recording: Path | str | Recording,
    array: Array | Path | str | None,
    time_s: float,
    *,
    clocks: FittedClocks | None = None,
    points: int = 25,
    within: Volume | None = None,
) -> PositionPosterior:
    """For the call emitted nearest to `time_s`, with `points` along each axis of a box: by default its own spread."""
    opened, array = _opened(recording, array)
    job = Job(opened, array, clocks or fit_clocks(opened, array), Method())
    found: list[tuple[Call, Solution]] = []

    def keep(untracked: UntrackedCall, fix: Fix) -> None:
        found.append((untracked.call, fix.solution))

    locate_span(job, (time_s - NEAR_S, time_s + NEAR_S), keep)
    if not found:
        raise InputError(opened.path, f"no call is placed near {time_s:.3f} s", "Give a time from the table of calls")
    call, solution = min(found, key=lambda each: abs(each[0].time_s - time_s))
    reach_m = REACH_SD * np.sqrt(call.covariance_m2.diagonal())
    box = within or Volume(call.position_m - reach_m, call.position_m + reach_m)
    x_m, y_m, z_m = np.linspace(box.min_m, box.max_m, points).T
    points_m = np.stack(np.meshgrid(x_m, y_m, z_m, indexing="ij"), axis=-1)
    probability = posterior_on(solution, points_m.reshape(-1, 3)).reshape(points_m.shape[:3])
    return PositionPosterior(call, (x_m, y_m, z_m), probability)


def direction_posterior(
    recording: Path | str | Recording, array: Array | Path | str | None, node: str, time_s: float
) -> DirectionPosterior:
    """For the call that reached a node nearest to `time_s` of its own file, as `bearings` gives it."""
    opened, array = _opened(recording, array)
    board = next((each for each in clusters_of(array) if each.name == node and each.gives_direction), None)
    if board is None:
        raise InputError(node, "the array has no board of that name", "Give a name from the table of bearings")
    found, speed_m_s = [], speed_of_sound(array.air)

    def keep(call: Unplaced, sound: Sound) -> None:
        source, template, peak = sound.source, sound.template, sound.peak
        assert template is not None
        reach = reach_s(source.cluster, template, speed_m_s)
        excerpt = source.excerpt(peak.time_s - reach, peak.time_s + reach)
        if excerpt is not None and sound.seed is not None and abs(call.time_s - time_s) < NEAR_S:
            frequency_hz, spectra = spectra_at(excerpt, source.cluster, template, peak)
            front = grid.front_of(source.cluster, volume_of(array))
            beams = beams_of(source.cluster, front, frequency_hz, spectra, template, peak, speed_m_s, FINENESS)
            found.append(DirectionPosterior(call.time_s, beams.directions.T, grid.posterior(beams)))

    alone = replace(array, nodes=(board.node.with_only(board.members),))
    for stream in (each for each in opened.streams if each.node == board.node.name):
        run_alone(opened, stream, alone, None, keep, span_s=(time_s - 10 * NEAR_S, time_s + 4 * NEAR_S))
    if not found:
        raise InputError(opened.path, f"{node} hears no call near {time_s:.3f} s", "Give a time from its bearings")
    return min(found, key=lambda each: abs(each.time_s - time_s))


def _opened(recording: Path | str | Recording, array: Array | Path | str | None) -> tuple[Recording, Array]:
    if isinstance(recording, Recording):
        return recording, array_for(recording.path, array)
    array = array_for(recording, array)
    return open_recording(recording, array), array
