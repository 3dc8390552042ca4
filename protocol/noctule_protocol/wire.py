"""Messages as bytes: one msgpack map each, of `version`, `type` and the message's own fields."""

import math
import re
from collections.abc import Callable
from typing import Any, Literal, cast, get_args, get_origin, get_type_hints

import msgpack

from noctule_protocol import messages
from noctule_protocol.messages import Layout, Reply, Request, Weather

MAX_TEXT_CHARACTERS = 1000
MAX_INTEGER = 2**63 - 1
MAX_SECONDS = 1e9  # 30 years; keeps a duration within what dates and frame indices can hold


class ProtocolError(Exception):
    """A message that cannot be understood."""


def encode(message: Request | Reply) -> bytes:
    fields = {"version": messages.VERSION, "type": type(message).__name__, **_fields(message)}
    return cast(bytes, msgpack.packb(fields, default=_fields))


class FramesEncoder:
    """A faster `encode` for one node's `Frames`, since sending those is nearly all of a node's work."""

    def __init__(self, node: str) -> None:
        self._fields = msgpack.unpackb(encode(messages.Frames(node, 0, 0, 0.0, b"")))
        self._pack: Callable[[Any], bytes] = msgpack.Packer().pack  # a Packer reuses its buffer

    def encode(self, stream: int, first: int, time_s: float, data: bytes) -> bytes:
        fields = self._fields
        fields["stream"], fields["first"], fields["time_s"], fields["data"] = stream, first, time_s, data
        return self._pack(fields)


def decode_request(data: bytes) -> Request:
    return cast(Request, _decode(data, _REQUESTS, messages.MAX_REQUEST_BYTES))


def decode_reply(data: bytes) -> Reply:
    return cast(Reply, _decode(data, _REPLIES, messages.MAX_REPLY_BYTES))


def is_node_name(name: str) -> bool:
    """Whether a daemon may use this name. Names are restricted because they go into mDNS and into array files."""
    return re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}", name) is not None


def _fields(value: Any) -> dict[str, Any]:
    return {name: getattr(value, name) for name in value.__slots__}


def _decode(data: bytes, readers: dict[str, Callable[[Any], Any]], max_bytes: int) -> Any:
    if len(data) > max_bytes:
        raise ProtocolError(f"a message of {len(data)} bytes is over the limit of {max_bytes}")
    try:
        fields = msgpack.unpackb(data, max_array_len=0, max_map_len=32, max_ext_len=0)
    except (ValueError, TypeError, msgpack.UnpackException):
        raise ProtocolError("a message is not a plain msgpack map") from None
    if not isinstance(fields, dict) or type(fields.get("version")) is not int:
        raise ProtocolError("a message states no protocol version")
    if fields["version"] != messages.VERSION:
        raise ProtocolError(
            f"a message of protocol version {fields['version']} came to a reader of version {messages.VERSION}; "
            "install the same release of Noctule on node and host"
        )
    kind = fields.get("type")
    if not isinstance(kind, str) or kind not in readers:
        raise ProtocolError(f"a message is none of {', '.join(readers)}")
    return readers[kind](fields)


def _reader(kind: type) -> Callable[[Any], Any]:
    """A function that builds a `kind` from a map, checking each field against its type. It ignores unknown fields."""
    checks = {name: _check(hint, signed=kind is Weather) for name, hint in get_type_hints(kind).items()}

    def read(fields: Any) -> Any:
        if not isinstance(fields, dict):
            raise ValueError
        values = []
        for name, check in checks.items():
            try:
                values.append(check(fields.get(name)))
            except ValueError:
                raise ProtocolError(f"`{name}` of a {kind.__name__} is missing or out of range") from None
        value = kind(*values)
        if isinstance(value, Layout) and not _is_usable(value):
            raise ProtocolError("the channel count or the rate is out of range")
        return value

    return read


def _check(hint: Any, signed: bool) -> Callable[[Any], Any]:
    if hint in (Layout, Weather):
        return _reader(hint)
    if type(None) in get_args(hint):
        present = _check(get_args(hint)[0], signed)
        return lambda value: None if value is None else present(value)
    tests: dict[Any, Callable[[Any], bool]] = {
        int: lambda value: type(value) is int and 0 <= value <= MAX_INTEGER,
        float: lambda value: type(value) in (int, float) and math.fabs(value) <= MAX_SECONDS and (signed or value >= 0),
        str: lambda value: type(value) is str and len(value) <= MAX_TEXT_CHARACTERS,
        bool: lambda value: type(value) is bool,
        bytes: lambda value: type(value) is bytes,
        Literal: lambda value: value in get_args(hint),
    }
    test = tests[get_origin(hint) or hint]

    def check(value: Any) -> Any:
        if not test(value):
            raise ValueError
        return value

    return check


def _is_usable(layout: Layout) -> bool:
    return (
        1 <= layout.channels <= messages.MAX_CHANNELS
        and layout.rate_denominator > 0
        and 1 <= layout.true_rate_hz <= messages.MAX_RATE_HZ
    )


_REQUESTS = {kind.__name__: _reader(kind) for kind in get_args(Request)}
_REPLIES = {kind.__name__: _reader(kind) for kind in get_args(Reply)}
