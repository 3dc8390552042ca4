"""`report`: one page that needs no other file and no network."""

import base64
import html
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from noctule.cage.array import Array
from noctule.cage.array_file import array_to_toml
from noctule.errors import InputError
from noctule.files import replacing
from noctule.results.export.source import ResultSource, open_source
from noctule.results.report import figures, summary
from noctule.results.report.series import Series, series_of
from noctule.results.report.style import BLACK, GREY, print_style, save
from noctule.types import Floats, Progress, no_progress

FIGURE_FORMATS = ("png", "svg", "pdf")


def report(
    source: str | Path,
    out: str | Path = "report.html",
    *,
    array: str | Path | Array | None = None,
    title: str | None = None,
    start_s: float | None = None,
    end_s: float | None = None,
    track: int | None = None,
    progress: Progress = no_progress,
) -> list[Path]:
    """Write the page for a table of calls, or a capture that holds one. Returns the paths of page and figures."""
    found, out = open_source(source, None, array, start_s=start_s, end_s=end_s, track=track), Path(out)
    if found.table is None:
        raise InputError(source, "it holds no table of calls", "Run `noctule locate`, and give its table")
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(out, "it is no name for a web page", "End it with .html")
    series, sounds = series_of(found.findings.calls), summary.sound_table(found.table, start_s, end_s)
    written, pictures = [out], {}
    with print_style():
        drawn = {
            "path": figures.path_figure(series, found.array),
            "views": figures.views_figure(series, found.array),
            "measures": figures.measures_figure(series),
            "quality": figures.quality_figure(series, found.findings.unplaced),
        }
        for name, figure in drawn.items():
            paths = {kind: out.with_name(f"{out.stem}_figures") / f"{name}.{kind}" for kind in FIGURE_FORMATS}
            save(figure, *paths.values())
            written += paths.values()
            pictures[name] = base64.b64encode(paths["svg"].read_bytes()).decode()
            progress(len(pictures) / len(drawn))
    selection = {"calls from (s)": start_s, "calls until (s)": end_s, "only track": track}
    page = _page(found, title or (found.recording or found.table).name, series, pictures, selection, sounds)
    with replacing(out) as draft:
        draft.write_text(page, encoding="utf-8")
    return written


def _page(
    source: ResultSource,
    title: str,
    series: Sequence[Series],
    pictures: dict[str, str],
    selection: dict[str, Any],
    sounds: summary.Table,
) -> str:
    findings = source.findings
    text = files("noctule.results.report").joinpath("report.html").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(text)
    return template.render(
        title=title,
        labels=source.labels,
        headline=summary.headline(source),
        pictures=pictures,
        tracks=summary.track_table(findings),
        nodes=summary.node_table(source),
        reasons=summary.count_table("Why it was not placed", map(summary.kind_of_reason, findings.unplaced)),
        flags=summary.count_table("Flag", (flag for call in findings.calls for flag in call.flags)),
        sounds=sounds,
        notices=summary.notice_table(findings),
        settings=summary.settings_table(source, selection),
        array_toml=source.array and array_to_toml(source.array),
        traces=_traces(series, source.array),
        plotly=files("plotly").joinpath("package_data/plotly.min.js").read_text(encoding="utf-8"),
    )


def _traces(series: Sequence[Series], array: Array | None) -> list[dict[str, Any]]:
    """Plotly traces for the interactive 3D view."""
    traces = [
        _trace(one.joined(one.position_m), mode="lines+markers", name=one.name, showlegend=bool(one.name))
        | {"marker": {"size": 2.5, "color": one.colour}, "line": {"width": 2, "color": one.colour}}
        | {"customdata": _json_numbers(one.joined(one.time_s))}
        | {"hovertemplate": "%{customdata:.3f} s<br>%{x:.3f}, %{y:.3f}, %{z:.3f} m"}
        for one in series
    ]
    for node in array.nodes if array else ():
        # Plotly interprets hover text as HTML.
        names = [html.escape(f"{node.name}, channel {channel}", quote=False) for channel in node.channels]
        marker = {"size": 2.5, "color": BLACK, "symbol": "square"}
        traces.append(_trace(node.world_microphones_m, mode="markers", marker=marker, text=names, hoverinfo="text"))
    if array and array.volume:
        edges = np.vstack([[*edge, np.full(3, np.nan)] for edge in figures.edges_m(array.volume)])
        traces.append(_trace(edges, mode="lines", line={"width": 1, "color": GREY}, hoverinfo="skip"))
    return traces


def _trace(points_m: Floats, **keys: Any) -> dict[str, Any]:
    return {
        "type": "scatter3d",
        "showlegend": False,
        **dict(zip("xyz", map(_json_numbers, points_m.T), strict=True)),
        **keys,
    }


def _json_numbers(values: Floats) -> list[float | None]:
    return [None if value != value else value for value in values.round(4).tolist()]
