"""Renders a scene as blocks of samples, in bounded memory."""

import heapq
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from noctule.cage.array import Node
from noctule.recording.blocks import Block
from noctule.simulation.crystals import Crystal, crystals_of
from noctule.simulation.electronics import MAINS_HZ, SyncInput, add_clicks, tones, white_noise
from noctule.simulation.emissions import EmittedCall, emissions_of
from noctule.simulation.receiver import Receiver, Waveform
from noctule.simulation.scene import Scene

CHUNK_FRAMES = 1 << 14  # small enough to stay in the processor's cache
CLIPPING_GAIN = 100.0
DEAD_NOISE = 0.7 / 32768  # a dead channel has only the converter's own noise


def blocks(scene: Scene, block_frames: int = CHUNK_FRAMES) -> Iterator[Block]:
    """The blocks of all nodes, each of at most `block_frames`, in the order in which live nodes would finish them."""
    crystals, emissions = crystals_of(scene), emissions_of(scene)
    streams = [
        _split(node_blocks(scene, node, crystals[node.name], emissions), block_frames) for node in scene.array.nodes
    ]
    return iter(heapq.merge(*streams, key=lambda block: crystals[block.node].start_s + block.end / block.rate_hz))


def channel_count(node: Node) -> int:
    return max(*node.channels, node.sync_channel or 0)


def node_blocks(scene: Scene, node: Node, crystal: Crystal, emissions: list[EmittedCall]) -> Iterator[Block]:
    receiver, faults, random = Receiver(scene, node, crystal), scene.faults_of(node), scene.random("noise", node.name)
    sync = SyncInput(scene, crystal, faults)
    steady = {faults.whine_hz: receiver.amplitude_of(faults.whine_db)} if faults.whine_db is not None else {}
    if faults.hum_db is not None:
        steady |= {float(MAINS_HZ * number): receiver.amplitude_of(faults.hum_db) / number for number in (1, 3, 5)}
    if scene.loops:
        emissions = _with_neighbouring_loops(scene, emissions)
    starts = crystal.frame(np.array([emission.scene_s - emission.duration_s / 2 for emission in emissions]))
    active: list[Waveform] = []
    next_call = 0
    for first in range(0, crystal.frames, CHUNK_FRAMES):
        count = min(CHUNK_FRAMES, crystal.frames - first)
        while next_call < len(emissions) and starts[next_call] < first + count:
            active += receiver.receive(emissions[next_call])
            next_call += 1
        signals = white_noise(random, (receiver.count + 1, count))  # the last is the sync channel
        signals *= receiver.noise_amplitude / 2**0.5
        microphones = signals[:-1]
        for waveform in active:
            low, high = max(waveform.first, first), min(waveform.end, first + count)
            if low < high:
                microphones[:, low - first : high - first] += waveform.samples[
                    :, low - waveform.first : high - waveform.first
                ]
        active = [waveform for waveform in active if waveform.end > first + count]
        if steady:
            microphones += tones(first, count, crystal.true_rate_hz, steady)
        if faults.clicks_per_s:
            add_clicks(microphones, faults.clicks_per_s * count / crystal.rate_hz, scene.random(node.name, first))
        for channel in faults.clipping:
            microphones[node.channels.index(channel)] *= CLIPPING_GAIN
        for channel in faults.dead:
            microphones[node.channels.index(channel)] = scene.random(node.name, first).normal(0, DEAD_NOISE, count)
        sync.add_to(signals[-1], first)

        signals *= 32768
        np.rint(signals.clip(-32768, 32767, out=signals), out=signals)
        samples = np.zeros((count, channel_count(node)), np.int16)
        for number, signal in zip((*node.channels, node.sync_channel), signals.astype(np.int16), strict=True):
            if number is not None:
                samples[:, number - 1] = signal
        yield Block(node.name, 0, first, samples, float(crystal.rate_hz))


def _with_neighbouring_loops(scene: Scene, emissions: list[EmittedCall]) -> list[EmittedCall]:
    reach_s = scene.start_spread_s + 0.3  # echoes have died by then
    repeats = int(reach_s // scene.seconds) + 1
    return [
        replace(emission, scene_s=emission.scene_s + loop * scene.seconds)
        for loop in range(-repeats, repeats + 1)
        for emission in emissions
        if -reach_s < emission.scene_s + loop * scene.seconds < scene.seconds + reach_s
    ]


def _split(stream: Iterator[Block], frames: int) -> Iterator[Block]:
    for block in stream:
        for start in range(0, len(block.samples), frames):
            yield replace(block, first=block.first + start, samples=block.samples[start : start + frames])
