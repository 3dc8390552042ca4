"""`noctule view`."""

from pathlib import Path
from typing import Any

import click

from noctule.commands._service import listening_options
from noctule.commands._shared import PATH, recording_argument, time_expansion_option


@click.command()
@recording_argument
@click.option("--array", type=PATH, help="Array file (TOML) or microphone table.  [default: a capture's own]")
@click.option("--calls", type=PATH, help="The table of calls; made if it is not there.  [default: RECORDING/calls.csv]")
@time_expansion_option
@listening_options(None)
def command(recording: Path, **options: Any) -> None:
    """Review a recording, or a folder of captures, in the browser."""
    from noctule import view

    view(recording, **options)
