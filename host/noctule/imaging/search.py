"""The BGG search (the paper's algorithm 1), with our default settings and the published ones."""

import math
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from noctule.cage.array import Volume
from noctule.errors import InputError
from noctule.imaging.counting import is_significant, resolution_cells
from noctule.imaging.model import ArrayMeasurement, Fitness, Sources, sources_at
from noctule.imaging.refinement import position_covariances, refined
from noctule.imaging.swarm import swarm_minimum
from noctule.types import Booleans, Progress, no_progress

MOST_CELLS = 300_000  # about a second for each source and frequency, with 100 microphones
LEAST_SCAN_POINTS = 300
# Sources not yet found count as noise, and with few microphones they can make the first one insignificant. So the
# search goes on past an insignificant source if that source lowers the noise by this share.
PROMISING_SHARE = 0.1
NEIGHBOUR_WAVELENGTHS = 1.5  # sources further apart cannot hide one between them
SPREAD = 1.5**0.5  # a pair is spread by this factor when a third goes between them, which keeps the second moment
OUTSIDE_SHARE = 0.5  # of each side of the volume: how far beyond its walls a source is followed
MOST_TRIALS = 2  # only the likeliest changes are refined, when a source is removed or inserted between two


@dataclass(frozen=True)
class SearchSettings:
    particles: int  # in each swarm; multiplied by `max_sources` if `particles_per_source`
    particles_per_source: bool
    iterations: int  # of a swarm, at most
    scan_points_per_cell: int  # the swarm starts from the best points of a scan this dense, or at random if it is 0
    refine: bool  # move all sources together after each swarm
    rounds: int  # at most
    tolerance: float  # relative change of the source variances over a round, below which the search ends


PRESETS = {
    # The scan finds the high lobes and the refinement finds a lobe's peak, so a small swarm is enough to choose one.
    "default": SearchSettings(
        particles=40, particles_per_source=False, iterations=8, scan_points_per_cell=3, refine=True,
        rounds=4, tolerance=1e-2,
    ),
    # The paper gives neither rounds nor tolerance. With these values its slowest case, 400 Hz, nearly converges.
    "paper": SearchSettings(
        particles=128, particles_per_source=True, iterations=200, scan_points_per_cell=0, refine=False,
        rounds=80, tolerance=1e-3,
    ),
}  # fmt: skip


def find_sources(
    measurement: ArrayMeasurement,
    max_sources: int,
    settings: SearchSettings,
    seed: int,
    progress: Progress = no_progress,
) -> Sources:
    search = _Search(measurement, max_sources, settings, np.random.default_rng(seed))
    sources = sources_at(measurement, np.empty((0, 3)))
    steady = True
    for done in range(settings.rounds):
        progress(done / settings.rounds)
        before = sources
        for index in range(len(sources)):
            sources = search.moved(sources, index)
        # Sources that have not converged yet leave a residual that would pass for another source.
        may_grow = steady or settings.refine
        if may_grow:
            sources = search.grown(sources, max_sources if settings.refine else min(len(sources) + 1, max_sources))
        sources = search.pruned(sources)
        change = np.linalg.norm(sources.variances - before.variances) if len(before) == len(sources) else np.inf
        steady = bool(change <= settings.tolerance * np.linalg.norm(before.variances))  # equation 31
        if steady and may_grow:
            break
    return search.freed_from_walls(sources) if settings.refine else sources


def are_inside(sources: Sources, volume: Volume) -> Booleans:
    """(N,) whether each source is inside the volume, or less than three standard errors outside it."""
    sd_m = np.sqrt(np.einsum("nii->ni", position_covariances(sources)))
    beyond_m = np.maximum(volume.min_m - sources.positions, sources.positions - volume.max_m)
    return np.asarray((beyond_m <= 3 * sd_m).all(axis=1))


