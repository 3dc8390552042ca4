"""The published BGG simulation: three sources between an array above them and one beside them."""

from dataclasses import dataclass

import numpy as np

SPEED_M_S = 343.0
VOLUME = ((-0.5, -0.5, 0.0), (0.5, 0.5, 0.5))
SOURCES_M = np.array([[0.2, 0.23, 0.3], [0.03, 0.0, 0.2], [-0.2, -0.1, 0.22]])
FREQUENCIES_HZ = range(400, 3001, 100)


def wheel(arms: int, rings: int) -> np.ndarray:
    """(arms * rings, 2) on curved arms, 1 m across."""
    ring, arm = np.divmod(np.arange(arms * rings), arms)
    spots = 0.5 * ((ring + 1) / rings) ** 0.6 * np.exp(1j * (2 * np.pi * arm / arms + 0.37 * ring))
    return np.column_stack([spots.real, spots.imag])


# The paper gives the planes and the counts, 89 and 32, but no layout.
TOP_M = np.array([(x, y, 0.5) for x, y in [(0.0, 0.0), *wheel(11, 8)]])
MICROPHONES_M = np.vstack([TOP_M, [(x, 1.0, z + 0.25) for x, z in wheel(8, 4)]])


def complex_normal(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)) / np.sqrt(2)


def pressure_of(positions_m, strengths, frequency_hz, snr_db, rng, microphones_m=MICROPHONES_M) -> np.ndarray:
    """(M,) for strengths (N,), and (M, snapshots) for strengths (N, snapshots)."""
    ranges_m = np.linalg.norm(microphones_m[:, None] - positions_m, axis=2)
    sound = np.exp(-2j * np.pi * frequency_hz * ranges_m / SPEED_M_S) / (4 * np.pi * ranges_m) @ strengths
    noise_rms = np.linalg.norm(sound) / np.sqrt(sound.size * 10 ** (snr_db / 10))
    return sound + noise_rms * complex_normal(rng, *sound.shape)


def scattered(count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, 3) places at least 20 cm apart."""
    places: list[np.ndarray] = []
    while len(places) < count:
        place = rng.uniform((-0.4, -0.4, 0.1), (0.4, 0.4, 0.35))
        if all(np.linalg.norm(place - other) > 0.2 for other in places):
            places.append(place)
    return np.array(places)


@dataclass(frozen=True)
class Errors:
    """Of the found source nearest to each true one."""

    distances_m: np.ndarray
    levels_db: np.ndarray
    nearest: np.ndarray

    @staticmethod
    def of(positions_m, strengths, true_positions_m, true_strengths=1.0) -> "Errors":
        apart_m = np.linalg.norm(true_positions_m[:, None] - positions_m, axis=2)
        nearest = apart_m.argmin(axis=1)
        return Errors(apart_m.min(axis=1), np.abs(20 * np.log10(np.abs(strengths[nearest] / true_strengths))), nearest)
