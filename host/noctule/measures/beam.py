"""A call's level on its beam's axis, from its apparent levels towards the nodes.

The beam's power is a main lobe plus a fitted share of side lobes or skirts, times a broad fall from front to back,
plus a floor. The lobe is either a piston's, with nulls and side lobes, or a tapered aperture's, with smooth skirts.
A few nodes seldom determine all of that, so the fit starts from several aims with both kinds of lobe. The result and
its errors are those of the mixture of the posterior's peaks that these fits reach.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import j1

from noctule.dsp.gauss_newton import NormalEquations, gauss_newton
from noctule.types import Floats

DB_PER_LOG_POWER = 10 / math.log(10)

# The four shape parameters and their prior: the log of the radius in metres (mouths, nose leaves and loudspeakers are
# 1.5 to 10 mm), the obliquity factor's exponent, the log of the floor's power (-25 dB +- 8), and the skirts' share.
PISTON_MEAN = np.array([math.log(4e-3), 1.0, -25 / DB_PER_LOG_POWER, 0.5])
TAPERED_MEAN = PISTON_MEAN * [1, 0, 1, 1]  # this lobe needs no obliquity factor, as it falls towards the back by itself
SHAPE_SD = np.array([0.5, 0.6, 8 / DB_PER_LOG_POWER, 0.5])
SHAPE_LIMITS = np.array([[math.log(5e-4), 0.0, -14.0, 0.0], [math.log(3e-2), 4.0, -1.0, 2.0]])
SKIRT_POWER = 3  # the tapered lobe's skirts fall by 18 dB an octave, twice as fast as a piston's side lobes
AIM_SD_RAD = math.radians(14)  # the scatter of a bat's aim about its direction of flight, on each axis
OFF_HEADING_SHARE = 0.1  # the share of calls whose aim is unrelated to the direction of flight
BEND_SD_DB = 6.0  # prior on the second difference of the on-axis spectrum from band to band
SHAPE_ERROR = 0.05  # real beams are not round, so this share of an off-axis loss in dB is taken as model error
AXIS_ERROR = 0.2  # relative error of the rise in dB from the loudest node to the axis
NODE_ERROR_DB = 0.5  # the loudest node's gain error, which is common to all bands and so does not average out
# Even wide beams have halved 45 degrees off the axis, so a narrow lobe can hide between nodes that far away.
UNSEEN_LOBE_RAD = math.radians(40)  # a nearest node this far off axis adds 1 dB of error; it grows as angle^4
TRUST_IN_STATED_SD = 5.0  # the stated errors weigh as much as this many residuals when the scatter is estimated
SCANNED_AIMS, STEPS = 96, 5  # the aims are 20 degrees apart, which one Gauss-Newton step can cross
# For each of the S starts: its lobe, its aim's rank in the scan (-1 is the heading), and its radius in prior sds.
TAPERED = np.array([False, True] * 6)
SHAPE_MEANS = np.where(TAPERED[:, None], TAPERED_MEAN, PISTON_MEAN)
FIRST_RANKS = np.array([0, 0, 1, 1, 2, 3, 4, 6, -1, -1, -1, -1])
FIRST_RADII = np.array([0.0, 0.0, 1.0, 1.0, -1.0, 0.0, 0.0, 0.5, -0.5, -0.5, 0.5, 0.5])
LONGEST_STEP = np.array([0.25, 0.25, 0.25, 0.35, 1.0, 2.0, 0.7])  # of each parameter; the model is about linear so far
LOBE_STEP, LOBE_STEPS, FIRST_NULL = 0.005, 8000, 3.8317  # the lobes are tabulated against k a sin(angle)


@dataclass(frozen=True)
class Beam:
    on_axis_db: Floats  # (K,) in each band; NaN where no node heard it
    level_sd_db: float  # of the bands' mean, weighted by their power
    aim: Floats  # (3,) unit vector
    aim_sd_deg: float  # rms angle from the true aim


def fit_beam(
    levels_db: Floats,
    sd_db: Floats,
    directions: Floats,
    frequency_hz: Floats,
    heading: Floats | None,
    speed_of_sound: float,
) -> Beam | None:
    """Fit the levels (C, K) of one call in K bands towards C unit directions (C, 3); NaN marks what was not heard.

    `heading` is the direction of flight, of any length. Returns None if fewer than two nodes heard the call.
    """
    heard = np.isfinite(levels_db) & np.isfinite(sd_db)
    nodes, bands = heard.any(axis=1), heard.any(axis=0)
    if nodes.sum() < 2:
        return None
    heard = heard[nodes][:, bands]
    levels = np.where(heard, levels_db[nodes][:, bands], -1e3)
    loudest = levels.max(axis=0)
    levels -= loudest
    weights = np.where(heard, 1 / (sd_db[nodes][:, bands] ** 2 + (SHAPE_ERROR * levels) ** 2 + 0.01), 0.0)
    wavenumbers = 2 * np.pi / speed_of_sound * frequency_hz[bands]
    speed = 0.0 if heading is None else math.sqrt(heading @ heading)
    gaze = heading / speed if heading is not None and speed > 0 else None
    fit = _Fit(levels, weights, directions[nodes], wavenumbers, loudest, gaze)

    states, peaks = gauss_newton(fit.starts(), fit.linearise, STEPS, _moved)
    covariances = np.linalg.inv(peaks.information)
    log_mass = -0.5 * (peaks.cost + np.linalg.slogdet(peaks.information)[1])
    aims = states[:, :3]
    same_peak = (aims @ aims.T > math.cos(0.1)) & (TAPERED[:, None] == TAPERED)
    mass = np.exp(log_mass - log_mass.max()) / same_peak.sum(axis=1)
    mass /= mass.sum()
    spectrum, aim = mass @ peaks.spectra, mass @ aims
    aim /= math.sqrt(aim @ aim)
    share = np.exp((spectrum + loudest - (spectrum + loudest).max()) / DB_PER_LOG_POWER)
    share /= share.sum()
    slopes, rise = peaks.spectrum_slopes @ share, spectrum @ share
    variances = np.einsum("si,sij,sj->s", slopes, covariances, slopes) + (peaks.spectra @ share - rise) ** 2
    level_variance = mass @ variances + share @ fit.spectrum_covariance @ share + (AXIS_ERROR * rise) ** 2
    level_variance += NODE_ERROR_DB**2 + (math.acos(min((fit.directions @ aim).max(), 1.0)) / UNSEEN_LOBE_RAD) ** 8
    aim_variance = mass @ (np.einsum("sii->s", covariances[:, :3, :3]) + 2 - 2 * aims @ aim)
    on_axis = np.full(len(frequency_hz), np.nan)
    on_axis[bands] = spectrum + loudest
    return Beam(on_axis, math.sqrt(level_variance), aim, math.degrees(math.sqrt(aim_variance)))


@dataclass(eq=False)
class _Linearised(NormalEquations):
    """The fits from all S starts. The state of each is the aim (3) and the shape (4)."""

    cost: Floats  # (S,) twice the negative log-posterior
    spectra: Floats  # (S, K) on the axis, in dB over the loudest node
    spectrum_slopes: Floats  # (S, 7, K) minus the derivatives of `spectra` by the state


class _Fit:
    """The posterior of aim and shape. The on-axis spectrum enters linearly, and is integrated out."""

    def __init__(
        self,
        levels: Floats,
        weights: Floats,
        directions: Floats,
        wavenumbers: Floats,
        loudest: Floats,
        gaze: Floats | None,
    ) -> None:
        self.levels, self.weights, self.directions, self.gaze = levels, weights, directions, gaze
        self.wavenumbers = wavenumbers
        self.stiffness = _stiffness(len(wavenumbers))
        self.pull = self.stiffness @ loudest  # the levels are relative to `loudest`, but their sum must be smooth
        self.roughness = loudest @ self.pull
        self.spectrum_covariance = np.linalg.inv(np.diag(weights.sum(axis=0)) + self.stiffness)

    def starts(self) -> Floats:
        """(S, 7) first states, aimed along the heading or the best aims of a coarse scan with the typical shape."""
        aims = _scanned_aims()
        cosine = aims @ self.directions.T
        across = np.sqrt(1.0001 - np.maximum(cosine, 0) ** 2)[..., None] * (self.wavenumbers * math.exp(PISTON_MEAN[0]))
        power = np.exp(-0.25 * across**2) * _obliquity(cosine)[..., None] + math.exp(PISTON_MEAN[2])
        excess = self.levels - DB_PER_LOG_POWER * np.log(power)
        weighted = excess * self.weights
        sums = weighted.sum(axis=1)
        misfit = np.einsum("ack,ack->a", weighted, excess) - (sums * sums) @ (1 / self.weights.sum(axis=0))
        states, ranked = np.empty((len(TAPERED), 7)), np.argsort(misfit)
        states[:, :3], states[:, 3:] = aims[ranked[FIRST_RANKS]], SHAPE_MEANS
        states[:, 3] += FIRST_RADII * SHAPE_SD[0]
        states[FIRST_RANKS < 0, :3] = aims[ranked[[5, 2, 7, 9]]] if self.gaze is None else self.gaze
        return states

    def linearise(self, states: Floats) -> _Linearised:
        count, aims = len(states), states[:, :3]
        terms = self._slopes_and_residuals(states)
        sums = np.einsum("sick,ck->sik", terms, self.weights)
        sums[:, 7] -= self.pull
        spectra = sums @ self.spectrum_covariance
        flat = terms.reshape(count, 8, -1)
        products = (flat * self.weights.ravel()) @ flat.transpose(0, 2, 1) - spectra @ sums.transpose(0, 2, 1)
        misfit = products[:, 7, 7] + self.roughness
        # If even the best fit leaves large residuals, the levels are less exact than stated, so the errors are scaled.
        freedom = max(int(np.count_nonzero(self.weights)) - len(self.pull), 1) + TRUST_IN_STATED_SD
        scatter = max((misfit.min() + TRUST_IN_STATED_SD) / freedom, 1.0)
        products /= scatter

        precision, offset = np.empty((count, 7)), np.zeros((count, 7))
        precision[:, :3], precision[:, 3:], offset[:, 3:] = 1.0, SHAPE_SD**-2, SHAPE_MEANS - states[:, 3:]
        cost = misfit / scatter + offset[:, 3:] ** 2 @ SHAPE_SD**-2
        if self.gaze is not None:
            cosine = aims @ self.gaze
            ahead = (1 - OFF_HEADING_SHARE) * 2 / AIM_SD_RAD**2 * np.exp((cosine - 1) / AIM_SD_RAD**2)
            cost -= 2 * np.log(ahead + OFF_HEADING_SHARE)
            held = (ahead / (ahead + OFF_HEADING_SHARE))[:, None]
            precision[:, :3] += held / AIM_SD_RAD**2
            offset[:, :3] = (self.gaze - cosine[:, None] * aims) * (1 - 1 / precision[:, :1])
        information = products[:, :7, :7] + precision[:, :, None] * np.eye(7)
        information[:, :3, :3] += 1e4 * aims[:, :, None] * aims[:, None, :]  # keeps the aim a unit vector
        return _Linearised(information, products[:, :7, 7] + precision * offset, cost, spectra[:, 7], spectra[:, :7])

    def _slopes_and_residuals(self, states: Floats) -> Floats:
        """(S, 8, C, K): the derivatives of the beam in dB by the seven parameters, and then the residual levels."""
        aims = states[:, :3]
        log_radius, exponent, log_floor, side_share = states[:, 3:].T[..., None, None]
        cosine = (aims @ self.directions.T)[..., None]
        # A piston's lobe depends on sin(angle), held at one behind it. The tapered lobe depends on 2 sin(angle / 2).
        tapered, ahead, obliquity = TAPERED[:, None, None], np.maximum(cosine, 0), _obliquity(cosine)
        squared = np.where(tapered, 2.0001 - 2 * cosine, 1.0001 - ahead**2)
        across = np.sqrt(squared) * np.exp(log_radius) * (self.wavenumbers / LOBE_STEP)
        steps = np.minimum(across, LOBE_STEPS - 1).astype(np.intp) + tapered * LOBE_STEPS
        main, side, main_slope, side_slope = _lobes().take(steps, axis=1)
        fall = obliquity**exponent
        floor = np.exp(log_floor) * np.where(tapered, fall, 1.0)  # with no side lobes, the floor itself may slope
        lobe = main + side_share * side
        power = lobe * fall + floor
        scale = DB_PER_LOG_POWER * fall / power
        terms = np.empty((len(states), 8, *self.levels.shape))
        terms[:, 3] = by_radius = (main_slope + side_share * side_slope) * scale
        by_fall = lobe * scale + tapered * (DB_PER_LOG_POWER * floor / power)
        by_cosine = by_fall * (exponent * 2 / (1.1 + cosine)) - by_radius * (np.maximum(ahead, tapered) / squared)
        sideways = self.directions - cosine * aims[:, None]
        terms[:, :3] = sideways.transpose(0, 2, 1)[..., None] * by_cosine[:, None]
        terms[:, 4] = by_fall * np.log(obliquity)
        terms[:, 5] = DB_PER_LOG_POWER * floor / power
        terms[:, 6] = side * scale
        terms[:, 7] = self.levels - DB_PER_LOG_POWER * np.log(power)
        return terms


def _moved(states: Floats, steps: Floats) -> Floats:
    moved = states + steps / np.maximum((np.abs(steps) / LONGEST_STEP).max(axis=1, keepdims=True), 1.0)
    moved[:, :3] /= np.sqrt((moved[:, :3] ** 2).sum(axis=1, keepdims=True))
    moved[:, 3:] = moved[:, 3:].clip(*SHAPE_LIMITS)
    return np.asarray(moved)


def _obliquity(cosine: Floats) -> Floats:
    """Kirchhoff's factor in power, kept above zero at the back."""
    return np.asarray(((1.1 + cosine) / 2.1) ** 2)


