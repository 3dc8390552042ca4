"""The TSV exports of Qualisys Track Manager: markers (3D) and rigid bodies (6DOF)."""

import csv
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np

from noctule.errors import InputError
from noctule.types import Floats

BODY_COLUMNS = 16  # position, three angles, residual, and the rotation matrix column by column
UNSEEN = {"", "null", "nan", "na", "-"}
EXPORT_AGAIN = "Export it from QTM as TSV, with 3D or 6D data and with the TSV header"

Row = tuple[int, list[str]]  # the line number and the cells


@dataclass(frozen=True, eq=False)
class Trajectory:
    """A marker or a body, in the frames in which it was seen."""

    name: str
    time_s: Floats  # (N,) rising, on the motion capture's own clock
    position_m: Floats  # (N, 3)
    rotation: Floats | None = None  # (N, 3, 3) from a body's frame to the world's


def read_qualisys(path: str | Path) -> list[Trajectory]:
    with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
        names_line = re.search(r'(?im)^\W*(?:MARKER|BODY)_NAMES"? *([\t;,])', file.read(1 << 18))
        if names_line is None:
            cause = "it has no line MARKER_NAMES or BODY_NAMES, so it is no Qualisys export"
            raise InputError(path, cause, EXPORT_AGAIN)
        file.seek(0)
        reader = csv.reader(file, delimiter=names_line[1])
        rows = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
        try:
            return _trajectories((row for row in rows if any(row[1])), path)
        except csv.Error as error:
            raise InputError(path, f"line {reader.line_num} cannot be read ({error})", EXPORT_AGAIN) from None


def _trajectories(rows: Iterator[Row], path: str | Path) -> list[Trajectory]:
    header: dict[str, list[str]] = {}
    for line, cells in rows:
        if header.keys() & {"MARKER_NAMES", "BODY_NAMES"} and sum(map(_is_value, cells)) >= 3 and _is_value(cells[0]):
            rows = chain([(line, cells)], rows)
            break
        header[cells[0].upper()] = [cell for cell in cells[1:] if cell]
    if any(
        {"frame", "time"} & set(map(str.lower, cells))
        for key, cells in header.items()
        if key.endswith(("TIME", " X", " Y", " Z"))
    ):
        raise InputError(path, "its columns are not in QTM's order, which begins with Frame and Time", EXPORT_AGAIN)
    are_bodies = "BODY_NAMES" in header
    names = header.get("BODY_NAMES" if are_bodies else "MARKER_NAMES", [])
    sample = list(islice(rows, 3))
    if not sample or not names:
        return []
    leading, columns = _layout([cells for _, cells in sample], len(names), are_bodies, "FRAME" in header)
    table = np.array([_numbers(row, [0, 1][:leading] + columns, path) for row in chain(sample, rows)])
    time_s = _times_s(table[:, :2] if leading else None, len(table), header, path)
    values = table[:, min(leading, 2) :].reshape(len(table), len(names), -1)
    trajectories = []
    for name, own in zip(names, values.swapaxes(0, 1), strict=True):
        # Where it did not see a marker or body, QTM writes NULL or zeros. A body's residual is then -1, so skip it.
        seen = np.isfinite(own).all(axis=1) & own[:, 7 * are_bodies :].any(axis=1)
        rotation = own[seen, 7:].reshape(-1, 3, 3).swapaxes(1, 2) if are_bodies else None
        if rotation is not None and not np.allclose(np.linalg.det(rotation), 1, atol=0.05):
            raise InputError(path, f"the columns of {name} hold no rotation matrix", EXPORT_AGAIN)
        trajectories.append(Trajectory(name, time_s[seen], own[seen, :3] / 1000, rotation))
    return trajectories


def _layout(sample: list[list[str]], count: int, are_bodies: bool, headed_by_frame: bool) -> tuple[int, list[int]]:
    """The number of leading columns (frame, time and timecode), and the indices of the columns that hold data."""
    cells = sample[0]
    numbered = all(row[0].isdigit() and int(row[0]) - int(cells[0]) == index for index, row in enumerate(sample))
    leading = (
        2 if headed_by_frame or (numbered and len(cells) >= 2 + count * (BODY_COLUMNS if are_bodies else 3)) else 0
    )
    if leading and ":" in cells[2]:
        leading += 1  # a timecode
    width = BODY_COLUMNS if are_bodies else 3
    # Bodies have an empty column between them, and each marker may have one with its type, such as "Measured".
    after = [row[leading + width] for row in sample if len(row) > leading + width]
    spaced = not any(after) if are_bodies else any(cell[:1].isalpha() and not _is_value(cell) for cell in after)
    return leading, [leading + item * (width + spaced) + column for item in range(count) for column in range(width)]


def _is_value(cell: str) -> bool:
    return cell.lower() in UNSEEN or re.fullmatch(r"[-+\N{MINUS SIGN}]?[\d.,]+(e[-+]?\d+)?", cell, re.I) is not None


def _numbers(row: Row, columns: list[int], path: str | Path) -> Floats:
    line, cells = row
    if len(cells) <= columns[-1]:
        cause = f"line {line} has {len(cells)} cells, and the header calls for {columns[-1] + 1}"
        raise InputError(path, cause, EXPORT_AGAIN)
    numbers = []
    for column in columns:
        try:
            numbers.append(float(cells[column].replace(",", ".").replace("\N{MINUS SIGN}", "-")))
        except ValueError:
            if cells[column].lower() not in UNSEEN:
                raise InputError(path, f"line {line} has {cells[column]!r} for a number", EXPORT_AGAIN) from None
            numbers.append(math.nan)
    return np.array(numbers)


def _times_s(frame_and_time: Floats | None, count: int, header: dict[str, list[str]], path: str | Path) -> Floats:
    if frame_and_time is not None:
        if not (np.diff(frame_and_time[:, 1]) > 0).all():
            raise InputError(path, "its Time column does not rise from each row to the next", EXPORT_AGAIN)
        return frame_and_time[:, 1]
    with_times = "Export it again, with the time of every frame"
    stated = header.get("NO_OF_FRAMES", [str(count)])[0]
    if stated != str(count):
        raise InputError(path, f"it has {count} rows of {stated} frames, and no Time column to place them", with_times)
    frequency = "".join(header.get("FREQUENCY", [])[:1]).replace(",", ".")
    if not re.fullmatch(r"[1-9]\d*(\.\d*)?", frequency):
        raise InputError(path, "it has neither a Time column nor a number for FREQUENCY", with_times)
    return np.arange(count) / float(frequency)


def named(trajectories: list[Trajectory], name: str) -> Trajectory | None:
    """The trajectory of that name. Without an exact match, letter case, spaces and punctuation are ignored."""
    exact = [trajectory for trajectory in trajectories if trajectory.name == name]
    alike = exact or [trajectory for trajectory in trajectories if _plain(trajectory.name) == _plain(name)]
    return alike[0] if len(alike) == 1 else None


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()
