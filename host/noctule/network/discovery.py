"""Finding nodes by mDNS."""

import time
from dataclasses import dataclass
from pathlib import Path

from zeroconf import IPVersion, ServiceBrowser, Zeroconf

from noctule.errors import InputError
from noctule.network.credentials import address_of
from noctule.network.entries import add_entry, entry_with, node_entries
from noctule.types import Progress, no_progress
from noctule_protocol.messages import SERVICE_TYPE
from noctule_protocol.wire import is_node_name

MAX_NODES = 256  # anybody on the network can answer
STEP_S = 0.1


@dataclass(frozen=True)
class Found:
    name: str
    host: str
    port: int

    @property
    def address(self) -> str:
        return address_of(self.host, self.port)


def discover(array: str | Path | None = None, seconds: float = 3.0, *, progress: Progress = no_progress) -> list[Found]:
    """The nodes that answer in that time. Their names and addresses go into the array file, if one is given.

    An answer proves nothing, so it never sets a key: a paired node that has moved must still prove itself.
    """
    found = _listen(seconds, progress)
    names = [node.name for node in found]
    if array is not None and found:
        if twice := [node for node in found if names.count(node.name) > 1]:
            cause = f"{' and '.join(node.host for node in twice[:2])} both have this name"
            raise InputError(twice[0].name, cause, "Set `name` in /etc/noctule/node.toml, or pair each with --name")
        with node_entries(Path(array)) as entries:
            for node in found:
                if entry_with(entries, "address", node.address) is None:
                    entry = entry_with(entries, "name", node.name) or add_entry(entries, node.name)
                    entry["address"] = node.address
    return found


def _listen(seconds: float, progress: Progress) -> list[Found]:
    services: set[str] = set()
    found = set()
    try:
        zeroconf = Zeroconf(ip_version=IPVersion.V4Only)
    except (OSError, RuntimeError) as error:
        raise InputError("mDNS", f"it cannot be used ({error})", "Check that this host is on a network") from None
    with zeroconf:
        ServiceBrowser(zeroconf, SERVICE_TYPE, handlers=[lambda name, **_: services.add(name)])
        steps = max(round(seconds / STEP_S), 1)
        for step in range(steps):
            time.sleep(STEP_S)
            progress(step / steps)
        for service in sorted(services.copy())[:MAX_NODES]:
            answer = zeroconf.get_service_info(SERVICE_TYPE, service, timeout=1000)
            if answer is None or not answer.port:
                continue
            name = (answer.properties.get(b"name") or b"").decode(errors="replace")
            if is_node_name(name) and (hosts := answer.parsed_addresses(IPVersion.V4Only)):
                found.add(Found(name, hosts[0], answer.port))
    return sorted(found, key=lambda node: (node.name, node.host))
