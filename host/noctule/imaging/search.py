"""The BGG search (the paper's algorithm 1), for any settings."""

import math
from dataclasses import replace
from itertools import combinations

import numpy as np

from noctule.cage.array import Volume
from noctule.errors import InputError
from noctule.imaging.counting import is_needed, resolution_cells
from noctule.imaging.model import Fitness, Measurement, Sources, sources_at
from noctule.imaging.refinement import position_covariances, refined
from noctule.imaging.settings import Settings
from noctule.imaging.swarm import swarm_minimum
from noctule.types import Booleans, Progress, no_progress

MOST_CELLS = 300_000  # about a second for each source and frequency, with 100 microphones
LEAST_SCAN_POINTS = 300
# Sources yet to be found count as noise, and with few microphones can hide the first. So the search looks beyond a
# source that is not needed by itself, if it explains this much.
PROMISING_SHARE = 0.1
NEIGHBOUR_WAVELENGTHS = 1.5  # sources further apart cannot hide one between them
SPREAD = 1.5**0.5  # three in a row have the second moment of two that are closer by this factor
OUTSIDE_SHARE = 0.5  # of each side of the volume: how far beyond its walls a source is followed
RIVALS = 2  # how many of the likeliest changes are tried, when a source is left out or put between two


def find_sources(
    measurement: Measurement, max_sources: int, settings: Settings, seed: int, progress: Progress = no_progress
) -> Sources:
    search = _Search(measurement, max_sources, settings, np.random.default_rng(seed))
    sources = sources_at(measurement, np.empty((0, 3)))
    steady = True
    for done in range(settings.rounds):
        progress(done / settings.rounds)
        before = sources
        for index in range(len(sources)):
            sources = search.moved(sources, index)
        # Sources that are still on their way leave a residual that would pass for another source.
        may_grow = steady or settings.refine
        if may_grow:
            sources = search.grown(sources, max_sources if settings.refine else min(len(sources) + 1, max_sources))
        sources = search.pruned(sources)
        change = np.linalg.norm(sources.variances - before.variances) if len(before) == len(sources) else np.inf
        steady = bool(change <= settings.tolerance * np.linalg.norm(before.variances))  # equation 31
        if steady and may_grow:
            break
    return search.released(sources) if settings.refine else sources


def are_inside(sources: Sources, volume: Volume) -> Booleans:
    """(N,), as far as their errors tell."""
    sd_m = np.sqrt(np.einsum("nii->ni", position_covariances(sources)))
    beyond_m = np.maximum(volume.min_m - sources.positions, sources.positions - volume.max_m)
    return np.asarray((beyond_m <= 3 * sd_m).all(axis=1))


class _Search:
    def __init__(
        self, measurement: Measurement, max_sources: int, settings: Settings, rng: np.random.Generator
    ) -> None:
        self.volume, self.settings, self.rng = measurement.volume, settings, rng
        self.particles = settings.particles * (max_sources if settings.particles_per_source else 1)
        self.cells = resolution_cells(measurement, rng)
        if self.cells > MOST_CELLS:
            cause = f"these microphones tell {self.cells:,.0f} places in it apart, and the limit is {MOST_CELLS:,}"
            raise InputError("volume", cause, "Choose a smaller volume or a lower frequency, and check the units")

    def moved(self, sources: Sources, index: int) -> Sources:
        """After one swarm has looked for that source, which may be a new one."""
        fitness = Fitness(sources, index)
        count = max(self.particles, LEAST_SCAN_POINTS, round(self.settings.scan_points_per_cell * self.cells))
        starts = self.rng.uniform(self.volume.min_m, self.volume.max_m, (count, 3))
        if self.settings.scan_points_per_cell:
            starts = starts[np.argsort(fitness(starts))]
        starts = np.vstack([sources.positions[index : index + 1], starts])[: self.particles]
        best = swarm_minimum(fitness, starts, self.volume, self.settings.iterations, self.rng)
        if index < len(sources) and np.array_equal(best, sources.positions[index]):
            return sources
        return self.settled(sources.placed(index, best))

    def grown(self, sources: Sources, most: int) -> Sources:
        """With the further sources that the data need."""
        trial = sources
        while len(trial) < most:
            fewer, trial = trial, self.moved(trial, len(trial))
            if self.settings.refine:
                trial = min([trial, *_between_neighbours(fewer)], key=_log_noise)
            if is_needed(fewer, trial, len(fewer), self.cells):
                sources = trial
            elif _log_noise(trial) - _log_noise(fewer) > np.log(1 - PROMISING_SHARE):
                break
        return sources

    def released(self, sources: Sources) -> Sources:
        """Sound from just outside the volume takes several false sources to imitate, so let it go where it is."""
        if not sources.measurement.on_wall(sources.positions).any():
            return sources
        margin_m = OUTSIDE_SHARE * (self.volume.max_m - self.volume.min_m)
        wider = replace(sources.measurement, volume=Volume(self.volume.min_m - margin_m, self.volume.max_m + margin_m))
        free = self.pruned(refined(replace(sources, measurement=wider)))
        return sources if are_inside(free, self.volume).all() and len(free) == len(sources) else free

    def settled(self, sources: Sources) -> Sources:
        return refined(sources) if self.settings.refine else sources.reweighted

    def pruned(self, sources: Sources) -> Sources:
        """Without the sources that later ones have made needless."""
        while len(sources):
            rivals = [sources.without(index).reweighted for index in range(len(sources))]
            tried = {int(at): self.settled(rivals[at]) for at in np.argsort(list(map(_log_noise, rivals)))[:RIVALS]}
            index, fewer = min(tried.items(), key=lambda item: _log_noise(item[1]))
            if is_needed(fewer, sources, index, self.cells):
                break
            sources = fewer
        return sources


def _between_neighbours(sources: Sources) -> list[Sources]:
    """With one more source amid each of the closest pairs: two can imitate three, and leave no peak in the residual."""
    positions, wavelength_m = sources.positions, 2 * np.pi / sources.measurement.wavenumbers.max()
    pairs = sorted((math.dist(*positions[[*pair]]), pair) for pair in combinations(range(len(sources)), 2))
    volume, trials = sources.measurement.volume, []
    for apart_m, pair in pairs[:RIVALS]:
        if apart_m < NEIGHBOUR_WAVELENGTHS * wavelength_m:
            middle, start = positions[[*pair]].mean(axis=0), positions.copy()
            start[[*pair]] = middle + SPREAD * (positions[[*pair]] - middle)
            start = np.clip(np.vstack([start, middle]), volume.min_m, volume.max_m)
            trials.append(refined(sources_at(sources.measurement, start)))
    return trials


def _log_noise(sources: Sources) -> float:
    return float(np.log(sources.noise).mean())
