"""Numerical methods that the stages share: the short-time Fourier transform, the matched filter and a solver."""
