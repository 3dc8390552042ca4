"""Timing a flat call by its onset. A tone overlaps its own echoes, so only its rise is free of them."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft

from noctule.dsp.excerpt import fast_length, phasor
from noctule.dsp.template import GREATEST_STRETCH, TAU, Template
from noctule.types import Complexes, Floats

HALF_BAND = 2.5 * GREATEST_STRETCH  # of the frequency: room for the Doppler shift and for the spectrum of a steep rise
STEPS_PER_CYCLE = 3  # of the envelope, at the fastest change that the band lets through
RISE_SHARES = (0.1, 0.8)  # of the first plateau's amplitude, between which the rise is timed
SHAPE_ERROR = 0.015  # of the rise time: an echo that comes during the rise changes its shape


@dataclass(frozen=True, eq=False, kw_only=True)
class Onset(Template):
    """The rise of a tone. As a template it is the tone cut off after its rise, which gives a board's phases."""

    tone_hz: float
    envelope_s: Floats  # evenly spaced, from the silence before the rise to its end
    envelope: Floats  # amplitude
    rise_s: float

    @property
    def resolution_s(self) -> float:
        return self.rise_s / 5


@dataclass(frozen=True, eq=False)
class Baseband:
    """A narrow band of some microphones, shifted down by `shift_hz`."""

    samples: Complexes  # (microphones, steps)
    step_s: float
    shift_hz: float

    @staticmethod
    def of(frequency_hz: Floats, spectra: Complexes) -> "Baseband":
        """Whitened spectra give samples whose noise has unit variance."""
        length = fast_length(STEPS_PER_CYCLE * len(frequency_hz))
        place = np.linspace(0, 1, len(frequency_hz), dtype=np.float32)
        taper = np.sin(np.pi / 2 * np.minimum(1, 4 * np.minimum(place, 1 - place))) ** 2
        samples = fft.ifft(spectra * (taper / np.linalg.norm(taper)), length, norm="forward")
        return Baseband(samples, 1 / (length * float(frequency_hz[1] - frequency_hz[0])), float(frequency_hz[0]))

    @property
    def power(self) -> Floats:
        return np.asarray(np.square(np.abs(self.samples)).mean(axis=0))

    def frequency_hz(self, weight: Floats, first: int) -> float:
        """The mean frequency of the steps from `first` on, weighted by `weight` and by their power."""
        own = self.samples.take(np.arange(first, first + len(weight)), axis=1, mode="wrap") * weight
        return self.shift_hz + float(np.angle(np.vdot(own[:, :-1], own[:, 1:]))) / (TAU * self.step_s)


