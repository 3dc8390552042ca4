"""Exchanging public keys with a node, over the user's own SSH login to it."""

import json
import shlex
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tomlkit.items import AoT

from noctule.errors import InputError
from noctule.network.credentials import address_of, host_key_file, host_keys
from noctule.network.entries import add_entry, entry_with, node_entries
from noctule_protocol import keys
from noctule_protocol.messages import PAIRED
from noctule_protocol.wire import is_node_name

SSH_FAILED, NOT_FOUND = 255, 127  # exit statuses
MAX_ANSWER_BYTES = 1 << 16


@dataclass(frozen=True)
class Pairing:
    name: str
    address: str
    public_key: str
    is_new: bool  # its entry still lacks a pose


def pair(
    login: str,
    array: str | Path,
    *,
    name: str | None = None,
    ssh_options: Sequence[str] = (),
    node_command: str = "noctule-node",
) -> Pairing:
    """Make the node at `login` (`USER@HOST`) accept this host, and write its address and key into the array file.

    They go into the entry called `name`, by default the node's own name. No secret key leaves the machine that made it.
    """
    if name is not None and not is_node_name(name):
        raise InputError("--name", f"{name!r} cannot be a node's name", "Use letters, digits, `-`, `_` and `.`")
    with node_entries(Path(array)):
        pass  # report a file that cannot be edited before the user types a password
    public = host_keys(host_key_file(), make=True).public
    ssh = ["ssh", *(f"-o{option}" for option in (*ssh_options, "ConnectTimeout=10"))]
    own_name, port, node_key = _ask(ssh, login, f"{node_command} pair {shlex.quote(keys.key_bytes(public).hex())}")
    address = address_of(_host_name(ssh, login), port)
    with node_entries(Path(array)) as entries:
        entry = entry_with(entries, "name", name) if name else _own_entry(entries, own_name, address, node_key)
        duplicate = entry_with(entries, "public_key", node_key)
        if duplicate is not None and duplicate is not entry:
            cause = f"this node's key is in the entry of {duplicate.get('name')} already"
            raise InputError(login, cause, "Remove address and public_key there, and pair again")
        if entry is None:
            entry = add_entry(entries, name or own_name)
        entry["address"], entry["public_key"] = address, node_key
        entry.pop("host_key_file", None)
        return Pairing(str(entry.get("name")), address, node_key, "position_m" not in entry)


def _own_entry(entries: AoT, name: str, address: str, node_key: str) -> Any:
    """Boards share a default name and addresses get reused, so an entry with another key must match in both."""
    at_address, named = entry_with(entries, "address", address), entry_with(entries, "name", name)
    if at_address is not None and (at_address is named or at_address.get("public_key", node_key) == node_key):
        return at_address
    if named is not None and named.get("public_key", node_key) != node_key:
        cause = f"it calls itself {name}, and another node is paired under that name"
        raise InputError(address, cause, "Give --name with the entry that is meant")
    return named


def _ask(ssh: list[str], login: str, command: str) -> tuple[str, int, str]:
    terminal = ["-t"] if sys.stdin and sys.stdin.isatty() else ["-n"]  # sudo on the node may want a password
    answer = b""
    with subprocess.Popen([*ssh, *terminal, "--", login, command], stdout=subprocess.PIPE, bufsize=0) as process:
        assert process.stdout
        while piece := process.stdout.read(4096):
            answer = (answer + piece)[-MAX_ANSWER_BYTES:]
            if PAIRED.encode() not in answer:
                print(piece.decode(errors="replace"), end="", file=sys.stderr, flush=True)
    if process.returncode == SSH_FAILED:
        raise InputError(login, "SSH could not log in", f"Check that `ssh {login}` works")
    if process.returncode == NOT_FOUND:
        raise InputError(login, "noctule-node is not installed there", "Install the node's package")
    try:
        fields = json.loads(answer.partition(PAIRED.encode())[2].splitlines()[0])
        name, port, key = fields["name"], int(fields["port"]), fields["public_key"]
        if is_node_name(name) and 0 < port < 65536 and keys.is_key(key):
            return name, port, key
    except (ValueError, LookupError, TypeError):
        pass
    raise InputError(login, "the node gave no name, port and key", "See its own message above")


def _host_name(ssh: list[str], login: str) -> str:
    """The real host name behind `login`, which may be an alias in the user's SSH configuration."""
    settings = subprocess.run([*ssh, "-G", "--", login], capture_output=True, text=True, check=True).stdout
    return next(line.split()[1] for line in settings.splitlines() if line.startswith("hostname "))
