"""The LED's brightness in each frame, and the instants at which it switches."""

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, repeat, zip_longest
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
    frames: Integers  # (N,) the frame numbers
    time_s: Floats  # (N,) rising, by the camera's clock
    brightness: Floats  # (N,)
    led_px: tuple[int, int] | None = None  # the LED's x and y in the picture, from the top left

    @cached_property
    def period_s(self) -> float:
        """The frame period. It is a mean over the steps without a gap, since timestamps are often rounded to 1 ms."""
        steps_s = np.diff(self.time_s)
        return float(steps_s[steps_s < 1.6 * np.median(steps_s)].mean())

    def filmed_at(self, fps: float) -> "Trace":
        """The trace retimed to the true frame rate, for a file that plays in slow motion."""
        slots = np.cumsum(np.round(np.diff(self.time_s, prepend=self.time_s[0]) / self.period_s).clip(1)) - 1
        return replace(self, time_s=slots / fps)

    def edges_s(self) -> Floats:
        """The times at which the brightness crosses half way. An edge that falls among missing frames is left out."""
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
    lines, columns = _table(path)

    def pop_column(heading: re.Pattern[str]) -> tuple[str, Floats] | tuple[str, None]:
        return next((columns.pop(at) for at, (name, _) in enumerate(columns) if heading.fullmatch(name)), ("", None))

    (time_name, time_s), (_, frames), (_, brightness) = map(
        pop_column, (TIME_HEADING, FRAME_HEADING, BRIGHTNESS_HEADING)
    )
    if time_s is not None and (unit := TIME_HEADING.fullmatch(time_name)):
        time_s = time_s * SECONDS_PER_UNIT[unit[1].lower()]
    if time_s is None and frames is None and len(columns) > (brightness is None) and (np.diff(columns[0][1]) > 0).all():
        first = columns.pop(0)[1]  # ImageJ writes this column without a heading
        frames, time_s = (first, None) if (first % 1 == 0).all() else (None, first)
    if brightness is None and len(columns) != 1:
        raise InputError(path, "it has no column that is clearly the LED's", "Head that column `brightness`")
    if time_s is None and fps is None:
        raise InputError(path, "it has no column `time_s`", "Add one, or give the frame rate with --fps")
    frames = np.arange(len(lines)) if frames is None else frames
    time_s, brightness = frames if time_s is None else time_s, columns[0][1] if brightness is None else brightness
    for faults, cause in (
        (~np.isfinite(frames + time_s + brightness), "lacks a number"),
        (np.diff(time_s, prepend=-np.inf) <= 0, "is not later than the line before"),
    ):
        if faults.any():
            remedy = "Give one full row for each frame, in order"
            raise InputError(path, f"line {lines[faults.argmax()]} {cause}", remedy)
    return Trace(frames.astype(int), time_s, brightness)


def _table(path: Path) -> tuple[list[int], list[tuple[str, Floats]]]:
    """The line numbers of the data rows, and the heading and values of each numeric column."""
    texts = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    middle = " ".join(text.strip() for text in texts[len(texts) // 2 :][:3])
    delimiter = next((mark for mark in ";\t," if mark in middle), " ")
    headings: list[str] = []
    rows: dict[int, list[float]] = {}
    for line, text in enumerate(texts, start=1):
        cells = [cell.strip(' "') for cell in (text.split() if delimiter == " " else text.split(delimiter))]
        numbers = [_number(cell) for cell in cells]
        if not any(cells) or cells == headings or text.startswith("# "):
            continue
        if rows or not all(map(math.isnan, numbers)):
            rows[line] = numbers
        elif any(
            heading.fullmatch(cell) for cell in cells for heading in (TIME_HEADING, FRAME_HEADING, BRIGHTNESS_HEADING)
        ):
            headings = cells
    if delimiter == "," and len(headings) == 1 and any(len(numbers) > 1 for numbers in rows.values()):
        raise InputError(path, "it has one heading and two columns, as decimal commas give", "Write decimal points")
    columns = zip(chain(headings, repeat("")), zip_longest(*rows.values(), fillvalue=math.nan), strict=False)
    return list(rows), [(name, np.array(values)) for name, values in columns if not all(map(math.isnan, values))]


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan
