"""How long the disk will last."""

import shutil
from pathlib import Path

from noctule.errors import InputError

WARNING_MINUTES = 10.0
RESERVE_BYTES = 4_000_000  # left free, so that the manifest can always be written


def usable_bytes(folder: Path) -> int:
    """Free bytes, less the reserve, on the disk that holds `folder`. The folder need not exist yet."""
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    return max(shutil.disk_usage(existing).free - RESERVE_BYTES, 0)


def full(folder: Path) -> InputError:
    return InputError(folder, "the disk is full", "Free some space, or choose another disk")


def minutes_left(folder: Path, bytes_per_s: float) -> float | None:
    return usable_bytes(folder) / bytes_per_s / 60 if bytes_per_s else None


def disk_warning(minutes: float | None) -> str | None:
    if minutes is None or minutes >= WARNING_MINUTES:
        return None
    left = f"{minutes:.0f} minutes" if minutes >= 2 else f"{60 * minutes:.0f} s"
    return f"the disk has room for {left} of recording. Free some space"
