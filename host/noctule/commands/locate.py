"""`noctule locate`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from noctule.commands import _shared

if TYPE_CHECKING:
    from noctule.cage.array import Array
    from noctule.pipeline.method import Method


@click.command()
@_shared.recording_argument
@_shared.array_options
@_shared.out_option("calls.csv", "Table of the placed calls. The unplaced ones go beside it.")
@_shared.method_options
@_shared.time_expansion_option
@_shared.workers_option
def command(
    recording: Path, array: "Array", out: Path, method: "Method", time_expansion: float | None, workers: int
) -> None:
    """Find where each call was made, and put the calls on tracks.

    RECORDING is a capture, a folder with one WAV file for each node, or one multichannel file.
    """
    from noctule.pipeline.offline import locate
    from noctule.tables import companion, write_findings

    _shared.check_output(out, recording, array, time_expansion)
    with _shared.progress_bar("Locating") as progress:
        findings = locate(
            recording, array, method=method, time_expansion=time_expansion, workers=workers, progress=progress
        )
    write_findings(out, findings)
    for notice in findings.notices:
        click.echo(f"{notice.node}: {notice.text}")
    click.echo(f"{findings.summary()}.\nWrote {out} and {companion(out, 'unplaced.csv')}")
