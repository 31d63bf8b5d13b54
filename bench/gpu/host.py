"""Starts Rectifier and PyTorch on the GPU host, and collects the rows of the final table."""

import csv
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PATIENCE_SECONDS = 240


class PartError(Exception):
    """A part could not give its result. The others still run."""


@dataclass
class Row:
    work: str
    ours: str
    rival: str = ""
    ratio: str = ""
    target: str = ""
    passed: bool = True


class Process:
    """A command whose output goes to two logs, so that it can run beside others."""

    def __init__(self, log: Path, command: list[object], environment: dict[str, str]) -> None:
        self.output, self.errors = log.with_suffix(".out"), log.with_suffix(".err")
        self.started = time.time()
        with self.output.open("w") as output, self.errors.open("w") as errors:
            self.child = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=errors,
                env=os.environ | environment,
            )

    def wait_for_output(self, lines: int = 1) -> None:
        while self.output.read_text().count("\n") < lines and self.child.poll() is None:
            if time.time() > self.started + PATIENCE_SECONDS:
                return
            time.sleep(0.05)

    def finish(self, patience: float = PATIENCE_SECONDS) -> str:
        """Sends the line that a waiting rival needs, and returns all of its output."""
        try:
            self.child.communicate(b"\n", timeout=max(patience, 1))
        except subprocess.TimeoutExpired:
            self.child.kill()
            raise PartError(f"{self.output.stem} took too long") from None
        if self.child.returncode != 0:
            last = (self.errors.read_text().strip() or self.output.read_text()).splitlines()[-1:]
            raise PartError(f"{self.output.stem}: {''.join(last)[:200]} (see {self.errors})")
        return self.output.read_text()

    def result(self) -> Any:
        return json.loads(self.finish().splitlines()[-1])


class Host:
    def __init__(self, kit: Path, photos: Path, work: Path, logs: Path) -> None:
        self.kit, self.photos, self.work, self.logs = kit, photos, work, logs
        self.logs.mkdir(parents=True, exist_ok=True)
        self.processes: list[Process] = []

    def start(self, name: str, command: list[object], environment: dict[str, str]) -> Process:
        self.processes.append(Process(self.logs / name, command, environment))
        return self.processes[-1]

    def ours(
        self, name: str, *arguments: object, under: tuple[str, ...] = (), **variables: str
    ) -> Process:
        """Starts Rectifier, perhaps `under` a tool, with a cache of the kit's own."""
        libraries = [str(self.kit / "lib"), os.environ.get("LD_LIBRARY_PATH", "")]
        environment = {
            "LD_LIBRARY_PATH": ":".join(filter(None, libraries)),
            "RECTIFIER_CACHE": str(self.work / "cache"),
        }
        command = [*under, self.kit / "bin/rectifier", *arguments]
        return self.start(name, command, environment | variables)

    def rival(self, name: str, *arguments: object, cache: str = "compiled") -> Process:
        environment = {
            "TORCHINDUCTOR_CACHE_DIR": str(self.work / cache),
            "TRITON_CACHE_DIR": str(self.work / cache / "triton"),
        }
        return self.start(name, [sys.executable, "-m", "bench.gpu.rival", *arguments], environment)

    def need_photos(self) -> Path:
        if not self.photos.is_dir():
            raise PartError("this kit has no photos; give --photos FOLDER")
        return self.photos

    def stop_all(self) -> None:
        for process in self.processes:
            process.child.kill()


def read_metrics(run: Path) -> list[dict[str, float]]:
    with (run / "metrics.csv").open() as file:
        return [
            {name: float(value) for name, value in row.items() if value}
            for row in csv.DictReader(file)
        ]
