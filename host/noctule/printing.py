"""Writing to a terminal."""

import os


def printable(text: str) -> str:
    """Escape control characters, so that a label or a node's message cannot send commands to the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def print_line(line: str) -> None:
    """Print a line. If the terminal has closed, discard all further output, so that a capture keeps going."""
    try:
        print(line, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
