"""The live monitor of one microphone: a scrolling spectrogram, and a heterodyne that makes the calls audible."""

import math
import struct

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import firwin

from noctule.console.service.messages import Tuning
from noctule.console.service.spectrogram import BINS, power, shades
from noctule.recording.blocks import Block
from noctule.types import Floats

SHOWN_DB = 54.0  # from the darkest shade to the brightest
COLUMN_S = 0.004  # a screen then holds about four seconds
MESSAGE_S = 0.03
FLOOR_MEMORY = 0.97  # the old noise floor's weight at each message, which gives a time constant of about 1 s
HETERODYNE_BAND_HZ = 8000.0  # to either side of the tuning, as in a hand-held detector
AUDIO_RATE_HZ = 24000.0  # approximate, because the node's rate is divided by a whole number
HETERODYNE_GAIN = 30.0  # calls from a few metres away are some 30 dB below full scale
SPECTROGRAM, SOUND = 0, 1  # the first four bytes of a message


class Monitor:
    """Turns a node's blocks into the messages of `/api/monitor`."""

    def __init__(self, tuning: Tuning, rate_hz: float) -> None:
        self.rate_hz, self._channel = rate_hz, tuning.channel
        self._windows = max(1, round(COLUMN_S * rate_hz / BINS))  # a column is the maximum over this many windows
        self._pending = np.zeros(0, np.float32)
        self._floor: float | None = None
        self._heterodyne = Heterodyne(tuning.heterodyne_hz, rate_hz) if tuning.heterodyne_hz else None

    def feed(self, block: Block) -> list[bytes]:
        samples = block.samples[:, self._channel - 1].astype(np.float32) / np.float32(block.full_scale)
        self._pending = np.concatenate([self._pending, samples])
        columns = (len(self._pending) - BINS) // (self._windows * BINS)
        if columns * self._windows * BINS < MESSAGE_S * self.rate_hz:
            return []
        used = columns * self._windows * BINS
        piece, self._pending = self._pending[: used + BINS], self._pending[used:]
        powers = power(piece, BINS).reshape(columns, self._windows, BINS).max(axis=1)
        floor = float(np.median(powers))
        self._floor = floor ** (1 - FLOOR_MEMORY) * (self._floor or floor) ** FLOOR_MEMORY
        messages = [struct.pack("<I", SPECTROGRAM) + shades(powers, self._floor, SHOWN_DB)]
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
        cutoff_hz = min(HETERODYNE_BAND_HZ, 0.499 * rate_hz)  # `firwin` needs it below half the sample rate
        low_pass = firwin(16 * self._step + 1, cutoff_hz, window="blackman", fs=rate_hz)
        self._low_pass = (2 * low_pass).astype(np.float32)  # mixing halves the amplitude
        self._mixed = np.zeros(len(low_pass), np.float32)

    def feed(self, samples: Floats) -> Floats:
        cycles = self._cycles + self._cycles_per_frame * np.arange(len(samples) + 1)
        self._cycles = math.fmod(cycles[-1], 1.0)
        carrier = np.cos((2 * np.pi * (cycles[:-1] % 1)).astype(np.float32))
        mixed = np.concatenate([self._mixed, samples * carrier])
        sound = sliding_window_view(mixed, len(self._low_pass))[:: self._step] @ self._low_pass
        self._mixed = mixed[len(sound) * self._step :]
        return np.asarray(sound)
