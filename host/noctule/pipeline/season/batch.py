"""Locates each capture of a tree once, and gathers the results into the season's table."""

import hashlib
import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor, as_completed
from dataclasses import astuple, dataclass, field, fields, replace
from pathlib import Path

from noctule.cage.array import Array
from noctule.cage.array_file import load_array
from noctule.cage.clusters import clusters_of
from noctule.detection.method import Method
from noctule.edits import apply_edits, read_edits
from noctule.errors import InputError
from noctule.files import refuse_overwriting
from noctule.pipeline.offline import Job, Part, join, locate_span, prepare
from noctule.pipeline.season.entries import ENTRY_COLUMNS, Entry, Overrides, entry_of, folders_under
from noctule.pipeline.season.workers import executor
from noctule.results.findings import Findings, Unplaced
from noctule.results.tables import CALL_COLUMNS, call_row, companion, read_findings, write_csv, write_findings
from noctule.types import Progress, no_progress

MOST_SPANS_IN_TASK = 32  # some five minutes of sound
MIN_FIT_SHARE = 0.85  # a survey is used for a capture only if it fits at least this share of the arrivals
OWN_ARRAY = "as recorded"


@dataclass
class Season:
    """What became of the captures, by their paths within the tree."""

    located: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)  # already located by an earlier run
    failed: dict[str, str] = field(default_factory=dict)  # with the cause and the remedy
    arrays: dict[str, str] = field(default_factory=dict)  # the survey that each was located with
    calls: int = 0


def batch(
    tree: Path | str,
    out: Path | str,
    surveys: Sequence[Path | str] = (),
    *,
    overrides: Overrides | None = None,
    method: Method | None = None,
    workers: int = 1,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> Season:
    """Locate all captures under `tree` into the table `out`. What an earlier run finished is not done again.

    Each capture uses its own array, unless one of the `surveys` matches its set-up. The work is done in other
    processes, so a script must call this under `if __name__ == "__main__"`.
    """
    tree, out, season = Path(tree).resolve(), Path(out), Season()
    refuse_overwriting(out, tree, *map(Path, surveys))
    loaded = {str(path): load_array(Path(path)) for path in surveys}
    folders = {folder.relative_to(tree).as_posix(): folder for folder in folders_under(tree)}
    if not folders:
        raise InputError(tree, "there is no capture in it", "Give the folder that holds the season's captures")
    store, entries = _Store(companion(out, "parts")), {}
    method = method or Method()
    method = replace(method, template=method.template and Path(method.template).resolve())
    shares = dict.fromkeys(folders, 0.0)

    def report(name: str, share: float) -> None:
        shares[name] = share
        progress(sum(shares.values()) / len(shares))

    def work(name: str) -> None:
        entries[name] = entry = entry_of(folders[name], name, loaded, overrides or Overrides())
        fingerprint = entry.fingerprint(method)
        if store.holds(name, fingerprint):
            season.kept.append(name)
            return
        store.put(name, fingerprint, _locate(entry, method, pool, count, lambda share: report(name, share)))
        season.located.append(name)

    # Each capture in progress has a thread, which only waits for its tasks and so ends when the executor shuts down.
    threads = None
    try:
        with executor(workers, scheduler) as (pool, count):
            threads = ThreadPoolExecutor(count + 1)
            futures = {threads.submit(work, name): name for name in folders}
            for done in as_completed(futures):
                if isinstance(error := done.exception(), BrokenExecutor):
                    raise InputError(tree, "a worker process died", "Run it again, with fewer --workers; it resumes")
                if error is not None:
                    is_expected = isinstance(error, InputError | OSError)
                    season.failed[futures[done]] = str(error) if is_expected else repr(error)
                report(futures[done], 1.0)
    finally:
        if threads is not None:
            threads.shutdown(wait=False, cancel_futures=True)
    _write(out, {name: entries[name] for name in folders if name not in season.failed}, store, season)
    return season


class _Store:
    """Each capture's tables, in a folder of their own. The fingerprint is written last, to mark them as complete."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def table(self, name: str) -> Path:
        digest = hashlib.sha256(name.encode()).hexdigest()[:12]
        return self._folder / f"{Path(name).name[:100]}-{digest}" / "calls.csv"

    def holds(self, name: str, fingerprint: str) -> bool:
        mark = companion(self.table(name), "done")
        return mark.is_file() and self.table(name).is_file() and mark.read_text(encoding="utf-8") == fingerprint

    def put(self, name: str, fingerprint: str, findings: Findings) -> None:
        shutil.rmtree(self.table(name).parent, ignore_errors=True)
        write_findings(self.table(name), findings)
        companion(self.table(name), "done").write_text(fingerprint, encoding="utf-8")


def _locate(entry: Entry, method: Method, pool: Executor, workers: int, progress: Progress) -> Findings:
    """Use the first survey that fits the calls. The array file cannot decide, as tripods move without it changing."""
    job = pool.submit(prepare, entry.folder, entry.own, method).result()

    def run(name: str, array: Array) -> Findings:
        each, spans = replace(job, array=array), job.spans
        size = min(MOST_SPANS_IN_TASK, math.ceil(len(spans) / (2 * workers)))
        tasks = [pool.submit(_locate_spans, each, spans[at : at + size]) for at in range(0, len(spans), size)]
        parts: list[Part] = []
        for task in tasks:
            parts += task.result()
            progress(len(parts) / len(spans))
        findings = join(each, parts)
        findings.settings["survey"] = name
        return findings

    own = None
    for name, array in entry.surveys.items():
        findings = run(name, array)
        if _agreeing(findings) >= MIN_FIT_SHARE * len(clusters_of(array)) * max(
            len(findings.calls) + len(findings.unplaced), 1
        ):
            return findings
        own = own or run(OWN_ARRAY, entry.own)
        if _agreeing(findings) >= MIN_FIT_SHARE * _agreeing(own):
            return findings
    return own or run(OWN_ARRAY, entry.own)


def _locate_spans(job: Job, spans: Sequence[tuple[float, float]]) -> list[Part]:
    return [locate_span(job, span) for span in spans]


def _agreeing(findings: Findings) -> int:
    return sum(hearing.used for call in findings.calls if "poor_fit" not in call.flags for hearing in call.hearings)


def _write(out: Path, entries: dict[str, Entry], store: _Store, season: Season) -> None:
    """Write the season's tables, with the operator's edits applied. Only one capture at a time is held in memory."""

    def rows(part: Callable[[Findings], list[Sequence[object]]]) -> Iterator[list[object]]:
        for name, entry in entries.items():
            findings = read_findings(store.table(name))
            season.arrays[name] = str(findings.settings["survey"])
            for row in part(apply_edits(findings, edits[name])):
                yield [*entry.cells, season.arrays[name], *row]

    def calls(findings: Findings) -> list[Sequence[object]]:
        season.calls += len(findings.calls)
        return [call_row(call) for call in findings.calls]

    edits = {}
    for name in list(entries):
        try:
            edits[name] = read_edits(entries[name].folder / "calls.csv")
        except InputError as error:
            season.failed[name] = str(error)
            del entries[name]
    write_csv(out, (*ENTRY_COLUMNS, *CALL_COLUMNS), rows(calls))
    unplaced = rows(lambda findings: [astuple(each) for each in findings.unplaced])
    write_csv(companion(out, "unplaced.csv"), (*ENTRY_COLUMNS, *(each.name for each in fields(Unplaced))), unplaced)
    write_csv(companion(out, "failed.csv"), ("capture", "cause"), sorted(season.failed.items()))
