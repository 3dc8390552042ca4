"""Joins the stages: sounds are detected and judged, and the calls among them are placed and put on tracks."""

from noctule.pipeline.health import MicrophoneHealth
from noctule.pipeline.locator import Locator

__all__ = ["Locator", "MicrophoneHealth"]
