"""Publishing messages to viewers. Each has a bounded queue, so none can block the service or use up its memory."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pydantic_core import to_json

MOST_WAITING = 512  # messages queued for one viewer, which is more than two seconds of a feeding buzz


def as_json(value: object) -> str:
    """Dataclasses become objects, arrays lists, and numbers that are not finite null."""
    return to_json(value, inf_nan_mode="null", fallback=lambda array: array.tolist()).decode()


class Feed:
    def __init__(self, most_waiting: int = MOST_WAITING) -> None:
        self._most_waiting = most_waiting
        self._viewers: dict[asyncio.Queue[str | bytes], Callable[[], None]] = {}

    def __len__(self) -> int:
        return len(self._viewers)

    @contextmanager
    def subscription(self, on_stalled: Callable[[], None]) -> Iterator[asyncio.Queue[str | bytes]]:
        """If the queue overflows, the subscription ends and `on_stalled` is called, so no message is lost silently."""
        waiting: asyncio.Queue[str | bytes] = asyncio.Queue(self._most_waiting)
        self._viewers[waiting] = on_stalled
        try:
            yield waiting
        finally:
            self._viewers.pop(waiting, None)

    def publish(self, message: dict[str, object] | bytes) -> None:
        if not self._viewers:
            return
        data = message if isinstance(message, bytes) else as_json(message)
        for waiting in list(self._viewers):
            if waiting.full():
                self._viewers.pop(waiting)()
            else:
                waiting.put_nowait(data)
