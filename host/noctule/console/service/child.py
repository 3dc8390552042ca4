"""A process of our own, and pickled messages to and from it.

Unlike one from `multiprocessing`, it does not import the user's script again, Ctrl-C does not reach it,
and it ends with its parent however that ends.
"""

import asyncio
import os
import pickle
import queue
import signal
import struct
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

_LENGTH = struct.Struct("<Q")


class Child:
    """The parent's end."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin is not None and process.stdout is not None
        self._process, self._to, self._from = process, process.stdin, process.stdout
        self.pid = process.pid

    @classmethod
    async def start(cls, main: Callable[["Parent"], None], niceness: int) -> Self:
        """Run `main`, which has to be picklable, at that much below our own priority."""
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-c", f"from {__name__} import run; run({niceness})"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            process_group=0,  # not a session: Linux weighs niceness only within one
        )
        child = cls(process)
        child.send(main)
        return child

    def send(self, message: object) -> None:
        if not self._to.is_closing():
            self._to.write(pickle.dumps(message))

    async def receive(self) -> Any:
        """The next message; EOFError once the process has ended."""
        (length,) = _LENGTH.unpack(await self._from.readexactly(_LENGTH.size))
        return pickle.loads(await self._from.readexactly(length))

    async def end(self) -> None:
        if self._process.returncode is None:
            with suppress(ProcessLookupError):  # its own `kill` would reap it behind the event loop's back
                os.kill(self.pid, signal.SIGKILL)
        await self._process.communicate()
        self._to.close()


class Parent:
    """The child's end."""

    def __init__(self) -> None:
        self.messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._to = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # a stray print must not land among the messages
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, message: object) -> None:
        data = pickle.dumps(message)
        try:
            self._to.writelines([_LENGTH.pack(len(data)), data])
            self._to.flush()
        except BrokenPipeError:
            os._exit(0)

    def _listen(self) -> None:
        source = os.fdopen(0, "rb")
        try:
            while True:
                self.messages.put(pickle.load(source))
        except EOFError:
            pass
        except Exception as error:
            sys.excepthook(type(error), error, error.__traceback__)
        os._exit(0)


def run(niceness: int) -> None:
    os.nice(niceness)
    parent = Parent()
    parent.messages.get()(parent)
