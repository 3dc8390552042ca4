"""How hard the imaging searches: our defaults, and the published settings."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    particles: int  # in each swarm; with `particles_per_source`, for each of `max_sources`
    particles_per_source: bool
    iterations: int  # of a swarm, at most
    scan_points_per_cell: int  # the swarm starts from the best of a scan this dense; 0 starts it at random
    refine: bool  # move all sources together after each swarm
    rounds: int  # at most
    tolerance: float  # relative change of the source variances over a round, below which the search ends


PRESETS = {
    # The scan finds the right lobe and the refinement its top, so the swarm has only to choose between lobes.
    "default": Settings(
        particles=40, particles_per_source=False, iterations=8, scan_points_per_cell=3, refine=True,
        rounds=4, tolerance=1e-2,
    ),
    # The paper gives neither rounds nor tolerance. These let its slowest case, 400 Hz, crawl most of the way.
    "paper": Settings(
        particles=128, particles_per_source=True, iterations=200, scan_points_per_cell=0, refine=False,
        rounds=80, tolerance=1e-3,
    ),
}  # fmt: skip
