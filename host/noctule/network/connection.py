"""One encrypted connection to a node. It never reconnects: `Link` opens a new one and resumes at its frame index."""

import contextlib
import ipaddress
import socket

import zmq
from zmq.utils.monitor import recv_monitor_message

from noctule.errors import InputError
from noctule.network.credentials import PAIR, Credentials
from noctule_protocol import wire
from noctule_protocol.messages import MAX_CREDIT, MAX_REPLY_BYTES, Reply, Request

Context = zmq.Context[zmq.Socket[bytes]]

WRONG_KEY = f"it hung up before proving that it has the array's public_key. If that lasts: {PAIR}"
FAILURES: dict[int, str] = {
    zmq.EVENT_HANDSHAKE_FAILED_AUTH: f"it is not paired with this host. {PAIR}",
    zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL: "what answers there is not a node. Check the address",
    zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL: WRONG_KEY,
    zmq.EVENT_CLOSED: "nothing answers there. Check its power, its cable and the address",
    zmq.EVENT_DISCONNECTED: "the connection broke. Check its power and its cable",
}
PROBE_TIMEOUT_S = 0.3


class Connection:
    def __init__(self, context: Context, credentials: Credentials) -> None:
        self._socket = context.socket(zmq.DEALER)
        self._events = self._socket.get_monitor_socket(sum(FAILURES))
        self.sockets = (self._socket, self._events)
        options: dict[int, int | bytes] = {
            zmq.CURVE_SERVERKEY: credentials.node_key.encode(),
            zmq.CURVE_PUBLICKEY: credentials.own_keys.public.encode(),
            zmq.CURVE_SECRETKEY: credentials.own_keys.secret.encode(),
            zmq.LINGER: 0,  # set before connecting, or closing after a failed handshake waits for ever to send
            zmq.RECONNECT_IVL: -1,
            zmq.MAXMSGSIZE: 2 * MAX_REPLY_BYTES,
            zmq.RCVHWM: 2 * MAX_CREDIT,
            zmq.IPV6: int(":" in credentials.host),
        }
        for option, value in options.items():
            self._socket.set(option, value)
        try:
            self._socket.connect(credentials.address)
        except zmq.ZMQError:
            self.close()
            raise InputError(credentials.address, "it is not an address", "Write it as tcp://HOST:PORT") from None

    def send(self, request: Request) -> None:
        with contextlib.suppress(zmq.Again):  # the connection is gone; `failure` or the link's timeout will report it
            self._socket.send(wire.encode(request), zmq.DONTWAIT)

    def receive(self) -> Reply | None:
        try:
            return wire.decode_reply(self._socket.recv(zmq.DONTWAIT))
        except zmq.Again:
            return None

    def failure(self) -> str | None:
        """Why the connection has ended, if it has."""
        return FAILURES[recv_monitor_message(self._events)["event"]] if self._events.poll(0) else None

    def close(self) -> None:
        self._socket.disable_monitor()
        self._events.close(linger=0)
        self._socket.close(linger=0)


def needs_lookup(credentials: Credentials) -> bool:
    try:
        ipaddress.ip_address(credentials.host)
    except ValueError:
        return True
    return False


def is_refused(credentials: Credentials) -> bool:
    """Whether the node is reachable but its port is closed. ZeroMQ cannot tell a dead daemon from a cut cable."""
    try:
        socket.create_connection((credentials.host, credentials.port), PROBE_TIMEOUT_S).close()
    except OSError as error:
        return isinstance(error, ConnectionRefusedError)
    return False
