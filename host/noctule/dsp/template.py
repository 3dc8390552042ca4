"""The call as its own template, freed of noise and echoes."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from noctule.dsp.excerpt import fast_length, phasor
from noctule.types import Complexes, Floats

TAU = 2 * np.pi
LEVELLED = 0.2  # the strongest 14 dB get equal weight, because other nodes hear the call with another spectrum
EDGE = 0.12  # share of the band over which the weight fades where the band cuts a call short
NEGLIGIBLE = 0.03  # of the greatest weight
GATES = (12.0, 7.0, 4.0)  # half widths of the compressed pulse that are kept in turn, in reciprocal bandwidths
FLATTEST = 4.0  # the template ends where the sweep has become this many times slower than in its middle
GREATEST_STRETCH = 0.035  # between two nodes, for a bat at 6 m/s straight from one to the other
FOCUSED_SHARE = 0.3  # of the energy, which one sweep must explain; with an equally loud echo it explains a half


@dataclass(frozen=True)
class Likeness:
    """Of one template to another."""

    correlation: float = 0.0  # its peak, from 0 to 1, over the band that they share
    lag_s: float = 0.0  # the time in the first at which the other's time zero lies
    shared: float = 0.0  # the share of the first one's energy that lies in that band


@dataclass(frozen=True, eq=False)
class Template:
    """A call's spectrum, with its time counted from an instant near its middle.

    A node towards which the caller moves differently hears it stretched in time by `1 + stretch`. For a sweep that
    looks much like a delay, of `stretch * coupling_s`; what is left over is `stretch * bend`.
    """

    frequency_hz: Floats  # evenly spaced
    weight: Floats
    phase: Floats  # unwrapped
    delay_s: Floats  # when the call passes each frequency
    half_s: float  # it lies within this time on either side
    direct_share: float  # the share of the excerpt's energy that one sweep explains; the rest is echoes
    phase_only: bool = False  # weigh what it is compared with by the phase transform (GCC-PHAT)

    @property
    def is_sweep(self) -> bool:
        """Whether `delay_s` describes it, so that its stretch can be measured."""
        return self.direct_share >= FOCUSED_SHARE

    @property
    def band_hz(self) -> tuple[float, float]:
        return float(self.frequency_hz[0]), float(self.frequency_hz[-1])

    @cached_property
    def _shares(self) -> Floats:
        return np.asarray(self.weight**2 / (self.weight @ self.weight))

    @cached_property
    def centre_hz(self) -> float:
        return float(self._shares @ self.frequency_hz)

    @cached_property
    def bandwidth_hz(self) -> float:
        """The width of a flat spectrum with the same rms spread."""
        return math.sqrt(12 * self._shares @ (self.frequency_hz - self.centre_hz) ** 2)

    @property
    def time_bandwidth(self) -> float:
        """By how many times the matched filter shortens it."""
        return math.sqrt(12 * self._shares @ (self.delay_s - self._shares @ self.delay_s) ** 2) * self.bandwidth_hz

    @property
    def resolution_s(self) -> float:
        """Times that differ by less than this make one peak."""
        return 1 / self.bandwidth_hz

    @cached_property
    def coupling_s(self) -> float:
        spread = self._shares * (self.frequency_hz - self.centre_hz)
        return float(spread @ (self.frequency_hz * self.delay_s) / (spread @ self.frequency_hz))

    @cached_property
    def bend(self) -> Floats:
        """The phase that a unit stretch adds at each frequency, beyond that of the delay it mimics, in radians."""
        phase = TAU * self.frequency_hz * (self.delay_s - self.coupling_s)
        return np.asarray(phase - self._shares @ phase)

    @cached_property
    def bend_rms(self) -> float:
        return math.sqrt(self._shares @ self.bend**2)

    def at(self, frequency_hz: Floats, stretch: float = 0.0) -> tuple[Floats, Floats]:
        """Weight and phase of the stretched call."""
        own_hz = frequency_hz * (1 + stretch)
        weight = np.interp(own_hz, self.frequency_hz, self.weight, 0.0, 0.0)
        return weight.astype(np.float32), np.interp(own_hz, self.frequency_hz, self.phase)

    def weigh(self, spectrum: Complexes) -> Complexes:
        """Prepare a whitened spectrum for comparison."""
        return spectrum / (np.abs(spectrum) + np.float32(1e-9)) if self.phase_only else spectrum

    def compared_with(self, other: "Template") -> "Likeness":
        weight, phase = other.at(self.frequency_hz)
        shared = float(self._shares @ (weight > NEGLIGIBLE))
        weight = weight * self.weight
        length = fast_length(2 * len(weight))
        correlation = np.abs(fft.ifft(weight * phasor(self.phase - phase), length, norm="forward"))
        at, step_hz = int(correlation.argmax()), float(self.frequency_hz[1] - self.frequency_hz[0])
        return Likeness(
            float(correlation[at] / (weight.sum() + 1e-12)), ((at / length + 0.5) % 1 - 0.5) / step_hz, shared
        )


def template_of(
    samples: Floats, zero: float, rate_hz: float, band_hz: tuple[float, float], phase_only: bool = False
) -> Template:
    """The template of a call that is alone in the samples. Its time zero is at the frame `zero`."""
    reach = max(zero, len(samples) - zero)
    length = fast_length(int(3 * reach))
    step_hz = rate_hz / length
    first, end = int(band_hz[0] / step_hz) + 1, min(int(band_hz[1] / step_hz), length // 2) + 1
    frequency_hz = np.arange(first, end) * step_hz
    spectrum = fft.rfft(samples, length)[first:end] * phasor(TAU * zero / rate_hz * frequency_hz)
    magnitude = np.abs(spectrum)
    # Only the smoothed spectrum is levelled. An echo's ripple is kept, so the echo compresses to a separate pulse.
    outline = _smoothed(magnitude, max(3, len(magnitude) // 8)) + np.float32(1e-30)
    weight = np.minimum(outline / (LEVELLED * outline.max()), 1)
    levelled = spectrum * (weight / outline)
    delay_s, phase, pulse, share = _focus(frequency_hz, levelled, reach / rate_hz)
    if share < FOCUSED_SHARE or phase_only:
        weight, rest = weight if phase_only else np.abs(levelled), levelled * phasor(-phase)
    else:
        weight, rest = np.minimum(np.abs(pulse) / (0.6 * np.abs(pulse).max()), weight), pulse
    turns = np.angle(rest[1:] * rest[:-1].conj())
    phase += np.concatenate([[0.0], np.cumsum(turns)])
    if share >= FOCUSED_SHARE:
        # The phase that the polynomial missed is small, but its slope matters for `coupling_s`, so it is added.
        gate_s = 0.0 if phase_only else GATES[-1] / float(np.ptp(frequency_hz))
        delay_s = delay_s + _at_bins(np.clip(turns / (-TAU * step_hz), -gate_s, gate_s))
        # Beyond the first notch on either side, the pulse holds only what the polynomial fitted by chance.
        weight = np.minimum(weight, _falling_outwards(np.where(weight < 0.3, weight, 1), int(weight.argmax())))
    weight *= np.minimum(1, np.minimum(place := np.linspace(0, 1, len(weight)), 1 - place) / EDGE)
    used = np.flatnonzero(weight >= NEGLIGIBLE * weight.max())
    part = slice(max(0, used[0] - 1), used[-1] + 2)
    return Template(frequency_hz[part], weight[part], phase[part], delay_s[part], reach / rate_hz, share, phase_only)


def _focus(frequency_hz: Floats, spectrum: Complexes, half_s: float) -> tuple[Floats, Floats, Complexes, float]:
    """Find the smooth sweep that compresses the call to a pulse, and cut that pulse free of its echoes.

    Gives the sweep's delay and phase, the spectrum of the pulse, and its share of the energy.
    """
    count, step_hz = len(spectrum), float(frequency_hz[1] - frequency_hz[0])
    energy = np.abs(spectrum) ** 2
    centred_hz = frequency_hz - energy @ frequency_hz / energy.sum()
    spread_hz = max(math.sqrt(energy @ centred_hz**2 / energy.sum()), step_hz)
    bandwidth_hz = math.sqrt(12) * spread_hz
    terms = int(np.clip(math.sqrt(2 * half_s * bandwidth_hz) / 2.5, 2, 7))
    powers = np.vander((centred_hz[1:] - step_hz / 2) / (2 * spread_hz), terms)
    length = fast_length(2 * count)
    lag = np.abs(np.arange(length, dtype=np.float32) - length // 2) * (bandwidth_hz / (length * step_hz))  # in 1 / B
    index = np.arange(count)
    delay_s, pulse, phase = np.zeros(count - 1), spectrum, np.zeros(count)
    steep = np.ones(count, np.float32)
    for gate in GATES:
        turn = pulse[1:] * pulse[:-1].conj()
        weighted = powers.T * np.abs(turn)
        normal = weighted @ powers
        fit = np.linalg.solve(normal + 1e-9 * normal[-1, -1] * np.eye(terms), weighted @ np.angle(turn))
        delay_s = delay_s - powers @ fit / (TAU * step_hz)
        if gate == GATES[0]:
            steep = _steep(delay_s, energy)
        delay_s = np.clip(delay_s, -half_s, half_s)
        phase[1:] = -TAU * step_hz * np.cumsum(delay_s)
        compressed = fft.ifft(spectrum * steep * phasor(-phase - np.pi * index), length)  # pulse in the middle
        shift = _first_pulse(np.abs(compressed))
        delay_s += shift / (length * step_hz)
        phase -= TAU * shift / length * index
        near = np.flatnonzero(lag < gate)
        gated = np.zeros(length, np.complex64)
        window = np.sin(np.pi * np.minimum(1 - lag[near] / gate, 0.5)) ** 2
        gated[near - length // 2] = compressed[(near + shift) % length] * window
        pulse = fft.fft(gated)[:count]
    return _at_bins(delay_s), phase, pulse * steep, float(np.vdot(pulse, pulse).real / (energy @ steep**2 + 1e-30))


def _at_bins(between: Floats) -> Floats:
    return np.concatenate([between[:1], (between[1:] + between[:-1]) / 2, between[-1:]])


def _steep(delay_s: Floats, energy: Floats) -> Floats:
    """A weight that falls from 1 to 0 where the sweep flattens, since echoes and Doppler spoil the phase there."""
    slowness = np.abs(delay_s[1:] - delay_s[:-1])
    slowness = np.concatenate([slowness[:1], slowness, slowness[-1:]])
    strong = np.sort(slowness[energy > 0.1 * np.sort(energy)[int(0.9 * len(energy))]])
    kept = np.clip(2 - 2 * slowness / (FLATTEST * strong[len(strong) // 2] + 1e-12), 0, 1).astype(np.float32)
    return _falling_outwards(kept, int(np.searchsorted(np.cumsum(energy * kept), energy @ kept / 2)))


def _falling_outwards(values: Floats, middle: int) -> Floats:
    below, above = np.minimum.accumulate(values[: middle + 1][::-1])[:0:-1], np.minimum.accumulate(values[middle:])
    return np.concatenate([below, above])


def _first_pulse(envelope: Floats) -> int:
    """The lag of the first peak that is at least half as high as the highest."""
    middle = len(envelope) // 2
    at = int((envelope >= envelope.max() / 2).argmax())
    while at + 1 < len(envelope) and envelope[at + 1] > envelope[at]:
        at += 1
    return at - middle


def _smoothed(values: Floats, width: int) -> Floats:
    kernel = np.hanning(min(width | 1, len(values) - 1 | 1) + 2)[1:-1]
    return np.convolve(values, kernel / kernel.sum(), "same")[: len(values)]
