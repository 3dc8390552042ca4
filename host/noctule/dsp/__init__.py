"""Signal processing that the stages share: the short-time Fourier transform and the matched filter."""
