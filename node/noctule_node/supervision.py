"""Running under `noctule replay`, which starts several daemons at one instant and must leave none behind.

The daemon prints its address, and the parent answers with one line that holds the arguments of `rewind`. The daemon
exits when its standard input closes, which also happens if the parent dies.
"""

import os
import signal
import sys
import threading

from noctule_node.config import Config
from noctule_node.daemon import serve
from noctule_node.playback import PlaybackSource
from noctule_node.source import WeatherSource


def serve_supervised(config: Config, source: PlaybackSource, weather: WeatherSource | None = None) -> None:
    def end_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    def await_start(address: str) -> None:
        print(address, flush=True)
        if line := sys.stdin.readline():
            source.rewind(*map(float, line.split()))
        threading.Thread(target=end_with_parent, daemon=True).start()

    serve(config, source, weather, on_ready=await_start)
