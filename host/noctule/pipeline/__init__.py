"""Joins the stages: sounds are detected, followed up to positions, cleared of echoes, and put on tracks."""

from noctule.pipeline.health import MicrophoneHealth
from noctule.pipeline.locator import Locator

__all__ = ["Locator", "MicrophoneHealth"]
