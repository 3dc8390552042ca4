"""A call's signal-to-noise ratio at each cluster, and the position error that follows from it."""

from dataclasses import dataclass

import numpy as np

from noctule.cage.air import absorption_db_per_m
from noctule.cage.array import Array
from noctule.cage.clusters import clusters_of
from noctule.position import covariance_at
from noctule.simulation.receiver import REFERENCE_M
from noctule.simulation.scene import NODE_RATE_HZ
from noctule.simulation.voices import MYOTIS, SHARES, Voice
from noctule.types import Floats

# Thresholds on the signal-to-noise ratio at one microphone, after the matched filter.
DETECTED_DB = 22.5  # at the cluster that hears it best; the detector has no template, so it needs more
MEASURED_DB = 12.0  # at each other cluster, for its arrival to be measured
MEDIAN_OVER_RMS = 0.83  # for the length of a Gaussian error: 0.89 if it is isotropic, 0.67 if it lies along a line
MOMENTS = (np.arange(8) + 0.5) / 8  # fractions of a call's duration at which its energy is summed


@dataclass(frozen=True)
class Conditions:
    voice: Voice = MYOTIS
    level_db: float = 110.0  # rms dB SPL at 10 cm on the beam's axis
    noise_db: float = 42.0  # rms dB SPL over the whole band
    rate_hz: float = NODE_RATE_HZ


def cluster_snr_db(array: Array, points_m: Floats, aims: Floats, conditions: Conditions) -> tuple[Floats, Floats]:
    """For calls at points (N, 3) with those aims: the SNR (N, clusters), and the centre and bandwidth (2,) in Hz."""
    voice, cells = conditions.voice, np.searchsorted(SHARES, MOMENTS)
    frequency_hz = np.concatenate([number * voice.frequency_hz[cells] for number, _ in voice.harmonics])
    power = np.concatenate([(amplitude * voice.envelope[cells]) ** 2 for _, amplitude in voice.harmonics])
    low_hz, high_hz = array.band_hz or (0.0, np.inf)
    power *= (frequency_hz >= low_hz) & (frequency_hz <= min(high_hz, conditions.rate_hz / 2))
    loss_db = absorption_db_per_m(array.air, frequency_hz)
    energies, spectrum = [], np.full(len(power), 1e-300)
    for cluster in clusters_of(array):
        outward, response = cluster.centre_m - points_m, cluster.node.response
        range_m = np.linalg.norm(outward, axis=1, keepdims=True).clip(REFERENCE_M)
        facing = (-outward / range_m) @ cluster.node.rotation[:, :1]
        gain_db = np.interp(np.degrees(np.arccos(facing.clip(-1, 1))), response.angle_deg, response.angle_db)
        gain_db = gain_db + np.interp(frequency_hz, response.frequency_hz, response.frequency_db) - loss_db * range_m
        beam = voice.beam_gain((outward / range_m * aims).sum(axis=1, keepdims=True), frequency_hz)
        parts = power * (beam * REFERENCE_M / range_m) ** 2 * 10 ** (gain_db / 10)
        parts *= (facing > 0) | (not cluster.node.has_face)  # a board hears only what is in front of it
        energies.append(parts.sum(axis=1) / len(MOMENTS))
        spectrum += (parts / (parts.sum(axis=1, keepdims=True) + 1e-300)).sum(axis=0)
    energy = np.column_stack(energies) * voice.duration_s * conditions.rate_hz / 2
    centre_hz = np.average(frequency_hz, weights=spectrum)
    bandwidth_hz = np.sqrt(12 * np.average((frequency_hz - centre_hz) ** 2, weights=spectrum))
    snr_db = conditions.level_db - conditions.noise_db + 10 * np.log10(energy + 1e-30)
    return snr_db, np.array([centre_hz, max(bandwidth_hz, 0.1 * centre_hz)])


def expected_error_m(array: Array, points_m: Floats, aims: Floats, conditions: Conditions) -> Floats:
    """(N,) the median error of a call at each point, with that aim; NaN where too few hear it to place it."""
    snr_db, (centre_hz, bandwidth_hz) = cluster_snr_db(array, points_m, aims, conditions)
    measured = snr_db >= MEASURED_DB
    # Position and emission time are four unknowns. A board measures a time and two angles, a lone microphone a time.
    measurements = measured @ np.array([3 if cluster.gives_direction else 1 for cluster in clusters_of(array)])
    placed = (snr_db.max(axis=1) >= DETECTED_DB) & (measurements >= 4)
    snr_db = np.where(measured, snr_db, np.nan)[placed]
    covariances = covariance_at(array, points_m[placed], snr_db, centre_hz, bandwidth_hz)
    error_m = np.full(len(points_m), np.nan)
    error_m[placed] = MEDIAN_OVER_RMS * np.sqrt(np.abs(np.trace(covariances, axis1=1, axis2=2)))
    return error_m
