"""Files in the layouts that Qualisys Track Manager exports."""

import numpy as np


def write_export(path, items, rate_hz=100, *, first_frame=None, types=False, unseen="0.000"):
    """`items` maps a name to positions (N, 3) in metres, or to those and rotations (N, 3, 3). NaN is unseen."""
    are_bodies = isinstance(next(iter(items.values())), tuple)
    columns = []
    for item in items.values():
        numbers = 1000 * np.asarray(item[0] if are_bodies else item)
        if are_bodies:
            numbers = np.hstack([numbers, np.ones((len(numbers), 4)), item[1].swapaxes(1, 2).reshape(-1, 9)])
        ending = [""] if are_bodies else ["Measured"] * types
        columns.append(
            [[unseen if np.isnan(row[0]) else f"{number:.5f}" for number in row] + ending for row in numbers]
        )
        for cells in columns[-1] if are_bodies and unseen == "0.000" else ():
            cells[6] = "-1.000" if cells[0] == unseen else cells[6]
    rows = [[cell for part in parts for cell in part] for parts in zip(*columns, strict=True)]
    header = [
        ["NO_OF_FRAMES", str(len(rows))],
        ["FREQUENCY", str(rate_hz)],
        ["TIME_STAMP", "2024-06-01, 22:10:05", "4711.5"],
        ["DATA_INCLUDED", "6D" if are_bodies else "3D"],
        ["EVENT", "release", "12", "0.11"],
        ["BODY_NAMES" if are_bodies else "MARKER_NAMES", *items],
    ]
    if first_frame:
        header.append(["Frame", "Time", *(f"{name} {axis}" for name in items for axis in "XYZ")])
        rows = [[str(frame), f"{(frame - 1) / rate_hz:.5f}", *row] for frame, row in enumerate(rows, first_frame)]
    path.write_bytes("".join("\t".join(row) + "\r\n" for row in header + rows).encode())
    return path
