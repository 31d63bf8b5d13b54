"""Each scheme with one rank, whose sums and messages to itself go through NCCL."""

from collections.abc import Iterator

from bench.gpu.host import Host, Row, read_metrics
from bench.gpu.training import command

SCHEMES = ("data", "hybrid", "he", "towers")
TOLERANCE = 1e-3


def nccl(host: Host) -> Iterator[Row]:
    options = ("--model", "alexnet", "--size", 99, "--width", 0.25, "--batch", 48, "--lr", 0.001)
    arguments = command(host, 2, *options, "--precision", "fp32", "--set", "clip=5")
    runs = {"alone": [], **{scheme: ["--parallel", scheme] for scheme in SCHEMES}}
    processes = [
        host.ours(f"nccl-{name}", *arguments, *words, "--out", host.work / f"nccl-{name}")
        for name, words in runs.items()
    ]
    for process in processes:
        process.finish()
    losses = {name: read_metrics(host.work / f"nccl-{name}")[-1]["train_loss"] for name in runs}
    for scheme in SCHEMES:
        error = abs(losses[scheme] / losses["alone"] - 1)
        text = f"loss {losses[scheme]:.5f}, {error:.1e} off that without NCCL"
        yield Row(f"--parallel {scheme}, one rank", text, passed=error < TOLERANCE)
