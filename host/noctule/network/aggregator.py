"""Reading any number of nodes at once."""

import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager

import zmq

from noctule.cage.array import Array
from noctule.errors import InputError
from noctule.network.connection import Context, needs_lookup
from noctule.network.credentials import credentials_for
from noctule.network.cursor import StreamCursor
from noctule.network.link import Link, LinkStatus, ReadSettings
from noctule.recording.blocks import Block

TIMER_INTERVAL_S = 0.05  # timeouts and retries are checked at least this often, even when no message comes


class Aggregator(AbstractContextManager["Aggregator"]):
    """Reads all the nodes of an array. After a broken connection it reconnects and asks for the frames it missed.

    Reading begins `ago_s` in the past, or at the given cursor for a node in `resume`, and ends after `seconds`. With
    `max_lag_s` the reader skips ahead whenever it falls that far behind; otherwise it never skips. With `frames=False`
    it asks only for status. With `live=False` blocks may come 0.1 s late, which costs the nodes less CPU time. Readers
    are independent, so a slow one cannot delay another.

    One thread at a time may read. Any thread may call `status` and `stop_at`.
    """

    def __init__(
        self,
        array: Array,
        *,
        ago_s: float = 0.0,
        seconds: float | None = None,
        max_lag_s: float | None = None,
        frames: bool = True,
        live: bool = True,
        resume: Mapping[str, StreamCursor] | None = None,
    ) -> None:
        credentials = [credentials_for(node) for node in array.nodes]
        addresses = [each.address for each in credentials]
        for node, address in zip(array.nodes, addresses, strict=True):
            if addresses.count(address) > 1:
                raise InputError(node.name, f"another node has its address, {address}", "Pair each node by its own")
        start = time.monotonic() - ago_s
        stop = None if seconds is None else start + seconds
        self._settings = ReadSettings(start if frames else None, stop, seconds, max_lag_s, live)
        self._contexts: list[Context] = [zmq.Context()]
        self.links: dict[str, Link] = {}
        for node, each in zip(array.nodes, credentials, strict=True):
            # A host name gets its own context, because ZeroMQ's failed DNS lookups block a context for seconds.
            if own := needs_lookup(each):
                self._contexts.append(zmq.Context())
            self.links[node.name] = Link(node, each, self._contexts[-1 if own else 0], self._settings)
        for name, cursor in (resume or {}).items():
            self.links[name].cursors.append(cursor)

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Block]:
        while not self.done:
            yield from self.poll(TIMER_INTERVAL_S)

    @property
    def done(self) -> bool:
        """Whether every node has given its last frame."""
        return all(link.done for link in self.links.values())

    def poll(self, timeout_s: float = 0.0) -> list[Block]:
        """The blocks received so far, in order within each node. Waits up to `timeout_s` for the first one."""
        deadline = time.monotonic() + timeout_s
        while True:
            blocks = self._poll_once(min(max(deadline - time.monotonic(), 0.0), TIMER_INTERVAL_S))
            if blocks or self.done or time.monotonic() >= deadline:
                return blocks

    def status(self) -> dict[str, LinkStatus]:
        now = time.monotonic()
        return {name: link.status(now) for name, link in self.links.items()}

    def stop_at(self, instant: float) -> None:
        """End each stream at `instant` (`time.monotonic`). Reading goes on until each node confirms its last frame."""
        if self._settings.stop is not None and instant < self._settings.stop:
            self._settings.seconds = None
        self._settings.stop = instant

    def close(self) -> None:
        for link in self.links.values():
            link.finish()
        for context in self._contexts:
            context.destroy(linger=0)

    def _poll_once(self, timeout_s: float) -> list[Block]:
        poller = zmq.Poller()
        for link in self.links.values():
            for socket in link.connection.sockets if link.connection else ():
                poller.register(socket, zmq.POLLIN)
        if not poller.sockets:
            time.sleep(timeout_s)
        ready = dict(poller.poll(round(1000 * timeout_s))) if poller.sockets else {}
        blocks = []
        for link in self.links.values():
            if link.connection:
                replies, events = link.connection.sockets
                if replies in ready:
                    blocks += link.receive()
                elif events in ready:
                    link.check_connection(time.monotonic())
            link.run_timers(time.monotonic())
        return blocks
