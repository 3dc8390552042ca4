"""The daemon's settings, from its TOML file and its options."""

# ruff: noqa: RUF009 (`setting` makes a dataclass field)

import socket
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args, get_type_hints

from noctule_node.pru import timing
from noctule_node.source import NodeError
from noctule_protocol.messages import PORT
from noctule_protocol.wire import is_node_name

DEFAULT_FILE = Path("/etc/noctule/node.toml")
MAX_BACKLOG_S = 3600.0


def setting(default: Any, meaning: str) -> Any:
    return field(default=default, metadata={"help": meaning})


@dataclass(frozen=True)
class Config:
    """Each field is both a key of the TOML file and a command-line option."""

    name: str = setting(socket.gethostname().partition(".")[0], "what the node calls itself")
    listen: str = setting(f"tcp://*:{PORT}", "address and port to serve on")
    keys: Path = setting(Path("/var/lib/noctule"), "folder with the node's secret key and the paired hosts")
    backlog_s: float = setting(60.0, "seconds of frames kept in RAM for hosts that fall behind")
    announce: bool = setting(True, "let `noctule discover` find this node")
    avahi_services: Path = setting(Path("/etc/avahi/services"), "where Avahi looks for services to announce")
    rate_hz: float = setting(timing.CLOCK_HZ // timing.FRAME_CYCLES, "frames a second; it takes the nearest it can")
    sync_output: bool = setting(False, "put out the sync signal; on exactly one node of an array")
    weather: str | None = setting(None, "serial port of an NMEA 0183 weather sensor, as PORT or PORT@BAUD")
    board_root: Path = setting(Path("/"), "where /sys, /proc, /dev and /lib are; another for an emulated board")
    wav: Path | None = setting(None, "play this file in real time, in place of the converter")

    def __post_init__(self) -> None:
        if not is_node_name(self.name):
            raise NodeError(f"{self.name!r} cannot be a node's name. Use up to 63 letters, digits, `-`, `_` and `.`.")
        if not 0 < self.backlog_s <= MAX_BACKLOG_S:
            raise NodeError(f"backlog_s is {self.backlog_s}. Give more than 0 and at most {MAX_BACKLOG_S:.0f} seconds.")
        if not timing.is_possible(self.rate_hz):
            slowest, fastest = (timing.CLOCK_HZ // each for each in (timing.SLOWEST_FRAME_CYCLES, timing.FRAME_CYCLES))
            raise NodeError(f"rate_hz is {self.rate_hz:g}. Give a rate in hertz, from {slowest} to {fastest}.")


def setting_types() -> dict[str, type]:
    """The type of each setting, with `| None` removed."""
    return {name: (get_args(hint) or (hint,))[0] for name, hint in get_type_hints(Config).items()}


def load_config(path: Path | None, **options: Any) -> Config:
    """Options that are not None override the file. With no `path`, the default file is read if it exists."""
    if path is None and DEFAULT_FILE.exists():
        path = DEFAULT_FILE
    settings = _read(path) if path else {}
    names = setting_types()
    return Config(**settings | {name: value for name, value in options.items() if name in names and value is not None})


def _read(path: Path) -> dict[str, Any]:
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise NodeError(f"{path}: it is not TOML in UTF-8 ({error}). Correct it.") from None
    types = setting_types()
    for name, value in settings.items():
        if name not in types:
            raise NodeError(f"{path}: `{name}` is not a setting. Use {', '.join(types)}.")
        kind = types[name]
        written_as: dict[type, tuple[type, ...]] = {Path: (str,), float: (int, float)}
        if type(value) not in written_as.get(kind, (kind,)):
            raise NodeError(f"{path}: `{name}` is {value!r}. Give a value of type {kind.__name__}.")
        settings[name] = path.parent / value if kind is Path else kind(value)
    return settings
