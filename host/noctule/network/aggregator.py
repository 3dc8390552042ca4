"""Reading any number of nodes at once."""

import time
from collections.abc import Iterator, Mapping
from typing import Self

import zmq

from noctule.cage.array import Array
from noctule.errors import InputError
from noctule.network.connection import Context, needs_lookup
from noctule.network.credentials import credentials_for
from noctule.network.cursor import Stretch
from noctule.network.link import Link, LinkStatus, Wish
from noctule.recording.blocks import Block

TEND_INTERVAL_S = 0.05  # the longest that a timer waits for a quiet socket


class Aggregator:
    """One reader of all the nodes of an array. It reconnects by itself, and asks again from where it was.

    It begins `ago_s` in the past, or for the nodes in `resume` at the end of those stretches. With `seconds` it ends
    by itself. With `max_lag_s` it skips ahead whenever it falls that far behind; without, it never skips. With
    `frames=False` it only watches, and with `live=False` blocks may come 0.1 s late, which spares the nodes.
    Readers are independent: none can hold up another.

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
        resume: Mapping[str, Stretch] | None = None,
    ) -> None:
        credentials = [credentials_for(node) for node in array.nodes]
        addresses = [each.address for each in credentials]
        for node, address in zip(array.nodes, addresses, strict=True):
            if addresses.count(address) > 1:
                raise InputError(node.name, f"another node has its address, {address}", "Pair each node by its own")
        start = time.monotonic() - ago_s
        stop = None if seconds is None else start + seconds
        self._wish = Wish(start if frames else None, stop, seconds, max_lag_s, live)
        self._contexts: list[Context] = [zmq.Context()]
        self.links: dict[str, Link] = {}
        for node, each in zip(array.nodes, credentials, strict=True):
            # ZeroMQ looks names up in its I/O thread, where a node that is away would hold up the others for seconds.
            if own := needs_lookup(each):
                self._contexts.append(zmq.Context())
            self.links[node.name] = Link(node, each, self._contexts[-1 if own else 0], self._wish)
        for name, stretch in (resume or {}).items():
            self.links[name].stretches.append(stretch)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Block]:
        while not self.done:
            yield from self.poll(TEND_INTERVAL_S)

    @property
    def done(self) -> bool:
        """Whether every node has given its last frame."""
        return all(link.done for link in self.links.values())

    def poll(self, timeout_s: float = 0.0) -> list[Block]:
        """The blocks that have come, each node's in order. It waits up to `timeout_s` for the first."""
        deadline = time.monotonic() + timeout_s
        while True:
            blocks = self._turn(min(max(deadline - time.monotonic(), 0.0), TEND_INTERVAL_S))
            if blocks or self.done or time.monotonic() >= deadline:
                return blocks

    def status(self) -> dict[str, LinkStatus]:
        now = time.monotonic()
        return {name: link.status(now) for name, link in self.links.items()}

    def stop_at(self, instant: float) -> None:
        """End with the frames of that instant of `time.monotonic`, once each node has confirmed its last."""
        if self._wish.stop is not None and instant < self._wish.stop:
            self._wish.seconds = None
        self._wish.stop = instant

    def close(self) -> None:
        for link in self.links.values():
            link.finish()
        for context in self._contexts:
            context.destroy(linger=0)

    def _turn(self, timeout_s: float) -> list[Block]:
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
                    link.check(time.monotonic())
            link.tend(time.monotonic())
        return blocks
