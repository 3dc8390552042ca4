"""Puts a video on the capture's time axis, using an LED that blinks with the sync signal."""
