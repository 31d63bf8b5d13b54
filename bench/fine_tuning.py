"""Races `rectifier train DATA`, with no flags, against timm's train.py on the same weights.

Each side is timed from the start of its process to the moment that its table of epochs shows an
accuracy. Run both once beforehand, so that the weights are cached.
"""

import argparse
import csv
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.settings import ALLOCATORS, ROOT

# The settings that serve timm best on a CPU: bf16, channels last, a fused optimiser, the mild
# augmentation that suits a short run, and a rate that falls after every step.
TIMM_SETTINGS = """
    --model resnet18.a1_in1k --pretrained --device cpu --amp --amp-dtype bfloat16 --channels-last
    --opt adamw --opt-kwargs fused=True --weight-decay 0.01 --batch-size 32 --sched cosine
    --sched-on-updates --warmup-epochs 0 --scale 0.5 1 --color-jitter 0 --train-interpolation
    bilinear --workers 1 --no-prefetcher --checkpoint-hist 1
""".split()  # noqa: SIM905


@dataclass
class Curve:
    epochs: list[tuple[float, float]]  # seconds, and the accuracy in percent
    seconds: float  # of the whole process

    def best(self) -> float:
        return max(accuracy for _, accuracy in self.epochs)

    def reaches(self, target: float) -> str:
        times = [seconds for seconds, accuracy in self.epochs if accuracy >= target - 1e-3]
        return f"{times[0]:.1f} s" if times else "never"


def accuracies(table: Path) -> list[float]:
    """Of the whole rows in metrics.csv or timm's summary.csv."""
    text = table.read_text() if table.exists() else ""
    return [
        float(row["eval_top1"]) if "eval_top1" in row else 100 - 100 * float(row["val_top1_error"])
        for row in csv.DictReader(text[: text.rfind("\n") + 1].splitlines())
    ]


def watch(command: list[str | Path], table: Path, environment: dict[str, str]) -> Curve:
    epochs: list[tuple[float, float]] = []
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=sys.stderr, env=os.environ | environment) as process:
        running = True
        while running:
            time.sleep(0.1)
            running = process.poll() is None
            seconds = time.perf_counter() - start
            epochs += [(seconds, accuracy) for accuracy in accuracies(table)[len(epochs) :]]
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Curve(epochs, seconds)


def run_rectifier(program: Path, data: Path) -> Curve:
    """With an empty cache of images, since timm has none."""
    with TemporaryDirectory() as folder:
        run = Path(folder) / "run"
        command: list[str | Path] = [program, "train", data, "--device", "cpu", "--out", run]
        return watch(command, run / "metrics.csv", {"RECTIFIER_CACHE": f"{folder}/cache"})


def run_timm(script: Path, data: Path, epochs: int, rate: float) -> Curve:
    classes = sum(path.is_dir() for path in (data / "train").iterdir())
    with TemporaryDirectory() as folder:
        command: list[str | Path] = [sys.executable, script, "--data-dir", data, *TIMM_SETTINGS]
        command += ["--num-classes", str(classes), "--epochs", str(epochs), "--lr", str(rate)]
        command += ["--output", folder, "--experiment", "run"]
        environment = ALLOCATORS["tcmalloc"] | {"HF_HUB_OFFLINE": "1"}
        return watch(command, Path(folder) / "run/summary.csv", environment)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="class folders under train/ and val/")
    parser.add_argument("--target", type=float, default=96, help="an accuracy, in percent")
    parser.add_argument("--timm", type=Path, help="timm's train.py; without it, no rival runs")
    parser.add_argument("--epochs", type=int, nargs="+", default=[1], help="of each timm run")
    parser.add_argument("--lr", type=float, nargs="+", default=[1e-3], help="timm's rates to try")
    parser.add_argument("--program", type=Path, default=ROOT / "build/rectifier")
    arguments = parser.parse_args()

    curves = {"Rectifier": run_rectifier(arguments.program, arguments.data)}
    for epochs in arguments.epochs if arguments.timm else []:
        for rate in arguments.lr:
            name = f"timm, --epochs {epochs} --lr {rate}"
            curves[name] = run_timm(arguments.timm, arguments.data, epochs, rate)

    print(
        f"| Trainer | To {arguments.target}% | Best | Whole run | Epochs |\n|---|--:|--:|--:|---|"
    )
    for name, curve in curves.items():
        points = ", ".join(f"{accuracy:.1f}% at {at:.0f} s" for at, accuracy in curve.epochs)
        print(
            f"| {name} | {curve.reaches(arguments.target)} | {curve.best():.1f}% "
            f"| {curve.seconds:.1f} s | {points} |"
        )


if __name__ == "__main__":
    main()
