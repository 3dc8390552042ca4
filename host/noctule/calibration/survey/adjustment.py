"""Bundle adjustment: the poses and microphone delays, fitted together with the position of every call.

Each call's own unknowns are eliminated (the Schur complement), so the time is linear in the number of calls.
`scipy.optimize.least_squares` cannot do that, and takes five times as long.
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
from noctule.dsp.gauss_newton import NormalEquations, gauss_newton
from noctule.position import model
from noctule.position.model import POSITION, SLOWNESS, VELOCITY, Observations
from noctule.position.solve import prior_information
from noctule.types import Floats, Integers

# A weak prior around the starting poses keeps unobserved directions finite. `into_frame` chooses the frame later.
LOOSE_SD_M, LOOSE_SD_RAD = 0.5, 0.5
BOARD_SCALE_SD = 1e-3  # microphones sit within about 0.1 mm in 100 of where their drawing has them
SPEED_SD = 3e-4  # relative error of Cramer's formula for the speed of sound, even where the air is known exactly
FIRST_DELAY_SD_S = 1e-6  # initial spread of the delays of unmatched microphones; the fit then estimates it
LEVER_M = 2.0  # converts the assumed error of a node's position to that of its angle, in metres per radian
ANNEALING = 0.4  # each step multiplies the assumed pose error by this, so that outliers are excluded gradually
OUTLIER_MISFIT = 9.0  # a measurement whose squared residual is this many variances gets half its weight
LEAST_VARIANCE_FACTOR = 0.03  # may be far below 1, as the stated variance includes the delays that are fitted here
MOST_STEPS = 40
PATH, RECESSION, DIRECTION = range(
    3
)  # the kinds of measurement: arrival time, Doppler stretch, delays within a cluster


@dataclass(frozen=True, eq=False)
class MeasuredCall:
    """One call, as the clusters measured it."""

    clusters: tuple[Cluster, ...]  # one for each row of `seen`
    seen: Observations
    state: Floats  # (model.UNKNOWNS,) the starting value of the call's own unknowns
    velocity_m_s: Floats | None = None  # (3,) from its track
    velocity_sd_m_s: float = math.inf


@dataclass(frozen=True, eq=False)
class Adjustment:
    nodes: tuple[Node, ...]
    covariance: Floats  # (6 K, 6 K) of each node's shift and turn about its origin, in the world frame
    delays_s: list[Floats]  # (M,) for each node
    slowness: float  # of the air, relative to the stated one
    slowness_sd: float
    calls: Integers  # (K,) the number of calls that fit at each node and at least one other
    misfit: float  # rms residual of the arrival times, divided by their stated error
    has_converged: bool
    distance_sigmas: list[float]  # the residual of each stated distance, in its standard deviations


def adjust(array: Array, calls: Sequence[MeasuredCall], start_sd_m: float) -> Adjustment:
    """Fit from the array's poses, which may be off by about `start_sd_m` and `start_sd_m / LEVER_M` radians."""
    bundle, _ = gauss_newton(_Bundle(array, calls, start_sd_m), _Bundle.linearise, MOST_STEPS, _Bundle.move)
    return bundle.result()


@dataclass(frozen=True, eq=False)
class _ReducedCall:
    """One call's terms of the normal equations, with its own unknowns eliminated."""

    columns: Integers  # the shared unknowns that this call depends on
    information: Floats
    descent: Floats
    own_step: Floats  # the step of its own unknowns, if the shared ones do not move
    own_slope: Floats  # back-substitution subtracts this matrix times the shared step from `own_step`
    misfit: Floats  # (C, 3) weighted squared residuals of each kind, after `own_step`
    redundancy: Floats  # (C, 3) the expected value of `misfit`, if the assumed variances are right
    weights: Floats  # (C, 3) the robust weights


