"""A table of calls together with the recording and array that it came from."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from noctule.cage.array import Array
from noctule.cage.array_file import parse_array
from noctule.edits import read_edited
from noctule.errors import InputError
from noctule.recording import array_for
from noctule.recording.captures import manifest_of
from noctule.recording.manifest import Manifest
from noctule.results.findings import Findings

TABLE_IN_CAPTURE = "calls.csv"


@dataclass(frozen=True)
class ResultSource:
    """The inputs of an export or a report. Whatever is not known is None."""

    table: Path | None
    findings: Findings  # with the operator's edits applied
    recording: Path | None
    array: Array | None
    manifest: Manifest | None

    @property
    def labels(self) -> dict[str, str]:
        return {name: text for name, text in self.manifest.labels if text} if self.manifest else {}


def open_source(
    source: str | Path,
    recording: str | Path | None = None,
    array: str | Path | Array | None = None,
    *,
    start_s: float | None = None,
    end_s: float | None = None,
    track: int | None = None,
) -> ResultSource:
    """`source` is a table, whose run.json names its recording and array, or a recording, which may hold a table."""
    source = Path(source)
    table: Path | None = source
    if source.is_dir() or source.suffix.lower() in (".wav", ".flac"):
        recording = recording or source
        table = source / TABLE_IN_CAPTURE if (source / TABLE_IN_CAPTURE).exists() else None
    findings = read_edited(table) if table else Findings()
    if recording is None:
        # Prefer the capture that holds the table to the path in the settings, since it may have been moved.
        stated = str(findings.settings.get("recording") or "") or None
        recording = source.parent if manifest_of(source.parent) else stated
    path = None if recording is None else Path(recording)
    manifest = manifest_of(path) if path else None
    if array is None and (text := findings.settings.get("array_toml")):
        array = parse_array(str(text), table or source)
    found = array_for(path, array) if array is not None or manifest else None
    return ResultSource(table, _selected(findings, start_s, end_s, track), path, found, manifest)


def _selected(findings: Findings, start_s: float | None, end_s: float | None, track: int | None) -> Findings:
    start_s, end_s = -math.inf if start_s is None else start_s, math.inf if end_s is None else end_s
    if not start_s < end_s:
        raise InputError("--end", "it is not after --start", "Give both in seconds of the capture")
    tracks = sorted({call.track for call in findings.calls if call.track is not None})
    if track is not None and track not in tracks:
        raise InputError("--track", f"no call is on track {track}", f"The tracks are {tracks}")
    calls = [call for call in findings.calls if start_s <= call.time_s < end_s and track in (None, call.track)]
    unplaced = [call for call in findings.unplaced if start_s <= call.time_s < end_s]
    return replace(findings, calls=calls, unplaced=unplaced)
