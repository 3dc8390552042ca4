"""`export`: a folder of files for other programs."""

from collections.abc import Collection
from pathlib import Path

from noctule.alignment import fit_clocks
from noctule.cage.array import Array
from noctule.errors import InputError
from noctule.files import refuse_overwriting
from noctule.recording import array_for, open_recording
from noctule.results.export.aligned_wav import microphones_of, write_aligned_wav
from noctule.results.export.clips import write_clips
from noctule.results.export.selections import write_audacity, write_raven
from noctule.results.export.source import open_source
from noctule.results.tables import write_csv
from noctule.types import Progress, no_progress

NAMES = {
    "raven": "aligned.Table.1.selections.txt",
    "audacity": "aligned.labels.txt",
    "wav": "aligned.wav",
    "clips": "clips",
}


def export(
    source: str | Path,
    out: str | Path,
    *,
    formats: Collection[str] = (),
    recording: str | Path | None = None,
    array: str | Path | Array | None = None,
    label: str | None = None,
    start_s: float | None = None,
    end_s: float | None = None,
    track: int | None = None,
    time_expansion: float | None = None,
    progress: Progress = no_progress,
) -> list[Path]:
    """Write the `formats` ("raven", "audacity", "wav", "clips") into the folder `out`; by default, all possible ones.

    `source` is a table of calls or a recording. The WAV file and the labels begin at `start_s`, or else at time zero.
    """
    found, out = open_source(source, recording, array, start_s=start_s, end_s=end_s, track=track), Path(out)
    possible = [
        name for name in NAMES if (found.table or name == "wav") and (found.recording or name in ("raven", "audacity"))
    ]
    if missing := [name for name in formats if name not in possible]:
        remedy = "Give a table from `noctule locate`, and its recording with --recording"
        raise InputError(
            source, f"it is not enough for the format {missing[0]}; it gives {', '.join(possible)}", remedy
        )
    paths = {name: out / NAMES[name] for name in possible if name in (formats or possible)}
    label = " ".join(text for name, text in found.labels.items() if name != "notes") if label is None else label
    start_s = start_s or 0.0

    if found.recording and paths.keys() & {"wav", "clips"}:
        if not found.recording.exists():
            raise InputError(found.recording, "the recording is not there", "Say where it is with --recording")
        used = array_for(found.recording, found.array)
        stated = found.findings.settings.get("time_expansion")
        time_expansion = time_expansion or (stated if isinstance(stated, float | int) else None)
        opened = open_recording(found.recording, used, time_expansion=time_expansion)
        for path in (out, *paths.values()):
            refuse_overwriting(path, opened.path, *opened.files)
        clocks = fit_clocks(opened, used, lambda share: progress(0.15 * share))
        if not min(clocks.start_s, 0.0) <= start_s <= clocks.end_s:
            cause = f"the recording runs from {clocks.start_s:.2f} to {clocks.end_s:.2f} s"
            raise InputError("--start", cause, "Give a time within it")
        if "clips" in paths:
            write_clips(paths["clips"], found, opened, clocks, label, lambda share: progress(0.15 + 0.1 * share))
        if "wav" in paths:
            span_s = start_s, clocks.end_s if end_s is None else min(end_s, clocks.end_s)
            write_aligned_wav(paths["wav"], opened, used, clocks, span_s, lambda share: progress(0.25 + 0.75 * share))
            rows = (
                [number, node.name, channel, *node.world_microphones_m[node.channels.index(channel)].round(6)]
                for number, (node, channel) in enumerate(microphones_of(used), start=1)
            )
            paths["channels"] = out / "aligned.channels.csv"
            write_csv(paths["channels"], ("channel", "node", "node_channel", "x", "y", "z"), rows)
    if "raven" in paths:
        write_raven(paths["raven"], found.findings.calls, found.array, label, start_s)
    if "audacity" in paths:
        write_audacity(paths["audacity"], found.findings.calls, label, start_s)
    return list(paths.values())
