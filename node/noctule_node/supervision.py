"""Running under `noctule replay`, which starts several daemons at one instant and must leave none behind.

The daemon prints its address. The parent answers with a line that holds the origin and the skip for `rewind`, and the
daemon ends when its standard input does, which is also when the parent dies.
"""

import os
import signal
import sys
import threading

from noctule_node.config import Config
from noctule_node.daemon import serve
from noctule_node.playing import PlayingSource
from noctule_node.source import WeatherSource


def serve_supervised(config: Config, source: PlayingSource, weather: WeatherSource | None = None) -> None:
    def end_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    def await_cue(address: str) -> None:
        print(address, flush=True)
        if cue := sys.stdin.readline():
            source.rewind(*map(float, cue.split()))
        threading.Thread(target=end_with_parent, daemon=True).start()

    serve(config, source, weather, on_ready=await_cue)
