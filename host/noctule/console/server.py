"""Listening, and serving until told to end."""

import asyncio
import errno
import ipaddress
import logging
import math
import re
import secrets
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any

import ifaddr
from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError
from yarl import URL

from noctule.console.address import DEFAULT_PORT
from noctule.console.app import application
from noctule.console.guard import LOOPBACK_NAMES, Guard
from noctule.console.service.service import Service
from noctule.errors import InputError

TOKEN_FORM = re.compile(r"[\w.~-]{12,200}", re.ASCII)

_log = logging.getLogger(__name__)
# The sender of something that is not HTTP is told so; the operator needs no traceback of it.
_log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


@dataclass(frozen=True)
class Listener:
    socket: socket.socket
    guard: Guard

    @property
    def urls(self) -> list[str]:
        """One for each of this machine's addresses that it listens on, loopback first."""
        hosts = [self.guard.host]
        if ipaddress.ip_address(self.socket.getsockname()[0]).is_unspecified:
            own = [each for adapter in ifaddr.get_adapters() for each in adapter.ips]
            # An IPv6 address comes with its flow and scope; one with a scope is of no use in a browser.
            six = [each.ip[0] for each in own if isinstance(each.ip, tuple) and not each.ip[2]]
            hosts = (
                six if self.socket.family == socket.AF_INET6 else [each.ip for each in own if isinstance(each.ip, str)]
            )
        hosts.sort(key=lambda host: host not in LOOPBACK_NAMES)
        query = {"token": self.guard.token} if self.guard.token else {}
        return [str(URL.build(scheme="http", host=host, port=self.guard.port, path="/", query=query)) for host in hosts]

    def __str__(self) -> str:
        return "\n  or ".join(self.urls)


@contextmanager
def listening(host: str, port: int | None, token: str | None) -> Iterator[Listener]:
    """Take the port before anything else is begun. None is the usual port, or any if that is taken.

    Beyond loopback a token is demanded, and made up if none is given.
    """
    if token is not None and not TOKEN_FORM.fullmatch(token):
        raise InputError("--token", "it needs 12 or more letters, digits, - or _", "Leave it out, and one is made")
    with _bind(host, port) as bound:
        address, port = bound.getsockname()[:2]
        if not ipaddress.ip_address(address).is_loopback:
            token = token or secrets.token_urlsafe(16)
        yield Listener(bound, Guard(host, port, token))


def _bind(host: str, port: int | None) -> socket.socket:
    address = host, DEFAULT_PORT if port is None else port
    try:
        return socket.create_server(address, family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            cause = f"cannot listen at {host}, port {address[1]}"
            raise InputError("--host", cause, "Give an address of this machine, and a port above 1023") from None
        if port is None:
            return _bind(host, 0)
        raise InputError("--port", f"port {port} is in use", "End the service that has it, or give another") from None


@asynccontextmanager
async def serving(service: Service, listener: Listener, browser: bool) -> AsyncIterator[None]:
    runner = web.AppRunner(application(service, listener.guard), logger=_log, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        await web.SockSite(runner, listener.socket).start()
        if browser:
            threading.Thread(target=_open_browser, args=[listener.urls[0]], daemon=True).start()
        yield
    finally:
        await runner.cleanup()


def _open_browser(url: str) -> None:
    """From a session of its own, so that Ctrl-C spares the browser and a text browser cannot take the terminal."""
    script = "import sys, webbrowser; webbrowser.open(sys.stdin.read())"
    command, silent = [sys.executable, "-P", "-c", script], subprocess.DEVNULL
    subprocess.run(command, input=url.encode(), stdout=silent, stderr=silent, start_new_session=True, check=False)


class Ending:
    """Turns Ctrl-C, SIGTERM and a closed terminal into a request to end, so that no clean-up is cut short."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self._first_at = self._last_at = 0.0
        self._before: dict[int, Any] = {}

    def __enter__(self) -> "Ending":
        if threading.current_thread() is threading.main_thread():
            numbers = [signal.SIGINT, signal.SIGTERM]
            if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
                numbers.append(signal.SIGHUP)
            self._before = {number: signal.signal(number, self._note) for number in numbers}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    @property
    def is_impatient(self) -> bool:
        """Whether a second request has come. Some shells pass one Ctrl-C on twice, and that does not count."""
        return self._last_at > self._first_at + 0.5

    async def wait(self, seconds: float = math.inf) -> bool:
        """Whether it is time to end."""
        deadline = time.monotonic() + seconds
        while self.signal is None and (left_s := deadline - time.monotonic()) > 0:
            await asyncio.sleep(min(left_s, 0.1))  # a signal handler may not touch the event loop
        return self.signal is not None

    def _note(self, number: int, _frame: object) -> None:
        self._last_at = time.monotonic()
        self.signal, self._first_at = self.signal or number, self._first_at or self._last_at
