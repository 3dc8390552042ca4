"""One recorder's complex pressures at the frequencies to be imaged, with one snapshot for each Hann window."""

import math

import numpy as np

from noctule.alignment import read_aligned
from noctule.cage.air import speed_of_sound
from noctule.cage.array import Array, Node
from noctule.errors import InputError
from noctule.imaging.model import ArrayMeasurement, energy
from noctule.imaging.spectra import REFERENCE_PA, fewer_columns
from noctule.recording import Recording
from noctule.recording.blocks import Clocks
from noctule.types import Complexes, Floats, Progress

# A window must last several times as long as sound takes to cross the array, or the microphones hear different sound.
CROSSINGS_PER_WINDOW, FEWEST_CROSSINGS = 16, 2
CYCLES_PER_WINDOW = 32  # so that a bin is within 1.6 % of any tone in it
HANN_BANDWIDTH = 1.5  # bins
BLUR_RAD = 1.1  # 2 pi times the spread of frequencies in a Hann bin (0.58 bins) and of delays (up to 0.3 crossings)
WINDOWS_AT_ONCE = 32
MOST_VALUES = 30_000_000  # in the transform's matrix, or in the snapshots: a few hundred megabytes
SILENT = 1e-3  # a microphone with less than this share of the median power is dead


def snapshots_of(
    recording: Recording,
    array: Array,
    clocks: Clocks,
    span_s: tuple[float, float],
    band_hz: tuple[float, float],
    factors: Floats | None,
    progress: Progress,
) -> ArrayMeasurement:
    """Rms pascals at the microphones that work. `factors` calibrate the channels. The windows overlap by half."""
    if array.volume is None:
        raise InputError("--volume", "imaging needs to know where sources can be", "Give two corners, in metres")
    [node], speed_m_s = array.nodes, speed_of_sound(array.air)
    microphones_m = node.world_microphones_m
    crossing_s = float(np.linalg.norm(np.ptp(microphones_m, axis=0))) / speed_m_s
    (start_s, end_s), (low_hz, high_hz) = span_s, band_hz
    middle_hz = math.sqrt(max(low_hz, high_hz / 16) * high_hz)
    if end_s - start_s < (shortest_s := FEWEST_CROSSINGS * max(crossing_s, 1 / middle_hz)):
        cause = f"it holds {end_s - start_s:.3g} s of the recording, and this array needs {shortest_s:.2g} s"
        raise InputError("the time span", cause, "Move --start and --end further apart")
    window_s = min(max(CROSSINGS_PER_WINDOW * crossing_s, CYCLES_PER_WINDOW / middle_hz), end_s - start_s)
    bins = max(math.ceil((high_hz - low_hz) * window_s), 1)
    count = int(2 * (end_s - start_s) / window_s - 1 + 1e-9)
    frames, microphones = window_s * max(stream.rate_hz for stream in recording.streams), len(microphones_m)
    if bins * max(frames, microphones * min(count, microphones + WINDOWS_AT_ONCE)) > MOST_VALUES:
        cause = f"an array of this size splits it into {bins:,} frequencies, too many to hold"
        raise InputError("--band", cause, "Give a narrower band, or one --frequency")
    step_hz = (high_hz - low_hz) / bins
    frequency_hz = low_hz + (np.arange(bins) + 0.5) * step_hz
    share = step_hz * window_s / HANN_BANDWIDTH if bins > 1 else 1.0  # makes the bins' powers add up to the band's

    reader = _Reader(recording, clocks, node, frequency_hz, window_s)
    pressure = np.empty((bins, microphones, 0), complex)
    for first in range(0, count, WINDOWS_AT_ONCE):
        progress(first / count)
        starts_s = start_s + np.arange(first, min(first + WINDOWS_AT_ONCE, count)) * window_s / 2
        pressure = fewer_columns(np.concatenate([pressure, reader.spectra(starts_s)], axis=2))
    if factors is not None:
        pressure *= factors[np.array(node.channels) - 1, None]
    powers = energy(pressure).sum(axis=0)
    alive = powers >= SILENT * np.median(powers[powers > 0]) if powers.any() else powers == 0
    blur = (BLUR_RAD * crossing_s / window_s) ** 2
    pressure, wavenumbers = pressure[:, alive] * math.sqrt(share), 2 * np.pi * frequency_hz / speed_m_s
    return ArrayMeasurement(pressure, count, microphones_m[alive], wavenumbers, array.volume, blur)


class _Reader:
    """Reads a node's spectra in pascals, corrected for each microphone's own delay."""

    def __init__(self, recording: Recording, clocks: Clocks, node: Node, frequency_hz: Floats, window_s: float) -> None:
        self.recording, self.clocks, self.node = recording, clocks, node
        self.frequency_hz, self.window_s = frequency_hz, window_s
        self.rate_hz, self.transform = 0.0, np.empty((0, 0), np.float32)
        peak_pa = math.sqrt(2) * REFERENCE_PA * 10 ** ((node.full_scale_db or 0.0) / 20)
        self.pascals = peak_pa / 10 ** (node.response.gain_db(frequency_hz, 0.0) / 20)

    def spectra(self, starts_s: Floats) -> Complexes:
        """(F, M, windows); zeros where the node recorded nothing."""
        node, from_s = self.node, starts_s[0]
        excerpt = read_aligned(self.recording, self.clocks, node.name, from_s, starts_s[-1] + self.window_s - from_s)
        if excerpt is None:
            return np.zeros((len(self.frequency_hz), len(node.channels), len(starts_s)), complex)
        samples, first_s, rate_hz = excerpt
        if abs(rate_hz - self.rate_hz) * self.window_s > 0.01:
            self._build_transform(rate_hz)
        length = len(self.transform)
        signals = samples.T[np.array(node.channels) - 1] / np.float32(32768 if samples.dtype.kind == "i" else 1)
        firsts = np.minimum(((starts_s - first_s) * rate_hz).astype(int), len(samples) - length)
        spectra = np.stack([signals[:, at : at + length] @ self.transform for at in firsts]).view(np.complex64).T
        turns = np.exp(2j * np.pi * np.outer(self.frequency_hz, node.microphone_delays_s or [0.0]))[..., None]
        return np.asarray(spectra * turns * self.pascals[:, None, None])

    def _build_transform(self, rate_hz: float) -> None:
        """The transform is a matrix, because the frequencies that the user asks for need not lie on an FFT's bins."""
        time_s = np.arange(int(self.window_s * rate_hz)) / rate_hz
        window = np.sin(np.pi * time_s / self.window_s) ** 2
        turns = (np.outer(time_s, self.frequency_hz) % 1).astype(np.float32)
        waves = np.exp(-2j * np.pi * turns) * (math.sqrt(2) * window / window.sum()).astype(np.float32)[:, None]
        self.rate_hz, self.transform = rate_hz, waves.view(np.float32)
