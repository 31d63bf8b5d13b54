"""One pass of a model over a folder of photos, as either side is asked for it."""

import json
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

from bench.settings import ALLOCATORS


@dataclass(frozen=True)
class Job:
    task: str  # "predict", "embed" or "dense"
    network: str
    model: str
    folder: str
    out: str  # ends in .npy for "embed"
    scales: tuple[int, ...] = ()  # for "dense"
    # PyTorch's settings.
    bf16: bool = True
    compiled: bool = False
    workers: int = 0
    batch: int = 64
    serves: bool = False

    @staticmethod
    def parse(text: str) -> "Job":
        return Job(**json.loads(text))

    def text(self) -> str:
        return json.dumps(asdict(self))

    def setting(self) -> str:
        return f"{'compiled' if self.compiled else 'eager'}, workers: {self.workers}"

    def paths(self) -> list[Path]:
        return sorted(Path(self.folder).iterdir())

    def pytorch(self) -> list[str | Path]:
        # Idle threads that spin would take the cores from the DataLoader's workers.
        waiting = {"OMP_WAIT_POLICY": "passive"} if self.workers else {}
        variables = [
            f"{name}={value}" for name, value in (ALLOCATORS["tcmalloc"] | waiting).items()
        ]
        return ["env", *variables, sys.executable, "-m", "bench.torch_folder", self.text()]

    def rectifier(self, program: Path) -> list[str | Path]:
        words = {
            "predict": ["predict", "--json"],
            "embed": ["embed", "--out", self.out],
            "dense": ["predict", "--json", "--scales", ",".join(map(str, self.scales))],
        }[self.task]
        return [program, *words, self.model, self.folder, "--device", "cpu", "--quiet"]
