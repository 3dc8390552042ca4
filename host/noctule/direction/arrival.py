"""Measures one arrival: the carrier gives the delays inside a cluster, the envelope gives the cluster's own time."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from noctule.cage.clusters import Cluster
from noctule.direction import grid
from noctule.dsp.excerpt import Excerpt, phasor
from noctule.dsp.matched_filter import GREATEST_STRETCH, Peak
from noctule.dsp.template import Template
from noctule.results.findings import Bearing
from noctule.types import Complexes, Floats

TAU = 2 * np.pi
MOST_BANDS = 16
MOST_STEPS = 3
CELLS_PER_BAND = 4  # of the call's time-bandwidth product; a band so wide leaves out the more distant echoes
OVERLAP = 1.5  # neighbouring bands share bins, so this many bands count as one independent measurement
PHASE_SD_RAD = 0.02  # the least phase error in a band, since a call differs a little from direction to direction
MISMATCH_SD_S = 0.1e-6  # between the microphones of a good board: 2 degrees of phase at 55 kHz
CURVATURE_SD_PER_M = 0.25  # of the reciprocal range: from 1.2 m to far away
ROUGH_SPEED_M_S = 343.0
SURE_SNR = 100.0  # above this, an arrival's lobe is trusted without confirmation from another cluster
RIVAL_MARGIN = 12.0  # by which the best lobe's energy must exceed the next one's, in noise powers
UNEVEN = 4.0  # an amplitude ratio between a board's microphones that is too large for echoes and mismatch
LEAST_COHERENCE = 0.7  # five unrelated phases reach it in one direction of 150


@dataclass(frozen=True, eq=False)
class Arrival:
    """One call at one cluster.

    The caller moves, so each measurement belongs to an instant of its own, counted from the template's time zero.
    """

    cluster: Cluster
    time_s: float
    time_sd_s: float
    coupling_s: float
    stretch: float
    stretch_sd: float
    paths_m: Floats  # (M,) to each microphone, less their mean
    paths_sd_m: Floats  # (M,)
    paths_instant_s: float
    lobe: Floats | None  # (3,) roughly where the paths point; None for a single microphone
    rival: float  # power of the next best lobe, as a share of this one's
    coherence: float  # share of the power that one wavefront explains
    match: float  # share of the power that follows the template from band to band
    snr: float  # energy over the noise, all microphones together
    band_hz: Floats  # (K,)
    band_amplitude: Floats  # (K,) of the spectrum, in full scale per hertz
    band_snr: Floats  # (K,)
    first_gain: float  # amplitude at the first microphone, over the mean of all

    def passes_s(self, instant_s: float) -> float:
        """When an instant of the template passes the microphones, on average."""
        return self.time_s + instant_s + self.stretch * (instant_s - self.coupling_s)

    @property
    def is_coherent(self) -> bool:
        return self.coherence >= LEAST_COHERENCE

    def time_alone(self) -> "Arrival":
        """A copy with no direction, for microphones whose positions are too inexact for their phases to agree."""
        spread_s = float(np.ptp(self.paths_m)) / ROUGH_SPEED_M_S
        return replace(self, lobe=None, time_sd_s=math.hypot(self.time_sd_s, spread_s))

    def as_bearing(self) -> Bearing | None:
        """None where the lobe is in doubt. Its error includes that of the board's orientation."""
        is_clear = self.snr >= SURE_SNR and (1 - self.rival) * self.snr >= RIVAL_MARGIN
        if self.lobe is None or not self.is_coherent or not is_clear:
            return None
        direction, sd_rad = self.bearing
        sd_deg = math.degrees(math.hypot(sd_rad, self.cluster.angle_sd_rad))
        time_s = self.passes_s(self.paths_instant_s)
        return Bearing(self.cluster.name, time_s, direction, sd_deg, 10 * math.log10(self.snr))

    @cached_property
    def bearing(self) -> tuple[Floats, float]:
        """The direction from the centre, refined off the grid, and its standard error in radians for each axis."""
        assert self.lobe is not None
        offsets_m, normal = self.cluster.offsets_m, self.cluster.normal
        curved = grid.curvature_m2(offsets_m, self.lobe)
        design = np.column_stack([-offsets_m, np.ones(len(curved)), curved]) / self.paths_sd_m[:, None]
        information = design.T @ design
        information[4, 4] += CURVATURE_SD_PER_M**-2
        if normal is not None:
            information[:3, :3] += np.outer(normal, normal) * information[:3, :3].trace()
        covariance = np.linalg.inv(information)
        misfit = (self.paths_m - curved / grid.TYPICAL_RANGE_M) / self.paths_sd_m
        fit = covariance @ (design.T @ misfit)
        direction, variance = fit[:3], covariance[:3, :3].trace() / 2
        variance *= max(1.0, float(np.square(misfit - design @ fit).sum()) / max(len(misfit) - 3, 1))
        if normal is not None:
            out = math.sqrt(max(1 - direction @ direction, 0.0))
            direction = direction + math.copysign(out, self.lobe @ normal) * normal
            variance *= (1 + 1 / (out**2 + math.sqrt(variance))) / 2
        return direction / np.linalg.norm(direction), math.sqrt(variance)


