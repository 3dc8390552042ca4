"""Messages to any number of viewers, none of whom can hold up the service or make it grow."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pydantic_core import to_json

MOST_WAITING = 512  # messages for one viewer: more than two seconds of a feeding buzz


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
        """A viewer who falls too far behind is let go, so that it never misses a message without knowing."""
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