@cache
def _lobes() -> Floats:
    """(4, steps of both lobes): the power in the main lobe and in the skirts, and their slopes against log(k a sin)."""
    across = (np.arange(LOBE_STEPS) + 0.5) * LOBE_STEP
    piston = (2 * j1(across) / across) ** 2 * np.array([across < FIRST_NULL, across >= FIRST_NULL])
    bell = np.exp(-(across**2) / 4)
    tapered = np.array([bell, (1 + across**2 / (4 * SKIRT_POWER)) ** -SKIRT_POWER - bell])
    return np.hstack([np.vstack([lobe, np.gradient(lobe, LOBE_STEP, axis=1) * across]) for lobe in (piston, tapered)])


@cache
def _stiffness(bands: int) -> Floats:
    """(K, K) the precision of the smoothness prior on the on-axis spectrum."""
    bends = np.diff(np.eye(bands), 2, axis=0) / BEND_SD_DB
    return np.asarray(bends.T @ bends)


@cache
def _scanned_aims() -> Floats:
    index = np.arange(SCANNED_AIMS) + 0.5
    height, turn = 1 - 2 * index / SCANNED_AIMS, index * np.pi * (3 - math.sqrt(5))
    return np.column_stack([np.sqrt(1 - height**2) * np.cos(turn), np.sqrt(1 - height**2) * np.sin(turn), height])