def reach_s(cluster: Cluster, template: Template, speed_m_s: float) -> float:
    """How far an excerpt must reach on either side of a peak."""
    return template.half_s + 2 * cluster.radius_m / speed_m_s + GREATEST_STRETCH * abs(template.coupling_s)


def spectra_at(excerpt: Excerpt, cluster: Cluster, template: Template, peak: Peak) -> tuple[Floats, Complexes]:
    """The frequencies, and the microphones' spectra with the peak at time zero."""
    frequency_hz, spectra = excerpt.spectrum(*template.band_hz)
    late_s = peak.time_s - excerpt.start_s
    if cluster.node.microphone_delays_s:
        spectra *= phasor(TAU * (cluster.delays_s - cluster.delays_s[0])[:, None] * frequency_hz)
    if len(spectra) > 1:
        # A microphone with another gain, such as one that clips, would drown the rest of its board.
        gains = np.sqrt(np.square(np.abs(spectra)).sum(axis=1) + np.float32(1e-20))
        if gains.max() > UNEVEN * gains.min():
            spectra *= (gains[0] / gains)[:, None]
    return frequency_hz, template.weigh(spectra) * phasor(TAU * frequency_hz * late_s)


def through_filter(frequency_hz: Floats, spectra: Complexes, template: Template, peak: Peak) -> Complexes:
    weight, phase = template.at(frequency_hz, peak.stretch)
    return np.asarray(spectra * (weight * phasor(-phase - TAU * peak.stretch * template.coupling_s * frequency_hz)))


def measure_arrival(
    excerpt: Excerpt, cluster: Cluster, template: Template, peak: Peak, cone: grid.Cone | None, speed_m_s: float
) -> Arrival:
    """Measure the call that the cluster's first microphone heard at `peak`, from within `cone`.

    A cone of no width means that the direction is already known to within a lobe, so no grid is searched.
    """
    frequency_hz, spectra = spectra_at(excerpt, cluster, template, peak)
    lobe, paths_m, rival = None, np.zeros(1), 0.0
    if cone is not None and cluster.gives_direction:
        lobe, paths_m = cone.axis, cone.paths_m(cluster)
        if cone.half_angle_rad > 0:
            matched = through_filter(frequency_hz, spectra, template, peak)
            beams = grid.steer(cluster, cone, frequency_hz, matched, template.centre_hz, speed_m_s)
            lobe, paths_m, rival = grid.best_lobe(cluster, beams, TAU * template.centre_hz / speed_m_s)
        spectra = spectra * phasor((paths_m * (TAU / speed_m_s))[:, None] * frequency_hz)

    delay_s = np.interp(frequency_hz, template.frequency_hz, template.delay_s)
    bands = _bands(template, frequency_hz)
    zero_s, stretch = -peak.stretch * template.coupling_s, peak.stretch
    for _ in range(MOST_STEPS):
        weight, phase = template.at(frequency_hz, stretch)
        sums = bands * weight
        sums /= np.sqrt(np.einsum("kf,kf->k", sums, sums))[:, None] + np.float32(1e-12)
        outputs = (spectra * phasor(TAU * zero_s * frequency_hz - phase)) @ sums.T
        shares = sums * weight
        trusted = (bands @ weight) / (bands.sum(axis=1) * weight.max() + np.float32(1e-12))
        shares /= shares.sum(axis=1, keepdims=True) + np.float32(1e-12)
        band_hz = shares @ frequency_hz
        fit = _fit_phase(
            outputs.sum(axis=0), len(outputs), trusted, band_hz, shares @ (frequency_hz * delay_s), template.is_sweep
        )
        # The fitted stretch is relative to the one already undone, and is held within what flight can cause.
        step = min(max(stretch + fit.stretch, -2 * GREATEST_STRETCH), 2 * GREATEST_STRETCH) - stretch
        zero_s, stretch = zero_s + fit.delay_s - step * fit.coupling_s, stretch + step
        if abs(step) * template.bend_rms < 0.15 and abs(fit.delay_s) * template.bandwidth_hz < 0.05:
            break

    # Each microphone's phase is taken relative to the beam's in each band, so that errors common to all cancel.
    beam = outputs.sum(axis=0)
    trust = fit.weight / (np.abs(beam) ** 2 + 1e-6)
    against = outputs * (beam.conj() * trust)
    each = against.sum(axis=1)
    mean_hz = float(fit.weight @ band_hz / fit.weight.sum())
    scatter = np.square((against * each.conj()[:, None]).imag).sum(axis=1) / (np.abs(each) ** 2 + 1e-30)
    noise = np.maximum(trust @ fit.weight / 2, scatter * OVERLAP)
    metres = speed_m_s / (TAU * max(mean_hz, 1.0))
    paths_m = paths_m - np.angle(each) * metres
    paths_sd_m = np.sqrt(noise / (np.abs(each) ** 2 + 1e-30) * metres**2 + (MISMATCH_SD_S * speed_m_s) ** 2)
    to_centre_s = float(paths_m.mean()) / speed_m_s - cluster.delays_s[0]
    noise_amplitude = np.sqrt(excerpt.noise_at(band_hz) * excerpt.samples.shape[1]) / excerpt.rate_hz
    full_scale = noise_amplitude / (sums.sum(axis=1) + 1e-12)
    return Arrival(
        cluster=cluster,
        time_s=peak.time_s + zero_s + stretch * fit.coupling_s + to_centre_s,
        time_sd_s=fit.delay_sd_s,
        coupling_s=fit.coupling_s,
        stretch=stretch,
        stretch_sd=fit.stretch_sd,
        paths_m=paths_m - paths_m.mean(),
        paths_sd_m=paths_sd_m,
        paths_instant_s=fit.instant_s,
        lobe=lobe,
        rival=rival,
        coherence=float(abs(each.sum()) ** 2 / (len(each) * np.vdot(each, each).real + 1e-30)),
        match=fit.match,
        snr=fit.snr,
        band_hz=band_hz,
        band_amplitude=np.abs(beam) / len(outputs) * full_scale,
        first_gain=float(abs(each[0]) / (np.abs(each).mean() + 1e-30)),
        band_snr=np.abs(beam) ** 2 / len(outputs),
    )


