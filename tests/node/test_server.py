"""The daemon, tested with raw protocol messages on its socket."""

import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import msgpack
import psutil
import pytest
import zmq

from noctule.network import Aggregator
from noctule_node.access import MAX_CONNECTIONS
from noctule_protocol import keys, wire
from noctule_protocol import messages as m
from tests.capture import rig


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with rig.noise_cage(tmp_path_factory.mktemp("daemon"), 1) as live:
        yield live


@contextmanager
def client(live, *, curve=True):
    node = live.array.nodes[0]
    own = keys.load(node.host_key_file)
    with zmq.Context() as context, context.socket(zmq.DEALER) as dealer:
        dealer.linger, dealer.rcvtimeo = 0, 30_000
        if curve:
            dealer.curve_serverkey = node.public_key.encode()
            dealer.curve_publickey, dealer.curve_secretkey = own.public.encode(), own.secret.encode()
        dealer.connect(node.address)
        yield dealer


def ask(dealer, request):
    dealer.send(request if isinstance(request, bytes) else wire.encode(request))
    return wire.decode_reply(dealer.recv())


def test_it_sends_no_more_than_it_has_credit_for(live):
    with client(live) as dealer:
        rig.until(lambda: ask(dealer, m.Status(1)).held_s > 1)
        stream = ask(dealer, m.Status(2)).stream
        assert ask(dealer, m.Start(3, credit=2, stream=stream, first=5)).first == 5
        blocks = [wire.decode_reply(dealer.recv()) for _ in range(2)]
        assert ask(dealer, m.Status(4)).request == 4  # and no third block before it
        blocks.append(ask(dealer, m.Credit(1)))
    data = b"".join(block.data for block in blocks)
    assert data == rig.noise_at("node01", 5, len(data) // 12).tobytes()


def test_bad_requests_get_a_reason_and_do_no_harm(live):
    with client(live) as dealer:
        assert "msgpack" in ask(dealer, b"\xc1").reason
        assert "version 2" in ask(dealer, msgpack.packb({"version": 2, "type": "Status", "request": 1})).reason
        assert "over the limit" in ask(dealer, bytes(50_000)).reason
        assert "Start first" in ask(dealer, m.Stop(1)).reason
        dealer.send(b"two", zmq.SNDMORE)
        assert "several parts" in ask(dealer, b"parts").reason
        stream = ask(dealer, m.Status(2)).stream
        assert "not been made" in ask(dealer, m.Start(3, 1, stream, 2**62)).reason
        with dealer.get_monitor_socket(zmq.EVENT_DISCONNECTED) as events:
            dealer.send(bytes(1 << 20))
            assert events.poll(30_000)
    with client(live) as dealer:
        assert ask(dealer, m.Status(4)).stream == stream


def test_it_speaks_nothing_but_curve(live):
    with client(live, curve=False) as dealer:
        dealer.send(wire.encode(m.Status(1)))
        assert not dealer.poll(500)


def test_no_samples_or_names_cross_the_cable_in_the_clear(live):
    with (
        rig.Proxy(live.array.nodes[0].address) as cable,
        Aggregator(rig.with_node(live.array, "node01", address=cable.address)) as reader,
    ):
        block = reader.poll(30)[0]
    assert len(cable.seen) > block.samples.nbytes
    assert block.samples[0].tobytes() not in cable.seen
    assert b"node01" not in cable.seen


def test_idle_connections_are_bounded_and_lock_nobody_out(live):
    daemon = psutil.Process(live.daemons["node01"].process.pid)
    port = int(live.array.nodes[0].address.rpartition(":")[2])
    with client(live) as early, ExitStack() as stack:
        ask(early, m.Status(1))
        events = stack.enter_context(early.get_monitor_socket(zmq.EVENT_DISCONNECTED))
        for _ in range(3 * MAX_CONNECTIONS):
            stack.enter_context(socket.create_connection(("127.0.0.1", port)))
        with client(live) as late:
            assert ask(late, m.Status(2)).request == 2
            assert not events.poll(0)
            is_open = (each.status == psutil.CONN_ESTABLISHED for each in daemon.net_connections())
            assert sum(is_open) <= MAX_CONNECTIONS


def test_it_imports_nothing_of_the_host():
    code = "import sys, noctule_node.__main__; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "zmq" in loaded
    assert not {"noctule", "numpy", "scipy", "pydantic"} & set(loaded)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("backlog = 5", "`backlog` is not a setting"),
        ('backlog_s = "5"', "type float"),
        ("backlog_s = nan", "more than 0"),
        ('name = "../up"', "cannot be a node's name"),
        ("name = node", "not TOML"),
        ('wav = "node.toml"', "not a WAV file"),
        ('wav = "absent.wav"', "No such file"),
    ],
)
def test_bad_settings_name_their_cause(tmp_path, settings, cause):
    (tmp_path / "node.toml").write_text(f'listen = "tcp://127.0.0.1:*"\nkeys = "keys"\n{settings}\n')
    command = [sys.executable, "-m", "noctule_node", f"--config={tmp_path / 'node.toml'}"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert cause in result.stderr
    assert "Traceback" not in result.stderr
