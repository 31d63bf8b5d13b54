"""Two one-thread ranks against one, and against DistributedDataParallel."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from statistics import median

from bench.contestants import PROGRAM, Contestant, Rectifier, Timing, Worker, race, ratios
from bench.ranks.launch import mpirun
from bench.settings import Row, untuned_pytorch


class Ranks(Rectifier):
    def __init__(self, row: Row, scheme: str | None) -> None:
        super().__init__(row, PROGRAM)
        self.name = f"2 ranks, {scheme or 'default'}"
        self.command = [*mpirun(2), *self.command, *(["--parallel", scheme] if scheme else [])]


class Unconnected:
    """Two processes with half a batch each and no messages: what the cores allow."""

    name = "2 unconnected processes"

    def __init__(self, row: Row) -> None:
        self.half = Rectifier(replace(row, batch=row.batch // 2), PROGRAM)

    def run(self, steps: int) -> Timing:
        with ThreadPoolExecutor(2) as pool:
            both = list(pool.map(self.half.run, [steps, steps]))
        return Timing(2 * min(one.images_per_second for one in both), 0)


class Ddp(Worker):
    module = "bench.ranks.ddp"

    def __init__(self, row: Row, name: str) -> None:
        super().__init__(row, replace(untuned_pytorch(row), engine=name))
        self.name = name


def compare(network: str, schemes: list[str], steps: int, rounds: int) -> None:
    row = Row(network, "train", 128, threads=1)
    alone = Rectifier(row, PROGRAM)
    alone.name = "1 rank"
    default = Ranks(row, None)
    with ExitStack() as stack:
        rivals = [
            stack.enter_context(closing(Ddp(row, name)))
            for name in ("DDP, fp32 gradients", "DDP, bf16 gradients")
        ]
        others = [Ranks(row, scheme) for scheme in schemes]
        everyone: list[Contestant] = [default, alone, Unconnected(row), *others, *rivals]
        timings = race(everyone, steps, rounds)
    print(f"\n| {network} | images/s | 2 ranks' lead: median (range) |\n|---|--:|--:|")
    for name, own in timings.items():
        leads = ratios(timings[default.name], own)
        rate = median(timing.images_per_second for timing in own)
        print(f"| {name} | {rate:.1f} | {median(leads):.2f} ({min(leads):.2f}-{max(leads):.2f}) |")
