"""The processes that are timed, and the race that interleaves them."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Protocol

from bench.settings import ALLOCATORS, ROOT, Row, Setting

PROGRAM = ROOT / "build" / "rectifier"
PEER_ENVIRONMENT = {"ORT_DISABLE_TELEMETRY": "1", "TORCH_LOGS": "-torch.utils.cpp_extension"}


class ContestantError(Exception):
    pass


@dataclass(frozen=True)
class Timing:
    images_per_second: float
    peak_memory_mb: float

    @staticmethod
    def parse(line: str) -> "Timing":
        fields = json.loads(line)
        return Timing(fields["images_per_second"], fields["peak_memory_mb"])


class Contestant(Protocol):
    name: str

    def run(self, steps: int) -> Timing: ...


class Rectifier:
    """`rectifier bench`, started anew for each round."""

    name = "Rectifier"

    def __init__(self, row: Row, program: Path) -> None:
        file = ROOT / "bench" / "networks" / f"{row.network}.toml"
        self.environment = row.environment()
        self.network = str(file) if file.exists() else row.network
        self.command = [str(program), "bench", self.network]
        for option in ("mode", "batch", "size", "precision", "threads"):
            self.command += [f"--{option}", str(getattr(row, option))]

    def run(self, steps: int) -> Timing:
        command = [*self.command, "--steps", str(steps), "--device", "cpu", "--json"]
        result = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        if result.returncode != 0:
            raise ContestantError(f"{' '.join(command)} failed: {result.stderr.strip()}")
        return Timing.parse(result.stdout)


class Worker:
    """A rival that warms up once and sleeps between rounds. See worker.py."""

    module = "bench.worker"

    def __init__(self, row: Row, setting: Setting, onnx: Path | None = None) -> None:
        self.name = str(setting)
        self.setting = setting
        arguments = [json.dumps(asdict(row)), json.dumps(asdict(setting)), str(onnx)]
        self.process = subprocess.Popen(
            [sys.executable, "-m", self.module, *arguments],
            cwd=ROOT,
            env=row.environment() | PEER_ENVIRONMENT | ALLOCATORS[setting.allocator],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.warm_up = self.answer()

    def answer(self) -> Timing:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            raise ContestantError(f"{self.name} ended with status {self.process.wait()}.")
        return Timing.parse(line)

    def run(self, steps: int) -> Timing:
        print(steps, file=self.process.stdin, flush=True)
        return self.answer()

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()


@dataclass
class WholeProcess:
    """A command that classifies one image, timed from its start to its exit."""

    name: str
    command: list[str | Path]

    def run(self, steps: int) -> Timing:
        start, memory = time.perf_counter(), 0.0
        for _ in range(steps):
            process = subprocess.Popen(
                self.command, env=os.environ | PEER_ENVIRONMENT, stdout=subprocess.DEVNULL
            )
            _, process.returncode, usage = os.wait4(process.pid, 0)
            if process.returncode != 0:
                raise ContestantError(f"{self.name} failed on {self.command[-1]}.")
            memory = max(memory, usage.ru_maxrss / 1024)
        return Timing(steps / (time.perf_counter() - start), memory)


def steps_for(seconds: float, row: Row, workers: Sequence[Worker]) -> int:
    """As many as the fastest worker runs in that time."""
    fastest = max(worker.warm_up.images_per_second for worker in workers)
    return max(1, round(seconds * fastest / row.batch))


def race(contestants: Sequence[Contestant], steps: int, rounds: int) -> dict[str, list[Timing]]:
    """The order turns round after each round, so that a drifting clock favours nobody."""
    timings: dict[str, list[Timing]] = {contestant.name: [] for contestant in contestants}
    for number in range(rounds):
        for contestant in reversed(contestants) if number % 2 else contestants:
            time.sleep(0.1)  # until the last one's idle threads stop spinning
            timings[contestant.name].append(contestant.run(steps))
    return timings


def ratios(first: Sequence[Timing], second: Sequence[Timing]) -> list[float]:
    """How many times faster `first` was, round by round."""
    return [a.images_per_second / b.images_per_second for a, b in zip(first, second, strict=True)]
