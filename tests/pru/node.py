"""The real daemon as its own process on an emulated board, paired with a host."""

import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from noctule import Array
from noctule.network import Aggregator
from noctule_node.access import allow
from noctule_node.daemon import KEY_FILE
from noctule_protocol import keys
from tests.capture.rig import cage_of, until, with_node

NODE = [sys.executable, "-m", "noctule_node"]


@contextmanager
def daemon(folder: Path, *options: str, command: Sequence[str] = NODE) -> Iterator[tuple[Array, subprocess.Popen]]:
    allow(folder / "keys", keys.load_or_make(folder / "host.key").public)
    (folder / "node.toml").touch()
    settings = [f"--config={folder}/node.toml", f"--keys={folder}/keys", "--listen=tcp://127.0.0.1:*", "--name=node01"]
    log = folder / "node.log"
    with log.open("w") as errors, subprocess.Popen([*command, *settings, *options], stderr=errors) as process:
        try:
            until(lambda: process.poll() is not None or re.search(r"serves \S+\n", log.read_text()))
            assert process.poll() is None, log.read_text()
            address = re.findall(r"serves (\S+)", log.read_text())[0]
            public_key = keys.load(folder / "keys" / KEY_FILE).public
            entry = {"address": address, "public_key": public_key, "host_key_file": folder / "host.key"}
            yield with_node(cage_of(1), "node01", **entry), process
        finally:
            process.terminate()


def first_frames(array: Array, count: int) -> np.ndarray:
    """The first frames of the node's oldest stream, as a host receives them."""
    blocks = []
    with Aggregator(array, ago_s=3600) as reader:
        until(lambda: blocks.extend(reader.poll(0.05)) or (blocks and blocks[-1].end >= count))
    assert [block.first for block in blocks] == [0] + [block.end for block in blocks[:-1]]
    return np.concatenate([block.samples for block in blocks])[:count]
