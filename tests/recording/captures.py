"""Captures of given samples, with gaps, segments and restarts wherever a test wants them."""

from datetime import UTC, datetime, timedelta

import numpy as np
import soundfile

from noctule.cage.air import Air
from noctule.cage.array import Array, Node
from noctule.cage.array_file import array_to_toml
from noctule.recording.manifest import Gap, Manifest, Segment, StreamRecord, write_manifest

DUSK = datetime(2026, 6, 1, 21, tzinfo=UTC)


def array_of(*names):
    """Nodes with a microphone on channel 1 and the sync on channel 2."""
    nodes = (
        Node(name, np.array([x, 0.0, 0.0]), np.zeros((1, 3)), (1,), sync_channel=2) for x, name in enumerate(names)
    )
    return Array(tuple(nodes), Air())


def write_stream(folder, node, stream, samples, rate_hz, start_s=0.0, segments=None, gaps=()):
    """`segments` and `gaps` are (first, count)."""
    parts = []
    for first, count in segments or [(0, len(samples))]:
        name = f"{node}.{stream}.{first}.wav"
        soundfile.write(folder / name, samples[first : first + count], rate_hz, "PCM_16")
        parts.append(Segment(file=name, first=first, frames=count, data_offset=44, closed=True))
    return StreamRecord(
        node=node,
        id=stream,
        first_index=10**10,
        start_utc=DUSK + timedelta(seconds=start_s),
        channels=samples.shape[1],
        sample_format="int16",
        rate_hz=rate_hz,
        true_rate_hz=(rate_hz, 1),
        segments=parts,
        gaps=[Gap(first=first, frames=count) for first, count in gaps],
    )


def write_capture(folder, array, streams, **fields):
    nodes = [node.name for node in array.nodes]
    fields |= {"start_utc": DUSK, "asked_start_utc": DUSK, "array_toml": array_to_toml(array)}
    write_manifest(folder, Manifest(nodes=nodes, streams=streams, **fields))
