import numpy as np
import pytest

from noctule.console.service.messages import Tuning
from noctule.console.service.monitor import COLUMN_S, SOUND, SPECTROGRAM, Heterodyne, Monitor
from noctule.console.service.spectrogram import BINS
from noctule.recording.blocks import Block

RATE_HZ = 284_900


def messages_of(tone_hz, heterodyne_hz, kind):
    """One second of a tone on channel 2, in blocks of an awkward size."""
    samples = np.random.default_rng(0).normal(0, 1, (RATE_HZ, 3))
    samples[:, 1] += 100 * np.sin(2 * np.pi * tone_hz / RATE_HZ * np.arange(RATE_HZ))
    monitor = Monitor(Tuning("node", 2, heterodyne_hz), RATE_HZ)
    blocks = (Block("node", 0, at, samples[at : at + 3001].astype(np.int16), RATE_HZ) for at in range(0, RATE_HZ, 3001))
    return [message[4:] for block in blocks for message in monitor.feed(block) if message[0] == kind]


def sound_of(tone_hz, heterodyne_hz):
    messages = messages_of(tone_hz, heterodyne_hz, SOUND)
    sound = np.frombuffer(b"".join(message[4:] for message in messages), "<i2")[100:].astype(float)
    return sound, int.from_bytes(messages[0][:4], "little")


def test_a_tone_is_a_line_at_its_frequency():
    columns = np.frombuffer(b"".join(messages_of(40 * RATE_HZ / 256, None, SPECTROGRAM)), np.uint8).reshape(-1, BINS)
    assert len(columns) == pytest.approx(1 / COLUMN_S, rel=0.05)
    assert set(columns.argmax(axis=1)) == {39}
    assert np.median(columns) < 5 < 200 < columns[:, 39].min()


def test_the_heterodyne_gives_the_difference_tone_without_clicks():
    sound, rate_hz = sound_of(47_000, 45_000)
    power = np.abs(np.fft.rfft(sound * np.hanning(len(sound)))) ** 2
    at_tone = np.abs(np.fft.rfftfreq(len(sound), 1 / rate_hz) - 2000) < 5
    assert len(sound) / rate_hz == pytest.approx(1, abs=0.05)
    assert power[at_tone].sum() > 0.999 * power.sum()


def test_the_heterodyne_rejects_a_tone_outside_its_band():
    assert sound_of(70_000, 45_000)[0].std() < 0.01 * sound_of(47_000, 45_000)[0].std()


@pytest.mark.parametrize("rate_hz", [8000, 16000])
def test_the_heterodyne_works_at_a_sample_rate_too_low_for_its_band(rate_hz):
    tone = np.sin(2 * np.pi * 1500 / rate_hz * np.arange(rate_hz)).astype(np.float32)
    assert Heterodyne(1000, rate_hz).feed(tone).std() == pytest.approx(1, abs=0.05)
