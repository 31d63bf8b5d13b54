"""Times `predict`, `embed` and dense testing on a folder of JPEGs beside PyTorch."""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from bench.contestants import PEER_ENVIRONMENT, PROGRAM, Timing, WholeProcess, Worker, race, ratios
from bench.folder_job import Job
from bench.settings import ROOT, Row

TABLE_HEAD = (
    "| Work | Photos | Ours, photos/s | PyTorch, photos/s | Ratio: median (range) "
    "| Whole process: ours, s | PyTorch, s | Ratio | PyTorch's setting |\n"
    "|---|--:|--:|--:|--:|--:|--:|--:|---|"
)
CORES = len(os.sched_getaffinity(0))
# The tasks that share a set of rivals.
SUITES = {"centre": ["predict", "embed"], "dense": ["dense"]}


class WarmPyTorch(Worker):
    """Its first answer comes after a pass that compiles it and shows it every size of photo."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.name = "PyTorch"
        self.process = subprocess.Popen(
            replace(job, serves=True).pytorch(),
            cwd=ROOT,
            env=os.environ | PEER_ENVIRONMENT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def seconds(self, job: Job) -> float:
        print(job.text(), file=self.process.stdin, flush=True)
        return len(job.paths()) / self.answer().images_per_second


@dataclass
class Steady:
    """The rate at which photos are added to a pass over a few, which takes out the start."""

    name: str
    seconds: Callable[[Job], float]
    job: Job
    few: str

    def run(self, steps: int = 1) -> Timing:
        short = replace(self.job, folder=self.few)
        photos = len(self.job.paths()) - len(short.paths())
        return Timing(photos / (self.seconds(self.job) - self.seconds(short)), 0)


def rival_forms(job: Job, compiles: bool) -> list[Job]:
    compiled = [replace(job, compiled=True), replace(job, compiled=True, workers=1)]
    return [job, *compiled] if compiles else [job]


def fastest_rival(rivals: list[WarmPyTorch], few: str) -> Steady:
    """Tries each form once, and the one with DataLoader workers at several counts."""
    choices = [
        Steady(rival.name, rival.seconds, replace(rival.job, workers=count), few)
        for rival in rivals
        for count in (sorted({1, max(CORES // 2, 1), CORES}) if rival.job.workers else [0])
    ]
    rates = [choice.run().images_per_second for choice in choices]
    for choice, rate in zip(choices, rates, strict=True):
        print(f"  {choice.job.setting()}: {rate:.3g} photos/s", file=sys.stderr)
    return choices[rates.index(max(rates))]


def seconds(command: list[str | Path]) -> float:
    return 1 / WholeProcess(str(command[0]), command).run(1).images_per_second


def linked(photos: list[Path], count: int, folder: Path) -> str:
    """A folder of `count` photos, taken evenly from all."""
    folder.mkdir()
    for index in range(count):
        photo = photos[index * len(photos) // count]
        (folder / f"{index:06}{photo.suffix}").symlink_to(photo.resolve())
    return str(folder)


@contextmanager
def prepared(task: str, network: str, options: argparse.Namespace) -> Iterator[tuple[Job, str]]:
    """The job, and a folder with an eighth of its photos. The weights are random."""
    photos = sorted(
        path for path in options.photos.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg")
    )
    count = options.dense_count if task == "dense" else options.count
    with TemporaryDirectory() as name:
        folder = Path(name)
        export = [sys.executable, "-m", "bench.export", network, "224", "model", f"{name}/net"]
        subprocess.run(export, cwd=ROOT, check=True)
        job = Job(
            task,
            network,
            str(folder / "net.safetensors"),
            linked(photos, count, folder / "all"),
            str(folder / "out.npy"),
            tuple(options.scales) if task == "dense" else (),
            Row(network, "infer", 1).allows_bf16(),
        )
        yield job, linked(photos, max(count // 8, 1), folder / "few")


def table_line(best: Steady, program: Path, rounds: int) -> str:
    job, few = best.job, best.few
    rectifier = Steady("Rectifier", lambda one: seconds(one.rectifier(program)), job, few)
    ours, theirs = race([rectifier, best], 1, rounds).values()
    leads = ratios(ours, theirs)
    # Compiling takes longer than it saves, even from its cache, so the whole process is eager.
    whole = rectifier.seconds(job), seconds(replace(best.job, compiled=False).pytorch())
    cells = [
        f"{job.task} {job.network} {','.join(map(str, job.scales))}".strip(),
        str(len(job.paths())),
        *(f"{median(one.images_per_second for one in side):.3g}" for side in (ours, theirs)),
        f"{median(leads):.2f} ({min(leads):.2f}-{max(leads):.2f})",
        *(f"{time:.2f}" for time in (*whole, whole[1] / whole[0])),
        best.job.setting(),
    ]
    return f"| {' | '.join(cells)} |"


def compare(
    tasks: list[str], few: str, rivals: list[WarmPyTorch], options: argparse.Namespace
) -> None:
    best = fastest_rival(rivals, few)
    for task in tasks:
        rival = replace(best, job=replace(best.job, task=task))
        print(table_line(rival, options.program, options.rounds), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of JPEGs")
    parser.add_argument("--suites", nargs="+", default=list(SUITES), choices=list(SUITES))
    parser.add_argument("--networks", nargs="+", default=["alexnet", "prelu-small"])
    parser.add_argument("--scales", nargs="+", type=int, default=[256], help="for dense")
    parser.add_argument("--count", type=int, default=512, help="photos a pass")
    parser.add_argument("--dense-count", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--eager", action="store_true", help="where compiling takes too long")
    parser.add_argument("--program", type=Path, default=PROGRAM)
    options = parser.parse_args()
    print(TABLE_HEAD)
    for network in options.networks:
        for tasks in (SUITES[suite] for suite in options.suites):
            with prepared(tasks[0], network, options) as (job, few), ExitStack() as stack:
                forms = rival_forms(job, compiles=not options.eager)
                rivals = [stack.enter_context(closing(WarmPyTorch(form))) for form in forms]
                for rival in rivals:
                    rival.answer()
                compare(tasks, few, rivals, options)


if __name__ == "__main__":
    main()
