"""The waveform that a call gives at each of one node's microphones.

The arrival time is computed from the caller's position at the call's start, middle and end, so each route has its own
Doppler stretch. The beam, the air and the electronics act at the call's instantaneous frequency.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from noctule.cage.air import absorption_db_per_m, speed_of_sound
from noctule.cage.array import Node
from noctule.simulation.crystals import Crystal
from noctule.simulation.emissions import EmittedCall
from noctule.simulation.routes import routes_to
from noctule.simulation.scene import Scene
from noctule.simulation.voices import SHARES, Voice
from noctule.types import Floats, Integers

REFERENCE_M = 0.1
FULL_SCALE_DB = 110.0  # of a node that does not state its own
NEPERS_PER_DB = math.log(10) / 20
FILTER_CORNER = 0.42  # relative to the sample rate; the anti-alias filter is a Butterworth
FILTER_ORDER = 8
FAINTEST_DB = -30.0  # a route this far under the noise is left out: no matched filter would find it
KNOTS = 40  # phase and amplitude are computed at this many instants of a call or more, and interpolated by cubics
LONGEST_STEP = 24  # the most frames between knots, so that they resolve the short sweeps at the ends of a long call
PROBES = np.linspace(0.1, 0.9, 5)  # fractions of a call's duration at which its peak level is sought


@dataclass(frozen=True, eq=False)
class Waveform:
    first: int  # the index of its first frame
    samples: Floats  # (microphones, frames), full scale 1

    @property
    def end(self) -> int:
        return int(self.first + self.samples.shape[1])


@dataclass(frozen=True, eq=False)
class Propagation:
    """How one call travels along each of the R routes to a node."""

    frames: Floats  # (R, 3) the frames at which the call's start, middle and end arrive
    length_m: Floats  # (R,)
    beam_cosine: Floats  # (R,) cosine of the angle between the route and the caller's aim
    amplitude: Floats  # (R,) with every gain and loss that does not depend on frequency


class Receiver:
    """One node's microphones in the scene, each with its own random gain, spectral tilt and delay."""

    def __init__(self, scene: Scene, node: Node, crystal: Crystal) -> None:
        self.scene, self.node, self.crystal = scene, node, crystal
        self.routes = routes_to(scene, node)
        self.count = len(node.microphones_m)
        self.speed_m_s = speed_of_sound(scene.array.air)
        self.noise_amplitude = self.amplitude_of(scene.noise_db)
        random = scene.random("microphones", node.name)
        self.gain_db = random.normal(0, scene.microphone_gain_sd_db, self.count)
        self.tilt_db = random.normal(0, scene.microphone_gain_sd_db, self.count)  # extra gain at the filter's corner
        self.delay_s = random.normal(0, scene.microphone_delay_sd_s, self.count) + (node.microphone_delays_s or 0.0)
        tolerance = scene.boards.tolerance if scene.boards else 0.0
        self.detuning = random.lognormal(0, tolerance, (2, self.count))  # factors on the resonance and the low-pass
        self._spectra: dict[tuple[Voice, int], tuple[Floats, Floats, Floats]] = {}

    def amplitude_of(self, level_db: float) -> float:
        """The amplitude of a sine at that sound pressure level, where full scale is 1."""
        return math.exp(NEPERS_PER_DB * (level_db - (self.node.full_scale_db or FULL_SCALE_DB)))

    def propagation(self, emission: EmittedCall) -> Propagation:
        routes, response = self.routes, self.node.response
        offsets = routes.target_m[:, None] - emission.path_m
        ranges_m = np.sqrt(np.einsum("rtx,rtx->rt", offsets, offsets))
        outward = offsets[:, 1] / ranges_m[:, 1:2]
        beam_cosine = outward @ emission.aim
        shift_m = self.scene.callers[emission.animal].centre_shift_m * (1 - beam_cosine**2)
        speed_m_s = self._ground_speed_m_s(outward) + outward @ emission.draught_m_s
        travel_s = (ranges_m + shift_m[:, None]) / speed_m_s[:, None]
        travel_s += (routes.onward_m / self.speed_m_s + self.delay_s[routes.microphone])[:, None]
        face_cosine = routes.onward_cosine - np.einsum("rx,rx->r", outward, routes.face)
        gain_db = np.interp(np.degrees(np.arccos(face_cosine.clip(-1, 1))), response.angle_deg, response.angle_db)
        gain = routes.gain * np.exp(NEPERS_PER_DB * (gain_db + self.gain_db[routes.microphone]))
        return Propagation(
            frames=self.crystal.frame(emission.scene_s + emission.duration_s * np.array([-0.5, 0, 0.5]) + travel_s),
            length_m=ranges_m[:, 1] + routes.onward_m,
            beam_cosine=beam_cosine,
            amplitude=self.amplitude_of(emission.level_db) * gain * REFERENCE_M / ranges_m[:, 1].clip(REFERENCE_M),
        )

    def snr_db(self, emission: EmittedCall, propagation: Propagation, harmonic: int) -> Floats:
        """(R,) the peak level of one harmonic on each route, relative to the noise of the whole band."""
        indices = np.searchsorted(SHARES, PROBES)[None]
        amplitude, _ = self._transfer(emission, propagation, np.arange(len(propagation.amplitude)), harmonic, indices)
        return np.asarray(20 * np.log10(amplitude.max(axis=1) / self.noise_amplitude + 1e-12))

    def receive(self, emission: EmittedCall) -> list[Waveform]:
        propagation = self.propagation(emission)
        waveforms = []
        for harmonic, _ in emission.voice.harmonics:
            audible = np.flatnonzero(self.snr_db(emission, propagation, harmonic) > FAINTEST_DB)
            if len(audible):
                waveforms.append(self._render(emission, propagation, audible, harmonic))
        if self.scene.room and self.scene.room.reverberation_s:
            waveforms.append(self._reverberation(emission, propagation))
        return waveforms

    def _ground_speed_m_s(self, directions: Floats) -> Floats:
        """(R,) the speed of sound along each direction (R, 3), as the steady wind carries the wavefront with it."""
        wind_m_s = np.array(self.scene.array.air.wind_m_s)
        along_m_s = directions @ wind_m_s
        return np.asarray(along_m_s + np.sqrt(self.speed_m_s**2 - wind_m_s @ wind_m_s + along_m_s**2))

    def _spectrum(self, voice: Voice, harmonic: int) -> tuple[Floats, Floats, Floats]:
        """At `SHARES`: the frequency, the air's loss in nepers a metre, and the amplitude after the electronics."""
        if (voice, harmonic) not in self._spectra:
            frequency_hz, response = harmonic * voice.frequency_hz, self.node.response
            gain = np.exp(NEPERS_PER_DB * np.interp(frequency_hz, response.frequency_hz, response.frequency_db))
            gain /= np.sqrt(1 + (frequency_hz / (FILTER_CORNER * self.crystal.rate_hz)) ** (2 * FILTER_ORDER))
            loss = NEPERS_PER_DB * absorption_db_per_m(self.scene.array.air, frequency_hz)
            amplitude = gain * voice.envelope * voice.harmonics[harmonic - 1][1]
            self._spectra[voice, harmonic] = (_float32(frequency_hz), _float32(loss), _float32(amplitude))
        return self._spectra[voice, harmonic]

    def _transfer(
        self, emission: EmittedCall, propagation: Propagation, routes: Integers, harmonic: int, indices: Integers
    ) -> tuple[Floats, Floats]:
        """The amplitude, and the added phase in cycles, on those routes at those indices (routes, K) into `SHARES`."""
        frequency_hz, loss, amplitude = (table.take(indices) for table in self._spectrum(emission.voice, harmonic))
        relative_frequency = frequency_hz / (FILTER_CORNER * self.crystal.rate_hz)
        cosine = _float32(propagation.beam_cosine[routes, None])
        tilt = _float32(NEPERS_PER_DB * self.tilt_db[self.routes.microphone[routes], None])
        amplitude = amplitude * np.exp(tilt * relative_frequency - loss * _float32(propagation.length_m[routes, None]))
        amplitude *= emission.voice.beam_gain(cosine, frequency_hz) * _float32(propagation.amplitude[routes, None])
        # The filter delays sound and sync alike, so only its dispersion, the cubic term of its phase, is modelled.
        dispersion = -0.18 * np.minimum(relative_frequency, 1) * relative_frequency * relative_frequency
        cycles = emission.voice.beam_phase_cycles(cosine, frequency_hz) + dispersion
        if boards := self.scene.boards:
            mismatch = boards.mismatch(frequency_hz, *_float32(self.detuning[:, self.routes.microphone[routes], None]))
            return amplitude * np.abs(mismatch), cycles + np.angle(mismatch) / (2 * np.pi)
        return amplitude, cycles

    def _render(self, emission: EmittedCall, propagation: Propagation, routes: Integers, harmonic: int) -> Waveform:
        start, middle, end = propagation.frames[routes].T[..., None]
        length = float((end - start).max())
        step = int(min(max(length // KNOTS, 1), LONGEST_STEP))
        firsts = np.floor(start)
        elapsed = firsts - start + step * np.arange(-1, math.ceil((length + 1) / step) + 2)
        slope = 0.5 / (middle - start)
        bend = (0.5 / (end - middle) - slope) / (end - start)
        shares = elapsed * (slope + bend * (elapsed - (middle - start)))
        positions = ((shares - SHARES[0]) / (SHARES[1] - SHARES[0])).clip(0, len(SHARES) - 2)
        indices = positions.astype(np.intp)
        amplitude, added_cycles = self._transfer(emission, propagation, routes, harmonic, indices)
        before, after = emission.voice.cycles_per_s.take(indices), emission.voice.cycles_per_s.take(indices + 1)
        cycles = (before + (positions - indices) * (after - before)) * (harmonic * emission.pitch * emission.duration_s)
        waves = _waves(amplitude, cycles + added_cycles + harmonic * emission.phase_cycles, step)

        first = int(firsts.min())
        offsets = (firsts[:, 0] - first).astype(int).tolist()
        samples = np.zeros((self.count, max(offsets) + waves.shape[1]), np.float32)
        for microphone, offset, wave in zip(self.routes.microphone[routes].tolist(), offsets, waves, strict=True):
            samples[microphone, offset : offset + len(wave)] += wave
        return Waveform(first, samples)

    def _reverberation(self, emission: EmittedCall, propagation: Propagation) -> Waveform:
        """The call convolved with decaying noise, independent at each microphone, at the level of a diffuse field."""
        assert self.scene.room
        room, voice, rate_hz = self.scene.room, emission.voice, self.crystal.rate_hz
        shares = np.linspace(0, 1, round(emission.duration_s * rate_hz) + 2)
        cycles = np.interp(shares, SHARES, voice.cycles_per_s) * emission.pitch * emission.duration_s
        strongest = max(voice.harmonics, key=lambda harmonic: harmonic[1])[0]
        frequency_hz, loss, amplitude = self._spectrum(voice, strongest)
        call = np.interp(shares, SHARES, amplitude) * np.sin(2 * np.pi * strongest * cycles)

        middle = len(SHARES) // 2
        decay_per_s = 60 * NEPERS_PER_DB / room.reverberation_s + float(loss[middle]) * self.speed_m_s
        after_s = np.arange(round(60 * NEPERS_PER_DB / decay_per_s * rate_hz) + 1) / rate_hz
        cosines = np.linspace(-1, 1, 200)
        radiated = np.mean(voice.beam_gain(cosines, frequency_hz[middle]) ** 2)
        response = self.node.response
        received = np.mean(
            10 ** (np.interp(np.degrees(np.arccos(cosines)), response.angle_deg, response.angle_db) / 10)
        )
        # There is one image source per room volume, so those of one frame return this share of the power at 1 m.
        power = 4 * np.pi * self.speed_m_s / rate_hz / np.prod(room.box.max_m - room.box.min_m) * radiated * received
        level = self.amplitude_of(emission.level_db) * REFERENCE_M * np.sqrt(power)
        build_up = -np.expm1(-after_s * self.speed_m_s / 2.0)  # scattered sound builds up over the first 2 m of path
        envelope = level * build_up * np.exp(-decay_per_s * (after_s + propagation.length_m[0] / self.speed_m_s))
        random = self.scene.random("reverberation", self.node.name, repr(emission.scene_s))
        tails = random.standard_normal((self.count, len(after_s)), np.float32) * _float32(envelope)
        frames = len(after_s) + len(call)
        size = 1 << frames.bit_length()
        samples = np.fft.irfft(np.fft.rfft(tails, size) * np.fft.rfft(_float32(call), size))
        return Waveform(int(propagation.frames[: self.count, 0].max()), samples[:, :frames])


def _float32(values: Floats) -> Floats:
    return values.astype(np.float32)


def _waves(amplitude: Floats, cycles: Floats, step: int) -> Floats:
    """(R, frames) sines, interpolated between knots `step` frames apart. One knot lies before them, and two after."""
    # Whole cycles are dropped from each piece, which lets single precision carry the phase of a long call.
    pieces = sliding_window_view(cycles, 4, axis=1) - np.floor(cycles[:, 1:-2, None])
    waves = np.sin(_float32(pieces).reshape(-1, 4) @ (2 * math.pi * _cubic(step)))
    waves *= sliding_window_view(amplitude, 4, axis=1).reshape(-1, 4) @ _cubic(step)
    return np.asarray(waves.reshape(len(cycles), -1))


@cache
def _cubic(step: int) -> Floats:
    """(4, step) weights of the knots at -1, 0, 1 and 2 for the frames from knot 0 up to knot 1."""
    knots, frames = np.vander(np.arange(-1.0, 3.0), 4), np.vander(np.arange(step) / step, 4)
    return _float32(np.linalg.solve(knots.T, frames.T))
