"""Finds the recordings of a season, and the arrays that each may be located with."""

import hashlib
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np

from noctule.cage.array import Array, Node
from noctule.cage.array_file import array_to_toml
from noctule.detection.method import Method
from noctule.errors import InputError
from noctule.recording import array_for
from noctule.recording.manifest import MANIFEST_NAME, Labels, is_capture, read_manifest

ARRAY_NAME = "array.toml"
AUDIO_SUFFIXES = (".wav", ".flac")
ENTRY_COLUMNS = ("capture", "start_utc", *Labels.model_fields, "array")
WITHIN_SD = 4.0  # a survey may be of a capture's set-up if it moves no node by more than this, in stated errors
SLACK_M, SLACK_DEG = 0.05, 4.0  # added to those errors, since a survey is often run because they were too kind


@dataclass(frozen=True)
class Overrides:
    """What applies to every capture, in place of its own array's."""

    band_hz: Sequence[float] | None = None
    speed_of_sound: float | None = None
    volume: Sequence[float] | None = None


@dataclass(frozen=True, eq=False)
class Entry:
    """One recording of the season."""

    folder: Path
    cells: tuple[str, ...]  # its name, start and labels
    own: Array
    surveys: dict[str, Array]  # by file name: those that may be of its set-up

    def fingerprint(self, method: Method) -> str:
        """Changes with anything that its results depend on."""
        files = [path for path in sorted(self.folder.iterdir()) if _is_input(path)]
        files += [Path(method.template)] if method.template else []
        stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
        arrays = [(name, array_to_toml(array)) for name, array in {"": self.own, **self.surveys}.items()]
        return hashlib.sha256(repr((stamps, arrays, method, version("noctule"))).encode()).hexdigest()


def folders_under(tree: Path) -> Iterator[Path]:
    """Those that hold a manifest or sound, in the order of their names."""
    for folder, inner, files in os.walk(tree):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        if any(_is_input(Path(name)) for name in files):
            yield Path(folder)
        if MANIFEST_NAME in files:
            inner.clear()


def entry_of(folder: Path, name: str, surveys: dict[str, Array], overrides: Overrides) -> Entry:
    if is_capture(folder):
        manifest, array_file = read_manifest(folder), None
        cells = (name, manifest.start_utc.isoformat(), *manifest.labels.model_dump().values())
    else:
        array_file = next((path for path in (folder / ARRAY_NAME, folder.parent / ARRAY_NAME) if path.is_file()), None)
        if array_file is None:
            cause = f"it holds sound, but neither a {MANIFEST_NAME} nor an {ARRAY_NAME}"
            raise InputError(folder, cause, f"Put the array that it was recorded with there, as {ARRAY_NAME}")
        cells = (name, "", *Labels().model_dump().values())
    own = array_for(folder, array_file, **vars(overrides))
    moved = {file: _moved(own, survey) for file, survey in surveys.items()}
    near = sorted((file for file in surveys if moved[file] <= WITHIN_SD), key=moved.__getitem__)
    return Entry(folder, cells, own, {file: _with_poses(own, surveys[file]) for file in near})


def _is_input(path: Path) -> bool:
    return path.name == MANIFEST_NAME or (path.suffix.lower() in AUDIO_SUFFIXES and not path.name.startswith("."))


def _moved(own: Array, survey: Array) -> float:
    """How far the survey moves the node that it moves most, in stated errors."""
    nodes = {node.name: node for node in survey.nodes}
    if any(node.name not in nodes or nodes[node.name].channels != node.channels for node in own.nodes):
        return math.inf
    return max(_node_moved(node, nodes[node.name]) for node in own.nodes)


def _node_moved(own: Node, new: Node) -> float:
    cosine = (np.trace(own.rotation.T @ new.rotation) - 1) / 2
    turned = math.degrees(math.acos(min(1.0, max(-1.0, cosine)))) / math.hypot(own.angle_sd_deg, SLACK_DEG)
    shifts_m = np.linalg.norm(own.world_microphones_m - new.world_microphones_m, axis=1)
    return max(turned, float(shifts_m.max()) / math.hypot(own.position_sd_m, SLACK_M))


def _with_poses(own: Array, survey: Array) -> Array:
    """The air, the gains and the order of the nodes, which sets the time axis, stay those of the capture's night."""
    pose = ("position_m", "azimuth_deg", "elevation_deg", "roll_deg", "position_sd_m", "angle_sd_deg")
    fitted = (*pose, "microphones_m", "microphone_sd_m", "microphone_delays_s")
    nodes = (replace(node, **{key: getattr(survey.node(node.name), key) for key in fitted}) for node in own.nodes)
    return replace(own, nodes=tuple(nodes))
