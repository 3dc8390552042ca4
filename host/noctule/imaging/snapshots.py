"""One recorder's complex pressures, block by block."""

import math
from dataclasses import dataclass

import numpy as np

from noctule.alignment import read_aligned
from noctule.cage.air import speed_of_sound
from noctule.cage.array import Array, Node
from noctule.errors import InputError
from noctule.imaging.model import energy
from noctule.imaging.spectra import REFERENCE_PA, fewer_columns
from noctule.recording import Recording
from noctule.recording.blocks import Clocks
from noctule.types import Complexes, Floats, Progress

# A block must outlast the sound's way across the array, or the microphones hear different parts of it.
CROSSINGS_PER_BLOCK, FEWEST_CROSSINGS = 16, 2
CYCLES_PER_BLOCK = 32  # so that a bin is within 1.6 % of any tone in it
HANN_BANDWIDTH = 1.5  # bins
BLUR_RAD = 1.1  # a Hann bin's frequencies spread by 0.58 bins, and the delays by up to 0.3 crossings
BLOCKS_AT_ONCE = 32
MOST_VALUES = 30_000_000  # in the transform's matrix, or in the snapshots: a few hundred megabytes
SILENT = 1e-3  # a microphone with this share of the typical one's power is dead


@dataclass(frozen=True, eq=False)
class Snapshots:
    pressure: Complexes  # (F, M, R) rms pascals; over the frequencies, the powers add up to the band's
    count: int  # of blocks; R may be fewer, with the same sum of outer products
    frequency_hz: Floats  # (F,)
    microphones_m: Floats  # (M, 3) those that work
    blur: float  # see `Measurement`


def snapshots_of(
    recording: Recording,
    array: Array,
    clocks: Clocks,
    span_s: tuple[float, float],
    band_hz: tuple[float, float],
    factors: Floats | None,
    progress: Progress,
) -> Snapshots:
    """Hann blocks that overlap by half. A band of no width is one frequency. `factors` scale a recorder's channels."""
    [node] = array.nodes
    microphones_m = node.world_microphones_m
    crossing_s = float(np.linalg.norm(np.ptp(microphones_m, axis=0))) / speed_of_sound(array.air)
    (start_s, end_s), (low_hz, high_hz) = span_s, band_hz
    middle_hz = math.sqrt(max(low_hz, high_hz / 16) * high_hz)
    if end_s - start_s < (shortest_s := FEWEST_CROSSINGS * max(crossing_s, 1 / middle_hz)):
        cause = f"it holds {end_s - start_s:.3g} s of the recording, and this array needs {shortest_s:.2g} s"
        raise InputError("the time span", cause, "Move --start and --end further apart")
    block_s = min(max(CROSSINGS_PER_BLOCK * crossing_s, CYCLES_PER_BLOCK / middle_hz), end_s - start_s)
    bins = max(math.ceil((high_hz - low_hz) * block_s), 1)
    count = int(2 * (end_s - start_s) / block_s - 1 + 1e-9)
    frames, microphones = block_s * max(stream.rate_hz for stream in recording.streams), len(microphones_m)
    if bins * max(frames, microphones * min(count, microphones + BLOCKS_AT_ONCE)) > MOST_VALUES:
        cause = f"an array of this size splits it into {bins:,} frequencies, too many to hold"
        raise InputError("--band", cause, "Give a narrower band, or one --frequency")
    step_hz = (high_hz - low_hz) / bins
    frequency_hz = low_hz + (np.arange(bins) + 0.5) * step_hz
    share = step_hz * block_s / HANN_BANDWIDTH if bins > 1 else 1.0

    reader = _Reader(recording, clocks, node, frequency_hz, block_s)
    pressure = np.empty((bins, microphones, 0), complex)
    for first in range(0, count, BLOCKS_AT_ONCE):
        progress(first / count)
        starts_s = start_s + np.arange(first, min(first + BLOCKS_AT_ONCE, count)) * block_s / 2
        pressure = fewer_columns(np.concatenate([pressure, reader.spectra(starts_s)], axis=2))
    if factors is not None:
        pressure *= factors[np.array(node.channels) - 1, None]
    powers = energy(pressure).sum(axis=0)
    alive = powers >= SILENT * np.median(powers[powers > 0]) if powers.any() else powers == 0
    blur = (BLUR_RAD * crossing_s / block_s) ** 2
    return Snapshots(pressure[:, alive] * math.sqrt(share), count, frequency_hz, microphones_m[alive], blur)


class _Reader:
    """A node's spectra, with each microphone's delay taken out."""

    def __init__(self, recording: Recording, clocks: Clocks, node: Node, frequency_hz: Floats, block_s: float) -> None:
        self.recording, self.clocks, self.node = recording, clocks, node
        self.frequency_hz, self.block_s = frequency_hz, block_s
        self.rate_hz, self.transform = 0.0, np.empty((0, 0), np.float32)
        peak_pa = math.sqrt(2) * REFERENCE_PA * 10 ** ((node.full_scale_db or 0.0) / 20)
        self.pascals = peak_pa / 10 ** (node.response.gain_db(frequency_hz, 0.0) / 20)

    def spectra(self, starts_s: Floats) -> Complexes:
        """(F, M, blocks); zeros where the node has nothing."""
        node, from_s = self.node, starts_s[0]
        clip = read_aligned(self.recording, self.clocks, node.name, from_s, starts_s[-1] + self.block_s - from_s)
        if clip is None:
            return np.zeros((len(self.frequency_hz), len(node.channels), len(starts_s)), complex)
        samples, first_s, rate_hz = clip
        if abs(rate_hz - self.rate_hz) * self.block_s > 0.01:
            self._tune(rate_hz)
        length = len(self.transform)
        signals = samples.T[np.array(node.channels) - 1] / np.float32(32768 if samples.dtype.kind == "i" else 1)
        firsts = np.minimum(((starts_s - first_s) * rate_hz).astype(int), len(samples) - length)
        spectra = np.stack([signals[:, at : at + length] @ self.transform for at in firsts]).view(np.complex64).T
        turns = np.exp(2j * np.pi * np.outer(self.frequency_hz, node.microphone_delays_s or [0.0]))[..., None]
        return np.asarray(spectra * turns * self.pascals[:, None, None])

    def _tune(self, rate_hz: float) -> None:
        """A matrix and no FFT, because the frequencies are the user's."""
        time_s = np.arange(int(self.block_s * rate_hz)) / rate_hz
        window = np.sin(np.pi * time_s / self.block_s) ** 2
        turns = (np.outer(time_s, self.frequency_hz) % 1).astype(np.float32)
        waves = np.exp(-2j * np.pi * turns) * (math.sqrt(2) * window / window.sum()).astype(np.float32)[:, None]
        self.rate_hz, self.transform = rate_hz, waves.view(np.float32)
