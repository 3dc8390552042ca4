"""Real daemons that play known noise, a link that can be cut, and the check that a capture is that noise."""

import contextlib
import socket
import sys
import threading
import time
import wave
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import soundfile

from noctule import Air, Array, Volume
from noctule.cage.array_file import array_to_toml
from noctule.cage.layout import nodes_around
from noctule.capture.playback import Replay, replaying
from noctule.recording.manifest import Manifest, read_manifest

NOCTULE = [sys.executable, "-m", "noctule"]
NODE_RATE_HZ = 284_900
TEST_RATE_HZ = 24_000
LOOP_FRAMES = 100_003  # prime, so that a shift by whole blocks or seconds cannot go unnoticed

T = TypeVar("T")


def until(condition: Callable[[], T], timeout_s: float = 60.0) -> T:
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return result


def cage_of(count: int) -> Array:
    volume = Volume(np.zeros(3), np.array([7.0, 5.0, 3.0]))
    return Array(nodes_around(volume, count), Air(), volume)


@cache
def noise(node: str) -> np.ndarray:
    return np.random.default_rng(list(node.encode())).integers(-32768, 32768, (LOOP_FRAMES, 6), dtype=np.int16)


def noise_at(node: str, first: int, count: int) -> np.ndarray:
    return noise(node).take(np.arange(first, first + count), axis=0, mode="wrap")


def write_noise(folder: Path, array: Array, rate_hz: int = TEST_RATE_HZ) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for node in array.nodes:
        soundfile.write(folder / f"{node.name}.wav", noise(node.name), rate_hz)
    return folder


@contextmanager
def noise_cage(folder: Path, nodes: int = 2, *, rate_hz: int = TEST_RATE_HZ, backlog_s: float = 60) -> Iterator[Replay]:
    array = cage_of(nodes)
    with replaying(
        write_noise(folder / "noise", array, rate_hz), array, repeat="seamless", backlog_s=backlog_s
    ) as live:
        yield live


def save_array(array: Array, path: Path) -> Path:
    path.write_text(array_to_toml(array))
    return path


def with_node(array: Array, name: str, **changes: Any) -> Array:
    return replace(array, nodes=tuple(replace(node, **changes) if node.name == name else node for node in array.nodes))


def assert_is_the_noise(folder: Path, *, restarted: tuple[str, ...] = ()) -> Manifest:
    """Check with Python's own WAV reader that each frame is the noise at its index, or zero within a gap.

    A daemon that was `restarted` began part of the way through its noise, so its last stream's offset is searched for.
    """
    manifest = read_manifest(folder)
    for stream in manifest.streams:
        source, shift = noise(stream.node), 0
        for segment in stream.segments:
            with wave.open(str(folder / segment.file)) as file:
                assert (file.getnframes(), file.getframerate()) == (segment.frames, stream.rate_hz)
                for first in range(segment.first, segment.first + segment.frames, LOOP_FRAMES):
                    found = np.frombuffer(file.readframes(LOOP_FRAMES), np.int16).reshape(-1, 6)
                    if first == 0 and stream.node in restarted and stream is manifest.streams_of(stream.node)[-1]:
                        shift = int(np.flatnonzero((source == found[0]).all(axis=1))[0]) - stream.first_index
                    expected = np.roll(source, -(stream.first_index + first + shift), axis=0)[: len(found)]
                    for gap in stream.gaps:
                        expected[max(gap.first - first, 0) : max(gap.first + gap.frames - first, 0)] = 0
                    assert np.array_equal(found, expected), f"{segment.file} differs after frame {first}"
    return manifest


def seconds_on_disk(folder: Path, node: str) -> float:
    if not (folder / "manifest.json").exists():
        return 0.0
    return sum(stream.frames / stream.rate_hz for stream in read_manifest(folder).streams_of(node))


class Proxy:
    """A TCP proxy as a node's cable. While cut, it neither forwards nor refuses, and old connections stay dead."""

    def __init__(self, target: str) -> None:
        self.target = target

    def __enter__(self) -> Self:
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"tcp://127.0.0.1:{self._listener.getsockname()[1]}"
        self.seen = bytearray()  # the first megabyte from the node
        self._sockets: list[socket.socket] = []
        self._is_cut, self._era = False, 0
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        for each in (self._listener, *self._sockets):
            with contextlib.suppress(OSError), each:
                each.shutdown(socket.SHUT_RDWR)

    def cut(self) -> None:
        self._is_cut, self._era = True, self._era + 1

    def mend(self) -> None:
        """Reconnect the cable. The dead connections are reset, so that tests need not wait for the host's timeout."""
        dead, self._is_cut = list(self._sockets), False
        for each in dead:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                near, era = self._listener.accept()[0], self._era
                self._sockets.append(near)
                if not self._is_cut:
                    far = socket.create_connection(("127.0.0.1", int(self.target.rpartition(":")[2])))
                    self._sockets.append(far)
                    threading.Thread(target=self._pass, args=(near, far, era, bytearray()), daemon=True).start()
                    threading.Thread(target=self._pass, args=(far, near, era, self.seen), daemon=True).start()

    def _pass(self, source: socket.socket, sink: socket.socket, era: int, seen: bytearray) -> None:
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(1 << 16)) and era == self._era:
                seen += data[: max((1 << 20) - len(seen), 0)]
                sink.sendall(data)
            if era == self._era:
                sink.shutdown(socket.SHUT_RDWR)
