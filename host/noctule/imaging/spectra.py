"""Imaging complex pressures: `bgg`, and the checks on what it is given."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from noctule.cage.array import Volume
from noctule.errors import InputError
from noctule.imaging.counting import faulty_microphones
from noctule.imaging.model import ArrayMeasurement, adjoint, energy, sources_at
from noctule.imaging.refinement import position_covariances, refined
from noctule.imaging.search import PRESETS, are_inside, find_sources
from noctule.types import Complexes, Floats, Progress, no_progress

LEVEL_DISTANCE_M, REFERENCE_PA = 0.1, 20e-6
MOST_SOURCES, MOST_MICROPHONES = 32, 2048
LEAST_MICROPHONES = 4  # a source has five real unknowns, and something must be left to measure the noise by
FLATNESS = 1e-3  # an array is planar if its thickness is less than this share of its width
LEAST_SOUGHT = 5  # sources fitted even if fewer are wanted, because those left out would bias or hide the others
SEARCHED_FREQUENCIES = 12  # more would slow the search and hardly improve it; the levels use all frequencies

thread_pools = cache(ThreadpoolController)  # cached because finding the libraries takes milliseconds


@dataclass(frozen=True, eq=False)
class Image:
    """The N sources that were found, strongest first."""

    positions: Floats  # (N, 3) in metres
    strengths: Complexes  # (N,) q in p = q exp(-ikr) / (4 pi r); its rms where there is more than one snapshot
    covariances: Floats  # (N, 3, 3) of the positions, in square metres
    noise_variance: float  # at one microphone, of all that the sources do not explain

    @property
    def levels_db(self) -> Floats:
        """(N,) dB SPL at 10 cm, if the pressure was in rms pascals."""
        return np.asarray(20 * np.log10(np.abs(self.strengths) / (4 * np.pi * LEVEL_DISTANCE_M * REFERENCE_PA)))


def bgg(
    pressure: ArrayLike,
    microphones: ArrayLike,
    frequency_hz: ArrayLike,
    volume: ArrayLike | Volume,
    speed_of_sound: float = 343.0,
    max_sources: int = 5,
    *,
    preset: str = "default",
    seed: int = 0,
    progress: Progress = no_progress,
) -> Image:
    """Find up to `max_sources` point sources between the two corners of `volume`. A seed repeats its result exactly.

    `pressure` is complex, (M,) or (M, snapshots), at `microphones` (M, 3) in metres. For a band, `frequency_hz` is
    (F,) and `pressure` is (F, M) or (F, M, snapshots); the strengths are then the root of the summed powers.
    `preset` is "default", or "paper" for the published settings.
    """
    frequencies, places = np.asarray(frequency_hz, float), np.asarray(microphones, float)
    spectra = np.asarray(pressure, complex)
    _check_pressure(spectra, places, frequencies, speed_of_sound)
    spectra = spectra.reshape(frequencies.size, len(places), -1)
    wavenumbers = 2 * np.pi * frequencies.ravel() / speed_of_sound
    with thread_pools().limit(limits=1):  # on matrices this small, more BLAS threads only multiply the CPU time
        measurement = ArrayMeasurement(fewer_columns(spectra), spectra.shape[2], places, wavenumbers, _box(volume))
        return image_of(measurement, max_sources, preset, seed, progress)


def fewer_columns(spectra: Complexes) -> Complexes:
    """Reduce the snapshots to at most M columns with the same cross-spectral matrix, which is all the model uses."""
    if spectra.shape[2] <= spectra.shape[1]:
        return spectra
    return adjoint(np.asarray(np.linalg.qr(adjoint(spectra), mode="r")))


def image_of(
    whole: ArrayMeasurement,
    max_sources: int,
    preset: str,
    seed: int,
    progress: Progress,
    speed_relative_sd: float = 0.0,
) -> Image:
    """Search at the strongest frequency in each part of the band, then fit the strengths at all frequencies."""
    places, wavenumbers, box = whole.microphones_m, whole.wavenumbers, whole.volume
    _check_search(len(places), max_sources, preset)
    scale = np.abs(whole.pressure).max() or 1.0
    spectra = whole.pressure / scale
    powers = energy(spectra).sum(axis=1)
    parts = np.array_split(np.argsort(wavenumbers), min(SEARCHED_FREQUENCIES, len(powers)))
    chosen = [part[powers[part].argmax()] for part in parts]
    searched = replace(whole, pressure=spectra[chosen], wavenumbers=wavenumbers[chosen])
    # A snapshot holds 2 M real numbers, and each source has five unknowns.
    most = min(max(max_sources, LEAST_SOUGHT), (2 * len(places) - 2) // 5)
    sources = find_sources(searched, most, PRESETS[preset], seed, progress)
    if len(faulty := faulty_microphones(sources)):
        spectra, places = np.delete(spectra, faulty, axis=1), np.delete(places, faulty, axis=0)
        searched = replace(searched, pressure=spectra[chosen], microphones_m=places)
        sources = find_sources(searched, most, PRESETS[preset], seed, progress)
    covariances, reported = position_covariances(sources), are_inside(sources, box)
    if speed_relative_sd:
        warmer = replace(sources.measurement, wavenumbers=searched.wavenumbers / (1 + speed_relative_sd))
        shifts = refined(replace(sources, measurement=warmer)).positions - sources.positions
        covariances = covariances + shifts[:, :, None] * shifts[:, None]
    _check_one_side(places, box, sources.positions[reported], covariances[reported])
    if len(chosen) < len(powers):
        sources = sources_at(replace(whole, pressure=spectra, microphones_m=places), sources.positions)

    single = whole.snapshots == len(wavenumbers) == 1
    strengths = sources.strengths[0, :, 0] if single else np.sqrt(sources.mean_squares.sum(axis=0))
    order = np.argsort(-np.abs(strengths))
    order = order[reported[order]][:max_sources]
    noise = float(sources.noise.sum() * scale**2)
    return Image(sources.positions[order], scale * strengths[order], covariances[order], noise)


def _box(volume: ArrayLike | Volume) -> Volume:
    corners = np.asarray([volume.min_m, volume.max_m] if isinstance(volume, Volume) else volume, float)
    if corners.shape != (2, 3) or not np.isfinite(corners).all() or (corners[0] == corners[1]).all():
        raise InputError("volume", "it is not two different corners", "Give ((x0, y0, z0), (x1, y1, z1)) in metres")
    return Volume(corners.min(axis=0), corners.max(axis=0))


def _check_one_side(places: Floats, box: Volume, positions: Floats, covariances: Floats) -> None:
    """A flat array hears a source and its mirror image alike, so the volume must hold only one of them."""
    centre = places.mean(axis=0)
    _, extents, axes = np.linalg.svd(places - centre, full_matrices=False)
    heights = (positions - centre) @ axes[2]
    distinct = np.abs(heights) > 2 * np.sqrt(axes[2] @ covariances @ axes[2])
    mirrored = box.distance_outside_m(positions - 2 * np.outer(heights, axes[2])) == 0
    if extents[2] < FLATNESS * extents[0] and (distinct & mirrored).any():
        cause = "the microphones lie in one plane, and a source fits as well on either side of it"
        raise InputError("volume", cause, "Give a volume on one side of the microphones")


def _check_pressure(spectra: Complexes, places: Floats, frequencies: Floats, speed_of_sound: float) -> None:
    if places.ndim != 2 or places.shape[1] != 3:
        raise InputError("microphones", f"their shape is {places.shape}", "Give a row of x, y and z for each")
    leading = (*frequencies.shape, len(places))
    if frequencies.ndim > 1 or leading not in (spectra.shape, spectra.shape[:-1]) or not spectra.size:
        remedy = f"Give the shape {leading}, with snapshots along one more axis if there are several"
        raise InputError("pressure", f"its shape is {spectra.shape}", remedy)
    for name, values in (("pressure", spectra), ("microphones", places)):
        if not np.isfinite(values).all():
            raise InputError(name, "some values are not finite", "Leave out the microphones that have none")
    for name, values in (("frequency_hz", frequencies), ("speed_of_sound", np.asarray(speed_of_sound))):
        if not (np.isfinite(values) & (values > 0)).all():
            raise InputError(name, "it is not a positive number", "Give it in SI units")


def _check_search(microphones: int, max_sources: int, preset: str) -> None:
    if not LEAST_MICROPHONES <= microphones <= MOST_MICROPHONES:
        remedy = f"Use {LEAST_MICROPHONES} to {MOST_MICROPHONES} that work"
        raise InputError("microphones", f"there are {microphones}", remedy)
    if not 1 <= max_sources <= MOST_SOURCES:
        raise InputError("max_sources", f"it is {max_sources}", f"Give 1 to {MOST_SOURCES}")
    if preset not in PRESETS:
        raise InputError("preset", f"there is none called {preset!r}", f"Choose {' or '.join(PRESETS)}")
