"""Finds the spots that blink in a video, which are the candidates for the sync LED."""

import math
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import av
import numpy as np

from noctule.calibration.video.traces import Trace
from noctule.errors import InputError
from noctule.types import Floats, Integers, Progress

SEARCHED_FRAMES = 1200  # from the start of the video; at 300 Hz they hold about fifty edges
SEARCHED_PIXELS = 80_000  # larger pictures are averaged down to this, which keeps the search within 100 MB
LEAST_SWING = 8  # grey levels
LEAST_EDGES = 4
SHORTEST_MEAN_RUN = 4  # frames between edges; lamps that flicker with the mains change more often
NOISE_SEPARATION = 2.0  # Otsu's variance between the two levels over that within them; Gaussian noise gives 1.75
ROUNDING_VARIANCE = 4.0  # in grey levels squared; keeps a codec's faint steps from counting as well separated
STEADY_RUNS = 15  # blinking that lasts for more runs than this earns no higher score
CANDIDATES = 12  # other lamps blink too, and only the match with the sync signal tells which is the LED
SAME_LAMP = 0.8  # pixels whose brightness correlates this well show the same lamp
SPOT_PIXELS = 24  # the most that are averaged for one lamp

Region = tuple[int, int, int, int]  # left, top, width and height, in pixels


def blinking_traces(path: Path, region: Region | None, progress: Progress) -> list[Trace]:
    """The brightness of each spot that switches between two levels, the clearest first."""
    try:
        with path.open("rb") as file, av.open(file, "r", options={"protocol_whitelist": "file"}) as container:
            if not container.streams.video:
                raise InputError(path, "it holds no video", "Give the camera's file, or a brightness trace as CSV")
            stream = container.streams.video[0]
            stream.thread_type = "AUTO"
            return _traces(
                path, container.decode(stream), region, lambda count: progress(count / (stream.frames or math.inf))
            )
    except av.FFmpegError as error:
        remedy = "Give a video that ffmpeg can play, or a brightness trace as CSV"
        raise InputError(path, f"it cannot be decoded ({error.strerror})", remedy) from None


def _traces(path: Path, frames: Iterator[av.VideoFrame], region: Region | None, on_frame: Progress) -> list[Trace]:
    first = next(frames, None)
    if first is None:
        return []
    left, top, width, height = region or (0, 0, first.width, first.height)
    if min(left, top, width - 1, height - 1, first.width - left - width, first.height - top - height) < 0:
        cause = f"it lies outside the picture of {first.width} by {first.height}"
        raise InputError("--led", cause, "Give X Y WIDTH HEIGHT")
    shrink = math.ceil(math.sqrt(width * height / SEARCHED_PIXELS))
    rows, columns = (
        slice(start // shrink, math.ceil((start + size) / shrink)) for start, size in ((top, height), (left, width))
    )
    size = math.ceil(first.width / shrink), math.ceil(first.height / shrink)
    times_s: list[float] = []

    def pictures() -> Iterator[Integers]:
        scaler = av.video.reformatter.VideoReformatter()
        for frame in chain([first], frames):
            times_s.append(math.nan if frame.time is None else frame.time)
            on_frame(len(times_s))
            yield scaler.reformat(frame, *size, "gray", interpolation="AREA").to_ndarray()[rows, columns].flatten()

    remaining = pictures()
    pixels = (rows.stop - rows.start) * (columns.stop - columns.start)
    head = np.fromiter(islice(remaining, SEARCHED_FRAMES), np.dtype((np.uint8, (pixels,))))
    spots = _spots(head) if len(head) > LEAST_EDGES else []
    if not spots:
        return []
    brightness = np.array([[picture[spot].mean() for spot in spots] for picture in chain(head, remaining)])
    # AVI stores no presentation times, so with B-frames the timestamps come in decoding order.
    time_s = np.sort(times_s)
    if not (np.diff(time_s) > 0).all():
        time_s = np.arange(len(time_s), dtype=float)
    traces = []
    for spot, own in zip(spots, brightness.T, strict=True):
        row, column = divmod(int(spot[0]), columns.stop - columns.start)
        place = ((columns.start + column) * shrink + shrink // 2, (rows.start + row) * shrink + shrink // 2)
        traces.append(Trace(np.arange(len(own)), time_s, own, place))
    return traces


def _spots(pictures: Integers) -> list[Integers]:
    """The pixel indices of each blinking lamp, from pictures of shape (frames, pixels)."""
    pixels = np.flatnonzero(np.ptp(pictures, axis=0) >= LEAST_SWING)
    score = np.concatenate([_blink_score(values) for values in _time_series(pictures, pixels)])
    best = np.argsort(-score)[: np.count_nonzero(score)]
    pixels, score = pixels[best], score[best]
    spots: list[Integers] = []
    while len(pixels) and len(spots) < CANDIDATES:
        series = next(_time_series(pictures, pixels[:1]))[:, 0]
        along = [series @ values / np.linalg.norm(values, axis=0) for values in _time_series(pictures, pixels)]
        alike = np.concatenate(along) > SAME_LAMP * np.linalg.norm(series)
        spots.append(pixels[alike & (score > SAME_LAMP * score[0])][:SPOT_PIXELS])
        pixels, score = pixels[~alike], score[~alike]
    return spots


def _time_series(pictures: Integers, pixels: Integers) -> Iterator[Floats]:
    """Those pixels' brightness minus its mean, as (frames, pixels), in batches that bound the memory."""
    for part in np.array_split(pixels, len(pixels) // 1000 + 1):
        values = pictures[:, part].astype(np.float32)
        yield values - values.mean(axis=0)


def _blink_score(values: Floats) -> Floats:
    """Positive for pixels that switch between two distinct levels, and higher if they do so throughout."""
    lit = values > (values.min(axis=0) + values.max(axis=0)) / 2
    share = lit.mean(axis=0, dtype=np.float32)
    between = (values * lit).mean(axis=0) ** 2 / (share * (1 - share))
    separation = between / ((values * values).mean(axis=0) - between + ROUNDING_VARIANCE)
    switches = lit[1:] != lit[:-1]
    edges, frames = np.count_nonzero(switches, axis=0), np.arange(len(switches), dtype=np.int16)[:, None]
    # A pixel that an animal crosses now and then has long waits between its edges.
    waited = (frames - np.maximum.accumulate(frames * switches)).mean(axis=0)
    steadiness = np.minimum(len(values) / (2 * waited + 1), STEADY_RUNS)
    blinks = (edges >= LEAST_EDGES) & (edges * SHORTEST_MEAN_RUN < len(values))
    return np.asarray(blinks * steadiness * np.log(np.maximum(separation / NOISE_SEPARATION, 1)))
