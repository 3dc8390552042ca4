"""One bearing, or one position, from a window of samples that holds one call. For those who detect calls themselves."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from noctule.association.search import Search
from noctule.cage.air import speed_of_sound, speed_of_sound_relative_sd
from noctule.cage.array import Array
from noctule.cage.clusters import Cluster, clusters_of, volume_of
from noctule.detection.detections import Detection
from noctule.detection.noise import FAINTEST
from noctule.detection.regions import RISE_ROWS, SOUND_RATIO, regions_in
from noctule.detection.ridges import Ridge
from noctule.detection.template import extent, own_template
from noctule.direction.arrival import Arrival
from noctule.direction.grid import front_of
from noctule.direction.measuring import measure_peak
from noctule.dsp.excerpt import Excerpt, fast_length
from noctule.dsp.matched_filter import Peak
from noctule.dsp.stft import Stft
from noctule.dsp.template import Template
from noctule.errors import InputError
from noctule.position.delays import Delays
from noctule.position.fix import Fix, Setting
from noctule.results.findings import Bearing, Call
from noctule.types import Floats


@dataclass(frozen=True, eq=False)
class _Window:
    """A `ExcerptSource` with nothing but these samples."""

    cluster: Cluster
    samples: Floats  # (members, frames)
    stft: Stft
    noise: Floats
    power: Floats  # the spectrogram of the first member

    @staticmethod
    def of(cluster: Cluster, samples: Floats, stft: Stft) -> "_Window":
        if samples.ndim != 2 or samples.shape[1] <= max(cluster.columns) or len(samples) < 4 * stft.hop:
            remedy = f"Give (frames, channels) with at least {4 * stft.hop} frames and all of its channels"
            raise InputError(cluster.name, f"its window has the shape {samples.shape}", remedy)
        own = samples.T[cluster.columns].astype(np.float32)
        power = stft.power(own[0])
        noise = max(float(np.sort(power, axis=None)[power.size // 2]) / math.log(2), FAINTEST)
        return _Window(cluster, own, stft, np.full(power.shape[1], noise, np.float32), power)

    def excerpt(self, start_s: float, end_s: float, microphones: int | None = None) -> Excerpt:
        rate_hz = self.stft.rate_hz
        first = round(start_s * rate_hz) - self.stft.hop
        samples = self._cut(first, fast_length(int((end_s - start_s) * rate_hz) + 2 * self.stft.hop), microphones)
        return Excerpt(samples, first / rate_hz, rate_hz, self.stft, self.noise)

    def clock_sd_s(self, time_s: float) -> float:
        return 0.0

    def loudest(self, array: Array) -> tuple[Template, Arrival] | None:
        stft, hush = self.stft, np.ones((RISE_ROWS, len(self.noise)), np.float32)
        regions = regions_in(np.vstack([hush, self.power / self.noise]), -RISE_ROWS)
        region = max(regions, key=lambda each: each.prominence, default=None)
        if region is None or region.prominence < SOUND_RATIO:
            return None
        detection = Detection(stft, 0, Ridge(region, [], []), self.power[region.row : region.end])
        template = own_template(detection, self._cut(*extent(detection), 1)[0], self.noise, stft.rate_hz)
        peak = Peak(detection.frame / stft.rate_hz, 0.0, math.inf)
        arrival = measure_peak(self, template, peak, front_of(self.cluster, _volume(array)), speed_of_sound(array.air))
        return None if arrival is None or template.is_tone else (template, arrival)

    def _cut(self, first: int, count: int, microphones: int | None) -> Floats:
        """Beyond its ends the window is mirrored, which keeps up the noise and matches no sweep."""
        frames, last = np.arange(first, first + count), self.samples.shape[1] - 1
        return np.asarray(self.samples[:microphones].take(last - np.abs(np.abs(frames) % (2 * last) - last), axis=1))


def bearing_in(samples: Floats, rate_hz: float, array: Array, node: str) -> Bearing | None:
    """The direction of the loudest call in a node's samples (frames, channels). Time counts from the first frame."""
    board = next((each for each in _clusters(array) if each.name == node and each.gives_direction), None)
    if board is None:
        raise InputError(node, "the array has no board of that name", "Give the name of one of its nodes")
    found = _Window.of(board, samples, _stft(rate_hz, array.band_hz)).loudest(array)
    return found and found[1].as_bearing()


def position_in(samples: Mapping[str, Floats], rate_hz: float, array: Array) -> Call | None:
    """The position of the loudest call in each node's samples (frames, channels), all from the same instant on.

    With no track to tell its velocity, it is less sure than the position that `locate` gives.
    """
    stft, speed_m_s = _stft(rate_hz, array.band_hz), speed_of_sound(array.air)
    windows = [
        _Window.of(each, samples[each.node.name], stft) for each in _clusters(array) if each.node.name in samples
    ]
    windows.sort(key=lambda window: -window.power.max() / window.noise[0])
    found = windows[0].loudest(array) if windows else None
    if found is None:
        return None
    setting = Setting(_volume(array), speed_m_s, speed_of_sound_relative_sd(array.air), Delays(speed_m_s))
    fix = Search(found[1], windows[0], windows[1:], found[0], setting).best()
    if not isinstance(fix, Fix) or not fix.is_firm or not fix.is_inside or fix.rival_m is not None:
        return None
    return Call(1, fix.solution.time_s, fix.solution.position_m, fix.solution.covariance[:3, :3])


_clusters = lru_cache(maxsize=8)(clusters_of)
_stft = lru_cache(maxsize=8)(Stft.of)
_volume = lru_cache(maxsize=8)(volume_of)
