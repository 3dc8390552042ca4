"""One host's place in the backlog."""

from dataclasses import dataclass

from noctule_node.backlog import Backlog, Stream
from noctule_protocol import wire
from noctule_protocol.messages import Stopped


@dataclass(frozen=True)
class _Stop:
    request: int
    stream: Stream
    end: int


class Subscription:
    def __init__(self, node: str, backlog: Backlog, stream: Stream, first: int, credit: int, is_live: bool) -> None:
        self._encoder, self._backlog = wire.FramesEncoder(node), backlog
        self.is_live, self.is_over = is_live, False
        self.stream, self.next, self.credit = stream, first, credit
        self._stop: _Stop | None = None

    def stop_at(self, request: int, stream: Stream, end: int) -> None:
        """Frames that have been sent cannot be taken back, so it ends no earlier than where it is."""
        if (stream.number, end) < (self.stream.number, self.next):
            stream, end = self.stream, self.next
        self._stop = _Stop(request, stream, end)

    def take(self) -> bytes | None:
        """The next message that is due and paid for."""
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
