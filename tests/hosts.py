"""Two hosts, as network namespaces joined by virtual cables."""

import ipaddress
from typing import Any

from harness import Limpid, Process, Words


class Hosts:
    """The first half of a job's ranks runs on host 0, and the rest on host 1."""

    def __init__(self, limpid: Limpid) -> None:
        self.limpid = limpid
        self.namespaces = [limpid.namespace(), limpid.namespace()]

    def shell(self, host: int, script: str) -> str:
        return self.limpid.execute(*self.namespaces[host].enter, "sh", "-ec", script).stdout

    def cable(self, name: str, subnet: str, rate: str | None = None) -> "Hosts":
        """Gives both hosts the interface `name`, with the first and the second address of `subnet`."""
        network = ipaddress.ip_network(subnet)
        self.shell(0, f"ip link add {name} type veth peer name {name} netns {self.namespaces[1].pid}")
        for host in 0, 1:
            address = f"{network[host + 1]}/{network.prefixlen}{' nodad' if network.version == 6 else ''}"
            self.shell(host, f"ip address add {address} dev {name}; ip link set {name} up")
            if rate:
                self.shell(host, f"tc qdisc add dev {name} root tbf rate {rate} burst 256k latency 20ms")
        for host in 0, 1:
            self.shell(host, f"until ip link show {name} | grep -q 'state UP'; do sleep 0.02; done")
        return self

    def filter(self, host: int, rule: str) -> None:
        """Applies an nftables rule to what arrives at `host`."""
        self.shell(
            host, f"nft 'table inet test {{ chain in {{ type filter hook input priority 0; {rule}; }}; }}'"
        )

    def placing(self, pages: Words = ()) -> Words:
        """What puts a rank on its host, as `around`. `pages` gives each host a telemetry folder of its own."""
        first, second = (
            " ".join([*namespace.enter, *([f"env LIMPID_TELEMETRY_DIR={pages[host]}"] if pages else [])])
            for host, namespace in enumerate(self.namespaces)
        )
        return [
            "sh",
            "-c",
            f'[ $PMI_RANK -lt $((PMI_SIZE / 2)) ] && exec {first} "$@"; exec {second} "$@"',
            "-",
        ]

    def start(self, ranks: int, *words: object, pages: Words = (), **how: Any) -> Process:
        """Takes the arguments of `Limpid.start`."""
        return self.limpid.start(ranks, *words, around=self.placing(pages), **how)

    def run(self, ranks: int, *words: object, timeout: float = 60, check: bool = True, **how: Any) -> Process:
        return self.start(ranks, *words, **how).wait(timeout, check)
