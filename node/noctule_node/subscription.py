"""One host's read position in the backlog."""

from typing import NamedTuple

from noctule_node.backlog import Backlog, BacklogStream
from noctule_protocol import wire
from noctule_protocol.messages import Stopped


class _Stop(NamedTuple):
    request: int
    stream: BacklogStream
    end: int


class Subscription:
    def __init__(
        self, node: str, backlog: Backlog, stream: BacklogStream, first: int, credit: int, is_live: bool
    ) -> None:
        self._encoder, self._backlog = wire.FramesEncoder(node), backlog
        self.is_live, self.is_over = is_live, False
        self.stream, self.next, self.credit = stream, first, credit
        self._stop: _Stop | None = None

    def stop_at(self, request: int, stream: BacklogStream, end: int) -> None:
        """End at frame `end` of `stream`, or at the current position if later frames have already been sent."""
        if (stream.number, end) < (self.stream.number, self.next):
            stream, end = self.stream, self.next
        self._stop = _Stop(request, stream, end)

    def next_message(self) -> bytes | None:
        """The next encoded message for the host, or None if there is nothing to send or no credit left."""
        stream, stop = self.stream, self._stop
        if self.credit == 0 or (self.next == stream.end and not (stop or stream.successor)):
            return None
        is_last = stop is not None and stop.stream is stream
        end = stop.end if stop and is_last else stream.end
        if chunk := self._backlog.read(stream, self.next, end):
            first, data = chunk
            self.next = first + len(data) // self._backlog.frame_bytes
        elif stop and is_last:
            self.is_over = True
            return wire.encode(Stopped(stop.request, stream.id, end))
        elif stream.successor:
            first, data = end, b""  # an empty block says where its stream ended
            self.stream, self.next = stream.successor, 0
        else:
            return None
        self.credit -= 1
        return self._encoder.encode(stream.id, first, max(self._backlog.time_of(stream, first), 0.0), data)
