"""Projects training on 8 and 64 GPUs from one GPU's rate and the bytes that two ranks send."""

import json
import subprocess

from bench.contestants import PROGRAM
from bench.ranks.launch import mpirun
from bench.ranks.traffic import bench

BATCH = 128  # for each GPU
# Images a second on one H100 at that batch, from docs/gpu.md.
RATES = {"alexnet": 71_502, "prelu-small": 52_626, "prelu-a": 5_323}
# Assumed bytes a second out of each GPU: NVLink in one machine, 400 Gbit/s between machines.
LINKS = {8: 300e9, 64: 45e9}


def two_ranks_bytes(network: str, scheme: str) -> tuple[float, float]:
    """The summed gradients' size, and what a rank sends for each of its images."""
    few, more = (
        bench(mpirun(2), network, scheme, "--steps", "1", "--batch", str(batch))["bytes_per_step"]
        for batch in (2, 4)
    )
    return (2 * few - more) / 2, (more - few) / 2


def fc_share(network: str) -> float:
    described = json.loads(subprocess.check_output([PROGRAM, "inspect", network, "--json"]))
    dense = [layer for layer in described["layers"] if layer["height"] * layer["width"] == 1]
    return float(sum(layer["multiply_adds"] for layer in dense) / described["multiply_adds"])


def speed_ups(network: str, scheme: str, gpus: int, sizes: tuple[float, float]) -> str:
    """With none of the sums' time hidden behind the backward pass, and with up to half a step's."""
    gradients, each_image = sizes
    alone = BATCH / RATES[network]
    compute = alone
    exchanges = (gpus - 1) * BATCH * each_image / LINKS[gpus]
    if scheme == "he":  # the first GPU does every fc product, and has both ways on its own link
        compute *= 1 + (gpus - 1) * fc_share(network)
        exchanges *= 2
    sums = 2 * (gpus - 1) / gpus * gradients / LINKS[gpus]
    exposed = (sums, max(0, sums - alone / 2))
    return " to ".join(f"{gpus * alone / (compute + exchanges + wait):.1f}" for wait in exposed)


def show() -> None:
    print("| Network | Scheme | 8 GPUs | 64 GPUs |\n|---|---|--:|--:|")
    for network in RATES:
        for scheme in ("data", "hybrid", "he"):
            sizes = two_ranks_bytes(network, scheme)
            cells = " | ".join(speed_ups(network, scheme, gpus, sizes) for gpus in LINKS)
            print(f"| `{network}` | `{scheme}` | {cells} |", flush=True)
