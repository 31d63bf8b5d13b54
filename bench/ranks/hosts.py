"""Two network namespaces of this machine as separate hosts. It needs root and iproute2."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.ranks.launch import mpirun

ADDRESSES = ("10.201.0.1", "10.201.0.2")

# Stands in for ssh. Its own host name keeps MPI from using shared memory.
AGENT = """#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
shift
exec ip netns exec {namespace} unshare --uts sh -c "hostname second; $*"
"""


@dataclass(frozen=True)
class Hosts:
    namespaces: tuple[str, str]
    agent: Path

    def mpirun(self) -> list[str]:
        """The words before a command that is to run as one rank on each host."""
        options = ["--host", ",".join(ADDRESSES), "--mca", "plm_ssh_agent", str(self.agent)]
        options += ["--bind-to", "none", "--mca", "pml", "ob1", "--mca", "btl", "tcp,self"]
        return ["ip", "netns", "exec", self.namespaces[0], *mpirun(2), *options]

    def bytes_carried(self) -> int:
        """Both ways, with the packets' headers."""
        counters = [f"/sys/class/net/wire/statistics/{way}_bytes" for way in ("rx", "tx")]
        return sum(map(int, ip("netns", "exec", self.namespaces[0], "cat", *counters).split()))


def ip(*words: str) -> str:
    return subprocess.run(["ip", *words], check=True, capture_output=True, text=True).stdout


@contextmanager
def two_hosts() -> Iterator[Hosts]:
    first, second = (f"rectifier-{os.getpid()}-{number}" for number in (1, 2))
    with ExitStack() as stack:
        for namespace in (first, second):
            ip("netns", "add", namespace)
            stack.callback(ip, "netns", "delete", namespace)
        ip("-n", first, "link", "add", "wire", "type", "veth", "peer", "wire", "netns", second)
        for namespace, address in zip((first, second), ADDRESSES, strict=True):
            ip("-n", namespace, "address", "add", f"{address}/24", "dev", "wire")
            for device in ("wire", "lo"):
                ip("-n", namespace, "link", "set", device, "up")
        agent = Path(stack.enter_context(TemporaryDirectory())) / "agent"
        agent.write_text(AGENT.format(namespace=second))
        agent.chmod(0o755)
        yield Hosts((first, second), agent)
