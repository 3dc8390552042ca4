"""Serving a recording from real daemons on loopback, as if its nodes were live."""

from noctule.capture.playback.daemons import Daemon
from noctule.capture.playback.serving import Replay, replay, replaying

__all__ = ["Daemon", "Replay", "replay", "replaying"]
