"""The BGG search (the paper's algorithm 1), for any settings."""

import numpy as np

from noctule.errors import InputError
from noctule.imaging.counting import is_needed, resolution_cells
from noctule.imaging.model import Fitness, Measurement, Sources, sources_at
from noctule.imaging.refinement import refined
from noctule.imaging.settings import Settings
from noctule.imaging.swarm import swarm_minimum
from noctule.types import Progress, no_progress

MOST_CELLS = 300_000  # about a second for each source and frequency, with 100 microphones
LEAST_SCAN_POINTS = 300
# Sources yet to be found count as noise, and with few microphones can hide the first. So the search looks beyond a
# source that is not needed by itself, if it explains this much.
PROMISING_SHARE = 0.1
RIVALS = 2  # of the sources that are missed least, how many are left out on trial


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
    return sources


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
            if is_needed(fewer, trial, len(fewer), self.cells):
                sources = trial
            elif _log_noise(trial) - _log_noise(fewer) > np.log(1 - PROMISING_SHARE):
                break
        return sources

    def settled(self, sources: Sources) -> Sources:
        return refined(sources) if self.settings.refine else sources.reweighed()

    def pruned(self, sources: Sources) -> Sources:
        """Without the sources that later ones have made needless."""
        while len(sources):
            rivals = [sources.without(index).reweighed() for index in range(len(sources))]
            tried = {int(at): self.settled(rivals[at]) for at in np.argsort(list(map(_log_noise, rivals)))[:RIVALS]}
            index, fewer = min(tried.items(), key=lambda item: _log_noise(item[1]))
            if is_needed(fewer, sources, index, self.cells):
                break
            sources = fewer
        return sources


def _log_noise(sources: Sources) -> float:
    return float(np.log(sources.noise).mean())
