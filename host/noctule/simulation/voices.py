"""Call types: each one's frequency contour, harmonics and beam."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from noctule.types import Floats

# Times within a call, as fractions of its duration. They run past both ends, so that the phase is smooth there.
SHARES = np.linspace(-0.5, 1.5, 8193)
REAR_GAIN = 0.03  # the head attenuates sound to the rear by no more than about 30 dB


@dataclass(frozen=True)
class Voice:
    """One kind of call. The contour's points are spread evenly over the duration, unless `shares` places them."""

    duration_s: float
    contour_hz: tuple[float, ...]  # of the fundamental; joined by exponential sweeps, with rounded corners
    shares: tuple[float, ...] | None = None
    harmonics_db: tuple[float, ...] = (0.0,)  # the fundamental first
    rise: float = 0.25  # this and `fall` are fractions of the duration
    fall: float = 0.3
    beam_deg: float = 35.0  # the angle from the axis at which the amplitude is halved, at `beam_hz`
    beam_hz: float = 50e3
    variation: float = 0.02  # relative scatter of the frequency from call to call; the duration's is five times that
    trill_depth_hz: float = 0.0  # the amplitude of a sine that is added to the contour
    trill_rate_hz: float = 0.0

    @cached_property
    def frequency_hz(self) -> Floats:
        """The fundamental's frequency at `SHARES`."""
        shares = self.shares or np.linspace(0, 1, len(self.contour_hz))
        logarithm = np.log(self.contour_hz)
        first, last = (np.diff(logarithm) / np.diff(shares))[[0, -1]]
        contour = np.interp(SHARES, shares, logarithm)
        contour += first * np.maximum(np.minimum(SHARES, 0), -0.1) + last * np.minimum(np.maximum(SHARES - 1, 0), 0.1)
        half = max(1, round(np.diff(shares).min() * len(SHARES) / 8))
        window = np.hanning(2 * half + 1)
        rounded_hz = np.exp(np.convolve(np.pad(contour, half, "edge"), window / window.sum(), "valid"))
        trill_hz = self.trill_depth_hz * np.sin(2 * np.pi * self.trill_rate_hz * self.duration_s * SHARES)
        return np.asarray(rounded_hz + trill_hz)

    @cached_property
    def cycles_per_s(self) -> Floats:
        """The fundamental's phase at `SHARES`, in cycles for each second of duration."""
        return np.asarray((np.cumsum(self.frequency_hz) - self.frequency_hz / 2) * (SHARES[1] - SHARES[0]))

    @cached_property
    def envelope(self) -> Floats:
        """The amplitude at `SHARES`, with a peak of 1."""
        ramps = np.clip([SHARES / self.rise, (1 - SHARES) / self.fall], 0, 1)
        return np.asarray((np.sin(np.pi / 2 * ramps) ** 2).prod(axis=0))

    @cached_property
    def harmonics(self) -> tuple[tuple[int, float], ...]:
        """Each harmonic's number and amplitude. Their powers add up to 1."""
        amplitudes = 10 ** (np.array(self.harmonics_db) / 20)
        return tuple(enumerate((amplitudes / np.linalg.norm(amplitudes)).tolist(), start=1))

    def beam_gain(self, cosine: Floats, frequency_hz: Floats) -> Floats:
        """Amplitude relative to the axis. The beam narrows in proportion to the frequency, as a piston's does."""
        width = 1 - float(np.cos(np.radians(self.beam_deg)))
        squared = (1 - cosine) * (0.43 / width / self.beam_hz**2) * frequency_hz**2
        return np.asarray(REAR_GAIN + (1 - REAR_GAIN) / (1 + squared) ** 2)

    def beam_phase_cycles(self, cosine: Floats, frequency_hz: Floats) -> Floats:
        """Sound that bends around the head lags, by up to a quarter of a cycle."""
        return np.asarray((cosine - 1) * (0.1 + 0.02 / self.beam_hz * frequency_hz))


MYOTIS = Voice(0.003, (92e3, 52e3, 31e3), harmonics_db=(0, -24))
PIPISTRELLE = Voice(0.006, (78e3, 54e3, 48e3, 46.3e3, 45.6e3, 45.2e3), rise=0.3, fall=0.2, beam_deg=40, variation=0.01)
SEROTINE = Voice(0.005, (58e3, 35e3, 28e3, 25e3), harmonics_db=(0, -6), beam_hz=35e3)
HORSESHOE = Voice(
    0.04,
    (70e3, 83e3, 83e3, 66e3),
    shares=(0, 0.05, 0.94, 1),
    rise=0.035,
    fall=0.035,
    beam_deg=30,
    beam_hz=83e3,
    variation=0.001,
)
LONG_TONE = Voice(  # as of a lesser horseshoe bat, whose second harmonic at 108 kHz is the strong one
    0.05,
    (46e3, 54e3, 54e3, 44e3),
    shares=(0, 0.04, 0.95, 1),
    harmonics_db=(-25, 0),
    rise=0.03,
    fall=0.03,
    beam_hz=108e3,
    variation=0.001,
)
FLAT_PIPISTRELLE = Voice(0.008, (47e3, 46e3, 45.6e3), beam_deg=40, variation=0.01)
NOCTULE = Voice(0.018, (21.5e3, 20e3, 19.3e3), harmonics_db=(0, -20), beam_deg=45, beam_hz=20e3)
TRILL = Voice(0.02, (36e3, 32e3), rise=0.1, fall=0.15, beam_hz=35e3, trill_depth_hz=6e3, trill_rate_hz=250)
TONGUE_CLICK = Voice(0.0001, (42e3, 26e3), rise=0.3, fall=0.7, beam_deg=45, beam_hz=35e3)  # as of Rousettus
CAROLLIA = Voice(0.0012, (33e3, 24e3), harmonics_db=(-20, -2, 0, -5), beam_deg=25, beam_hz=80e3)
BUZZ = Voice(0.0007, (52e3, 24e3), rise=0.35, fall=0.35, beam_deg=40)
CLICKER = Voice(0.0003, (70e3, 30e3), rise=0.3, fall=0.6, beam_deg=70, variation=0.005)
SPEAKER = Voice(0.002, (80e3, 25e3), rise=0.15, fall=0.15, beam_deg=30, variation=0.0)
CHIRP = Voice(0.02, (1.5e3, 11e3), rise=0.1, fall=0.2, beam_deg=80, beam_hz=5e3, variation=0.0)
BIRDSONG = Voice(
    0.18,
    (3.1e3, 5.8e3, 4.0e3, 6.6e3, 3.4e3, 5.0e3, 2.6e3),
    harmonics_db=(0, -20),
    rise=0.1,
    fall=0.15,
    beam_deg=110,
    beam_hz=5e3,
)
