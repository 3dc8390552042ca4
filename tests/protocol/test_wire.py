"""Both decoders give back what was encoded, and answer anything else with ProtocolError."""

import contextlib
from dataclasses import replace

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from noctule_protocol import messages as m
from noctule_protocol import wire

LAYOUT = m.Layout(6, 200_000_000, 702)
REQUESTS = [m.Status(1), m.Start(2, 64), m.Start(2, 8, 7, 2**40, 1.5, 0.25, False), m.Credit(32), m.Stop(3, 0.5)]
REPLIES = [
    m.Report(1, "node01", "1.0", LAYOUT, 7, 2**40, 60.0, 3.5, 0, "running", "", m.Weather(-4.5, None, 99.0), 8.0),
    m.Started(2, LAYOUT, 7, 2**40, 7.0, 8.0),
    m.Frames("node01", 7, 2**40, 0.01, bytes(range(24))),
    m.Stopped(3, 7, 2**40),
    m.Refused("no"),
]
DECODERS = pytest.mark.parametrize(
    ("decode", "examples"), [(wire.decode_request, REQUESTS), (wire.decode_reply, REPLIES)], ids=["request", "reply"]
)
QUICK = settings(max_examples=200, derandomize=True, deadline=None, database=None)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text(max_size=8) | st.binary(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=3,
)


def changed(message, **fields) -> bytes:
    return msgpack.packb(msgpack.unpackb(wire.encode(message)) | fields)


def assert_refused_or_valid(decode, data: bytes) -> None:
    with contextlib.suppress(wire.ProtocolError):
        message = decode(data)
        assert decode(wire.encode(message)) == message


@DECODERS
def test_round_trip(decode, examples):
    assert [decode(wire.encode(message)) for message in examples] == examples


def test_the_bytes_of_version_1():
    assert wire.encode(m.Credit(32)) == b"\x83\xa7version\x01\xa4type\xa6Credit\xa6blocks\x20"


def test_the_quick_encoder_writes_the_same_bytes():
    assert wire.FramesEncoder("node01").encode(7, 2**40, 0.01, bytes(range(24))) == wire.encode(REPLIES[2])


@DECODERS
@QUICK
@given(data=st.binary() | VALUES.map(msgpack.packb))
def test_garbage(decode, examples, data):
    with pytest.raises(wire.ProtocolError):
        decode(data)


@DECODERS
@QUICK
@given(draw=st.data())
def test_any_value_in_any_field(decode, examples, draw):
    message = draw.draw(st.sampled_from(examples))
    field = draw.draw(st.sampled_from(["version", "type", *message.__slots__]))
    assert_refused_or_valid(decode, changed(message, **{field: draw.draw(VALUES)}))


@DECODERS
def test_every_truncation_and_flipped_bit(decode, examples):
    for data in map(wire.encode, examples):
        for place in range(len(data)):
            with pytest.raises(wire.ProtocolError):
                decode(data[:place])
            for bit in range(8):
                assert_refused_or_valid(decode, data[:place] + bytes([data[place] ^ 1 << bit]) + data[place + 1 :])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (changed(REPLIES[3], version=2), "version 2 .* same release"),
        (wire.encode(REQUESTS[0]), "none of Report"),
        (changed(REPLIES[3], end=-1), "`end` of a Stopped"),
        (changed(REPLIES[2], time_s=float("nan")), "`time_s`"),
        (changed(REPLIES[2], data=bytes(1 << 17)), "over the limit"),
        (wire.encode(replace(REPLIES[1], layout=m.Layout(0, 1000))), "channel count"),
        (wire.encode(replace(REPLIES[1], layout=m.Layout(6, 1000, 0))), "rate"),
        (b"\x81\xa1a" * 20_000, "msgpack"),
    ],
    ids=range(8),
)
def test_the_error_names_the_cause(data, cause):
    with pytest.raises(wire.ProtocolError, match=cause):
        wire.decode_reply(data)
