"""How loud a call was, towards each node and on its beam's axis."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from noctule.association.fixes import Fix
from noctule.cage.air import Air, absorption_db_per_m
from noctule.cage.array import Node
from noctule.detection.detections import Contour, Detection
from noctule.measures.beam import fit_beam
from noctule.position.model import VELOCITY
from noctule.types import Floats

REFERENCE_M = 0.1
MICROPHONE_SD_DB = 0.7  # of a board's gain and its response table
LEAST_BAND_SNR = 2.0
WIDEST_LEVEL_SD_DB = 2.5  # a level that is known less well is left empty
WIDEST_AIM_SD_DEG = 15.0
PEAK_DB = 1.5  # noise raises the maximum, so the peak is taken as the mean of the levels within this much of it
LEAST_ROWS = 1.7  # a shorter call (about 0.4 ms for bats) gets no level, because the window flattens its peak
CLEAN_SHARE = 0.9  # the share of a call's energy that one sweep explains when no echo overlaps it
TRUSTED_SHARE = 0.01  # the seed's envelope is used only where its power is above this share of its peak


@dataclass(frozen=True, eq=False)
class Levels:
    apparent_db: list[float | None]  # towards each arrival's cluster
    peak_hz: float
    source_db: float | None = None
    aim: Floats | None = None


def levels_of(fix: Fix, detection: Detection, contour: Contour, air: Air, clipped: Collection[str]) -> Levels:
    """The seed's envelope gives the level over time. Other clusters differ from it as their spectra do."""
    seed, position_m = fix.arrivals[0], fix.solution.position_m
    band_hz = seed.band_hz
    towards = fix.solution.seen.centres_m - position_m
    ranges_m = np.linalg.norm(towards, axis=1)
    towards /= ranges_m[:, None]
    absorbed_db = absorption_db_per_m(air, band_hz)
    lost_db = 20 * np.log10(ranges_m / REFERENCE_M)[:, None] + np.outer(ranges_m - REFERENCE_M, absorbed_db)
    spectra_db, snr = np.empty((2, len(ranges_m), len(band_hz)))
    for index, arrival in enumerate(fix.arrivals):
        node = arrival.cluster.node
        facing = -float(towards[index] @ node.rotation[:, 0]) if node.has_face else 1.0
        lost_db[index] -= node.response.gain_db(band_hz, math.degrees(math.acos(min(1.0, max(-1.0, facing)))))
        known = node.full_scale_db is not None and arrival.cluster.name not in clipped
        amplitude = np.interp(band_hz, arrival.band_hz, arrival.band_amplitude) + 1e-30
        spectra_db[index] = 20 * np.log10(amplitude) + (node.full_scale_db or 0.0)
        snr[index] = np.interp(band_hz, arrival.band_hz, arrival.band_snr) * known

    loud = contour.mean_square >= TRUSTED_SHARE * contour.mean_square.max()
    frequency_hz = contour.frequency_hz[loud]
    envelope_db = 10 * np.log10(2 * contour.mean_square[loud]) + (seed.cluster.node.full_scale_db or 0.0)
    envelope_db -= 20 * math.log10(seed.first_gain + 1e-9)
    if fix.template.is_sweep:
        envelope_db += 10 * math.log10(min(1.0, fix.template.direct_share / CLEAN_SHARE))
    envelope_db += _harmonics_db(detection, seed.cluster.node, float(ranges_m[0]), air)
    own_hz = peak_hz(detection, contour, seed.cluster.node, float(ranges_m[0]), air)
    if seed.cluster.name in clipped or contour.mean_square.sum() < LEAST_ROWS * contour.mean_square.max():
        return Levels([None] * len(ranges_m), own_hz)
    # Each spectrum is scaled so that the seed's equals the rms that it heard as the sweep passed through each band.
    order = np.argsort(frequency_hz)
    levels_db = spectra_db - spectra_db[0] + np.interp(band_hz, frequency_hz[order], envelope_db[order]) + lost_db
    swept = (band_hz >= frequency_hz.min()) & (band_hz <= frequency_hz.max())
    swept[np.abs(band_hz - own_hz).argmin()] = True
    levels_db = np.where(snr > LEAST_BAND_SNR, levels_db, np.nan)[:, swept]
    apparent_db = [_peak_db(row) for row in levels_db]
    if apparent_db[0] is None:
        return Levels(apparent_db, own_hz)
    sd_db = np.sqrt(MICROPHONE_SD_DB**2 + 38 / (snr[:, swept] + 1e-9))
    velocity = fix.solution.state[VELOCITY]
    sure = velocity @ velocity > 4 * fix.solution.covariance[VELOCITY, VELOCITY].trace()
    beam = fit_beam(levels_db, sd_db, towards, band_hz[swept], velocity if sure else None, fix.solution.seen.speed_m_s)
    if beam is None:
        return Levels(apparent_db, own_hz)
    source_db = _peak_db(beam.on_axis_db) if beam.level_sd_db <= WIDEST_LEVEL_SD_DB else None
    return Levels(apparent_db, own_hz, source_db, beam.aim if beam.aim_sd_deg <= WIDEST_AIM_SD_DEG else None)


def peak_hz(detection: Detection, contour: Contour, node: Node, range_m: float, air: Air) -> float:
    """The frequency that held the most energy as the call left the animal, but for the Doppler shift."""
    frequency_hz = detection.stft.frequency_hz
    return detection.peak_hz(
        contour, absorption_db_per_m(air, frequency_hz) * range_m - node.response.gain_db(frequency_hz, 0)
    )


def _harmonics_db(detection: Detection, node: Node, range_m: float, air: Air) -> float:
    """By how much the whole call is louder than its strongest harmonic."""
    if not detection.ridge.harmonics:
        return 0.0
    frequency_hz, energy = np.array(detection.harmonics).T
    energy *= 10 ** ((absorption_db_per_m(air, frequency_hz) * range_m - node.response.gain_db(frequency_hz, 0)) / 10)
    return 10 * math.log10(energy.sum() / energy[0])


def _peak_db(levels_db: Floats) -> float | None:
    known = [level for level in levels_db.tolist() if not math.isnan(level)]
    top = [level for level in known if level > max(known) - PEAK_DB]
    return float(sum(top) / len(top)) if top else None
