"""A daemon as a child process, with throw-away keys."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from noctule.errors import InputError
from noctule_node.access import allow
from noctule_node.daemon import KEY_FILE
from noctule_protocol import keys

EXIT_TIMEOUT_S = 5.0


class Daemon:
    """Runs `python -m *arguments`, which takes the options of `noctule-node`. It never outlives this process."""

    def __init__(self, name: str, arguments: Sequence[str], key_folder: Path, host_public: str) -> None:
        self.name, self._arguments, self._key_folder = name, arguments, key_folder
        self.public_key = keys.load_or_make(key_folder / KEY_FILE).public
        allow(key_folder, host_public)
        self.address = "tcp://127.0.0.1:*"  # until it has chosen a port, which it then keeps
        self.process: subprocess.Popen[str] | None = None
        self._origin = 0.0

    def spawn(self) -> None:
        settings = self._key_folder / "node.toml"  # empty, so that this machine's /etc/noctule/node.toml is ignored
        settings.touch()
        options = [f"--config={settings}", f"--keys={self._key_folder}", f"--listen={self.address}", "--supervised"]
        # A separate session keeps Ctrl-C from reaching the daemon, since the parent may still need its last frames.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", *self._arguments, *options],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def await_address(self) -> None:
        assert self.process and self.process.stdout
        address = self.process.stdout.readline().strip()
        if not address:
            raise InputError(self.name, "its daemon did not start", "See its own message above")
        self.address = address

    def play(self, origin: float, skip_s: float = 0.0) -> None:
        """Start playing `skip_s` into the recording, whose time zero is at `origin` on `time.monotonic`."""
        assert self.process and self.process.stdin
        self._origin = origin
        print(origin, skip_s, file=self.process.stdin, flush=True)

    def start(self) -> None:
        """Restart as after a reboot: a new stream begins at the point that the recording has reached by now."""
        self.spawn()
        self.await_address()
        self.play(self._origin, time.monotonic() - self._origin)

    def kill(self) -> None:
        if self.process:
            self.process.kill()
        self.close()

    def close(self) -> None:
        if self.process:
            process, self.process = self.process, None
            with contextlib.suppress(BrokenPipeError), process:  # on exit, closes the daemon's stdin and waits for it
                process.terminate()
                try:
                    process.wait(EXIT_TIMEOUT_S)
                except subprocess.TimeoutExpired:
                    process.kill()
