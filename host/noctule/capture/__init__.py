"""Captures: writing them, checking them, replaying them, and deciding when they begin and end."""

from noctule.capture.controller import Controller, ControllerStatus
from noctule.capture.session import Capture, CaptureStatus

__all__ = ["Capture", "CaptureStatus", "Controller", "ControllerStatus"]
