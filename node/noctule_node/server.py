"""The node's one socket: it answers commands, and sends each host the blocks that it has asked for."""

import time
from collections.abc import Callable

import zmq

from noctule_node.access import MAX_CONNECTIONS, AccessControl, has_message
from noctule_node.backlog import Backlog
from noctule_node.config import Config
from noctule_node.source import NodeError
from noctule_node.subscription import Subscription
from noctule_protocol import messages, wire
from noctule_protocol.messages import MAX_CREDIT, Credit, Refused, Reply, Report, Start, Started, Status, Stop

# A request above the protocol's limit is refused with a reason. Above this size, ZeroMQ closes the connection unread.
HANG_UP_BYTES = 1 << 17
REQUESTS_PER_PASS = 64  # so that a flood of requests cannot keep the daemon from reading its source
# Checking for requests costs as much as sending a block, so it is normally done at this interval. For FAST_POLL_S after
# a host connects or runs out of credit, it is done on every pass of the loop.
POLL_INTERVAL_S = 0.07
FAST_POLL_S = 0.5
KEEPALIVE_S = 30  # frees the connections of hosts that vanished
_FIRST_PART, _LAST_PART = int(zmq.SNDMORE | zmq.DONTWAIT), int(zmq.DONTWAIT)
_send = zmq.backend.Socket.send  # skips pyzmq's Python wrapper, for speed


class Server:
    def __init__(self, config: Config, secret: str, backlog: Backlog, report: Callable[[int], Report]) -> None:
        self._name, self._backlog, self._report = config.name, backlog, report
        self._subscriptions: dict[bytes, Subscription] = {}  # by host, least recently active first
        self._next_poll = self._fast_until = 0.0
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._socket = self._context.socket(zmq.ROUTER)
        self._access = AccessControl(self._socket, config.keys, secret)
        for option, value in (
            (zmq.ROUTER_MANDATORY, 1),  # report a send that cannot be queued, instead of dropping it silently
            (zmq.SNDHWM, 4 * MAX_CREDIT),  # ZeroMQ frees queue space in halves of this, and replies need room too
            (zmq.RCVHWM, 8),
            (zmq.LINGER, 0),
            (zmq.MAXMSGSIZE, HANG_UP_BYTES),
            (zmq.TCP_KEEPALIVE, 1),
            (zmq.TCP_KEEPALIVE_IDLE, KEEPALIVE_S),
            (zmq.IPV6, int("[" in config.listen)),
        ):
            self._socket.set(option, value)
        try:
            self._socket.bind(config.listen)
        except zmq.ZMQError as error:
            self.close()
            remedy = "Give `listen` as tcp://*:PORT, with a port that nothing else uses"
            raise NodeError(f"cannot listen on {config.listen}: {zmq.strerror(error.errno or 0)}. {remedy}.") from None
        self.address = self._socket.get_string(zmq.LAST_ENDPOINT)

    def close(self) -> None:
        self._context.destroy(linger=0)

    def is_urgent(self, now: float) -> bool:
        """Whether any host needs the loop to run at its faster period."""
        return now < self._fast_until or any(each.is_live for each in self._subscriptions.values())

    def send_blocks(self) -> None:
        for host, subscription in list(self._subscriptions.items()):
            while message := subscription.next_message():
                if not self._send(host, message) or subscription.is_over:
                    self._subscriptions.pop(host, None)
                    break

    def answer_requests(self, now: float) -> None:
        if now < self._next_poll:
            return
        if self._access.authenticate():
            self._fast_until = now + FAST_POLL_S
        if now > self._fast_until:
            self._next_poll = now + POLL_INTERVAL_S
        for _ in range(REQUESTS_PER_PASS):
            if not has_message(self._socket):
                return
            host, *parts = self._socket.recv_multipart(copy=False)
            now = time.monotonic()
            self._access.note_request(int(parts[0].get(zmq.SRCFD)), now)
            try:
                if len(parts) != 1:
                    raise wire.ProtocolError("a message has several parts")
                reply = self._act(host.bytes, wire.decode_request(parts[0].bytes), now)
            except wire.ProtocolError as error:
                reply = Refused(str(error))
            if reply:
                self._send(host.bytes, wire.encode(reply))

    def _act(self, host: bytes, request: messages.Request, now: float) -> Reply | None:
        if isinstance(request, Status):
            return self._report(request.request)
        if isinstance(request, Start):
            return self._start(host, request, now)
        subscription = self._subscriptions.pop(host, None)
        if subscription is None:
            # This is normal for a `Credit` that was in transit when `Stopped` or a failed send ended the subscription.
            return Refused("this connection has no subscription; send Start first")
        self._subscriptions[host] = subscription
        if isinstance(request, Credit):
            if subscription.credit == 0:  # the host is catching up
                self._next_poll, self._fast_until = now, now + FAST_POLL_S
            subscription.credit = min(subscription.credit + request.blocks, MAX_CREDIT)
        elif isinstance(request, Stop):
            subscription.stop_at(request.request, *self._backlog.frame_at(now - request.ago_s))
        return None

    def _start(self, host: bytes, request: Start, now: float) -> Reply:
        backlog = self._backlog
        if request.stream is None:
            stream, first = backlog.frame_at(now - request.ago_s)
        elif known := backlog.find(request.stream):
            stream, first = known, request.first
        else:  # a stream from before the daemon restarted, so the host has none of the current frames
            stream, first = backlog.streams[0], 0
        if first > stream.end:
            return Refused(f"frame {first} has not been made yet")
        subscription = Subscription(self._name, backlog, stream, first, min(request.credit, MAX_CREDIT), request.live)
        if request.stop_ago_s is not None:
            subscription.stop_at(request.request, *backlog.frame_at(now - request.stop_ago_s))
        self._subscriptions.pop(host, None)
        self._subscriptions[host] = subscription
        if len(self._subscriptions) > MAX_CONNECTIONS:  # a host that left with no credit is otherwise never noticed
            del self._subscriptions[next(iter(self._subscriptions))]
        return Started(request.request, backlog.layout, stream.id, first, max(backlog.time_of(stream, first), 0.0), now)

    def _send(self, host: bytes, message: bytes) -> bool:
        """On failure (the host is gone, or is not reading) drop its subscription. It can resume from its own index."""
        try:
            _send(self._socket, host, _FIRST_PART)
            _send(self._socket, message, _LAST_PART)
        except zmq.ZMQError as error:
            if error.errno not in (zmq.EHOSTUNREACH, zmq.EAGAIN):
                raise
            self._subscriptions.pop(host, None)
            return False
        return True
