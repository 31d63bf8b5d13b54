"""The comparisons with PyTorch. Each needs the machine to itself."""

import itertools
import os
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bench.gpu.host import Host, PartError, Process, Row, read_metrics


class Step(NamedTuple):
    network: str
    batch: int
    least: float  # the ratio that is asked for
    mode: str = "train"

    def __str__(self) -> str:
        return f"{self.network}-{self.mode}-{self.batch}"

    def arguments(self) -> tuple[object, ...]:
        return (self.network, "--batch", self.batch, "--mode", self.mode)


STEPS = (
    Step("alexnet", 128, 1.5),
    Step("alexnet", 1024, 1.5),
    Step("prelu-small", 128, 1.5),
    Step("prelu-small", 1024, 1.5),
    Step("prelu-a", 128, 1.2),
    Step("prelu-c", 128, 1.2),
    Step("vgg19", 128, 1.2),
    Step("resnet18", 128, 1.7),
    Step("resnet50", 128, 1.1),
    Step("resnet18", 128, 1.7, "infer"),
    Step("resnet50", 128, 1.1, "infer"),
)
STEP_SECONDS = 2
LONGER = 3.5  # how many more steps we run than the rival
BENCH_WARM_UP_SECONDS = 0.5  # at least this lies between `bench`'s first step and its result
MOST_MEMORY = 0.7
EPOCH_IMAGES = 25_600
EPOCHS = 3


def speed_row(work: str, ours: float, rival: float, least: float) -> Row:
    ratio = ours / rival
    return Row(work, f"{ours:,.0f}", f"{rival:,.0f}", f"{ratio:.2f}x", f"{least}x", ratio >= least)


def memory_row(work: str, ours: float, rival: float, most: float | None = None) -> Row:
    share = ours / rival
    row = Row(work, f"{ours:,.0f}", f"{rival:,.0f}", f"{share:.0%}")
    if most is not None:
        row.target, row.passed = f"{most:.0%}", share <= most
    return row


def start_rivals(host: Host, networks: list[str] | None) -> dict[Step, Process]:
    """They compile side by side, and then wait for their turn on the GPU."""
    return {
        step: host.rival(
            f"torch-{step}", "steps", *step.arguments(), "--seconds", STEP_SECONDS, "--wait"
        )
        for step in STEPS
        if networks is None or step.network in networks
    }


def steps(host: Host, rivals: dict[Step, Process]) -> Iterator[Row]:
    """Steps on ready-made input, and the device memory that training takes."""
    for process in rivals.values():
        process.wait_for_output()
    for step, process in rivals.items():
        work = f"{step.network}, {step.mode}, batch {step.batch}"
        try:
            rival = process.result()
            # At least as long a run as the rival's, since the GPU's clock falls as it warms.
            count = round(LONGER * STEP_SECONDS * rival["images_per_second"] / step.batch)
            arguments = (*step.arguments(), "--steps", count, "--device", "cuda", "--json")
            ours = host.ours(f"bench-{step}", "bench", *arguments).result()
        except PartError as error:
            yield Row(work, str(error), passed=False)
            continue
        yield speed_row(
            f"{work}: images/s", ours["images_per_second"], rival["images_per_second"], step.least
        )
        if step.mode != "train":
            continue
        held = ours["peak_memory_mb"]
        yield memory_row(f"{work}: MB held", held, rival["reserved_mb"])
        live = rival["peak_memory_mb"]
        yield memory_row(f"{work}: against PyTorch's live tensors", held, live, MOST_MEMORY)


def seconds_to_first_step(process: Process) -> float:
    process.wait_for_output()
    seconds = time.time() - process.started
    process.finish()
    return seconds


def start(host: Host) -> Iterator[Row]:
    """From the command to the end of AlexNet's first step, with empty caches and then full ones."""
    cache = str(host.work / "start-cache")
    for work in ("first", "later"):
        process = host.ours(
            f"start-{work}",
            *("bench", "alexnet", "--batch", 128, "--steps", 1, "--device", "cuda", "--json"),
            RECTIFIER_CACHE=cache,
        )
        ours = seconds_to_first_step(process) - BENCH_WARM_UP_SECONDS
        process = host.rival(f"torch-start-{work}", "first-step", "alexnet", cache="start-compiled")
        rival = seconds_to_first_step(process)
        ratio = rival / ours
        yield Row(
            f"seconds to the first step, {work} use",
            *(f"{ours:.1f}", f"{rival:.1f}", f"{ratio:.1f}x", "5x"),
            passed=ratio >= 5,
        )


def multiply_photos(photos: Path, to: Path) -> None:
    """Copies that differ after the picture's end, so that no two files are the same."""
    files = sorted(path for path in photos.glob("*/*") if path.is_file())
    originals = [(path.parent.name, path.read_bytes()) for path in files[:1000]]
    for split, count in (("train", EPOCH_IMAGES), ("val", len(originals))):
        for number, (name, content) in zip(range(count), itertools.cycle(originals)):
            folder = to / split / name
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{number}.jpg").write_bytes(content + f"{split}{number}".encode())


def epochs(host: Host) -> Iterator[Row]:
    """AlexNet from a folder of JPEGs, against a DataLoader on all cores."""
    data, run = host.work / "many-photos", host.work / "epochs"
    multiply_photos(host.need_photos(), data)
    arguments = ("--model", "alexnet", "--batch", 128, "--epochs", EPOCHS, "--device", "cuda")
    process = host.ours("epochs", "train", data, *arguments, "--out", run)
    process.finish()
    our_seconds = time.time() - process.started
    ours = [epoch["images_per_second"] for epoch in read_metrics(run)]

    workers = len(os.sched_getaffinity(0))
    arguments_ = ("--data", data / "train", "--epochs", EPOCHS, "--workers", workers)
    process = host.rival("torch-epochs", "epochs", "alexnet", *arguments_)
    rival = process.result()["images_per_second"]
    rival_seconds = time.time() - process.started

    later = (statistics.harmonic_mean(rates[1:]) for rates in (ours, rival))
    yield speed_row("alexnet from JPEGs, after epoch 1: images/s", next(later), next(later), 4)
    yield Row(
        f"the whole command, {EPOCHS} epochs of {EPOCH_IMAGES:,}: seconds",
        *(f"{our_seconds:.1f}", f"{rival_seconds:.1f}", f"{rival_seconds / our_seconds:.1f}x"),
    )