class _Search:
    def __init__(
        self, measurement: ArrayMeasurement, max_sources: int, settings: SearchSettings, rng: np.random.Generator
    ) -> None:
        self.volume, self.settings, self.rng = measurement.volume, settings, rng
        self.particles = settings.particles * (max_sources if settings.particles_per_source else 1)
        self.cells = resolution_cells(measurement, rng)
        if self.cells > MOST_CELLS:
            cause = f"these microphones tell {self.cells:,.0f} places in it apart, and the limit is {MOST_CELLS:,}"
            raise InputError("volume", cause, "Choose a smaller volume or a lower frequency, and check the units")

    def moved(self, sources: Sources, index: int) -> Sources:
        """Move one source to the best position that a swarm finds. An `index` of N adds a new source."""
        fitness = Fitness(sources, index)
        count = max(self.particles, LEAST_SCAN_POINTS, round(self.settings.scan_points_per_cell * self.cells))
        starts = self.rng.uniform(self.volume.min_m, self.volume.max_m, (count, 3))
        if self.settings.scan_points_per_cell:
            starts = starts[np.argsort(fitness(starts))]
        starts = np.vstack([sources.positions[index : index + 1], starts])[: self.particles]
        best = swarm_minimum(fitness, starts, self.volume, self.settings.iterations, self.rng)
        if index < len(sources) and np.array_equal(best, sources.positions[index]):
            return sources
        return self.refitted(sources.placed(index, best))

    def grown(self, sources: Sources, most: int) -> Sources:
        """Add sources for as long as they are significant."""
        trial = sources
        while len(trial) < most:
            fewer, trial = trial, self.moved(trial, len(trial))
            if self.settings.refine:
                trial = min([trial, *_between_neighbours(fewer)], key=_log_noise)
            if is_significant(fewer, trial, len(fewer), self.cells):
                sources = trial
            elif _log_noise(trial) - _log_noise(fewer) > np.log(1 - PROMISING_SHARE):
                break
        return sources

    def freed_from_walls(self, sources: Sources) -> Sources:
        """Let sources on a wall leave the volume. Otherwise several false sources imitate a real one just outside."""
        if not sources.measurement.on_wall(sources.positions).any():
            return sources
        margin_m = OUTSIDE_SHARE * (self.volume.max_m - self.volume.min_m)
        wider = replace(sources.measurement, volume=Volume(self.volume.min_m - margin_m, self.volume.max_m + margin_m))
        free = self.pruned(refined(replace(sources, measurement=wider)))
        return sources if are_inside(free, self.volume).all() and len(free) == len(sources) else free

    def refitted(self, sources: Sources) -> Sources:
        return refined(sources) if self.settings.refine else sources.reweighted

    def pruned(self, sources: Sources) -> Sources:
        """Remove the sources that are no longer significant now that others have been found."""
        while len(sources):
            rests = [sources.without(index).reweighted for index in range(len(sources))]
            likeliest = np.argsort(list(map(_log_noise, rests)))[:MOST_TRIALS]
            tried = {int(index): self.refitted(rests[index]) for index in likeliest}
            index, fewer = min(tried.items(), key=lambda item: _log_noise(item[1]))
            if is_significant(fewer, sources, index, self.cells):
                break
            sources = fewer
        return sources


def _between_neighbours(sources: Sources) -> list[Sources]:
    """Try a source between each of the closest pairs, because two can imitate three and leave no residual peak."""
    positions, wavelength_m = sources.positions, 2 * np.pi / sources.measurement.wavenumbers.max()
    pairs = sorted((math.dist(*positions[[*pair]]), pair) for pair in combinations(range(len(sources)), 2))
    volume, trials = sources.measurement.volume, []
    for apart_m, pair in pairs[:MOST_TRIALS]:
        if apart_m < NEIGHBOUR_WAVELENGTHS * wavelength_m:
            middle, start = positions[[*pair]].mean(axis=0), positions.copy()
            start[[*pair]] = middle + SPREAD * (positions[[*pair]] - middle)
            start = np.clip(np.vstack([start, middle]), volume.min_m, volume.max_m)
            trials.append(refined(sources_at(sources.measurement, start)))
    return trials


def _log_noise(sources: Sources) -> float:
    return float(np.log(sources.noise).mean())