@dataclass(frozen=True)
class _PhaseFit:
    delay_s: float
    delay_sd_s: float
    coupling_s: float
    stretch: float
    stretch_sd: float
    instant_s: float
    weight: Floats  # (K,)
    match: float
    snr: float


def _fit_phase(
    beam: Complexes, microphones: int, trusted: Floats, band_hz: Floats, cycles: Floats, is_sweep: bool
) -> _PhaseFit:
    """Fit a delay and a stretch to the phases of the bands. `cycles` is each band's frequency times its instant.

    Only the phase is used: the caller's beam tilts the amplitudes, which would pass for a stretch.
    """
    power = (np.abs(beam) ** 2 / microphones).astype(float)
    # Where a band is weak, the node may lie near a null of the beam, across which the phase turns over.
    trusted = trusted**4 * power / (power.max() + 1e-30)
    weight = 1 / (0.5 / (power + 1e-9) + PHASE_SD_RAD**2 / (trusted + 1e-9))
    total = weight.sum()
    mean = (beam * (weight / (np.abs(beam) + 1e-30))).sum()
    late = -np.angle(beam * mean.conjugate()) / TAU  # cycles
    mean_hz, mean_cycles = weight @ band_hz / total, weight @ cycles / total
    late, slope, bend = late - weight @ late / total, band_hz - mean_hz, cycles - mean_cycles
    slope_information = weight @ slope**2 + 1e-9
    coupling_s = (weight * slope) @ bend / slope_information
    bend = bend - coupling_s * slope
    bend_information = weight @ bend**2 + 1e-30 if is_sweep else 1e-30
    delay_s = (weight * slope) @ late / slope_information
    prior = OVERLAP / (TAU * GREATEST_STRETCH) ** 2
    stretch = (weight * bend) @ late / (bend_information + prior) if is_sweep else 0.0
    misfit = TAU**2 * weight @ (late - delay_s * slope - stretch * bend) ** 2
    noise = math.sqrt(OVERLAP * max(1.0, misfit / max(len(beam) - 3, 1))) / TAU
    snr = float(abs(mean) ** 2 / (OVERLAP * (weight**2 / (power + 1e-9)).sum()))
    delay_sd_s, stretch_sd = noise / math.sqrt(slope_information), noise / math.sqrt(bend_information)
    instant_s, match = mean_cycles / max(mean_hz, 1.0), abs(mean / total) ** 2
    return _PhaseFit(delay_s, delay_sd_s, coupling_s, stretch, stretch_sd, instant_s, weight, match, snr)


def _bands(template: Template, frequency_hz: Floats) -> Floats:
    """(K, F) triangles that overlap by half."""
    count = int(min(max(len(frequency_hz) / CELLS_PER_BAND, 4), MOST_BANDS))
    low_hz, high_hz = template.band_hz
    place = ((frequency_hz - low_hz) * ((count + 1) / (high_hz - low_hz))).astype(np.float32)
    return np.asarray(np.maximum(1 - np.abs(place - np.arange(1, count + 1, dtype=np.float32)[:, None]), 0))
