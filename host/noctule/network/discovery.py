"""Finding nodes by mDNS."""

import time
from dataclasses import dataclass
from pathlib import Path

from zeroconf import IPVersion, ServiceBrowser, Zeroconf

from noctule.errors import InputError
from noctule.network.credentials import address_of
from noctule.network.entries import add_entry, entry_with, node_entries
from noctule.types import Progress, no_progress
from noctule_protocol.keys import key_from_hex
from noctule_protocol.messages import SERVICE_TYPE
from noctule_protocol.wire import is_node_name

MAX_NODES = 256  # bounds the work, since any device on the network can answer
STEP_S = 0.1


@dataclass(frozen=True)
class DiscoveredNode:
    name: str
    host: str
    port: int
    claimed_key: str

    @property
    def address(self) -> str:
        return address_of(self.host, self.port)


def discover(
    array: str | Path | None = None, seconds: float = 3.0, *, progress: Progress = no_progress
) -> list[DiscoveredNode]:
    """The nodes that answer within `seconds`. Their names and addresses go into the array file, if one is given.

    mDNS is not authenticated, so an answer never sets a key. A paired node at a new address must still prove its key.
    """
    found = _listen(seconds, progress)
    if array is not None and found:
        with node_entries(Path(array)) as entries:
            written: dict[str, DiscoveredNode] = {}
            for node in found:
                entry = entry_with(entries, "public_key", node.claimed_key)
                if entry is None:
                    entry = entry_with(entries, "name", node.name) or add_entry(entries, node.name)
                    if "public_key" in entry:
                        continue  # a different node or a new key under a paired name; only pairing can tell which
                if (duplicate := written.setdefault(str(entry.get("name")), node)) is not node:
                    remedy = "Set `name` in each /etc/noctule/node.toml, or pair each with --name"
                    raise InputError(node.name, f"{duplicate.host} and {node.host} both claim this entry", remedy)
                entry["address"] = node.address
    return found


def _listen(seconds: float, progress: Progress) -> list[DiscoveredNode]:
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
            name, key = answer.decoded_properties.get("name"), key_from_hex(answer.decoded_properties.get("key") or "")
            if name and is_node_name(name) and key and (hosts := answer.parsed_addresses(IPVersion.V4Only)):
                found.add(DiscoveredNode(name, hosts[0], answer.port, key))
    return sorted(found, key=lambda node: (node.name, node.host))
