"""The base service, which has no nodes. It offers recordings for review, and sends a status to show it is alive."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from noctule.console.service.feed import Feed
from noctule.console.service.library import Library

STATUS_S = 0.25


class Service:
    def __init__(self, library: Library) -> None:
        self.library, self.feed = library, Feed()
        self._tasks: set[asyncio.Task[None]] = set()

    def status(self) -> dict[str, Any]:
        return {"type": "status", "live": False, "verdict": {"level": "idle", "text": "Reviewing, with no nodes"}}

    def is_recording(self, recording: Path) -> bool:
        return False

    @asynccontextmanager
    async def started(self) -> AsyncIterator[None]:
        self._spawn(self._publish_status_regularly())
        try:
            yield
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            await self.library.close()

    def _spawn(self, job: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(job)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.result()  # raises if the task failed; the event loop logs that, and the captures continue

    async def _publish_status_regularly(self) -> None:
        while True:
            self.feed.publish(self.status())
            await asyncio.sleep(STATUS_S)