class _Bundle:
    """The fit's state. All calls share the poses, the microphone delays, the air's slowness and the boards' scale."""

    def __init__(self, array: Array, calls: Sequence[MeasuredCall], pose_sd_m: float) -> None:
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
        self.variance_factors = np.ones(3)  # for each kind of measurement: estimated variance over stated variance
        self.parts: list[_ReducedCall] = []
        self.pose_sd_m = pose_sd_m  # the pose error that the weights allow for; it is annealed to zero
        self.change = math.inf  # the last step's size in standard errors, plus the change of the estimated variances
        self.is_finished = False

    def linearise(self) -> NormalEquations:
        if self.is_finished:
            return replace(self.equations, least_gain=math.inf)
        is_robust = bool(self.parts)  # before the first step, large residuals are not yet a sign of outliers
        self.parts = [self._eliminate(*pair, is_robust) for pair in zip(self.calls, self.states, strict=True)]
        information, descent = self._priors()
        for part in self.parts:
            information[np.ix_(part.columns, part.columns)] += part.information
            descent[part.columns] += part.descent
        # The calls do not fix a rigid motion of the whole array. A long linearised one would distort it, so forbid it.
        poses, motions = slice(self.delays.start), rigid_motions(self.nodes)
        held = information.diagonal()[poses, None] * motions
        information[poses, poses] += held @ np.linalg.solve(motions.T @ held, held.T)
        scale = np.outer(*[information.diagonal() ** -0.5] * 2)
        self.covariance = np.linalg.inv(information * scale) * scale
        self.equations: NormalEquations = NormalEquations(information, descent)
        return self.equations

    def move(self, step: Floats) -> "_Bundle":
        self.values += step
        for index, (shift, turn) in enumerate(step[: self.delays.start].reshape(-1, 2, 3)):
            node, rotation = self.nodes[index], Rotation.from_rotvec(turn).as_matrix()
            self.nodes[index] = with_pose(node, rotation @ node.rotation, node.position_m + shift)
        for state, part in zip(self.states, self.parts, strict=True):
            move = part.own_step - part.own_slope @ step[part.columns]
            state += move * min(1.0, 0.5 / (np.linalg.norm(move[POSITION]) + 1e-9))
        self.change = math.sqrt(abs(step @ self.equations.descent) / len(step))
        if self.pose_sd_m == 0:
            self.change += self._estimate_variances()
            self.is_finished = self.change < 0.05
        self.pose_sd_m = ANNEALING * self.pose_sd_m if self.pose_sd_m > 1e-4 else 0.0
        return self

    def _estimate_variances(self) -> float:
        """Estimate the variance factors and the spread of the delays. Returns the largest change of a logarithm."""
        before = np.array([*self.variance_factors, self.delay_sd_m**2])
        misfit = np.sum([part.misfit.sum(axis=0) for part in self.parts], axis=0)
        redundancy = np.sum([part.redundancy.sum(axis=0) for part in self.parts], axis=0)
        redundancy *= max(1 - 8 * len(self.nodes) / (redundancy.sum() + 1e-9), 0.0)  # less the shared unknowns
        factors = (self.variance_factors * misfit + 5) / (redundancy + 5)  # a prior of 1, worth five measurements
        self.variance_factors = np.maximum(factors, LEAST_VARIANCE_FACTOR)
        delays_m = self.values[self.delays]
        fitted = np.sum(1 - self.covariance.diagonal()[self.delays] / self.delay_sd_m**2)
        self.delay_sd_m = max(math.sqrt(delays_m @ delays_m / max(fitted, 1.0)), MISMATCH_SD_S * self.speed_m_s)
        return float(np.abs(np.log(np.array([*self.variance_factors, self.delay_sd_m**2]) / before)).max())

    def _priors(self) -> tuple[Floats, Floats]:
        sd, offset = np.full(len(self.values), self.delay_sd_m), self.values.copy()
        sd[: self.delays.start] = np.tile(np.repeat([LOOSE_SD_M, LOOSE_SD_RAD], 3), len(self.nodes))
        offset[: self.delays.start] = pose_differences(self.nodes, self.array.nodes).ravel()
        sd[self.air], sd[self.boards] = math.hypot(speed_of_sound_relative_sd(self.array.air), SPEED_SD), BOARD_SCALE_SD
        information, descent = np.diag(sd**-2), -offset / sd**2
        for slope, residual_m, sd_m in self._distances():
            information += np.outer(slope, slope) / (sd_m**2 + self.pose_sd_m**2)
            descent += slope * residual_m / (sd_m**2 + self.pose_sd_m**2)
        return information, descent

    def _distances(self) -> list[tuple[Floats, float, float]]:
        """For each distance that the user measured: its Jacobian row, residual and standard error."""
        rows = []
        for distance in self.array.distances:
            one, other = (self.index[name] for name in distance.between)
            apart = self.nodes[one].position_m - self.nodes[other].position_m
            slope, length_m = np.zeros(len(self.values)), float(np.linalg.norm(apart))
            slope[6 * one : 6 * one + 3], slope[6 * other : 6 * other + 3] = apart / length_m, -apart / length_m
            rows.append((slope, distance.distance_m - length_m, distance.sd_m))
        return rows

    def _at_current_poses(self, call: MeasuredCall) -> Observations:
        """The call's observations, with the clusters at the current poses of the fit."""
        seen = call.seen
        centres_m, offsets_m = np.empty_like(seen.centres_m), np.zeros_like(seen.offsets_m)
        for row, cluster in enumerate(call.clusters):
            microphones_m = self.nodes[self.index[cluster.node.name]].world_microphones_m.take(cluster.members, axis=0)
            centres_m[row] = microphones_m.sum(axis=0) / len(microphones_m)
            offsets_m[row, : len(microphones_m)] = (microphones_m - centres_m[row])[: offsets_m.shape[1]]
        if call.velocity_m_s is not None:
            # Absorption and the beam bias the Doppler stretch with range. Over many calls that would bias the scale,
            # so the stretch is ignored once a track gives the velocity.
            seen = replace(seen, recession_sd_m_s=np.full(len(centres_m), np.inf))
        sd_m = np.full(len(centres_m), self.pose_sd_m)
        offsets_m *= (1 + self.values[self.boards]) * seen.present[..., None]
        return replace(seen, centres_m=centres_m, offsets_m=offsets_m, position_sd_m=sd_m, angle_sd_rad=sd_m / LEVER_M)

    def _eliminate(self, call: MeasuredCall, state: Floats, is_robust: bool) -> _ReducedCall:
        state[SLOWNESS] = self.values[self.air]
        seen = self._at_current_poses(call)
        own = model.jacobian(seen, state)
        shared = np.zeros((*own.shape[:2], len(self.values)))
        indices = [self.index[cluster.node.name] for cluster in call.clusters]
        # Shifting or turning a node has the same effect as shifting or turning the caller the opposite way.
        levers_m = state[POSITION] - np.array([self.nodes[index].position_m for index in indices])
        by_turn = np.cross(own[..., POSITION], levers_m[:, None]) + np.cross(own[..., VELOCITY], state[VELOCITY])
        by_pose = np.concatenate([-own[..., POSITION], by_turn], axis=-1)
        for row, (index, cluster) in enumerate(zip(indices, call.clusters, strict=True)):
            shared[row, :, 6 * index : 6 * index + 6] = by_pose[row]
            delays = self.first_delay[index] + np.array(cluster.members)
            shared[row, 0, delays] = 1 / len(delays)
            if seen.present[row].any():
                shared[row, 2 + np.arange(len(delays)), delays] = 1.0
        shared[..., self.air], shared[:, 2:, self.boards] = own[..., SLOWNESS], own[:, 2:, SLOWNESS]
        own[..., SLOWNESS] = 0.0
        extra_delays_m = self.values[self.delays] - self.stated_delays_m  # the arrivals have the stated ones removed
        residual = model.measured(seen) - model.predict(seen, state) - shared[..., self.delays] @ extra_delays_m

        kinds = np.minimum(np.arange(residual.shape[1]), DIRECTION)
        whitener = model.whitener(seen, state) / np.sqrt(self.variance_factors)[kinds, None]
        white = (whitener @ residual[..., None])[..., 0]
        counts = np.column_stack([np.ones((len(white), 2)), np.maximum(seen.present.sum(axis=1) - 1, 0)])
        squares = np.add.reduceat(white**2, (PATH, RECESSION, DIRECTION), axis=1)
        weights = 1 / (1 + is_robust * (squares / np.maximum(counts, 1) / OUTLIER_MISFIT) ** 2)
        whitener *= np.sqrt(weights)[:, kinds, None]
        columns = np.flatnonzero(shared.any(axis=(0, 1)))
        by_own, by_shared = ((whitener @ slopes).reshape(residual.size, -1) for slopes in (own, shared[..., columns]))
        white = (white * np.sqrt(weights)[:, kinds]).ravel()

        # Eliminate by QR: normal equations would round away the weakly determined motion of the whole array.
        root, offset = _own_prior(call, state)
        basis, triangle = np.linalg.qr(np.vstack([by_own, np.diag(root)]))
        sides = np.zeros((len(basis), len(columns) + 1))
        sides[: residual.size, :-1], sides[:, -1] = by_shared, np.concatenate([white, root * offset])
        explained = basis.T @ sides
        sides -= basis @ explained
        own_moves, shared_sums = np.linalg.solve(triangle, explained), sides[:, :-1].T @ sides
        misfit = np.add.reduceat(
            sides[: residual.size, -1].reshape(residual.shape) ** 2, (PATH, RECESSION, DIRECTION), axis=1
        )
        leverage = np.square(basis[: residual.size]).sum(axis=1).reshape(residual.shape)
        redundancy = weights * (counts - np.add.reduceat(leverage, (PATH, RECESSION, DIRECTION), axis=1))
        redundancy *= (squares > 1e-6) | (counts > 1)  # a quantity that was not measured says nothing about the noise
        information, descent = shared_sums[:, :-1], shared_sums[:, -1]
        own_step, own_slope = own_moves[:, -1], own_moves[:, :-1]
        return _ReducedCall(columns, information, descent, own_step, own_slope, misfit, redundancy, weights)

    def result(self) -> Adjustment:
        counts = np.zeros(len(self.nodes), int)
        for call, part in zip(self.calls, self.parts, strict=True):
            fits = part.weights[:, [PATH, DIRECTION]].min(axis=1) > 0.5
            names = {cluster.node.name for cluster, is_good in zip(call.clusters, fits, strict=True) if is_good}
            counts[[self.index[name] for name in names]] += len(names) > 1
        sigmas = [
            residual_m / math.sqrt(max(sd_m**2 - float(slope @ self.covariance @ slope), 1e-6 * sd_m**2))
            for slope, residual_m, sd_m in self._distances()
        ]
        return Adjustment(
            nodes=tuple(self.nodes),
            covariance=self.covariance[: self.delays.start, : self.delays.start],
            delays_s=np.split(self.values / self.speed_m_s, self.first_delay)[1:-1],
            slowness=float(self.values[self.air]),
            slowness_sd=math.sqrt(self.covariance[self.air, self.air]),
            calls=counts,
            misfit=math.sqrt(self.variance_factors[PATH]),
            has_converged=self.change < 1,
            distance_sigmas=sigmas,
        )


def _own_prior(call: MeasuredCall, state: Floats) -> tuple[Floats, Floats]:
    """The prior on a call's own unknowns: the reciprocal of each standard error, and each mean minus `state`."""
    information, mean = prior_information(0.0), state.copy()
    mean[VELOCITY], mean[model.TEMPLATE_STRETCH] = 0.0, 0.0
    if call.velocity_m_s is not None:
        information[VELOCITY], mean[VELOCITY] = call.velocity_sd_m_s**-2, call.velocity_m_s
    return np.sqrt(information), mean - state
