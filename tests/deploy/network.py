"""Hosts on one bridge, each a network namespace, with a hosts file for their DNS.

scripts/check-deploy.sh runs the tests in a namespace of their own, so the bridge leads nowhere.
"""

import itertools
import socket
import subprocess
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

# Reserved for documentation.
SUBNET = "192.0.2"
GATEWAY = f"{SUBNET}.1"
BRIDGE = "pods"


class Host(NamedTuple):
    namespace: Path
    address: str


def ip(*commands: str, namespace: str | None = None) -> None:
    inside = ["-netns", namespace] if namespace else []
    subprocess.run(["ip", *inside, "-batch", "-"], input="\n".join(commands), text=True, check=True)


class Network:
    def __init__(self, folder: Path) -> None:
        addressed = subprocess.check_output(
            ["ip", "-oneline", "address", "show", "scope", "global"]
        )
        assert not addressed, "these tests need a network of their own: run `make check-deploy`"
        ip(
            f"link add {BRIDGE} address 02:00:00:00:00:01 type bridge",
            f"address add {GATEWAY}/24 dev {BRIDGE}",
            f"link set {BRIDGE} up",
        )
        self.hosts_file = folder / "hosts"
        self.hosts_file.touch()
        self._numbers = itertools.count(2)
        self._relays: list[subprocess.Popen[bytes]] = []

    def add_host(self) -> Host:
        """At an address that no host has had."""
        number = next(self._numbers)
        name, address = f"host{number}", f"{SUBNET}.{number}"
        ip(
            f"netns add {name}",
            f"link add {name} master {BRIDGE} up type veth peer name eth0 netns {name}",
        )
        ip(
            "link set lo up",
            f"address add {address}/24 dev eth0",
            "link set eth0 up",
            namespace=name,
        )
        return Host(Path("/run/netns", name), address)

    def relay(self, port: int, url: str) -> None:
        """Offers a service that listens on loopback to the hosts, at GATEWAY."""
        listen = f"TCP-LISTEN:{port},bind={GATEWAY},fork,reuseaddr,nodelay"
        target = f"TCP:127.0.0.1:{urlsplit(url).port},nodelay"
        self._relays.append(subprocess.Popen(["socat", listen, target], stderr=subprocess.DEVNULL))

    def name(self, records: list[tuple[str, str]]) -> None:
        """Replaces the (address, name) records, in one write to the file that hosts mount."""
        lines = "".join(f"{address} {name}\n" for address, name in sorted(records))
        with self.hosts_file.open("r+") as file:
            file.write(f"127.0.0.1 localhost\n{lines}".ljust(4096, "\n"))

    def close(self) -> None:
        for relay in self._relays:
            relay.terminate()
            relay.wait()


def is_listening(address: str, port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) == 0
