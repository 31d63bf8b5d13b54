"""Races the Hamming scan against Faiss's flat binary index."""

import subprocess
import time
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import median

import faiss
import numpy as np
from numpy.typing import NDArray

from bench.contestants import PROGRAM, Contestant, Timing, race, ratios
from bench.search.program import print_head, print_row

CODES = 1_000_000
BITS = 256
QUERIES = 64


@dataclass
class Job:
    together: int
    nearest: int
    distances: int | None = None

    def finish(self, queries: int, seconds: float, distances: int) -> Timing:
        """Every side must find neighbours at the same distances."""
        if self.distances not in (None, distances):
            raise ValueError(f"The sums of the distances differ: {self.distances}, {distances}.")
        self.distances = distances
        return Timing(queries / seconds, 0)


@dataclass
class Ours:
    process: subprocess.Popen[str]
    job: Job
    name: str = "Rectifier"

    def run(self, steps: int) -> Timing:
        assert self.process.stdout
        print(steps, self.job.together, self.job.nearest, file=self.process.stdin, flush=True)
        seconds, distances = self.process.stdout.readline().split()
        return self.job.finish(steps, float(seconds), int(distances))


@dataclass
class Faiss:
    index: faiss.IndexBinaryFlat
    queries: NDArray[np.uint8]
    job: Job
    name: str

    def run(self, steps: int) -> Timing:
        self.index.use_heap = self.name == "heap"
        batches = np.split(self.queries[:steps], steps // self.job.together)
        start = time.perf_counter()
        found = [self.index.search(batch, self.job.nearest)[0] for batch in batches]
        return self.job.finish(steps, time.perf_counter() - start, int(np.sum(found)))


def print_race(title: str, contestants: list[Contestant], rounds: int) -> None:
    ours, *rivals = race(contestants, QUERIES, rounds).values()
    times = [median(1000 / one.images_per_second for one in own) for own in (ours, *rivals)]
    leads = ratios(ours, rivals[times[1:].index(min(times[1:]))])
    spread = f"{median(leads):.2f} ({min(leads):.2f}-{max(leads):.2f})"
    print_row(title, f"{times[0]:.3f}", f"{min(times[1:]):.3f}", spread)


def report(work: Path, rounds: int) -> None:
    random = np.random.default_rng(1)
    codes, queries = (
        random.integers(256, size=(n, BITS // 8), dtype="u1") for n in (CODES, QUERIES)
    )
    codes.tofile(work / "codes")
    queries.tofile(work / "queries")
    index = faiss.IndexBinaryFlat(BITS)
    index.add(codes)
    driver = [
        str(PROGRAM.with_name("search_benchmark")),
        str(work / "codes"),
        str(work / "queries"),
    ]
    print(f"Faiss {faiss.__version__}, {faiss.get_compile_options()}\n")
    print_head("Threads, queries at once, nearest", "Ours, ms", "Faiss, ms", "Ratio")
    for threads in sorted({1, faiss.omp_get_max_threads()}):
        faiss.omp_set_num_threads(threads)
        command = [*driver, str(BITS), str(threads)]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as process:
            for together, nearest in product((1, QUERIES), (10, 1000)):
                job = Job(together, nearest)
                sides: list[Contestant] = [Ours(process, job)]
                sides += [Faiss(index, queries, job, method) for method in ("heap", "counting")]
                print_race(f"{threads}, {together}, {nearest}", sides, rounds)
