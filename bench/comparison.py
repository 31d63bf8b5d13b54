"""Races Rectifier against its rivals on one row, and words the result."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from bench.contestants import Rectifier, Timing, WholeProcess, Worker, race, ratios, steps_for
from bench.settings import ROOT, Row, inference_engines, untuned_pytorch
from bench.tuning import tuned_setting

Timings = dict[str, list[Timing]]

TABLE_HEAD = (
    "| Work | Ours, images/s | Rival, images/s | Ratio: median (range) | Ours, MB | Rival, MB "
    "| Fastest rival | Others, images/s |\n|---|--:|--:|--:|--:|--:|---|---|"
)


@contextmanager
def exported(row: Row) -> Iterator[Path]:
    """The ONNX file, with export.py's other files beside it."""
    with TemporaryDirectory() as folder:
        path = Path(folder) / "network.onnx"
        arguments = [row.network, str(row.size), row.mode, str(path)]
        subprocess.run([sys.executable, "-m", "bench.export", *arguments], cwd=ROOT, check=True)
        yield path


def race_processes(row: Row, program: Path, rounds: int) -> Timings:
    with exported(row) as onnx:
        model, photo = onnx.with_suffix(".safetensors"), onnx.with_suffix(".jpg")
        script = ROOT / "bench" / "minimal_predict.py"
        both = [
            WholeProcess(Rectifier.name, [program, "predict", "--device", "cpu", model, photo]),
            WholeProcess("ONNX Runtime script", [sys.executable, script, onnx, photo]),
        ]
        race(both, steps=1, rounds=1)  # brings the files into the page cache
        return race(both, steps=3, rounds=rounds)


def race_steps(row: Row, program: Path, seconds: float, rounds: int) -> Timings:
    with ExitStack() as stack:
        tuned = tuned_setting(row)
        workers = [stack.enter_context(closing(Worker(row, tuned or untuned_pytorch(row))))]
        workers[0].name += "" if tuned else " (untuned)"
        if row.mode == "infer":
            with exported(row) as onnx:
                for setting in inference_engines(row):
                    workers.append(stack.enter_context(closing(Worker(row, setting, onnx))))
        return race([Rectifier(row, program), *workers], steps_for(seconds, row, workers), rounds)


def table_line(row: Row, timings: Timings) -> str:
    rates = {name: median(one.images_per_second for one in own) for name, own in timings.items()}
    rivals = [name for name in timings if name != Rectifier.name]
    fastest, *others = sorted(rivals, key=lambda name: -rates[name])
    pair = (Rectifier.name, fastest)
    leads = ratios(*(timings[name] for name in pair))
    cells = [
        str(row),
        *(f"{rates[name]:.4g}" if rates[name] < 1000 else f"{rates[name]:.0f}" for name in pair),
        f"{median(leads):.2f} ({min(leads):.2f}-{max(leads):.2f})",
        *(f"{max(one.peak_memory_mb for one in timings[name]):.0f}" for name in pair),
        fastest,
        "; ".join(f"{name}: {rates[name]:.1f}" for name in others),
    ]
    return f"| {' | '.join(cells)} |"


def compare(row: Row, program: Path, seconds: float, rounds: int) -> str:
    if row.mode == "predict":
        return table_line(row, race_processes(row, program, rounds))
    return table_line(row, race_steps(row, program, seconds, rounds))
