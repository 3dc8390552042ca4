from pathlib import Path
from typing import Any

import click

from noctule.commands._shared import PATH, out_option, progress_bar, recording_argument, time_expansion_option


@click.command()
@click.argument("video", type=PATH)
@recording_argument
@click.option("--array", type=PATH, help="Array file.  [default: a capture's own]")
@out_option("frames.csv", "Table of each frame's time.")
@click.option("--calls", type=PATH, help="A table of calls. Each one's frame is written beside --out.")
@click.option("--fps", type=click.FloatRange(1, 1e6), help="The true frame rate.  [default: by the file's timestamps]")
@click.option("--led", type=int, nargs=4, metavar="X Y WIDTH HEIGHT", help="Look for the LED only here, in pixels.")
@time_expansion_option
def command(out: Path, calls: Path | None, **options: Any) -> None:
    """Put each frame of a video on the capture's time axis.

    VIDEO shows the LED that blinks with the sync signal. It may also be a table (.csv, .tsv, .txt) of the LED's
    brightness in each frame. Frames count from 0.
    """
    import numpy as np

    from noctule.calibration.video.aligning import align_video
    from noctule.results.tables import companion

    with progress_bar("Aligning") as progress:
        times = align_video(out=out, calls=calls, progress=progress, **options)
    if times.trace.led_px:
        click.echo("The LED is at x = {}, y = {}.".format(*times.trace.led_px))
    known = np.isfinite(times.time_s)
    if known.any():
        first_s, last_s = times.time_s[known][[0, -1]]
        click.echo(
            f"Matched {times.edges} edges at {times.rate_hz:.2f} frames a second; {times.lost_frames} frames were lost."
        )
        click.echo(
            f"{known.sum()} of {len(known)} frames have a time, from {first_s:.4f} to {last_s:.4f} s, "
            f"typically to {1000 * np.nanmedian(times.uncertainty_s):.2f} ms."
        )
    else:
        click.echo("No frame has a time.")
    click.echo(f"Wrote {out}" + (f" and {companion(out, 'calls.csv')}." if calls else "."))
