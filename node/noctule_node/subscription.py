"""One host's place in the backlog."""

from dataclasses import dataclass

from noctule_node.backlog import Backlog, Stream
from noctule_protocol.messages import Frames, Stopped


@dataclass(frozen=True)
class _Stop:
    request: int
    stream: Stream
    end: int


class Subscription:
    def __init__(self, node: str, backlog: Backlog, stream: Stream, first: int, credit: int) -> None:
        self._node, self._backlog = node, backlog
        self.stream, self.next, self.credit = stream, first, credit
        self._stop: _Stop | None = None

    def stop_at(self, request: int, stream: Stream, end: int) -> None:
        """Frames that have been sent cannot be taken back, so it ends no earlier than where it is."""
        if (stream.number, end) < (self.stream.number, self.next):
            stream, end = self.stream, self.next
        self._stop = _Stop(request, stream, end)

    def take(self, now: float) -> Frames | Stopped | None:
        """The next message that is due and paid for."""
        if self.credit == 0:
            return None
        stream, stop = self.stream, self._stop
        is_last = stop is not None and stop.stream is stream
        end = stop.end if stop and is_last else stream.end
        if chunk := self._backlog.read(stream, self.next, end):
            first, data = chunk
            self.next = first + len(data) // self._backlog.layout.frame_bytes
        elif stop and is_last:
            return Stopped(stop.request, stream.id, end)
        elif stream.successor:
            first, data = end, b""  # an empty block says where its stream ended
            self.stream, self.next = stream.successor, 0
        else:
            return None
        self.credit -= 1
        return Frames(self._node, stream.id, first, max(now - self._backlog.time_of(stream, first), 0.0), data)