def onset_of(samples: Floats, zero: float, rate_hz: float, tone_hz: float) -> Onset:
    """The onset of a tone that begins near the middle of the samples. `zero` is a frame."""
    count = len(samples)
    frequency_hz = fft.rfftfreq(count, 1 / rate_hz)
    inside = np.abs(frequency_hz / tone_hz - 1) < HALF_BAND
    faded = samples[None] * np.minimum(1, 8 * np.hanning(count)).astype(np.float32)
    band = Baseband.of(frequency_hz[inside], fft.rfft(faded)[:, inside])
    power = band.power
    middle = len(power) // 2
    amplitude = np.sqrt(np.maximum(power - np.median(power[middle // 4 : middle * 3 // 4]), 0))
    # The rise ends where the amplitude has first stopped growing: an echo that comes later may raise it again.
    top = middle * 3 // 4 + int((amplitude[middle * 3 // 4 :] > amplitude[middle * 3 // 4 :].max() / 3).argmax())
    slope = np.gradient(amplitude)
    while top + 1 < len(amplitude) and slope[top] > slope[middle * 3 // 4 : top + 1].max() / 4:
        top += 1
    low, high = (int(np.flatnonzero(np.r_[True, amplitude[1:top] < s * amplitude[top]])[-1]) for s in RISE_SHARES)
    steps = max(high - low, STEPS_PER_CYCLE)
    index = np.arange(high + 1 - 2 * steps, high + 2)
    envelope = amplitude.take(index, mode="clip") * (index >= low - steps // 3) + 1e-12 * (index > low)
    envelope_s = index * band.step_s - zero / rate_hz
    tone_hz = band.frequency_hz(envelope, int(index[0]))

    rise_s = steps * band.step_s
    frequency_hz = tone_hz * np.linspace(
        1 - HALF_BAND, 1 + HALF_BAND, 32 + math.ceil(16 * HALF_BAND * tone_hz * rise_s)
    )
    burst = np.r_[envelope, envelope[-1] * np.cos(np.linspace(0, np.pi / 2, steps // 2 + 2)[1:]) ** 2]
    from_top_s = (np.arange(len(burst)) - len(envelope)) * band.step_s
    spectrum = phasor(-TAU * np.outer(frequency_hz - tone_hz, from_top_s)) @ burst
    phase = np.unwrap(np.angle(spectrum)) - TAU * (frequency_hz - tone_hz) * (envelope_s[-1] + band.step_s)
    weight, half_s = np.abs(spectrum) / np.abs(spectrum).max(), float(np.abs(envelope_s).max()) + rise_s
    return Onset(
        *(frequency_hz, weight, phase, np.zeros(len(phase)), half_s, 0.0),
        tone_hz=tone_hz,
        envelope_s=envelope_s,
        envelope=envelope / np.linalg.norm(envelope),
        rise_s=rise_s,
    )


@dataclass(frozen=True, eq=False)
class OnsetMatch:
    """How well each step of a baseband signal matches the beginning of an onset's envelope."""

    band: Baseband
    onset: Onset
    envelope: Floats  # at the band's steps
    misfit: Floats  # (steps,) the share of the energy that the envelope leaves unexplained
    energy: Floats  # (steps,) the mean power during the rise
    before: Floats  # (steps,) the mean power before it

    @staticmethod
    def of(band: Baseband, onset: Onset) -> "OnsetMatch":
        """The signal is taken to repeat, so the last steps match across its end."""
        steps_s = np.arange(onset.envelope_s[0], onset.envelope_s[-1], band.step_s)
        envelope: Floats = np.interp(steps_s, onset.envelope_s, onset.envelope) + 1e-9
        envelope, half = envelope / np.linalg.norm(envelope), len(envelope) // 2
        power = np.r_[band.power, band.power[: len(envelope) - 1]]
        before = np.convolve(np.roll(power, half), np.ones(2 * half) / (2 * half), "valid")[: len(band.power)]
        # What sounded before the rise goes on beneath it, and is not part of its shape.
        windows = np.lib.stride_tricks.sliding_window_view(power, len(envelope))
        amplitude = np.sqrt(np.maximum(windows - before[:, None], 0))
        explained = np.square(amplitude @ envelope)
        misfit = 1 - explained / (np.square(amplitude).sum(axis=1) + 1e-12)
        return OnsetMatch(band, onset, envelope, misfit, explained * envelope[-1] ** 2, before)

    def refined(self, step: int) -> tuple[float, float, float]:
        """For a least misfit: the time of the template's zero from the band's start, its error, and the stretch."""
        early, least, late = self.misfit.take([step - 1, step, step + 1], mode="wrap").tolist()
        bend = max(early - 2 * least + late, 1e-9)
        time_s = (step + min(max((early - late) / (2 * bend), -1), 1)) * self.band.step_s - self.onset.envelope_s[0]
        cells = max(len(self.envelope) / STEPS_PER_CYCLE - 2, 1)
        fit_sd_s = self.band.step_s * math.sqrt(2 * max(least, 0) / (bend * cells))
        # An unrelated sound of the same frequency adds to the rise, and moves it by the ratio of their amplitudes.
        beneath = math.sqrt(self.before[step] / (self.energy[step] + 1e-12))
        sd_s = math.hypot(min(fit_sd_s, self.onset.rise_s), self.onset.rise_s * math.hypot(SHAPE_ERROR, beneath / 2))
        return float(time_s), sd_s, self.onset.tone_hz / self.band.frequency_hz(self.envelope, step) - 1
