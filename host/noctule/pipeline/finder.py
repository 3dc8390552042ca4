"""Works through the sounds that the nodes heard, loudest first, and makes an event of each that is a new call."""

import math
from bisect import bisect_right, insort
from collections.abc import Sequence

import numpy as np

from noctule.cage.air import Air, speed_of_sound, speed_of_sound_relative_sd
from noctule.cage.array import Array
from noctule.cage.clusters import clusters_of, volume_of
from noctule.detection.template import Template
from noctule.direction.arrival import Arrival
from noctule.direction.grid import front_of
from noctule.direction.listening import listen
from noctule.pipeline.ear import Ear, Heard
from noctule.pipeline.echoes import ECHO_ROWS, SAME_CALL, Event
from noctule.position.delays import Delays
from noctule.position.fix import Fix, Setting
from noctule.position.search import Search
from noctule.results import Reason
from noctule.tracking.tracker import Tracker
from noctule.types import Floats

DEEP_SHADOW_DB = 28.0  # a sound so far below a call before it is not followed up, whatever it looks like
ALIKE_SHADOW_DB = 15.0  # nor is one this far below that sweeps like it
CROWD_DB = 8.0  # more where several animals fly, since they may call alike
CLIPPED_SHARE = 0.01  # of its strength that counts when seeds are chosen: a clipped call is a poor template
HORIZON_SPANS = 0.6  # how long after a first sound a louder one is awaited, in times across the array
TEMPLATE_ROWS = 20  # of sound that must follow the last possible arrival
CLICK_M = 6e-4  # half a frame of path
CLICK_ROWS = 4
WIDEST_SD = 0.5  # of the range, for a position that is still worth giving


