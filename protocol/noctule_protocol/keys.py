"""CURVE keys. A secret key lives in a file that only its owner can read, and is written nowhere else."""

import os
import re
import struct
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import zmq
from zmq.utils import z85

KEY_CHARACTERS = 40  # 32 bytes in Z85


class KeyFileError(Exception):
    def __init__(self, path: Path, cause: str, remedy: str) -> None:
        super().__init__(f"{path}: {cause}. {remedy}.")
        self.path, self.cause, self.remedy = path, cause, remedy


@dataclass(frozen=True)
class KeyPair:
    public: str
    secret: str = field(repr=False)


def load(path: Path) -> KeyPair:
    if os.name == "posix" and path.stat().st_mode & 0o077:
        raise KeyFileError(path, "other users can read this secret key", "Make it private with `chmod 600`")
    secret = path.read_text(encoding="latin-1").strip()
    if not is_key(secret):
        raise KeyFileError(path, "it does not hold a key", "Restore it, or delete it and pair again")
    return KeyPair(zmq.curve_public(secret.encode()).decode(), secret)


def load_or_make(path: Path) -> KeyPair:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(
            dir=path.parent
        ) as draft:  # created with mode 600, so the key is never exposed
            draft.write(zmq.curve_keypair()[1] + b"\n")
            draft.flush()
            os.fsync(draft.fileno())
            with suppress(FileExistsError):  # keep a key that another process has just made and may have shared
                os.link(draft.name, path)
    return load(path)


def is_key(text: str) -> bool:
    try:
        return len(text) == KEY_CHARACTERS and len(key_bytes(text)) == 32
    except (ValueError, KeyError, struct.error):
        return False


def key_bytes(key: str) -> bytes:
    return bytes(z85.decode(key.encode("ascii")))


def key_from_hex(digits: str) -> str | None:
    """Z85 contains characters that are special to shells and XML, so keys pass through those in hexadecimal."""
    return str(z85.encode(bytes.fromhex(digits)).decode()) if re.fullmatch("[0-9a-f]{64}", digits) else None
