"""Bundle adjustment: the poses and microphone delays, fitted together with the place of every call.

Each call's own unknowns are eliminated in turn (the Schur complement), so the time grows with the number of calls.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from noctule.cage.air import speed_of_sound, speed_of_sound_relative_sd
from noctule.cage.array import Array, Node
from noctule.cage.clusters import Cluster
from noctule.cage.poses import with_pose
from noctule.calibration.survey.frame import pose_differences, rigid_motions
from noctule.direction.arrival import MISMATCH_SD_S
from noctule.position import model
from noctule.position.model import POSITION, SLOWNESS, VELOCITY, Observations
from noctule.position.solve import prior_information
from noctule.types import Floats, Integers

# The guess only keeps what the calls leave open from running away; the frame is chosen afterwards.
LOOSE_SD_M, LOOSE_SD_RAD = 0.5, 0.5
BOARD_SCALE_SD = 1e-3  # microphones sit within about 0.1 mm in 100 of where their drawing has them
SPEED_SD = 3e-4  # relative: of Cramer's formula, even where the air is known exactly
FIRST_DELAY_SD_S = 1e-6  # of microphones that nobody has matched; the calls then show how alike they are
LEVER_M = 2.0  # a shift that counts as much as a turn of one radian, while the errors are narrowed down
NARROWING = 0.4  # of the pose error that is allowed for, from one step to the next
OUTLIER_MISFIT = 9.0  # in variances: here a measurement has half its weight, and far beyond none
LEAST_NOISE_SHARE = 0.03  # of the stated variance, which includes the mismatch that is fitted here
MOST_STEPS = 40
PATH, RECESSION, DIRECTION = range(3)  # the kinds of measurement


@dataclass(frozen=True, eq=False)
class Measured:
    """One call, as the clusters measured it."""

    clusters: tuple[Cluster, ...]  # of each row of `seen`
    seen: Observations
    state: Floats  # (model.UNKNOWNS,) to start from
    velocity_m_s: Floats | None = None  # (3,) from its track
    velocity_sd_m_s: float = math.inf


@dataclass(frozen=True, eq=False)
class Adjustment:
    nodes: tuple[Node, ...]
    covariance: Floats  # (6 K, 6 K) of each node's shift and turn about its origin, in the world frame
    delays_s: list[Floats]  # (M,) for each node
    slowness: float  # of the air, relative to the stated one
    slowness_sd: float
    calls: Integers  # (K,) that each node contributed to
    misfit: float  # typical error of a path over the expected one
    is_settled: bool
    distance_sigmas: list[float]  # how far each stated distance lies from what all else says


def adjust(array: Array, calls: Sequence[Measured], start_sd_m: float) -> Adjustment:
    """Fit from the array's poses, which may be off by about `start_sd_m`, or by that over `LEVER_M` in radians."""
    bundle, allowed_m = _Bundle(array, calls), start_sd_m
    for count in range(MOST_STEPS):
        change = bundle.step(allowed_m, is_robust=count > 0)
        if allowed_m == 0 and change < 0.05:
            break
        allowed_m = NARROWING * allowed_m if allowed_m > 1e-4 else 0.0
    return bundle.result(is_settled=change < 1)


@dataclass(frozen=True, eq=False)
class _Eliminated:
    """A call's share of the normal equations, and the way back to its own unknowns."""

    columns: Integers
    information: Floats
    pull: Floats
    own_step: Floats  # if the shared unknowns stayed
    own_slope: Floats  # its change with them
    misfit: Floats  # (C, 3) weighted squares of each kind, after its own step
    redundancy: Floats  # (C, 3) what those would add up to, if the noise were as assumed
    weights: Floats  # (C, 3)


