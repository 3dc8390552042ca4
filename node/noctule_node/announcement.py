"""Announcing the node by mDNS. The daemon only writes a service file, and Avahi answers the queries."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from noctule_node.config import Config
from noctule_protocol.keys import key_bytes
from noctule_protocol.messages import SERVICE_TYPE, VERSION

log = logging.getLogger(__name__)

# Valid node names need no XML escaping. The key lets a host find the node's entry, and authenticates nothing.
SERVICE = """<?xml version="1.0" standalone="no"?>
<!DOCTYPE service-group SYSTEM "avahi-service.dtd">
<service-group>
  <name>{name:.50} {key:.8}</name>
  <service>
    <type>{type}</type>
    <port>{port}</port>
    <txt-record>name={name}</txt-record>
    <txt-record>key={key}</txt-record>
    <txt-record>protocol={version}</txt-record>
  </service>
</service-group>
"""


@contextmanager
def announced(config: Config, address: str, public_key: str) -> Iterator[None]:
    path = config.avahi_services / "noctule.service"
    kind, port = SERVICE_TYPE.removesuffix(".local."), address.rpartition(":")[2]
    text = SERVICE.format(name=config.name, type=kind, port=port, key=key_bytes(public_key).hex(), version=VERSION)
    with ExitStack() as cleanup:
        if config.announce and not address.startswith(("tcp://127.", "tcp://[::1]")):
            try:
                path.write_text(text, encoding="ascii")
                cleanup.callback(path.unlink, missing_ok=True)
            except OSError as error:
                log.warning("`noctule discover` will not find this node: %s. Is avahi-daemon installed?", error)
        yield
