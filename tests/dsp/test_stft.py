import numpy as np
import pytest

from noctule.dsp.stft import stft


@pytest.mark.parametrize(("frames", "rows"), [(5, 0), (16, 1), (20, 1), (21, 2), (100, 17)])
def test_each_whole_window_of_each_channel_is_transformed(frames: int, rows: int) -> None:
    samples, window = np.random.default_rng(0).normal(size=(frames, 3)).T, np.hanning(16)
    spectra = stft(samples, window, 5)
    assert spectra.shape == (3, rows, 9)
    for row in range(rows):
        assert spectra[:, row] == pytest.approx(np.fft.rfft(samples[:, 5 * row : 5 * row + 16] * window))