class _Bundle:
    """The shared unknowns: each node's shift and turn, each microphone's delay, the air and the boards' size."""

    def __init__(self, array: Array, calls: Sequence[Measured]) -> None:
        self.array, self.calls, self.nodes = array, calls, list(array.nodes)
        self.index = {node.name: index for index, node in enumerate(array.nodes)}
        self.first_delay = np.cumsum([6 * len(self.nodes), *(len(node.channels) for node in self.nodes)])
        self.delays = slice(self.first_delay[0], self.first_delay[-1])
        self.air, self.boards = self.first_delay[-1], self.first_delay[-1] + 1
        self.values = np.zeros(self.boards + 1)  # delays as metres of path; the poses are kept in `nodes`
        self.covariance = np.eye(len(self.values))
        self.states = np.array([call.state for call in calls])
        self.states[:, SLOWNESS] = 0.0
        self.speed_m_s = speed_of_sound(array.air)
        self.delay_sd_m = FIRST_DELAY_SD_S * self.speed_m_s
        stated_s = [node.microphone_delays_s or np.zeros(len(node.channels)) for node in self.nodes]
        self.values[self.delays] = self.stated_delays_m = np.concatenate(stated_s) * self.speed_m_s
        self.noise = np.ones(3)  # variance of each kind of measurement, over the stated one
        self.parts: list[_Eliminated] = []

    def step(self, allowed_m: float, is_robust: bool) -> float:
        """One Gauss-Newton step. Returns how much changed, in standard errors."""
        self.parts = [
            self._eliminate(s, state, allowed_m, is_robust) for s, state in zip(self.calls, self.states, strict=True)
        ]
        information, pull = self._priors(allowed_m)
        for part in self.parts:
            information[np.ix_(part.columns, part.columns)] += part.information
            pull[part.columns] += part.pull
        # The calls leave the whole free to move, and a long step that way would bend it. So it is held where it is.
        poses, motions = slice(self.delays.start), rigid_motions(self.nodes)
        held = information.diagonal()[poses, None] * motions
        information[poses, poses] += held @ np.linalg.solve(motions.T @ held, held.T)
        scale = np.outer(*[information.diagonal() ** -0.5] * 2)
        self.covariance = np.linalg.inv(information * scale) * scale
        step = self.covariance @ pull
        self.values += step
        for index, (shift, turn) in enumerate(step[: self.delays.start].reshape(-1, 2, 3)):
            node = self.nodes[index]
            self.nodes[index] = with_pose(
                node, Rotation.from_rotvec(turn).as_matrix() @ node.rotation, node.position_m + shift
            )
        for state, part in zip(self.states, self.parts, strict=True):
            move = part.own_step - part.own_slope @ step[part.columns]
            state += move * min(1.0, 0.5 / (np.linalg.norm(move[POSITION]) + 1e-9))
        return math.sqrt(abs(step @ pull) / len(step)) + (self._learn_spreads() if allowed_m == 0 else 0.0)

    def _learn_spreads(self) -> float:
        """Take the noise from the residuals, and the spread of the delays from themselves. Returns the change."""
        before = np.array([*self.noise, self.delay_sd_m**2])
        misfit = np.sum([part.misfit.sum(axis=0) for part in self.parts], axis=0)
        spare = np.sum([part.redundancy.sum(axis=0) for part in self.parts], axis=0)
        spare = spare * max(1 - 8 * len(self.nodes) / (spare.sum() + 1e-9), 0.0)  # the poses use some up
        self.noise = np.maximum((self.noise * misfit + 5) / (spare + 5), LEAST_NOISE_SHARE)  # few calls prove little
        delays_m = self.values[self.delays]
        fitted = np.sum(1 - self.covariance.diagonal()[self.delays] / self.delay_sd_m**2)
        self.delay_sd_m = max(math.sqrt(delays_m @ delays_m / max(fitted, 1.0)), MISMATCH_SD_S * self.speed_m_s)
        return float(np.abs(np.log(np.array([*self.noise, self.delay_sd_m**2]) / before)).max())

    def _priors(self, allowed_m: float) -> tuple[Floats, Floats]:
        sd, off = np.full(len(self.values), self.delay_sd_m), self.values.copy()
        sd[: self.delays.start] = np.tile(np.repeat([LOOSE_SD_M, LOOSE_SD_RAD], 3), len(self.nodes))
        off[: self.delays.start] = pose_differences(self.nodes, self.array.nodes).ravel()
        sd[self.air], sd[self.boards] = math.hypot(speed_of_sound_relative_sd(self.array.air), SPEED_SD), BOARD_SCALE_SD
        information, pull = np.diag(sd**-2), -off / sd**2
        for slope, miss_m, sd_m in self._distances():
            information += np.outer(slope, slope) / (sd_m**2 + allowed_m**2)
            pull += slope * miss_m / (sd_m**2 + allowed_m**2)
        return information, pull

    def _distances(self) -> list[tuple[Floats, float, float]]:
        rows = []
        for distance in self.array.distances:
            one, other = (self.index[name] for name in distance.between)
            apart = self.nodes[one].position_m - self.nodes[other].position_m
            slope, length_m = np.zeros(len(self.values)), float(np.linalg.norm(apart))
            slope[6 * one : 6 * one + 3], slope[6 * other : 6 * other + 3] = apart / length_m, -apart / length_m
            rows.append((slope, distance.distance_m - length_m, distance.sd_m))
        return rows

    def _placed(self, call: Measured, allowed_m: float) -> Observations:
        """The call's measurements, with the clusters where the fit has them now."""
        seen = call.seen
        centres_m, offsets_m = np.empty_like(seen.centres_m), np.zeros_like(seen.offsets_m)
        for row, cluster in enumerate(call.clusters):
            microphones_m = self.nodes[self.index[cluster.node.name]].world_microphones_m.take(cluster.members, axis=0)
            centres_m[row] = microphones_m.sum(axis=0) / len(microphones_m)
            offsets_m[row, : len(microphones_m)] = (microphones_m - centres_m[row])[: offsets_m.shape[1]]
        if call.velocity_m_s is not None:
            # The air and the beam bias a call's stretch by its range, which many calls would turn into a wrong scale.
            seen = replace(seen, recession_sd_m_s=np.full(len(centres_m), np.inf))
        sd_m = np.full(len(centres_m), allowed_m)
        offsets_m *= (1 + self.values[self.boards]) * seen.present[..., None]
        return replace(seen, centres_m=centres_m, offsets_m=offsets_m, position_sd_m=sd_m, angle_sd_rad=sd_m / LEVER_M)

    def _eliminate(self, call: Measured, state: Floats, allowed_m: float, is_robust: bool) -> _Eliminated:
        state[SLOWNESS] = self.values[self.air]
        seen = self._placed(call, allowed_m)
        own = model.jacobian(seen, state)
        shared = np.zeros((*own.shape[:2], len(self.values)))
        for row, cluster in enumerate(call.clusters):
            index = self.index[cluster.node.name]
            # To shift or turn a node is to shift or turn the caller the other way.
            lever, by_position = state[POSITION] - self.nodes[index].position_m, own[row, :, POSITION]
            shared[row, :, 6 * index : 6 * index + 3] = -by_position
            shared[row, :, 6 * index + 3 : 6 * index + 6] = by_position @ _cross(lever) + own[
                row, :, VELOCITY
            ] @ _cross(state[VELOCITY])
            delays = self.first_delay[index] + np.array(cluster.members)
            shared[row, 0, delays] = 1 / len(delays)
            if seen.present[row].any():
                shared[row, 2 + np.arange(len(delays)), delays] = 1.0
        shared[..., self.air], shared[:, 2:, self.boards] = own[..., SLOWNESS], own[:, 2:, SLOWNESS]
        own[..., SLOWNESS] = 0.0
        late_m = self.values[self.delays] - self.stated_delays_m  # the stated ones are out of the arrivals already
        miss = model.measured(seen) - model.predict(seen, state) - shared[..., self.delays] @ late_m

        kinds = np.minimum(np.arange(miss.shape[1]), DIRECTION)
        whitener = model.whitener(seen, state) / np.sqrt(self.noise)[kinds, None]
        white = (whitener @ miss[..., None])[..., 0]
        counts = np.column_stack([np.ones((len(white), 2)), np.maximum(seen.present.sum(axis=1) - 1, 0)])
        squares = np.add.reduceat(white**2, (PATH, RECESSION, DIRECTION), axis=1)
        weights = 1 / (1 + is_robust * (squares / np.maximum(counts, 1) / OUTLIER_MISFIT) ** 2)
        whitener *= np.sqrt(weights)[:, kinds, None]
        columns = np.flatnonzero(shared.any(axis=(0, 1)))
        by_own, by_shared = ((whitener @ slopes).reshape(miss.size, -1) for slopes in (own, shared[..., columns]))
        white = (white * np.sqrt(weights)[:, kinds]).ravel()

        # Normal equations would lose the weakly held motion of the whole array in their rounding; QR does not.
        root, off = _own_prior(call, state)
        basis, triangle = np.linalg.qr(np.vstack([by_own, np.diag(root)]))
        sides = np.zeros((len(basis), len(columns) + 1))
        sides[: miss.size, :-1], sides[:, -1] = by_shared, np.concatenate([white, root * off])
        explained = basis.T @ sides
        sides -= basis @ explained
        own_moves, shared_sums = np.linalg.solve(triangle, explained), sides[:, :-1].T @ sides
        left = np.add.reduceat(sides[: miss.size, -1].reshape(miss.shape) ** 2, (PATH, RECESSION, DIRECTION), axis=1)
        leverage = np.square(basis[: miss.size]).sum(axis=1).reshape(miss.shape)
        redundancy = weights * (counts - np.add.reduceat(leverage, (PATH, RECESSION, DIRECTION), axis=1))
        redundancy *= (squares > 1e-6) | (counts > 1)  # what was not measured has no noise to tell of
        return _Eliminated(
            columns,
            shared_sums[:, :-1],
            shared_sums[:, -1],
            own_moves[:, -1],
            own_moves[:, :-1],
            left,
            redundancy,
            weights,
        )

    def result(self, is_settled: bool) -> Adjustment:
        counts = np.zeros(len(self.nodes), int)
        for call, part in zip(self.calls, self.parts, strict=True):
            fits = part.weights[:, [PATH, DIRECTION]].min(axis=1) > 0.5
            names = {cluster.node.name for cluster, is_good in zip(call.clusters, fits, strict=True) if is_good}
            counts[[self.index[name] for name in names]] += len(names) > 1
        sigmas = [
            miss_m / math.sqrt(max(sd_m**2 - float(slope @ self.covariance @ slope), 1e-6 * sd_m**2))
            for slope, miss_m, sd_m in self._distances()
        ]
        return Adjustment(
            nodes=tuple(self.nodes),
            covariance=self.covariance[: self.delays.start, : self.delays.start],
            delays_s=np.split(self.values / self.speed_m_s, self.first_delay)[1:-1],
            slowness=float(self.values[self.air]),
            slowness_sd=math.sqrt(self.covariance[self.air, self.air]),
            calls=counts,
            misfit=math.sqrt(self.noise[PATH]),
            is_settled=is_settled,
            distance_sigmas=sigmas,
        )


def _own_prior(call: Measured, state: Floats) -> tuple[Floats, Floats]:
    """For each of a call's own unknowns, the reciprocal of its standard error and the way to its expected value."""
    information, mean = prior_information(0.0), state.copy()
    mean[VELOCITY], mean[model.TEMPLATE_STRETCH] = 0.0, 0.0
    if call.velocity_m_s is not None:
        information[VELOCITY], mean[VELOCITY] = call.velocity_sd_m_s**-2, call.velocity_m_s
    return np.sqrt(information), mean - state


def _cross(vector: Floats) -> Floats:
    """The matrix that takes the cross product with `vector` from the left."""
    x, y, z = vector
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
