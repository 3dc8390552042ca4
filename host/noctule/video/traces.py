"""The LED's brightness in each frame, and the instants at which it switches."""

import csv
import math
import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from noctule.errors import InputError
from noctule.types import Floats, Integers

HYSTERESIS = 0.15  # of the LED's swing, either side of half way
SECONDS_PER_UNIT = {"": 1.0, "s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "us": 1e-6}
TIME_HEADING = re.compile(r"(?:time|timestamp|t|(?=seconds))[\W_]*(s|sec|seconds|ms|us|)\W*", re.I)
FRAME_HEADING = re.compile(r"(frame|slice|index).*", re.I)
BRIGHTNESS_HEADING = re.compile(r".*(bright|mean|intensity|value|led|gr[ae]y|luma).*", re.I)


@dataclass(frozen=True, eq=False)
class Trace:
    frames: Integers  # (N,) their numbers
    time_s: Floats  # (N,) rising, by the camera's clock
    brightness: Floats  # (N,)
    led_px: tuple[int, int] | None = None  # where in the picture, from its top left

    @cached_property
    def period_s(self) -> float:
        """Between frames, where none is missing. Timestamps are often rounded to a millisecond, hence the mean."""
        steps_s = np.diff(self.time_s)
        return float(steps_s[steps_s < 1.6 * np.median(steps_s)].mean())

    def filmed_at(self, fps: float) -> "Trace":
        """For a file that plays in slow motion."""
        slots = np.cumsum(np.round(np.diff(self.time_s, prepend=self.time_s[0]) / self.period_s).clip(1)) - 1
        return replace(self, time_s=slots / fps)

    def edges_s(self) -> Floats:
        """When the brightness passes half way. An edge that falls among missing frames is left out."""
        low, high = np.percentile(self.brightness, [3, 97])
        above = self.brightness - (low + high) / 2
        clear = np.flatnonzero(np.abs(above) > HYSTERESIS * (high - low))
        turns = np.flatnonzero(np.diff(above[clear] > 0))
        before, after = clear[turns], clear[turns + 1]
        # A frame that was exposed across the edge is partly lit, and the area under the step tells when it came.
        lit = np.clip(above / ((high - low) or 1) + 0.5, 0, 1)
        area = np.concatenate([[0], np.cumsum(lit)])
        lit_frames = area[after + 1] - area[before]
        frame = before - 0.5 + np.where(above[after] > 0, after + 1 - before - lit_frames, lit_frames)
        whole = self.time_s[after] - self.time_s[before] < (after - before + 0.5) * self.period_s
        return np.asarray(np.interp(frame, np.arange(len(lit)), self.time_s)[whole])


def read_trace(path: Path, fps: float | None) -> Trace:
    """A table with a column of brightness, and perhaps one of times or of frame numbers."""
    headings, table = _table(path)
    columns = dict(zip(headings, table.T, strict=False))
    times = [(column, match) for name, column in columns.items() if (match := TIME_HEADING.fullmatch(name))]
    time_s = times[0][0] * SECONDS_PER_UNIT[times[0][1][1].lower()] if times else None
    frames = next((column for name, column in columns.items() if FRAME_HEADING.fullmatch(name)), None)
    named = [column for name, column in columns.items() if BRIGHTNESS_HEADING.fullmatch(name)]
    if not named and table.shape[1] > 1 + max(1, (time_s is not None) + (frames is not None)):
        raise InputError(path, "it is not clear which column is the LED's", "Head that column `brightness`")
    if time_s is None and frames is None and table.shape[1] == 2 and (np.diff(table[:, 0]) > 0).all():
        frames, time_s = (table[:, 0], None) if (table[:, 0] % 1 == 0).all() else (None, table[:, 0])
    frames = np.arange(len(table)) if frames is None else frames
    if time_s is None and fps is None:
        raise InputError(path, "it has no column `time_s`", "Add one, or give the frame rate with --fps")
    time_s = frames if time_s is None else time_s
    if not (np.diff(time_s) > 0).all():
        raise InputError(
            path, "its times or frames do not rise from row to row", "Sort it, and give each frame one row"
        )
    return Trace(frames.astype(int), time_s, named[0] if named else table[:, -1])


def _table(path: Path) -> tuple[list[str], Floats]:
    """The last row of text before the numbers, and the numbers."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    middle = " ".join(line.strip() for line in lines[len(lines) // 2 :][:3])
    delimiter = next((mark for mark in ";\t," if mark in middle), " ")
    headings: list[str] = []
    rows: list[list[float]] = []
    for line, cells in enumerate(csv.reader(map(str.strip, lines), delimiter=delimiter, skipinitialspace=True), 1):
        cells = [cell.strip() for cell in cells if cell.strip()]
        if not cells or cells == headings or cells[0].startswith("#"):
            continue
        numbers = [_number(cell) for cell in cells]
        if not rows and all(map(math.isnan, numbers)):
            headings = cells
        elif not all(map(math.isfinite, numbers)) or len(numbers) != len(rows[0] if rows else numbers):
            raise InputError(path, f"line {line} is not a full row of numbers", "Correct it, or take it out")
        else:
            rows.append(numbers)
    width = len(rows[0]) if rows else 1
    # ImageJ leaves its first column, the frame's number, without a heading.
    headings = ["frame", *headings] if len(headings) == width - 1 > 0 else headings
    return headings if len(headings) == width else [], np.reshape(rows, (-1, width))


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan
