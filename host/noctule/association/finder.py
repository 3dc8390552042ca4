"""Works through the clusters' detections, loudest first, and makes a `Sound` of each that is a new call."""

import math
from bisect import bisect_right, insort
from collections.abc import Sequence

import numpy as np

from noctule.association.echoes import ECHO_ROWS, SAME_CALL, Sound
from noctule.association.search import Search
from noctule.cage.air import Air, speed_of_sound, speed_of_sound_relative_sd
from noctule.cage.array import Array
from noctule.cage.clusters import clusters_of, volume_of
from noctule.detection.cluster_detector import ClusterDetector, TimedDetection
from noctule.direction.arrival import Arrival
from noctule.direction.grid import front_of
from noctule.direction.measuring import measure_peak
from noctule.dsp.template import Template
from noctule.position.delays import Delays
from noctule.position.fix import Fix, Setting
from noctule.results.findings import Reason
from noctule.tracking.tracker import Tracker
from noctule.types import Floats

DEEP_SHADOW_DB = 28.0  # a detection this far below an earlier call is ignored, whatever its shape
ALIKE_SHADOW_DB = 15.0  # one with the same frequency contour as that call is ignored from this far below
CROWD_DB = 8.0  # added to ALIKE_SHADOW_DB where several animals fly, since their calls may be alike
CLIPPED_SHARE = 0.01  # scales a clipped detection's strength when the seed is chosen, as it makes a poor template
HORIZON_SPANS = 0.6  # how long to wait for a louder detection after the first, in travel times across the array
TEMPLATE_ROWS = 20  # of sound that must follow the last possible arrival
CLICK_M = 6e-4  # half a frame of path
CLICK_ROWS = 4
WIDEST_SD = 0.5  # a position whose error exceeds this share of its range is not reported


