"""A simulated camera that films the sync LED, among other things that could be mistaken for it."""

from fractions import Fraction

import av
import numpy as np

from noctule_protocol.sync import MAX_INTERVAL_S, MIN_INTERVAL_S

LED_PX = (101, 37)


def sync_s(seed, seconds):
    return np.cumsum(np.random.default_rng(seed).uniform(MIN_INTERVAL_S, MAX_INTERVAL_S, int(15 * seconds)))


def lit_share(edges_s, time_s, exposure_s):
    instants_s = time_s[:, None] + exposure_s * np.linspace(-0.5, 0.5, 16)
    return (np.searchsorted(edges_s, instants_s) % 2).mean(axis=1)


def film(path, edges_s, time_s, stamps, *, rate=300, codec="libx264", size=(160, 120)):
    """Frames exposed at those times, with those timestamps in frames. There is noise, flicker, a bat and a lamp."""
    random = np.random.default_rng(0)
    y, x = np.ogrid[: size[1], : size[0]]
    wall = random.uniform(30, 70, size[::-1])
    led = 120 * np.exp(-((x - LED_PX[0]) ** 2 + (y - LED_PX[1]) ** 2) / 5)
    lamp = 170.0 * ((x - 20) ** 2 + (y - 90) ** 2 < 30)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(
            codec,
            rate=rate,
            width=size[0],
            height=size[1],
            options={"preset": "veryfast"} if codec == "libx264" else {},
        )
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for now_s, stamp, lit in zip(time_s, stamps, lit_share(edges_s, time_s, 0.001), strict=True):
            picture = wall * (1 + 0.15 * np.sin(2 * np.pi * 100 * now_s)) + lit**0.6 * led + lamp * (now_s % 0.2 < 0.1)
            picture += 150 * ((x - 80 - 60 * np.sin(5 * now_s)) ** 2 + (y - 70) ** 2 < 100)
            picture += 3 * random.standard_normal(picture.shape, np.float32)
            frame = av.VideoFrame.from_ndarray(picture.clip(0, 255).astype(np.uint8), "gray")
            frame.pts, frame.time_base = int(stamp), Fraction(1, rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
