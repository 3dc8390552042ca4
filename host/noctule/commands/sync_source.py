import signal
import time

import click


@click.command("sync-source")
@click.argument("port")
@click.option("--seconds", type=click.FloatRange(min=0, min_open=True), help="How long.  [default: until Ctrl-C]")
def command(port: str, seconds: float | None) -> None:
    """Put the sync signal on a serial adapter's RTS line.

    PORT is a device such as /dev/ttyUSB0 or COM3. Wire RTS and ground to a spare channel of every recorder, through
    a divider that suits its input, or to a radio transmitter. An array of nodes needs none of this: one node can
    make the signal.
    """
    from noctule.capture.serial_ports import sync_source

    def announce(edges: int) -> None:
        if edges == 0:
            click.echo(f"The sync signal is on RTS of {port}. Ctrl-C stops it.")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    start = time.monotonic()
    edges = sync_source(port, seconds, on_edge=announce)
    click.echo(f"Sent {edges} edges in {time.monotonic() - start:.1f} s.")
