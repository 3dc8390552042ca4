"""How often, and how closely, frames get their time: `python -m benchmarks.video`."""

import tempfile
import time
from pathlib import Path

import numpy as np

from noctule.calibration.video.led import blinking_traces
from noctule.calibration.video.timing import frame_times
from noctule.calibration.video.traces import Trace
from noctule.types import no_progress
from tests.calibration.video.camera import film, lit_share, sync_s

TRIALS = 200
EXPOSURE_S = 1e-4  # the hard case: no frame is partly lit
CASES = (
    ("0.7 s in 10 s", 0.7, 10, 0, True),
    ("0.7 s in an hour", 0.7, 3600, 0, True),
    ("2 s in an hour", 2, 3600, 0, True),
    ("2 s, 4 drops in the timestamps", 2, 60, 4, True),
    ("2 s, 2 drops not in the timestamps", 2, 60, 2, False),
)


def trial(seed: int, video_s: float, recording_s: float, drops: int, stamped: bool) -> tuple[float, float] | None:
    """The worst error, in frames, of the frames whose uncertainty is under half a frame; and their share of all."""
    random, edges_s = np.random.default_rng([seed, 1]), sync_s(seed, recording_s)
    slots = np.arange(round(300 * video_s))
    slots = np.delete(
        slots, [first + n for first in random.integers(0, len(slots) - 3, drops) for n in range(random.integers(1, 4))]
    )
    time_s = random.uniform(1, 0.7 * recording_s) + slots / 300
    frames = np.arange(len(slots))
    times = frame_times(
        Trace(frames, (slots if stamped else frames) / 300, lit_share(edges_s, time_s, EXPOSURE_S)), edges_s
    )
    if times is None:
        return None
    sure = times.uncertainty_s < 0.5 / 300
    return 300 * np.abs(times.time_s - time_s)[sure].max(initial=0), sure.mean()


def encoded(size: tuple[int, int]) -> None:
    edges_s, time_s = sync_s(0, 10), 3 + np.arange(600) / 300
    with tempfile.TemporaryDirectory() as folder:
        video = film(Path(folder, "a.mp4"), edges_s, time_s, range(600), size=size)
        start_s = time.process_time()
        times = next(filter(None, (frame_times(trace, edges_s) for trace in blinking_traces(video, None, no_progress))))
    error = 300 * np.abs(times.time_s - time_s).max()
    print(f"2 s of H.264 at {size}: {time.process_time() - start_s:.1f} CPU s, worst error {error:.2f} frames")


if __name__ == "__main__":
    for name, *case in CASES:
        worst, sure = np.array([result for seed in range(TRIALS) if (result := trial(seed, *case))]).T
        print(
            f"{name:36} placed {len(worst)}/{TRIALS}, worst error: median {np.median(worst):.2f}, largest "
            f"{worst.max():.2f} frames, over half a frame in {(worst > 0.5).sum()}; {sure.mean():.0%} of frames sure"
        )
    encoded((640, 480))
    encoded((1280, 1024))
