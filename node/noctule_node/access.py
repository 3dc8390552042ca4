"""Access control: only paired hosts may connect, and the number of connections is limited."""

import contextlib
import logging
import socket
import time
from pathlib import Path
from typing import cast

import zmq
from zmq.utils.monitor import recv_monitor_message

from noctule_protocol.keys import key_bytes

MAX_CONNECTIONS = 16  # a host uses one for status, one for the analysis and one for each capture
HANDSHAKE_MS = 5000
LOG_INTERVAL_S = 60.0  # limits the warnings, since an unpaired host keeps retrying
_READABLE = int(zmq.POLLIN)

log = logging.getLogger(__name__)


def allow(keys: Path, host_public: str) -> None:
    """Pair a host. It takes effect at once, also for a daemon that is running."""
    path = _host_file(keys, key_bytes(host_public))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(host_public + "\n", encoding="ascii")


def _host_file(keys: Path, host_public: bytes) -> Path:
    return keys / "hosts" / f"{host_public.hex()}.pub"


class AccessControl:
    """Makes `guarded` a CURVE server for the hosts in the folder `keys`. Create it before that socket binds."""

    def __init__(self, guarded: zmq.Socket[bytes], keys: Path, secret: str) -> None:
        self._keys = keys
        self._last_request: dict[int, float] = {}  # time of the last request, by file descriptor; 0 for none
        self._next_warning = 0.0
        self._auth_requests: zmq.Socket[bytes] = guarded.context.socket(zmq.REP)
        self._auth_requests.bind("inproc://zeromq.zap.01")  # ZeroMQ's authentication protocol (ZAP, RFC 27)
        self._events = guarded.get_monitor_socket(zmq.EVENT_ACCEPTED | zmq.EVENT_DISCONNECTED)
        guarded.set(zmq.CURVE_SECRETKEY, secret.encode())
        guarded.set(zmq.CURVE_SERVER, 1)
        guarded.set(zmq.ZAP_DOMAIN, b"noctule")
        guarded.set(zmq.HANDSHAKE_IVL, HANDSHAKE_MS)

    def note_request(self, descriptor: int, now: float) -> None:
        if descriptor in self._last_request:
            self._last_request[descriptor] = now

    def authenticate(self) -> bool:
        """Enforce the connection limit and answer authentication requests. Returns whether a host was admitted."""
        while has_message(self._events):
            event = recv_monitor_message(self._events)
            if event["event"] == zmq.EVENT_ACCEPTED:
                self._last_request[int(event["value"])] = 0.0
            else:
                self._last_request.pop(int(event["value"]), None)
        # Drop those that never sent a request, then the longest idle. Spare the newest, which may be a paired host.
        while len(self._last_request) > MAX_CONNECTIONS:
            self._hang_up(min(list(self._last_request)[:-1], key=self._last_request.__getitem__))
        admitted = False
        while has_message(self._auth_requests):
            admitted |= self._answer(self._auth_requests.recv_multipart())
        return admitted

    def _hang_up(self, descriptor: int) -> None:
        """ZeroMQ has no call to drop a connection, so shut down the TCP socket under it, which ZeroMQ notices."""
        del self._last_request[descriptor]
        with contextlib.suppress(OSError), socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as duplicate:
            duplicate.shutdown(socket.SHUT_RDWR)

    def _answer(self, request: list[bytes]) -> bool:
        version, number, _domain, address, _identity, mechanism, *credentials = request
        paired = mechanism == b"CURVE" and _host_file(self._keys, credentials[0]).is_file()
        if not paired and time.monotonic() >= self._next_warning:
            self._next_warning = time.monotonic() + LOG_INTERVAL_S
            log.warning("refused %s, which is not paired; on that host, run `noctule pair`", address.decode())
        self._auth_requests.send_multipart([version, number, b"200" if paired else b"400", b"", b"", b""])
        return paired


def has_message(source: zmq.Socket[bytes]) -> bool:
    """Whether a message is waiting. This costs less than pyzmq's `poll`."""
    return bool(cast(int, source.get(zmq.EVENTS)) & _READABLE)
