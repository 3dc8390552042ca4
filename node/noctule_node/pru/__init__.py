"""Frames from the ADS8556, by way of the two PRU cores and a ring in reserved DDR.

`pins`, `timing` and `memory` are the only definitions of their numbers. The firmware and the overlay get them
through `pru/definitions.py`, and the emulator imports them.
"""
