"""The microphone table of a single recorder, as spreadsheets save it."""

import csv
import io
import math
import re
from pathlib import Path

import numpy as np

from noctule.cage.air import Air
from noctule.cage.array import Array, Node
from noctule.errors import InputError

NODE_NAME = "recorder"
DEFAULT_SD_M = 0.01  # the error of a tape measure between neighbouring microphones
REQUIRED = ("channel", "x", "y", "z")
METRES_PER_UNIT = {None: 1.0, "m": 1.0, "cm": 0.01, "mm": 0.001}
HEADING = re.compile(r"\W*(channel|x|y|z|sd)(?:[\W_]+(m|cm|mm))?\W*", re.IGNORECASE)  # x, X (mm), x_m

Row = tuple[int, list[str]]  # its line in the file, and its cells
Columns = dict[str, tuple[int, float]]  # heading -> (index in a row, metres per unit); "end" has the header's length


def parse_table(text: str, source: str | Path) -> Array:
    """One node at the origin, with the table's microphones in the order of their channels."""
    columns, rows, delimiter = _below_header(text, source)
    _check_decimal_marks(columns, rows, source)
    microphones: dict[int, list[float]] = {}
    for row in rows:
        if delimiter == "," and len(row[1]) > columns["end"][0] and any(map(str.isdigit, row[1][columns["end"][0] :])):
            cause = f"line {row[0]} has more cells than the header, as decimal commas would give"
            raise InputError(source, cause, "Write decimal points, or separate the columns by semicolons")
        channel, x, y, z = (_number(row, name, columns, source) for name in REQUIRED)
        sd = _number(row, "sd", columns, source) if _cell(row, "sd", columns) else DEFAULT_SD_M
        if channel < 1 or not channel.is_integer():
            raise InputError(source, f"line {row[0]} has channel {channel:g}", "Count the channels from 1")
        if channel in microphones:
            raise InputError(source, f"line {row[0]} lists channel {channel:g} again", "Give each channel one row")
        if not 0 <= sd <= 2:
            raise InputError(source, f"line {row[0]} has an sd of {sd:g} m", "Give 0 to 2, in metres")
        microphones[int(channel)] = [x, y, z, sd]
    if not microphones:
        raise InputError(source, "the table has no rows below its header", "Add a row for each microphone")
    channels = tuple(sorted(microphones))
    values = np.array([microphones[channel] for channel in channels])
    node = Node(
        NODE_NAME,
        position_m=np.zeros(3),
        microphones_m=values[:, :3],
        channels=channels,
        position_sd_m=0.0,
        angle_sd_deg=0.0,
        microphone_sd_m=tuple(values[:, 3].tolist()),
        has_face=False,
        spare_channels=True,
    )
    return Array((node,), Air())


def _below_header(text: str, source: str | Path) -> tuple[Columns, list[Row], str]:
    """Find the header: the first row that names all columns. Returns those, the rows below it and the delimiter."""
    most: Columns = {}
    for delimiter in ",;\t| ":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error:
            continue
        for index, (line, header) in enumerate(rows):
            headings = [(place, match) for place, cell in enumerate(header) if (match := HEADING.fullmatch(cell))]
            columns = {m[1].lower(): (place, METRES_PER_UNIT[m[2] and m[2].lower()]) for place, m in headings}
            most = max(most, columns, key=len)
            if not columns.keys() >= set(REQUIRED):
                continue
            if len(columns) < len(headings):
                raise InputError(source, f"the header on line {line} names a column twice", "Keep one of the two")
            body = [row for row in rows[index + 1 :] if row[1] != header and _is_microphone(row, columns)]
            if body and (units := _units_in(body[0], columns)):
                columns, body = columns | units, body[1:]
            return columns | {"end": (len(header), 1.0)}, body, delimiter
    missing = ", ".join(name for name in REQUIRED if name not in most)
    raise InputError(source, f"no header row has the column {missing}", "Head the columns channel,x,y,z, in metres")


def _units_in(row: Row, columns: Columns) -> Columns:
    """The columns whose unit this row states, if it is a row of units."""
    units = {name: _cell(row, name, columns).strip("()[] ").lower() for name in columns if name != "channel"}
    if not all(units[axis] in METRES_PER_UNIT for axis in "xyz"):
        return {}
    return {name: (columns[name][0], METRES_PER_UNIT[unit]) for name, unit in units.items() if unit in METRES_PER_UNIT}


def _is_microphone(row: Row, columns: Columns) -> bool:
    """False for an empty row, a comment, or a note in a single cell."""
    filled = [cell for name in REQUIRED if (cell := _cell(row, name, columns))]
    is_note = len(filled) == 1 and not filled[0].isdigit()
    return bool(filled) and not is_note and not row[1][0].startswith("#")


def _check_decimal_marks(columns: Columns, rows: list[Row], source: str | Path) -> None:
    """Where commas and points both occur, one of them may group thousands."""
    cells = [(row[0], _cell(row, name, columns)) for row in rows for name in ("x", "y", "z", "sd")]
    if all(any(mark in cell for _, cell in cells) for mark in ",."):
        for line, cell in cells:
            if re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}([.,]\d+)?", cell):
                cause = f"{cell!r} on line {line} is ambiguous, as the table has both commas and points in its numbers"
                raise InputError(source, cause, "Use one decimal mark, and none for thousands")


def _cell(row: Row, name: str, columns: Columns) -> str:
    return row[1][columns[name][0]] if name in columns and columns[name][0] < len(row[1]) else ""


def _number(row: Row, name: str, columns: Columns, source: str | Path) -> float:
    cell = _cell(row, name, columns)
    try:
        value = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        found = repr(cell) if cell else "nothing"
        raise InputError(source, f"line {row[0]} has {found} in column {name}", "Write a plain number there")
    return value * columns[name][1]
