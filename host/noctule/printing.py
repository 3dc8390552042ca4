"""Writing to a terminal."""

import os


def printable(text: str) -> str:
    """A label or a node's message, without what would steer a terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def say_aloud(line: str) -> None:
    """Print, unless the terminal has gone: that must not end a capture."""
    try:
        print(line, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
