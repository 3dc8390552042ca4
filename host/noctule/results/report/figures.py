"""The report's figures."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from noctule.cage.array import Array, Volume
from noctule.results.findings import Unplaced
from noctule.results.report.series import Series
from noctule.results.report.style import BLACK, GREY, PAGE_WIDTH_IN, draw_cage, extent_m
from noctule.types import Floats

MOST_VECTOR_CALLS = 2000  # with more calls the dots are rasterised, or the SVG and PDF files would be huge
ARROWS = 5  # along each track, to show which way it was flown


def path_figure(series: Sequence[Series], array: Array | None) -> Figure:
    figure = Figure((0.75 * PAGE_WIDTH_IN, 3.7))
    axes: Any = figure.add_subplot(projection="3d", proj_type="ortho", elev=24, azim=-62, computed_zorder=False)
    low, high = _extent_m(series, array)
    floor_m = array.volume.min_m[2] if array and array.volume else low[2]
    for one in series:
        x, y, z = one.joined(one.position_m).T
        axes.plot(x, y, 0 * z + floor_m, color="#d5d5d5", rasterized=_many(series))  # the path's shadow
        axes.plot(x, y, z, **_marks(one, series), zorder=3)
    for node in array.nodes if array else ():
        places = node.position_m[None] if node.has_face else node.world_microphones_m
        axes.plot(*places.T, "s", color=BLACK, markersize=3, clip_on=False, in_layout=False)
        for x, y, z in places:
            axes.plot([x, x], [y, y], [low[2], z], color=GREY, linewidth=0.5)
    for axis, name, ends in zip((axes.xaxis, axes.yaxis, axes.zaxis), "xyz", zip(low, high, strict=True), strict=True):
        axis.set_pane_color("#fafafa")
        axis.labelpad = 1
        axis.set_major_locator(MaxNLocator(round(2 + 5 * (ends[1] - ends[0]) / (high - low).max()), steps=[1, 2, 5]))
        axes.set(**{f"{name}label": f"{name} (m)", f"{name}lim": ends})
    axes.set_box_aspect(high - low)
    axes.tick_params(pad=-1)
    _legend(figure, series)
    return figure


def views_figure(series: Sequence[Series], array: Array | None) -> Figure:
    low, high = _extent_m(series, array)
    length, width, height = high - low
    scale = min(0.66 * PAGE_WIDTH_IN / length, 6.5 / (width + height))
    figure = Figure((max(scale * length + 0.6, 3.4), scale * (width + height) + 1.5))
    panels = figure.subplots(2, height_ratios=[width, height])
    for axes, up, title in zip(panels, (1, 2), ("(a) From above", "(b) From the side"), strict=True):
        if array:
            draw_cage(axes, array, 0, up)
        for one in series:
            axes.plot(*one.joined(one.position_m)[:, [0, up]].T, **_marks(one, series))
            _arrows(axes, one, [0, up])
        axes.set(xlim=(low[0], high[0]), ylim=(low[up], high[up]), xlabel="x (m)", ylabel=f"{'xyz'[up]} (m)")
        axes.set(aspect="equal", title=title)
    _legend(figure, series)
    return figure


def measures_figure(series: Sequence[Series]) -> Figure:
    figure = Figure((PAGE_WIDTH_IN, 4.6))
    speed, interval, level = figure.subplots(3, sharex=True)
    _against_time(speed, series, [one.speed_m_s for one in series], "(a)", "Speed (m/s)")
    _against_time(interval, series, [1000 * one.interval_s for one in series], "(b)", "Call interval (ms)")
    _against_time(level, series, [one.level_db for one in series], "(c)", "Source level\n(dB SPL at 10 cm)")
    for axes in (speed, interval):
        axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
    intervals_s = np.concatenate([[], *(one.interval_s[one.interval_s > 0] for one in series)])
    if len(intervals_s) and intervals_s.max() > 8 * intervals_s.min():
        _logarithmic(interval, 1000 * intervals_s)  # on a linear scale, a buzz's intervals would all look like zero
    level.set_xlabel("Time (s)")
    figure.align_ylabels()
    _legend(figure, series)
    return figure


def quality_figure(series: Sequence[Series], unplaced: Sequence[Unplaced]) -> Figure:
    figure = Figure((PAGE_WIDTH_IN, 3.3))
    error, hearings = figure.subplots(2, sharex=True)
    _against_time(error, series, [1000 * one.error_m for one in series], "(a)", "Stated error (mm)")
    errors_mm = np.concatenate([[], *(1000 * one.error_m[one.error_m > 0] for one in series)])
    if len(errors_mm):
        _logarithmic(error, errors_mm)
    _against_time(hearings, series, [one.hearings for one in series], "(b)", "Nodes used")
    lost_s = [call.time_s for call in unplaced]
    lost = hearings.plot(
        lost_s,
        np.zeros(len(lost_s)),
        "|",
        color=BLACK,
        label="Not placed",
        rasterized=len(lost_s) > MOST_VECTOR_CALLS,
    )
    hearings.set(xlabel="Time (s)", ylim=(-0.5, hearings.get_ylim()[1] + 0.5))
    hearings.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    figure.align_ylabels()
    _legend(figure, series, lost if lost_s else [])
    return figure


def edges_m(volume: Volume) -> list[Floats]:
    """The twelve edges, each (2, 3)."""
    corners = np.array(list(itertools.product(*zip(volume.min_m, volume.max_m, strict=True))))
    return [np.array(pair) for pair in itertools.combinations(corners, 2) if np.count_nonzero(pair[0] - pair[1]) == 1]


def _extent_m(series: Sequence[Series], array: Array | None) -> Floats:
    return extent_m(array, np.vstack([np.empty((0, 3)), *(one.position_m for one in series)]))


def _many(series: Sequence[Series]) -> bool:
    return sum(len(one.time_s) for one in series) > MOST_VECTOR_CALLS


def _marks(one: Series, series: Sequence[Series]) -> dict[str, Any]:
    many = _many(series)
    dots = {"marker": "o", "markersize": 1.0 if many else 2.6, "markeredgewidth": 0, "rasterized": many}
    return {"color": one.colour, "linewidth": 0.2 if many else 0.6} | dots


def _arrows(axes: Axes, one: Series, plane: list[int]) -> None:
    style = {"arrowstyle": "-|>", "color": one.colour, "linewidth": 0, "shrinkA": 0, "shrinkB": 0, "mutation_scale": 12}
    for index in np.linspace(0, len(one.time_s), ARROWS + 2)[1:-1].astype(int):
        if index > 0 and index not in one.breaks:
            before, after = one.position_m[index - 1 : index + 1, plane]
            axes.annotate("", tuple(after), tuple(before), arrowprops=style)


def _against_time(axes: Axes, series: Sequence[Series], values: Sequence[Floats], letter: str, label: str) -> None:
    for one, own in zip(series, values, strict=True):
        axes.plot(one.joined(one.time_s), one.joined(own), **_marks(one, series))
    axes.set_ylabel(label)
    axes.set_title(letter)
    if not any(np.isfinite(own).any() for own in values):
        axes.text(0.5, 0.5, "Not measured", transform=axes.transAxes, ha="center", color=GREY)
        axes.set_yticks([])


def _logarithmic(axes: Axes, values: Floats) -> None:
    axes.set_ylim(values.min() / 1.6, values.max() * 1.6)
    axes.set_yscale("log")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if values.max() < 100 * values.min() else (1,)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())


def _legend(figure: Figure, series: Sequence[Series], more: Sequence[Line2D] = ()) -> None:
    keys = [Line2D([], [], color=one.colour, marker="o", markersize=3, label=one.name) for one in series if one.name]
    if more or len(keys) > 1:
        figure.legend(handles=[*keys, *more], loc="outside upper center", ncols=4)
