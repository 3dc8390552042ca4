"""Announcing the node by mDNS. Avahi does the work, from a service file, at no cost to the daemon."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from noctule_node.config import Config
from noctule_protocol.keys import key_bytes
from noctule_protocol.messages import SERVICE_TYPE, VERSION

log = logging.getLogger(__name__)

# A node's name needs no escaping. The public key only tells a host which of its entries this is.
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
    is_written = False
    if config.announce and not address.startswith(("tcp://127.", "tcp://[::1]")):
        kind, port = SERVICE_TYPE.removesuffix(".local."), address.rpartition(":")[2]
        text = SERVICE.format(name=config.name, type=kind, port=port, key=key_bytes(public_key).hex(), version=VERSION)
        try:
            path.write_text(text, encoding="ascii")
            is_written = True
        except OSError as error:
            log.warning("`noctule discover` will not find this node: %s. Is avahi-daemon installed?", error)
    try:
        yield
    finally:
        if is_written:
            path.unlink(missing_ok=True)
