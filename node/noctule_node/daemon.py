"""The daemon's loop: from the source into the backlog, and from there to the hosts."""

import logging
import signal
import time
from collections.abc import Callable
from contextlib import closing

from noctule_node import __version__
from noctule_node.announcement import announced
from noctule_node.backlog import Backlog
from noctule_node.config import Config
from noctule_node.server import Server
from noctule_node.source import FrameSource, WeatherSource
from noctule_protocol import keys
from noctule_protocol.messages import Report
from noctule_protocol.wire import MAX_TEXT_CHARACTERS

# Most of the daemon's CPU time goes on waking up, so its loop runs as seldom as its hosts allow.
LIVE_PERIOD_S = 0.036  # with a live reader; one period's frames fill two blocks, and wait half of it on average
SLOW_PERIOD_S = 0.075
KEY_FILE = "node.key"

log = logging.getLogger(__name__)


def serve(
    config: Config,
    source: FrameSource,
    weather: WeatherSource | None = None,
    on_ready: Callable[[str], None] | None = None,
) -> None:
    """Run until SIGTERM or SIGINT. `on_ready` is called with the address once hosts can connect to it."""
    backlog = Backlog(source.layout, config.backlog_s, time.monotonic())

    def report(request: int) -> Report:
        stream, status = backlog.streams[-1], source.status()
        return Report(
            request=request,
            node=config.name,
            software=__version__,
            layout=backlog.layout,
            stream=stream.id,
            end=stream.end,
            backlog_s=backlog.seconds,
            held_s=backlog.held_s,
            overrun_frames=backlog.overrun_frames,
            state=status.state,
            detail=status.detail[:MAX_TEXT_CHARACTERS],
            air=weather.latest() if weather else None,
            clock_s=time.monotonic(),
        )

    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _frame: signals.append(received))
    own = keys.load_or_make(config.keys / KEY_FILE)
    with closing(Server(config, own.secret, backlog, report)) as server, announced(config, server.address, own.public):
        log.info("%s serves %s", config.name, server.address)
        if on_ready:
            on_ready(server.address)
        while not signals:
            now = time.monotonic()
            for chunk in source.read():
                backlog.append(chunk, now)
            server.answer_requests(now)
            server.send_blocks()
            period_s = LIVE_PERIOD_S if server.is_urgent(now) else SLOW_PERIOD_S
            time.sleep(max(now + period_s - time.monotonic(), 0.0))
