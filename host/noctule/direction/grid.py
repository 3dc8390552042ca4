"""The posterior over directions, on a grid of equal areas."""

import math
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from scipy import fft

from noctule.cage.array import Volume
from noctule.cage.clusters import Cluster
from noctule.dsp.excerpt import fast_length, phasor
from noctule.types import Complexes, Floats

TAU = 2 * np.pi
GRID_PHASE_RAD = 1.5  # from one grid point to the next, at the outermost microphone
LAGS_PER_CYCLE = 8
MOST_CANDIDATES = 48  # grid points whose lobes are examined
UNMODELLED_SHARE = 0.03  # of a microphone's power that no wavefront explains: uneven gains, and faint echoes
LEAST_LOBE_WEIGHT = 0.01  # of the most probable lobe's
MOST_POINTS = 1 << 17
TYPICAL_RANGE_M = 2.5  # sets the wavefront's curvature when the range is not known


@dataclass(frozen=True, eq=False)
class Cone:
    """Where a source may be, seen from a cluster."""

    axis: Floats  # (3,) unit vector
    half_angle_rad: float
    range_m: float = TYPICAL_RANGE_M

    def paths_m(self, cluster: Cluster) -> Floats:
        """The path from the point at `range_m` on the axis to each microphone, minus that to the first."""
        paths_m = np.sqrt(np.square(self.range_m * self.axis - cluster.offsets_m).sum(axis=1))
        return np.asarray(paths_m - paths_m[0])

    def directions(self, spacing_rad: float) -> Floats:
        """(3, N) unit vectors, which share the cone's area equally."""
        angle = min(self.half_angle_rad, math.pi)
        depth = 1 - math.cos(angle)
        rise, across = _spiral(min(fast_length(int(TAU * depth / spacing_rad**2) + 8), MOST_POINTS))
        along = 1 - np.float32(depth) * rise
        points = np.vstack([across * np.sqrt(1 - along * along), along])
        return np.asarray(_frame(self.axis).astype(np.float32) @ points)


@lru_cache(maxsize=256)
def front_of(cluster: Cluster, volume: Volume) -> Cone:
    """The side that a board faces. A flat cluster with no face is taken to face the middle of the volume."""
    if cluster.node.has_face:
        return Cone(cluster.node.rotation[:, 0], math.pi / 2)
    if cluster.normal is None:
        return Cone(np.array([0.0, 0.0, 1.0]), math.pi)
    inside_m = (volume.min_m + volume.max_m) / 2
    return Cone(cluster.normal * math.copysign(1, cluster.normal @ (inside_m - cluster.centre_m)), math.pi / 2)


def curvature_m2(offsets_m: Floats, direction: Floats) -> Floats:
    """How much longer each microphone's path is than a plane wave's, multiplied by the range."""
    return np.asarray(((offsets_m * offsets_m).sum(axis=1) - (offsets_m @ direction) ** 2) / 2)


@dataclass(frozen=True, eq=False)
class Beams:
    """The matched filter's output at each microphone, steered to each direction of a grid."""

    directions: Floats  # (3, N)
    paths_m: Floats  # (M, N) to each microphone, less that to the first
    outputs: Complexes  # (M, N)
    lag_m: float  # the paths were rounded to this
    noise: float  # the power that noise alone gives an output


def steer(
    cluster: Cluster,
    cone: Cone,
    frequency_hz: Floats,
    matched: Complexes,
    noise: float,
    centre_hz: float,
    speed_m_s: float,
    fineness: float = 1.0,
) -> Beams:
    """`matched` (M, F) is the cross-spectrum with the template, with the first microphone's peak at lag zero.

    All microphones and the whole band are summed before any peak is taken: a single pair would land on a wrong lobe.
    """
    step_hz = float(frequency_hz[1] - frequency_hz[0])
    length = fast_length(int(max(LAGS_PER_CYCLE * centre_hz, frequency_hz[-1] + step_hz) / step_hz) + 1)
    lag_m = speed_m_s / (length * step_hz)
    spectra = np.zeros((len(matched), length), np.complex64)
    first = round(frequency_hz[0] / step_hz)
    spectra[:, first : first + matched.shape[1]] = matched
    reach = int(2.2 * cluster.radius_m / lag_m) + 2
    lags = fft.ifft(spectra, norm="forward", overwrite_x=True).take(np.arange(-reach, reach + 1), axis=1, mode="wrap")

    spacing_rad = GRID_PHASE_RAD * speed_m_s / (TAU * centre_hz * cluster.radius_m * fineness)
    directions = _directions(cone, 2.0 ** (round(4 * math.log2(min(spacing_rad, 0.1))) / 4))
    offsets_m = cluster.offsets_m
    curved_m = curvature_m2(offsets_m, cone.axis) / max(cone.range_m, 4 * cluster.radius_m)
    paths_m = (offsets_m[0] - offsets_m).astype(np.float32) @ directions
    paths_m += (curved_m - curved_m[0]).astype(np.float32)[:, None]
    rows = (reach + 0.5 + lags.shape[1] * np.arange(len(lags), dtype=np.float32))[:, None]
    outputs = lags.take((paths_m * np.float32(1 / lag_m) + rows).astype(np.intp))
    return Beams(directions, paths_m, outputs, lag_m, noise)


