"""Frames from the ADS8556, by way of the two PRU cores and a ring buffer in reserved DDR.

Pin numbers, timings and addresses are defined only in `pins`, `timing` and `memory`. The firmware and the overlay get
them through `pru/definitions.py`, and the emulator imports them.
"""
