"""Finds calls in one microphone's sound, and makes each call its own template."""
