import socket
import threading
import time
from dataclasses import replace

import numpy as np
import pytest
import zmq

from noctule import InputError
from noctule.capture.playback import replaying
from noctule.network import Aggregator
from noctule_protocol import keys, wire
from noctule_protocol import messages as m
from tests.capture import rig


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with rig.noise_cage(tmp_path_factory.mktemp("aggregator")) as live:
        yield live


def problem_of(array, node="node01") -> str:
    with Aggregator(array) as reader:
        return rig.until(lambda: (reader.poll(), reader.status()[node].problem)[1])


def test_two_readers_each_get_every_frame(live):
    time.sleep(max(live.origin + 0.3 - time.monotonic(), 0))
    with Aggregator(live.array, seconds=0.5) as one, Aggregator(live.array, ago_s=0.2, seconds=0.5) as other:
        found = {one: [], other: []}
        rig.until(lambda: all([found[reader].extend(reader.poll()) or reader.done for reader in found]))  # noqa: C419
    for blocks in found.values():
        for name in live.daemons:
            own = [block for block in blocks if block.node == name]
            assert np.array_equal(np.vstack([block.samples for block in own]), rig.noise_at(name, own[0].first, 12_000))


def test_a_reader_for_analysis_skips_ahead_and_says_so(live):
    with Aggregator(live.array, max_lag_s=0.3) as reader:
        before = reader.poll(30)[-1]
        time.sleep(1.5)
        blocks = []
        rig.until(lambda: blocks.extend(reader.poll()) or reader.status()[before.node].frames_skipped > 24_000)
        after = next(block for block in reader if block.node == before.node)
        status = reader.status()[before.node]
    assert np.array_equal(after.samples, rig.noise_at(after.node, after.first, len(after.samples)))
    assert after.first - before.end > 24_000
    assert status.frames_lost == 0


def test_blocks_that_waited_in_a_queue_are_still_dated_right(tmp_path):
    array = rig.cage_of(1)
    with replaying(rig.write_noise(tmp_path, array, 500_000), array) as live, Aggregator(live.array) as reader:
        assert reader.poll(30)
        time.sleep(1)  # five streams go by
        rig.until(lambda: reader.poll() and len(reader.links["node01"].cursors) > 4)
        starts = [cursor.start_utc for cursor in reader.links["node01"].cursors[1:4]]
    assert np.diff(starts) == pytest.approx(live.period_s, abs=0.1)


def test_an_unpaired_host_is_told_so_and_the_other_nodes_go_on(live, tmp_path):
    keys.load_or_make(tmp_path / "stranger.key")
    with Aggregator(rig.with_node(live.array, "node01", host_key_file=tmp_path / "stranger.key")) as reader:
        rig.until(lambda: reader.poll() and "not paired with this host" in str(reader.status()["node01"].problem))
        assert reader.status()["node01"].frames == 0


def test_a_node_with_another_key_is_not_believed(live):
    array = rig.with_node(live.array, "node01", public_key=live.array.nodes[1].public_key)
    assert "public_key" in problem_of(array)
    with Aggregator(replace(array, nodes=array.nodes[:1])) as reader:  # closes, however many handshakes have failed
        assert reader.poll(1.0) == []


def test_a_wrong_channel_count_is_named(live):
    assert "it has 6 channels" in problem_of(rig.with_node(live.array, "node01", sync_channel=None))


def test_a_command_to_a_silent_node_times_out(live):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        array = rig.with_node(live.array, "node01", address=f"127.0.0.1:{mute.getsockname()[1]}")
        assert "no answer for 3 s" in problem_of(array)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"address": None}, "no address"),
        ({"address": "http://127.0.0.1"}, "tcp://HOST"),
        ({"address": "tcp://127.0.0.1:port"}, "tcp://HOST"),
        ({"public_key": None}, "not been paired"),
        ({"public_key": "abc"}, "not a key"),
    ],
)
def test_an_entry_that_cannot_work_is_refused(live, changes, cause):
    with pytest.raises(InputError, match=cause):
        Aggregator(rig.with_node(live.array, "node01", **changes))


def test_one_node_cannot_stand_in_for_two(live):
    with pytest.raises(InputError, match="another node has its address"):
        Aggregator(rig.with_node(live.array, "node01", address=live.array.nodes[1].address))


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (b"\xc1", "msgpack"),
        (b"\x81\xa7version\x09", "version 9"),
        (bytes(100_000), "over the limit"),
        (wire.encode(m.Frames("../x", 1, 100, 0.0, bytes(13))), "part of a frame"),
        (wire.encode(m.Frames("../x", 1, 99, 0.0, bytes(12))), "came before"),
    ],
    ids=range(5),
)
def test_a_node_that_talks_nonsense_is_named_and_yields_nothing(live, reply, cause):
    public, secret = zmq.curve_keypair()
    layout = m.Layout(6, 1000)
    with zmq.Context() as context, context.socket(zmq.ROUTER) as node:
        node.linger, node.rcvtimeo, node.curve_secretkey, node.curve_server = 0, 30_000, secret, True
        address = f"tcp://127.0.0.1:{node.bind_to_random_port('tcp://127.0.0.1')}"

        def misbehave():
            while True:
                host, data = node.recv_multipart()
                if isinstance(request := wire.decode_request(data), m.Start):
                    node.send_multipart([host, wire.encode(m.Started(request.request, layout, 1, 100, 0.0, 0.0))])
                    return node.send_multipart([host, reply])
                node.send_multipart(
                    [host, wire.encode(m.Report(1, "x", "1", layout, 1, 0, 1, 1, 0, "running", "", None, 0.0))]
                )

        thread = threading.Thread(target=misbehave)
        thread.start()
        entry = replace(live.array.nodes[0], address=address, public_key=public.decode())
        with Aggregator(replace(live.array, nodes=(entry,))) as reader:
            rig.until(lambda: reader.poll() or reader.status()["node01"].problem)
            status = reader.status()["node01"]
        thread.join()
    assert cause in status.problem
    assert status.frames == 0
