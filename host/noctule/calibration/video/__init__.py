"""Video on the capture's time axis, by the LED that blinks with the sync signal."""
