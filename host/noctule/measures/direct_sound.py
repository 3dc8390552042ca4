"""Where the direct sound of a tone ends. At one microphone its reverberation can be nearly as loud."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import ndimage

from noctule.association.fixes import Fix
from noctule.association.sounds import Sound
from noctule.detection.detections import Contour
from noctule.detection.ridges import BEAT_ROWS, FALL, FALL_PER_ROW
from noctule.direction.arrival import Arrival
from noctule.direction.measuring import ExcerptSource
from noctule.dsp.excerpt import phasor
from noctule.dsp.template import TAU
from noctule.types import Floats

MOST_CLUSTERS = 4  # the loudest; more add little


def direct_contour(sound: Sound, fix: Fix, sources: Mapping[str, ExcerptSource]) -> Contour:
    """The sound's contour, cut where the beams of the clusters all fall together.

    A board that is aimed at the caller hears less of the room, and the room's beats differ between clusters.
    """
    detection, contour = sound.detection, sound.detection.contour
    if detection.ridge.closed or not detection.ridge.tone_ratio:
        return contour
    instants_s = (contour.frame - detection.frame) / sound.source.rate_hz
    loudest = sorted(fix.arrivals, key=lambda arrival: -arrival.snr)[:MOST_CLUSTERS]
    beams = [
        (each, _beam(each, sources[each.cluster.name], instants_s, contour, fix))
        for each in loudest
        if each.cluster.name in sources
    ]
    weighted = [(np.log(beam), np.log1p(arrival.snr) ** 2) for arrival, beam in beams if beam is not None]
    if not weighted:
        return contour
    level = np.average([each for each, _ in weighted], 0, [weight for _, weight in weighted])
    fading = np.log(FALL_PER_ROW) * np.arange(len(level))
    held = np.maximum.accumulate(level - fading) + fading
    ahead = ndimage.maximum_filter1d(level, BEAT_ROWS, origin=-(BEAT_ROWS // 2), mode="nearest")
    is_tone = contour.frame > detection.origin + detection.ridge.regions[-1].end * detection.stft.hop
    falls = np.flatnonzero(is_tone & (ahead < held + np.log(FALL)))
    end = int(falls[0]) if len(falls) else len(level)
    # The fall itself is still direct sound.
    while end < len(level) and level[end] < level[end - 1] + 2 * np.log(FALL_PER_ROW):
        end += 1
    return replace(
        contour,
        frame=contour.frame[:end],
        frequency_hz=contour.frequency_hz[:end],
        mean_square=contour.mean_square[:end],
    )


def _beam(arrival: Arrival, source: ExcerptSource, instants_s: Floats, contour: Contour, fix: Fix) -> Floats | None:
    """The power that a cluster receives along the contour, from the caller's direction."""
    first_s, last_s = arrival.passes_s(instants_s[0]), arrival.passes_s(instants_s[-1])
    excerpt = source.excerpt(first_s, last_s)
    if excerpt is None or len(excerpt.samples) != len(arrival.paths_m):
        return None
    window, rate_hz = excerpt.stft.window, excerpt.rate_hz
    firsts = (np.linspace(first_s, last_s, len(instants_s)) - excerpt.start_s) * rate_hz - len(window) / 2
    pieces = excerpt.samples.take(np.rint(firsts).astype(int)[:, None] + np.arange(len(window)), axis=1, mode="clip")
    frequency_hz = contour.frequency_hz / (1 + arrival.stretch)
    outputs = np.einsum(
        "mrf,rf->mr", pieces, window * phasor(np.outer(-TAU / rate_hz * frequency_hz, np.arange(len(window))))
    )
    steering = phasor(np.outer(arrival.paths_m, TAU / fix.solution.seen.speed_m_s * frequency_hz))
    return np.asarray(
        np.square(np.abs((outputs * steering).sum(axis=0))) + len(outputs) * excerpt.noise_at(frequency_hz)
    )
