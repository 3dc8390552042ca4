"""The GNU tools for the PRU, for system tests. `make` builds them into the user's cache if they are not there."""

import fcntl
import subprocess
from functools import cache
from pathlib import Path

PROJECT = Path(__file__).parents[2]


def make(*arguments: str, folder: Path = PROJECT / "pru") -> str:
    command = ["make", "--silent", "--no-print-directory", "-C", folder, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@cache
def tools() -> Path:
    with (PROJECT / "pru/build-tool.sh").open() as lock:  # tests run two at a time
        fcntl.flock(lock, fcntl.LOCK_EX)
        return Path(make("tools", "--eval=where: ; @echo $(TOOLS)/bin", "where").splitlines()[-1])
