"""`demo`: a simulated cage, through real daemons, the service and the console."""

import asyncio
import math
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from noctule import simulation
from noctule.capture import Capture
from noctule.capture.playback import replaying
from noctule.capture.session import refuse_if_taken
from noctule.console.address import DEFAULT_HOST
from noctule.console.server import Ending, listening, serving
from noctule.console.service.library import TABLE_NAME, Subject
from noctule.console.service.live import LiveService, Settings
from noctule.console.serving import Say, close, totals_line
from noctule.console.status_text import call_line, capture_line
from noctule.errors import InputError
from noctule.printing import say_aloud
from noctule.recording.manifest import Labels

LOOP_S = 6.0  # of sound, which the daemons play round and round
BACKLOG_S = 15.0  # a node's usual 60 s would take 0.8 GB for the four
LINE_S = 0.5
PATIENCE_S = 30.0  # for the first position, after which the seconds count anyway


def demo(
    seconds: float | None = None,
    out: str | Path | None = None,
    *,
    scene: str = "cage",
    host: str = DEFAULT_HOST,
    port: int | None = None,
    token: str | None = None,
    browser: bool = True,
    say: Say = say_aloud,
) -> int:
    """Run for `seconds` from the first position, or until Ctrl-C, and give the number of calls placed live.

    With `out` it records all the while, and that folder becomes the capture, with its `calls.csv`.
    """
    kept = None if out is None else Path(out).absolute()
    if kept:
        refuse_if_taken(kept)
    with ExitStack() as stack:
        ending, listener = stack.enter_context(Ending()), stack.enter_context(listening(host, port, token))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="noctule-demo-")))
        looped = simulation.looped(simulation.preset(scene), LOOP_S)
        made = simulation.simulate(scratch / "simulated", looped, write_truth=False)
        live = stack.enter_context(replaying(made.recording, made.array, repeat="seamless", backlog_s=BACKLOG_S))
        settings = Settings(also_review={"Simulated flight": Subject(made.recording, scratch / TABLE_NAME, made.array)})
        folder = kept or scratch / "captures"
        folder.mkdir(parents=True, exist_ok=True)

        async def run() -> int:
            service = LiveService(live.array, folder, settings)
            async with service.running():
                async with serving(service, listener, browser):
                    say(f"{len(live.daemons)} daemons play a simulated cage. The console is at {listener}")
                    say("Ctrl-C ends the demo." + ("" if kept else " Its captures go with it, unless you give --out."))
                    await _first_position(service, ending)
                    wanted = kept and ending.signal is None
                    capture = service.controller.start(Labels(notes="simulated")) if wanted else None
                    await _tell_positions(service, ending, math.inf if seconds is None else seconds, say)
                    await close(service, ending, say)
                say(totals_line(service))
                if capture:
                    await _keep(service, capture, ending, say)
                return int(service.status()["calls"]["placed"])

        return asyncio.run(run())


async def _first_position(service: LiveService, ending: Ending) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while service.latest_call is None and time.monotonic() < deadline and ending.signal is None:
        await asyncio.sleep(0.05)


async def _tell_positions(service: LiveService, ending: Ending, seconds: float, say: Say) -> None:
    deadline, told = time.monotonic() + seconds, None
    while (left_s := deadline - time.monotonic()) > 0 and not await ending.wait(min(LINE_S, left_s)):
        if service.latest_call and service.latest_call is not told:
            say(call_line(told := service.latest_call))


async def _keep(service: LiveService, capture: Capture, ending: Ending, say: Say) -> None:
    """Place the capture's calls, and move it up into the folder that the user named."""
    kept = capture.folder.parent
    say("Placing the capture's calls.")
    placing = service.library.place(Subject(capture.folder, capture.folder / TABLE_NAME))
    while not (await asyncio.wait([placing], timeout=0.1))[0]:
        if ending.is_impatient:
            say(f"The capture is in {capture.folder}. `noctule locate` makes its table.")
            return
    try:
        heard, placed = await placing
    except InputError as error:  # as when Ctrl-C left it too short to align
        if ending.signal is None:
            raise
        say(f"The capture is in {kept}, with no table: {error.cause}.")
        return
    finally:
        for path in list(capture.folder.iterdir()):
            path.rename(kept / path.name)
        capture.folder.rmdir()
    say(capture_line(service.describe(capture.status()) | {"folder": kept, "heard": heard, "placed": placed}))
    say(f"The calls are in {kept / TABLE_NAME}. Next: noctule view {kept}")
