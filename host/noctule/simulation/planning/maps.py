"""Draws the maps of a plan."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, StrMethodFormatter

from noctule.cage.array import Array
from noctule.results.report.style import draw_cage, extent_m, print_style, save
from noctule.types import Floats

PANEL_WIDTH_IN = 3.1


def draw_maps(
    path: Path,
    array: Array,
    edges_m: Sequence[Floats],
    error_m: Floats,
    surveyed_m: Floats | None,
    warnings: Sequence[str],
) -> None:
    """Draw each map from above and from the side. A pixel pools all headings and all cells along the line of sight."""
    columns = [("Calls heard well enough to place (%)", None), ("Median error, as the array is known (mm)", error_m)]
    columns += [] if surveyed_m is None else [("Median error after a survey (mm)", surveyed_m)]
    low, high = extent_m(array, np.empty((0, 3)))
    length, width, height = high - low
    scale = min((PANEL_WIDTH_IN - 0.5) / length, 6 / (width + height))
    with print_style():
        figure = Figure((PANEL_WIDTH_IN * len(columns), scale * (width + height) + 1.9 + 0.3 * len(warnings)))
        panels = figure.subplots(2, len(columns), height_ratios=[width, height])
        for (label, errors), own in zip(columns, panels.T, strict=True):
            if errors is None:
                views = [100 * np.isfinite(error_m).mean(axis=(depth, 3)) for depth in (2, 1)]
                norm, colours = Normalize(0, 100), "Blues"
            else:
                views = [_median_mm(errors, depth) for depth in (2, 1)]
                known = np.concatenate([view[np.isfinite(view)] for view in views])
                least, most = np.percentile(known, [0, 98]) if len(known) else (1, 10)
                norm, colours = LogNorm(least / 1.1, max(most, 2.5 * least)), "YlOrRd"
            for axes, view, up in zip(own, views, (1, 2), strict=True):
                mesh = axes.pcolormesh(
                    edges_m[0], edges_m[up], view.T, norm=norm, cmap=colours, alpha=0.65, rasterized=True
                )
                draw_cage(axes, array, 0, up)
                title = "From above" if up == 1 else "From the side"
                axes.set(xlim=(low[0], high[0]), ylim=(low[up], high[up]), title=title)
            bar = figure.colorbar(mesh, ax=own, location="bottom", label=label, pad=0.02, aspect=25)
            if errors is not None:
                steps = (1, 1.5, 2, 3, 5, 7) if most < 10 * least else (1, 3)
                bar.locator, bar.formatter = LogLocator(subs=steps), StrMethodFormatter("{x:g}")
                bar.minorticks_off()
        if warnings:
            lines = (textwrap.fill(warning, 48 * len(columns)) for warning in warnings)
            figure.suptitle("\n".join(lines), color="#b00020", size=8)
        save(figure, path)


def _median_mm(error_m: Floats, depth: int) -> Floats:
    placed = np.isfinite(error_m).any(axis=(depth, 3), keepdims=True)
    medians_m = np.nanmedian(np.where(placed, error_m, 0.0), axis=(depth, 3))
    return np.where(np.isfinite(error_m).any(axis=(depth, 3)), 1000 * medians_m, np.nan)