class Finder:
    def __init__(self, array: Array, tracker: Tracker) -> None:
        self.air: Air = array.air
        self.sounds: list[Sound] = []  # those that can still have echoes
        self._volume, self._tracker = volume_of(array), tracker
        self.delays = Delays(speed_of_sound(array.air))
        self._pending: list[TimedDetection] = []
        self._unexplained: TimedDetection | None = None  # the first pending one, if no sound is new since its check
        self._centres_m = centres_m = np.array([cluster.centre_m for cluster in clusters_of(array)])
        self.span_s = float(np.linalg.norm(centres_m[:, None] - centres_m, axis=2).max()) / speed_of_sound(array.air)

    def add(self, timed: TimedDetection) -> None:
        insort(self._pending, timed, key=lambda each: each.onset_s)

    def step(
        self, sources: Sequence[ClusterDetector], judged_s: float, received_s: float
    ) -> tuple[Sound | None, float]:
        """The next sound for which enough samples have come, if any, and the time before which nothing is pending."""
        sound = None
        while self._pending and sound is None:
            first = self._pending[0]
            if first is not self._unexplained and self._parents(first) is None:
                del self._pending[0]
                continue
            # The first node to hear a call is seldom the one that hears it best.
            self._unexplained, horizon_s = first, first.onset_s + HORIZON_SPANS * self.span_s
            if horizon_s > judged_s:
                break
            rivals = self._pending[: bisect_right(self._pending, horizon_s, key=lambda each: each.onset_s)]
            seed = max(
                rivals, key=lambda h: h.detection.ridge.region.prominence * (CLIPPED_SHARE if h.source.clips else 1)
            )
            if seed.time_s + self._reach_s(seed) > received_s:
                break
            self._pending.remove(seed)
            forgotten_s = seed.time_s - self.span_s - ECHO_ROWS * seed.detection.stft.hop_s
            self.sounds = [each for each in self.sounds if each.timed.time_s > forgotten_s]
            parents = self._parents(seed)
            sound = None if parents is None else self._follow(seed, parents, sources)
        if sound is not None:
            self.sounds.append(sound)
            self._unexplained = None
        return sound, min(self._pending[0].onset_s, judged_s) if self._pending else judged_s

    def _reach_s(self, seed: TimedDetection) -> float:
        """How long after a detection the last of its call's direct arrivals can end."""
        farthest_m = float(np.linalg.norm(self._centres_m - seed.source.cluster.centre_m, axis=1).max())
        return farthest_m / speed_of_sound(self.air) + TEMPLATE_ROWS * seed.detection.stft.hop_s

    def _parents(self, timed: TimedDetection) -> list[Sound] | None:
        """The calls of which a detection may be an echo. None where it is plainly a part or an echo of one."""
        speed_m_s, parents = speed_of_sound(self.air), []
        faint_db = ALIKE_SHADOW_DB + CROWD_DB * (self._tracker.animals(timed.time_s) > 1)
        for sound in reversed(self.sounds):
            shadow_db = sound.shadow_db(timed, speed_m_s)
            if shadow_db > DEEP_SHADOW_DB:
                return None
            if not sound.fix or sound.reason or shadow_db < -10 or not sound.can_echo(timed, self.span_s, speed_m_s):
                continue
            during, faint = sound.is_during(timed), shadow_db > faint_db
            if during and faint:
                return None
            if sound.sweeps_like(timed):
                if faint or (during and sound.is_as_loud(timed)):
                    return None
                parents.append(sound)
        return parents

    def _follow(self, timed: TimedDetection, parents: list[Sound], sources: Sequence[ClusterDetector]) -> Sound | None:
        speed_m_s = speed_of_sound(self.air)
        if (template := timed.template()) is None:
            return None
        direct_s = {timed.source.cluster.name: timed.time_s}
        sound = Sound(timed, template, direct_s=direct_s, last_s=timed.time_s + self.span_s)
        if template.is_tone:
            sound.reason = Reason.TONE
            return sound
        sound.seed = seed = self._seed(timed, template, speed_m_s)
        if seed is None:
            return None
        if seed.lobe is not None and _is_click(timed, seed.paths_m):
            return None
        expected = self._tracker.expected(timed.time_s - self.span_s / 2)
        claimed_s = [each.direct_s for each in self.sounds if each.fix]
        setting = Setting(
            self._volume, speed_m_s, speed_of_sound_relative_sd(self.air), self.delays, expected, claimed_s
        )
        if any(self._echoes(seed, template, parent, setting) for parent in parents):
            return None
        others = [source for source in sources if source.cluster.name != timed.source.cluster.name]
        found = Search(seed, timed.source, others, template, setting).best()
        if isinstance(found, Fix):
            one_recorder = all(arrival.cluster.node is seed.cluster.node for arrival in found.arrivals)
            if one_recorder and _is_click(timed, found.solution.seen.path_m):
                return None
            self._describe(sound, found, sources, setting)
        else:
            sound.reason = found
        return sound

    def _seed(self, timed: TimedDetection, template: Template, speed_m_s: float) -> Arrival | None:
        cone = front_of(timed.source.cluster, self._volume)
        seed = measure_peak(timed.source, template, timed.peak, cone, speed_m_s)
        return seed and (self.delays.corrected(seed) if seed.is_coherent else seed.time_alone())

    def _echoes(self, seed: Arrival, template: Template, parent: Sound, setting: Setting) -> bool:
        """Whether an arrival matches the parent's template but comes from a direction in which there is no animal."""
        assert parent.fix is not None
        if seed.lobe is None:
            return False
        solution = parent.fix.solution
        flown_m = 10 * (seed.time_s - parent.direct_s.get(seed.cluster.name, solution.time_s))
        for centre_m, radius_m in [(solution.position_m, 3 * solution.sd_m + flown_m), *setting.expected]:
            toward = centre_m - seed.cluster.centre_m
            range_m = math.sqrt(toward @ toward)
            off_rad = math.acos(min(1.0, max(-1.0, toward @ seed.lobe / range_m)))
            if off_rad < 0.05 + 3 * seed.cluster.angle_sd_rad + radius_m / range_m:
                return False
        return template.similarity(parent.template) > SAME_CALL

    def _describe(self, sound: Sound, fix: Fix, sources: Sequence[ClusterDetector], setting: Setting) -> None:
        solution = fix.solution
        ranges_m = {source.cluster.name: math.dist(source.cluster.centre_m, solution.position_m) for source in sources}
        range_m = math.dist(sound.timed.source.cluster.centre_m, solution.position_m)
        if not fix.is_inside:
            sound.reason = f"{Reason.OUTSIDE}, at {_place(solution.position_m)}"
        elif fix.rival_m is not None:
            sound.reason = f"{Reason.AMBIGUOUS}: {_place(solution.position_m)} and {_place(fix.rival_m)} both fit"
        elif solution.sd_m > WIDEST_SD * range_m:
            sound.reason = Reason.UNCERTAIN
        # Only a fix that can be trusted accounts for other sounds.
        is_checked = solution.redundancy > 0 or not solution.seen.present.any()
        if fix.is_firm or (is_checked and setting.expects(solution.position_m, solution.sd_m)):
            sound.fix = fix
            sound.direct_s = {
                name: sound.timed.time_s + (own_m - range_m) / setting.speed_m_s for name, own_m in ranges_m.items()
            }
            sound.last_s = max(arrival.time_s for arrival in fix.arrivals)
        else:
            sound.reason = Reason.FEW


def _is_click(timed: TimedDetection, paths_m: Floats) -> bool:
    """Whether a sound is electrical: brief, and in all channels at once. The detector counts those that are."""
    found = len(timed.detection.ridge.peak_bins) <= CLICK_ROWS and bool(np.ptp(paths_m) < CLICK_M)
    timed.source.clicks += found
    return found


def _place(point_m: Floats) -> str:
    return "({:.2f}, {:.2f}, {:.2f}) m".format(*point_m)
