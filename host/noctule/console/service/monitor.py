"""One microphone, made fit for eyes and ears: spectrograms, and a heterodyne."""

import math
import struct
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from noctule.recording.blocks import Block
from noctule.types import Floats

BINS = 128  # from zero to half the sample rate
WINDOW = np.hanning(2 * BINS).astype(np.float32)
SHOWN_DB = 54.0  # from the darkest shade to the brightest
COLUMN_S = 0.004  # a screen then holds about four seconds
MESSAGE_S = 0.03
FLOOR_MEMORY = 0.97  # for each message, so that the shading follows the noise within a second or so
HETERODYNE_BAND_HZ = 8000.0  # to either side of the tuning, as in a hand-held detector
AUDIO_RATE_HZ = 24000.0  # roughly: it is a whole fraction of the node's rate
HETERODYNE_GAIN = 30.0  # calls at a few metres stand some 30 dB below full scale
SPECTROGRAM, SOUND = 0, 1  # the first four bytes of a message


@dataclass(frozen=True)
class Tuning:
    node: str
    channel: int
    heterodyne_hz: float | None = None


def power(samples: Floats, hop: int) -> Floats:
    """(windows, BINS)."""
    spectra = np.fft.rfft(sliding_window_view(samples, len(WINDOW))[::hop] * WINDOW)[:, 1:]
    return np.asarray(spectra.real**2 + spectra.imag**2 + 1e-20)


def shades(powers: Floats, darkest: float, range_db: float = SHOWN_DB) -> bytes:
    """0 at the power `darkest`, and 255 at `range_db` above it."""
    return bytes(np.clip(10 * np.log10(powers / darkest) * 255 / range_db, 0, 255).astype(np.uint8).tobytes())


class Monitor:
    """Turns a node's blocks into the messages of `/api/monitor`."""

    def __init__(self, tuning: Tuning, rate_hz: float) -> None:
        self.rate_hz, self._channel = rate_hz, tuning.channel
        self._windows = max(1, round(COLUMN_S * rate_hz / BINS))  # in a column, which shows the loudest of them
        self._unshown = np.zeros(0, np.float32)
        self._floor: float | None = None
        self._heterodyne = Heterodyne(tuning.heterodyne_hz, rate_hz) if tuning.heterodyne_hz else None

    def feed(self, block: Block) -> list[bytes]:
        samples = block.samples[:, self._channel - 1].astype(np.float32) / np.float32(block.full_scale)
        self._unshown = np.concatenate([self._unshown, samples])
        columns = (len(self._unshown) - BINS) // (self._windows * BINS)
        if columns * self._windows * BINS < MESSAGE_S * self.rate_hz:
            return []
        used = columns * self._windows * BINS
        piece, self._unshown = self._unshown[: used + BINS], self._unshown[used:]
        powers = power(piece, BINS).reshape(columns, self._windows, BINS).max(axis=1)
        floor = float(np.median(powers))
        self._floor = floor ** (1 - FLOOR_MEMORY) * (self._floor or floor) ** FLOOR_MEMORY
        messages = [struct.pack("<I", SPECTROGRAM) + shades(powers, self._floor)]
        if self._heterodyne:
            sound = np.tanh(HETERODYNE_GAIN * self._heterodyne.feed(piece[:used])) * 32767
            messages.append(struct.pack("<II", SOUND, self._heterodyne.rate_hz) + sound.astype("<i2").tobytes())
        return messages


class Heterodyne:
    """Shifts the band around `tuning_hz` down to zero."""

    def __init__(self, tuning_hz: float, rate_hz: float) -> None:
        self._step = max(1, round(rate_hz / AUDIO_RATE_HZ))
        self.rate_hz = round(rate_hz / self._step)
        self._cycles_per_frame, self._cycles = tuning_hz / rate_hz, 0.0
        frames = np.arange(-8 * self._step, 8 * self._step + 1)
        low_pass = np.sinc(2 * HETERODYNE_BAND_HZ / rate_hz * frames) * np.blackman(len(frames))
        self._low_pass = (2 * low_pass / low_pass.sum()).astype(np.float32)  # mixing halves the amplitude
        self._mixed = np.zeros(len(frames), np.float32)

    def feed(self, samples: Floats) -> Floats:
        cycles = self._cycles + self._cycles_per_frame * np.arange(len(samples) + 1)
        self._cycles = math.fmod(cycles[-1], 1.0)
        carrier = np.cos((2 * np.pi * (cycles[:-1] % 1)).astype(np.float32))
        mixed = np.concatenate([self._mixed, samples * carrier])
        sound = sliding_window_view(mixed, len(self._low_pass))[:: self._step] @ self._low_pass
        self._mixed = mixed[len(sound) * self._step :]
        return np.asarray(sound)
