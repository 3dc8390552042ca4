"""Recordings with known truth: moving, directional callers in a room with echoes, recorded by imperfect nodes."""

from noctule.simulation.boards import Boards
from noctule.simulation.flight import Laps, Straight, Waved
from noctule.simulation.presets import PRESETS, box, cage_array, in_array, laps_in, preset, recorder_array, with_nodes
from noctule.simulation.rendering import blocks
from noctule.simulation.scene import Caller, Faults, Room, Scene, looped
from noctule.simulation.scoring import BearingScore, Score, matches, score, score_bearings
from noctule.simulation.truth import TrueCall, Truth, truth_of
from noctule.simulation.voices import Voice
from noctule.simulation.writing import Simulation, simulate

__all__ = [
    "PRESETS",
    "BearingScore",
    "Boards",
    "Caller",
    "Faults",
    "Laps",
    "Room",
    "Scene",
    "Score",
    "Simulation",
    "Straight",
    "TrueCall",
    "Truth",
    "Voice",
    "Waved",
    "blocks",
    "box",
    "cage_array",
    "in_array",
    "laps_in",
    "looped",
    "matches",
    "preset",
    "recorder_array",
    "score",
    "score_bearings",
    "simulate",
    "truth_of",
    "with_nodes",
]