class Finder:
    def __init__(self, array: Array, tracker: Tracker) -> None:
        self.air: Air = array.air
        self.events: list[Event] = []  # those that can still have echoes
        self._volume, self._tracker = volume_of(array), tracker
        self.delays = Delays(speed_of_sound(array.air))
        self._pending: list[Heard] = []
        self._unexplained: Heard | None = None  # the first pending sound, while no event has come since its check
        self._centres_m = centres_m = np.array([cluster.centre_m for cluster in clusters_of(array)])
        self.span_s = float(np.linalg.norm(centres_m[:, None] - centres_m, axis=2).max()) / speed_of_sound(array.air)

    def add(self, heard: Heard) -> None:
        insort(self._pending, heard, key=lambda each: each.onset_s)

    def step(self, ears: Sequence[Ear], judged_s: float, heard_s: float) -> tuple[Event | None, float]:
        """The next event that can be had by now, if any, and the time before which no sound is left."""
        event = None
        while self._pending and event is None:
            first = self._pending[0]
            if first is not self._unexplained and self._parents(first) is None:
                del self._pending[0]
                continue
            # The first node to hear a call is seldom the one that hears it best.
            self._unexplained, horizon_s = first, first.onset_s + HORIZON_SPANS * self.span_s
            if horizon_s > judged_s:
                break
            rivals = self._pending[: bisect_right(self._pending, horizon_s, key=lambda each: each.onset_s)]
            seed = max(rivals, key=lambda h: h.sound.outline.patch.prominence * (CLIPPED_SHARE if h.ear.clips else 1))
            if seed.time_s + self._reach_s(seed) > heard_s:
                break
            self._pending.remove(seed)
            forgotten_s = seed.time_s - self.span_s - ECHO_ROWS * seed.sound.scale.hop_s
            self.events = [each for each in self.events if each.heard.time_s > forgotten_s]
            parents = self._parents(seed)
            event = None if parents is None else self._follow(seed, parents, ears)
        if event is not None:
            self.events.append(event)
            self._unexplained = None
        return event, min(self._pending[0].onset_s, judged_s) if self._pending else judged_s

    def _reach_s(self, seed: Heard) -> float:
        """How long after a sound the last of its call's direct arrivals can end."""
        farthest_m = float(np.linalg.norm(self._centres_m - seed.ear.cluster.centre_m, axis=1).max())
        return farthest_m / speed_of_sound(self.air) + TEMPLATE_ROWS * seed.sound.scale.hop_s

    def _parents(self, heard: Heard) -> list[Event] | None:
        """The calls whose echo a sound may be. None where it is plainly a part or an echo of one."""
        speed_m_s, parents = speed_of_sound(self.air), []
        faint_db = ALIKE_SHADOW_DB + CROWD_DB * (self._tracker.animals(heard.time_s) > 1)
        for event in reversed(self.events):
            shadow_db = event.shadow_db(heard, speed_m_s)
            if shadow_db > DEEP_SHADOW_DB:
                return None
            if not event.fix or event.reason or shadow_db < -10 or not event.can_echo(heard, self.span_s, speed_m_s):
                continue
            during, faint = event.is_during(heard), shadow_db > faint_db
            if during and faint:
                return None
            if event.sweeps_like(heard):
                if faint or (during and event.is_as_loud(heard)):
                    return None
                parents.append(event)
        return parents

    def _follow(self, heard: Heard, parents: list[Event], ears: Sequence[Ear]) -> Event | None:
        speed_m_s = speed_of_sound(self.air)
        if (template := heard.template()) is None:
            return None
        event = Event(
            heard, template, direct_s={heard.ear.cluster.name: heard.time_s}, last_s=heard.time_s + self.span_s
        )
        if template.is_tone:
            event.reason = Reason.TONE
            return event
        event.seed = seed = self._seed(heard, template, speed_m_s)
        if seed is None:
            return None
        if seed.lobe is not None and _is_click(heard, seed.paths_m):
            return None
        expected = self._tracker.expected(heard.time_s - self.span_s / 2)
        claimed_s = [each.direct_s for each in self.events if each.fix]
        setting = Setting(
            self._volume, speed_m_s, speed_of_sound_relative_sd(self.air), self.delays, expected, claimed_s
        )
        if any(self._echoes(seed, template, parent, setting) for parent in parents):
            return None
        others = [ear for ear in ears if ear.cluster.name != heard.ear.cluster.name]
        found = Search(seed, heard.ear, others, template, setting).best()
        if isinstance(found, Fix):
            one_recorder = all(arrival.cluster.node is seed.cluster.node for arrival in found.arrivals)
            if one_recorder and _is_click(heard, found.solution.seen.path_m):
                return None
            self._describe(event, found, ears, setting)
        else:
            event.reason = found
        return event

    def _seed(self, heard: Heard, template: Template, speed_m_s: float) -> Arrival | None:
        cone = front_of(heard.ear.cluster, self._volume)
        seed = listen(heard.ear, template, heard.peak, cone, speed_m_s)
        return seed and (self.delays.corrected(seed) if seed.is_coherent else seed.time_alone())

    def _echoes(self, seed: Arrival, template: Template, parent: Event, setting: Setting) -> bool:
        """Whether a sound is the parent's own call, and comes from where no animal is."""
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

    def _describe(self, event: Event, fix: Fix, ears: Sequence[Ear], setting: Setting) -> None:
        solution = fix.solution
        ranges_m = {ear.cluster.name: math.dist(ear.cluster.centre_m, solution.position_m) for ear in ears}
        range_m = math.dist(event.heard.ear.cluster.centre_m, solution.position_m)
        if not fix.is_inside:
            event.reason = f"{Reason.OUTSIDE}, at {_place(solution.position_m)}"
        elif fix.rival_m is not None:
            event.reason = f"{Reason.AMBIGUOUS}: {_place(solution.position_m)} and {_place(fix.rival_m)} both fit"
        elif solution.sd_m > WIDEST_SD * range_m:
            event.reason = Reason.UNCERTAIN
        # Only a fix that can be trusted accounts for other sounds.
        is_checked = solution.redundancy > 0 or not solution.seen.present.any()
        if fix.is_firm or (is_checked and setting.expects(solution.position_m, solution.sd_m)):
            event.fix = fix
            event.direct_s = {
                name: event.heard.time_s + (own_m - range_m) / setting.speed_m_s for name, own_m in ranges_m.items()
            }
            event.last_s = max(arrival.time_s for arrival in fix.arrivals)
        else:
            event.reason = Reason.FEW


def _is_click(heard: Heard, paths_m: Floats) -> bool:
    """Whether a sound is electrical: brief, and in all channels at once. The ear counts those that are."""
    found = len(heard.sound.outline.ridge) <= CLICK_ROWS and bool(np.ptp(paths_m) < CLICK_M)
    heard.ear.clicks += found
    return found


def _place(point_m: Floats) -> str:
    return "({:.2f}, {:.2f}, {:.2f}) m".format(*point_m)
