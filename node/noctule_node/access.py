"""Who may connect: the paired hosts, and only so many at once."""

import contextlib
import logging
import socket
import time
from pathlib import Path
from typing import cast

import zmq
from zmq.utils.monitor import recv_monitor_message

from noctule_protocol.keys import key_bytes

MAX_CONNECTIONS = 16  # a host uses one to watch, one to analyse and one for each capture
HANDSHAKE_MS = 5000
LOG_INTERVAL_S = 60.0  # an unpaired host tries again and again
_READABLE = int(zmq.POLLIN)

log = logging.getLogger(__name__)


def allow(keys: Path, host_public: str) -> None:
    """Pair a host. It takes effect at once, also for a daemon that is running."""
    path = _host_file(keys, key_bytes(host_public))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(host_public + "\n", encoding="ascii")


def _host_file(keys: Path, host_public: bytes) -> Path:
    return keys / "hosts" / f"{host_public.hex()}.pub"


class Gate:
    """Makes `guarded` a CURVE server for the hosts in the folder `keys`. It must be made before that socket binds."""

    def __init__(self, guarded: zmq.Socket[bytes], keys: Path, secret: str) -> None:
        self._keys = keys
        self._heard: dict[int, float] = {}  # when each connection last spoke, by descriptor; 0 for never
        self._quiet_until = 0.0
        self._questions: zmq.Socket[bytes] = guarded.context.socket(zmq.REP)
        self._questions.bind("inproc://zeromq.zap.01")  # where ZeroMQ asks whom to admit (its RFC 27)
        self._events = guarded.get_monitor_socket(zmq.EVENT_ACCEPTED | zmq.EVENT_DISCONNECTED)
        guarded.set(zmq.CURVE_SECRETKEY, secret.encode())
        guarded.set(zmq.CURVE_SERVER, 1)
        guarded.set(zmq.ZAP_DOMAIN, b"noctule")
        guarded.set(zmq.HANDSHAKE_IVL, HANDSHAKE_MS)

    def heard(self, descriptor: int, now: float) -> None:
        if descriptor in self._heard:
            self._heard[descriptor] = now

    def attend(self) -> bool:
        """Whether a paired host has just been admitted."""
        while has_message(self._events):
            event = recv_monitor_message(self._events)
            if event["event"] == zmq.EVENT_ACCEPTED:
                self._heard[int(event["value"])] = 0.0
            else:
                self._heard.pop(int(event["value"]), None)
        # Strangers go first, and never the newcomer, so idle connections cannot lock a paired host out.
        while len(self._heard) > MAX_CONNECTIONS:
            self._hang_up(min(list(self._heard)[:-1], key=self._heard.__getitem__))
        admitted = False
        while has_message(self._questions):
            admitted |= self._answer(self._questions.recv_multipart())
        return admitted

    def _hang_up(self, descriptor: int) -> None:
        """ZeroMQ has no limit on connections and no call to drop one, but it notices a socket that was shut down."""
        del self._heard[descriptor]
        with contextlib.suppress(OSError), socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as twin:
            twin.shutdown(socket.SHUT_RDWR)

    def _answer(self, question: list[bytes]) -> bool:
        version, number, _domain, address, _identity, mechanism, *credentials = question
        paired = mechanism == b"CURVE" and _host_file(self._keys, credentials[0]).is_file()
        if not paired and time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + LOG_INTERVAL_S
            log.warning("refused %s, which is not paired; on that host, run `noctule pair`", address.decode())
        self._questions.send_multipart([version, number, b"200" if paired else b"400", b"", b"", b""])
        return paired


def has_message(source: zmq.Socket[bytes]) -> bool:
    """Cheaper than pyzmq's poll."""
    return bool(cast(int, source.get(zmq.EVENTS)) & _READABLE)
