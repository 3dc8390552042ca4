from pathlib import Path

import click

from noctule.commands._shared import PATH, progress_bar
from noctule.printing import printable


@click.command()
@click.argument("capture", type=PATH)
def command(capture: Path) -> None:
    """Check a capture's files against its manifest.

    It fails if a file is missing, cut short or changed. Gaps that the manifest already records are listed, but do
    not make it fail.
    """
    from noctule.capture.inspection import verify

    with progress_bar("Verifying") as progress:
        verdict = verify(capture, progress=progress)
    for kind, lines in (("Note", verdict.notes), ("Fault", verdict.faults)):
        for line in lines:
            click.echo(f"{kind}: {printable(line)}")
    if not verdict.ok:
        raise click.ClickException(f"{capture}: it is damaged. Restore the files named above from a copy.")
    click.echo(
        f"{capture} is as it was recorded: {verdict.frames} frames in {verdict.files} files match their checksums."
    )
