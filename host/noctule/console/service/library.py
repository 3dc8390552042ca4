"""The recordings that can be reviewed, and the jobs that place their calls."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from noctule.cage.array import Array
from noctule.console.service.worker import Worker
from noctule.errors import InputError
from noctule.recording.manifest import MANIFEST_NAME, is_capture, read_manifest
from noctule.types import Progress

TABLE_NAME = "calls.csv"

Result = TypeVar("Result")


@dataclass(frozen=True)
class Subject:
    """A recording and its table of calls. An `array` of None stands for a capture's own."""

    recording: Path
    table: Path
    array: Array | None = None
    time_expansion: float | None = None


def captures_in(folder: Path, array: Array | None = None) -> dict[str, Subject]:
    captures = (manifest.parent for manifest in folder.glob(f"*/{MANIFEST_NAME}"))
    return {capture.name: Subject(capture, capture / TABLE_NAME, array) for capture in captures}


def place(subject: Subject, progress: Progress) -> tuple[int, int]:
    """Write the subject's table, and count the calls that were heard and placed."""
    from noctule import locate  # only a worker loads the solvers
    from noctule.results.tables import write_findings

    findings = locate(subject.recording, subject.array, time_expansion=subject.time_expansion, progress=progress)
    write_findings(subject.table, findings)
    return len(findings.calls) + len(findings.unplaced), len(findings.calls)


class Library:
    """Only what `subjects()` names can be reached, so a name from a request is never made into a path."""

    def __init__(self, subjects: Callable[[], dict[str, Subject]]) -> None:
        self._subjects = subjects
        self._placer, self._reviewer = Worker(), Worker()
        self._placing: dict[Path, asyncio.Task[tuple[int, int]]] = {}
        self._progress: dict[Path, float] = {}
        self._entries: dict[tuple[Path, int], dict[str, Any]] = {}

    def subject(self, name: str) -> Subject | None:
        return self._subjects().get(name)

    def entries(self) -> list[dict[str, Any]]:
        """The newest first."""
        entries = [{"name": name, **self._entry(subject.recording)} for name, subject in self._subjects().items()]
        return sorted(entries, key=lambda entry: (str(entry["start_utc"] or ""), entry["name"]), reverse=True)

    def place(self, subject: Subject) -> asyncio.Task[tuple[int, int]]:
        """Have its table written, unless that is under way."""
        table = subject.table
        if table not in self._placing:
            job = self._placer.run(place, subject, progress=lambda share: self._progress.update({table: share}))
            self._placing[table] = asyncio.create_task(job)
        return self._placing[table]

    def progress(self, subject: Subject) -> float | None:
        """How far its table is, or None once it is there. A table that exists is never written again."""
        if subject.table not in self._placing and subject.table.exists():
            return None
        if not self.place(subject).done():
            return self._progress.get(subject.table, 0.0)
        self._progress.pop(subject.table, None)
        self._placing.pop(subject.table).result()
        return None

    async def review(self, job: Callable[..., Result], subject: Subject, *arguments: Any) -> Result:
        return await self._reviewer.run(job, subject, *arguments)

    async def close(self) -> None:
        for task in self._placing.values():
            task.cancel()
        await asyncio.gather(*self._placing.values(), return_exceptions=True)
        await self._placer.close()
        await self._reviewer.close()

    def _entry(self, recording: Path) -> dict[str, Any]:
        unknown: dict[str, Any] = {"start_utc": None, "seconds": None, "frames_lost": None, "labels": {}}
        if not is_capture(recording):
            return unknown
        try:
            version = recording, (recording / MANIFEST_NAME).stat().st_mtime_ns
            if version in self._entries:
                return self._entries[version]
            manifest = read_manifest(recording)
        except (InputError, OSError):
            return unknown  # opening it gives the cause
        entry = {
            "start_utc": manifest.start_utc,
            "seconds": manifest.duration_s,
            "frames_lost": manifest.frames_lost,
            "labels": manifest.labels,
        }
        if manifest.ending:
            self._entries[version] = entry
        return entry
