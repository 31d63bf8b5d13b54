"""The bytes of a step under each scheme, as the program counts them and on a wire."""

import json
import subprocess
from typing import Any

from bench.contestants import PROGRAM
from bench.ranks.hosts import Hosts, two_hosts

SCHEMES = ("data", "hybrid", "he", "towers")


def bench(start: list[str], network: str, scheme: str, *more: str) -> dict[str, Any]:
    words = ["bench", network, "--parallel", scheme, "--threads", "1", *more]
    command = [*start, str(PROGRAM), *words, "--device", "cpu", "--json"]
    return dict(json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))


def carried(hosts: Hosts, network: str, scheme: str, steps: int) -> tuple[int, dict[str, Any]]:
    before = hosts.bytes_carried()
    result = bench(hosts.mpirun(), network, scheme, "--steps", str(steps))
    return hosts.bytes_carried() - before, result


def measure(network: str, steps: int) -> None:
    print(f"\n| {network} | MB counted | MB on the wire |\n|---|--:|--:|")
    with two_hosts() as hosts:
        for scheme in SCHEMES:
            # The difference leaves out the start and the warm-up.
            short, _ = carried(hosts, network, scheme, 1)
            long, result = carried(hosts, network, scheme, 1 + steps)
            cells = (result["bytes_per_step"] / 1e6, (long - short) / steps / 1e6)
            print(f"| `{scheme}` | {cells[0]:.1f} | {cells[1]:.1f} |", flush=True)
