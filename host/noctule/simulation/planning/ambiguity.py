"""Where a layout lets two positions explain the same arrivals."""

import numpy as np

from noctule.cage.array import Array, Volume
from noctule.cage.clusters import clusters_of
from noctule.types import Booleans, Floats

POINTS = 200
STARTS = 10  # from which a second position is sought for each point
ROUNDS = 25
INSIDE_SD_M = 0.0002  # of a path against those to the other microphones of its cluster
BETWEEN_SD_M = 0.005  # of a path against those to other clusters, after a good survey
FITS = 9.0  # chi-squared
APART = 0.05  # of the volume's diagonal; a second position nearer than this is only a wide error
FLAT = 0.02  # microphones thinner than this share of their length lie in a plane, or on a line


def ambiguous_share(array: Array, volume: Volume) -> float:
    """The share of the volume that has a twin in it: another place, well apart, with the same delays."""
    random = np.random.default_rng(0)
    points_m = random.uniform(volume.min_m, volume.max_m, (POINTS, 1, 3))
    twins_m = random.uniform(volume.min_m, volume.max_m, (POINTS, STARTS, 3))
    clusters = clusters_of(array)
    microphones_m = np.vstack([cluster.centre_m + cluster.offsets_m for cluster in clusters])
    owners = np.repeat(np.arange(len(clusters)), [len(cluster.members) for cluster in clusters])
    # The paths' covariance is each microphone's own error, its cluster's, and the unknown time of emission.
    covariance = INSIDE_SD_M**2 * np.eye(len(owners)) + BETWEEN_SD_M**2 * (owners == owners[:, None])
    weights = np.linalg.inv(covariance)
    weights -= np.outer(weights.sum(axis=0), weights.sum(axis=0)) / weights.sum()
    paths_m = np.linalg.norm(points_m[..., None, :] - microphones_m, axis=-1)
    diagonal_m = np.linalg.norm(volume.max_m - volume.min_m)
    for _ in range(ROUNDS):
        away = twins_m[..., None, :] - microphones_m
        ranges_m = np.linalg.norm(away, axis=-1) + 1e-9
        slopes, misfit_m = (away / ranges_m[..., None]).swapaxes(-1, -2), paths_m - ranges_m
        weighted = (slopes.reshape(-1, len(owners)) @ weights).reshape(slopes.shape)
        normal = weighted @ slopes.swapaxes(-1, -2) + np.eye(3) * FITS / (APART * diagonal_m) ** 2
        step_m = np.linalg.solve(normal, weighted @ misfit_m[..., None])[..., 0]
        step_m /= np.maximum(1, np.linalg.norm(step_m, axis=-1, keepdims=True) / (diagonal_m / 4))
        twins_m = (twins_m + step_m).clip(volume.min_m, volume.max_m)
        if np.abs(step_m).max() < INSIDE_SD_M:
            break
    misfit_m = paths_m - np.linalg.norm(twins_m[..., None, :] - microphones_m, axis=-1)
    fits: Booleans = ((misfit_m @ weights) * misfit_m).sum(axis=-1) < FITS
    return float((fits & (np.linalg.norm(twins_m - points_m, axis=-1) > APART * diagonal_m)).any(axis=1).mean())


def cause_and_remedy(array: Array) -> str:
    """Of a layout that was found ambiguous."""
    microphones_m: Floats = np.vstack([node.world_microphones_m for node in array.nodes])
    if len(clusters_of(array)) == 1:
        return "One node gives only a direction: add a second."
    if len(microphones_m) < 4:
        return "Fewer than four microphones cannot fix a position: add more."
    length, width, thickness = np.linalg.svd(microphones_m - microphones_m.mean(axis=0), compute_uv=False)
    if width < FLAT * length and not array.nodes[0].has_face:
        return "The microphones lie on one line: move two of them off it."
    if thickness < FLAT * length:
        return "The microphones lie in one plane: move one out of it, or keep the volume to one side."
    return "Add a microphone or a node, or spread them further around the volume."
