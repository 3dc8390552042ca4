"""Runs slow jobs one at a time, in a process of lower priority than the recording and the live analysis."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from noctule.console.service.child import Child, Parent
from noctule.errors import InputError
from noctule.types import Progress

NICENESS = 10

Result = TypeVar("Result")


class Worker:
    """The process is started for the first job, and for the next job after it has died."""

    def __init__(self) -> None:
        self._child: Child | None = None
        self._lock = asyncio.Lock()

    async def run(self, job: Callable[..., Result], *arguments: Any, progress: Progress | None = None) -> Result:
        """Run `job(*arguments)`, passing `progress` if it is given. The job's InputError or OSError is raised here."""
        async with self._lock:
            self._child = self._child or await Child.start(_work, NICENESS)
            self._child.send((job, arguments, progress is not None))
            try:
                kind, value = await self._child.receive()
                while progress and kind == "progress":
                    progress(value)
                    kind, value = await self._child.receive()
            except EOFError:
                await self.close()
                raise InputError("analysis", "its process ended", "See the service's output, and try again") from None
            except asyncio.CancelledError:
                await self.close()
                raise
        if kind == "error":
            raise value
        result: Result = value
        return result

    async def close(self) -> None:
        child, self._child = self._child, None
        if child:
            await child.end()


def _work(parent: Parent) -> None:
    while True:
        job, arguments, has_progress = parent.messages.get()
        keywords = {"progress": lambda share: parent.send(("progress", share))} if has_progress else {}
        try:
            parent.send(("result", job(*arguments, **keywords)))
        except (InputError, OSError) as error:
            parent.send(("error", error))