@dataclass(frozen=True, eq=False)
class Lobe:
    """A direction in which a board's phases agree."""

    direction: Floats  # (3,) the nearest grid point
    paths_m: Floats  # (M,) at its top
    probability: float


def lobes(cluster: Cluster, beams: Beams, wavenumber: float, mismatch_m: float, most: int) -> list[Lobe]:
    """The lobes that may hold the source, the most probable first.

    A board whose paths are off by `mismatch_m` cannot be judged by its phases alone. Then the envelopes decide: a
    direction is likely if it gathers the power of all microphones, whether or not they add up in phase.
    """
    count, powers = len(beams.outputs), np.square(np.abs(beams.outputs)).sum(axis=0)
    signal = float(powers.max()) / count
    noise = beams.noise + UNMODELLED_SHARE * signal
    scatter = noise + signal * math.expm1(min((wavenumber * mismatch_m) ** 2, 2.0))

    def log_likelihood(powers: Floats, outputs: Complexes) -> Floats:
        return np.asarray(powers / noise - (powers - np.square(np.abs(outputs.sum(axis=0))) / count) / scatter)

    rough = log_likelihood(powers, beams.outputs)
    near = (
        np.argpartition(-rough, MOST_CANDIDATES)[:MOST_CANDIDATES]
        if len(rough) > MOST_CANDIDATES
        else np.arange(len(rough))
    )
    paths_m = beams.paths_m[:, near]
    outputs = beams.outputs[:, near] * phasor(wavenumber * (paths_m - beams.lag_m * np.rint(paths_m / beams.lag_m)))
    # A lobe's peak lies between grid points. A plane fitted to the phases finds it, so that lobes compare fairly.
    tilt = cluster.plane_fit @ np.angle(outputs * outputs.sum(axis=0).conj())
    fine, paths_m = log_likelihood(powers[near], outputs * phasor(-tilt)), paths_m - tilt / wavenumber
    weight, tops = np.exp(fine - fine.max()).astype(float), list[tuple[int, float]]()
    while len(tops) < most and weight.max() > LEAST_LOBE_WEIGHT:
        tops.append((best := int(weight.argmax()), weight[best]))
        weight[np.ptp(paths_m - paths_m[:, best : best + 1], axis=0) * wavenumber < math.pi] = 0
    total = sum(own for _, own in tops)
    return [Lobe(beams.directions[:, near[top]].astype(float), paths_m[:, top], own / total) for top, own in tops]


def posterior(beams: Beams) -> Floats:
    """The probability of each grid direction. The noise is taken to be what the best of them leaves unexplained."""
    count = len(beams.outputs)
    beam = (np.abs(beams.outputs.sum(axis=0)) ** 2 / count).astype(float)
    total = float((np.abs(beams.outputs[:, beam.argmax()]) ** 2).sum())
    density = np.exp((beam - beam.max()) * (count - 1) / max(total - beam.max(), 1e-6 * total))
    return np.asarray(density / density.sum())


@lru_cache(maxsize=256)
def _directions(cone: Cone, spacing_rad: float) -> Floats:
    return cone.directions(spacing_rad)


@cache
def _spiral(count: int) -> tuple[Floats, Floats]:
    """Fibonacci's spiral: the share of the area within each point, and its azimuth as a unit vector."""
    index = np.arange(count) + 0.5
    turn = index * math.pi * (3 - math.sqrt(5))
    return (index / count).astype(np.float32), np.array([np.cos(turn), np.sin(turn)], np.float32)


def _frame(axis: Floats) -> Floats:
    """An orthogonal matrix whose last column is `axis`: a Householder reflection."""
    sign = 1.0 if axis[2] >= 0 else -1.0
    mirror = axis + np.array([0.0, 0.0, sign])
    return np.asarray(sign * (np.outer(mirror, mirror) / (1 + abs(axis[2])) - np.eye(3)))
