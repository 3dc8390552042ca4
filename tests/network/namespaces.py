"""A private network of a host and some nodes, each in a network namespace, with no way out. It needs root."""

import os
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Machine:
    namespace: str
    ip: str

    def command(self, *words: object) -> list[str]:
        return ["ip", "netns", "exec", self.namespace, *map(str, words)]

    def run(self, *words: object, text: str | None = None) -> str:
        return subprocess.run(self.command(*words), input=text, check=True, stdout=subprocess.PIPE, text=True).stdout

    @contextmanager
    def running(self, *words: object) -> Iterator[subprocess.Popen[bytes]]:
        with subprocess.Popen(self.command(*words), stdin=subprocess.DEVNULL) as process:
            try:
                yield process
            finally:
                process.terminate()

    def lose(self, percent: int) -> None:
        """Drop that share of the packets that arrive, at random."""
        rule = f"numgen random mod 1000 < {10 * percent} counter drop" if percent < 100 else "counter drop"
        chain = f"chain arriving {{ type filter hook input priority 0; {rule}; }}"
        self.run("nft", "-f", "-", text=f"flush ruleset\ntable inet loss {{\n{chain}\n}}\n")


@contextmanager
def private_network(nodes: int) -> Iterator[tuple[Machine, list[Machine]]]:
    prefix = f"noctule-{os.getpid()}-{secrets.token_hex(2)}"
    host, *others = (Machine(f"{prefix}-{number}", f"10.77.0.{number + 1}") for number in range(nodes + 1))
    with ExitStack() as stack:
        for machine in (host, *others):
            subprocess.run(["ip", "netns", "add", machine.namespace], check=True)
            stack.callback(subprocess.run, ["ip", "netns", "delete", machine.namespace], check=True)
        host.run("ip", "link", "add", "name", "eth0", "type", "bridge", "mcast_snooping", "0")
        for number, node in enumerate(others):
            peer = ("peer", "name", "eth0", "netns", node.namespace)
            host.run("ip", "link", "add", "name", f"port{number}", "type", "veth", *peer)
            host.run("ip", "link", "set", f"port{number}", "master", "eth0", "up")
        for machine in (host, *others):
            machine.run("ip", "address", "add", f"{machine.ip}/24", "dev", "eth0")
            machine.run("ip", "link", "set", "eth0", "gso_max_segs", "1", "up")  # packets of a real cable's size
            machine.run("ip", "link", "set", "lo", "up")
            machine.run("ip", "route", "add", "default", "dev", "eth0")
        yield host, others
