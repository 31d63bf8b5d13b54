import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
STAGE = ROOT / "build/stage"
PROGRAM = STAGE / "archive/bin/rectifier"
DRIVER = ROOT / "build/forms/forms"
TRAIN = "train data --model prelu-tiny --size 32 --width 0.25 --epochs 1"
# The command's words and the Python call. driver.cpp has the same jobs.
JOBS = {
    "check": ("check data", "check('data')"),
    "train": (TRAIN, "train('data', model='prelu-tiny', size=32, width=0.25, epochs=1)"),
    "eval": ("eval run data", "evaluate('run', 'data')"),
    "predict": ("predict run data", "predict('run', 'data')"),
    "embed": ("embed run data --out out.npy", "embed('run', 'data')"),
    "index": (
        "index run data --out index --rebuild",
        "index('run', 'data', 'index', rebuild=True)",
    ),
    "search": ("search index data/0", "search('index', 'data/0')"),
    "export": ("export run --out out.onnx", "export('run', 'out.onnx')"),
    "import": (
        "import out.onnx --out out.safetensors",
        "import_model('out.onnx', 'out.safetensors')",
    ),
}

Call = Sequence[str | Path]


def output(call: Call, folder: Path) -> str:
    variables = {"PYTHONPATH": f"{STAGE / 'wheel'}:{ROOT}", "RECTIFIER_CACHE": f"{folder}/cache"}
    ended = subprocess.run(
        call, cwd=folder, env=os.environ | variables, capture_output=True, text=True
    )
    if ended.returncode != 0:
        sys.exit(ended.stderr)
    return ended.stdout


def process_seconds(call: Call, folder: Path) -> float:
    start = time.perf_counter()
    output(call, folder)
    return time.perf_counter() - start


def reported_seconds(call: Call, folder: Path) -> float:
    return float(output(call, folder))


def row(
    name: str, calls: list[Call], measure: Callable[[Call, Path], float], folder: Path, rounds: int
) -> str:
    """The forms take turns, and each gets its median in milliseconds."""
    turns = [[measure(call, folder) for call in calls] for _ in range(rounds)]
    times = (f"{1000 * median(own):,.1f}" for own in zip(*turns, strict=True))
    return f"| {name} | {' | '.join(times)} |"


def write_images(folder: Path, count: int) -> None:
    random = np.random.default_rng(0)
    for number in range(count):
        file = folder / f"data/{number % 10}/{number}.ppm"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(b"P6 32 32 255\n" + random.bytes(32 * 32 * 3))


def time_jobs(folder: Path, count: int, rounds: int) -> None:
    write_images(folder, count)
    output([PROGRAM, *TRAIN.split(), "--out", "run"], folder)
    for name, (words, code) in JOBS.items():
        python = [sys.executable, "-c", f"import rectifier; rectifier.{code}"]
        calls: list[Call] = [[PROGRAM, *words.split()], [DRIVER, name], python]
        print(
            row(f"`{name}`, {count:,} images", calls, process_seconds, folder, rounds), flush=True
        )


def time_calls(folder: Path, model: str, rounds: int) -> None:
    output([PROGRAM, "import", model, "--out", "model.safetensors"], folder)
    output([PROGRAM, "export", "model.safetensors", "--out", "model.onnx"], folder)
    python = [sys.executable, "-m", "bench.forms.calls"]
    for count, repeats in (("1", "30"), ("16", "3")):
        calls: list[Call] = [
            [DRIVER, "calls", "model.safetensors", count, repeats],
            [*python, "model.safetensors", count, repeats],
            [*python, "model.onnx", count, repeats],
        ]
        print(row(count, calls, reported_seconds, folder, rounds), flush=True)


def build_driver() -> None:
    tools = ROOT / ".deps/build/bin"
    settings = [f"-DCMAKE_PREFIX_PATH={STAGE / 'archive'}", f"-DCMAKE_CXX_COMPILER={tools / 'g++'}"]
    output([tools / "cmake", "-S", "bench/forms", "-B", DRIVER.parent, *settings], ROOT)
    output([tools / "cmake", "--build", DRIVER.parent], ROOT)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.forms")
    parser.add_argument("--images", type=int, nargs="*", default=[20, 10_000])
    parser.add_argument("--model", default="hf:timm/resnet18.a1_in1k", help="takes 224 pixels")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    build_driver()
    print("| Job | Command, ms | C++, ms | Python, ms |\n|---|--:|--:|--:|")
    for count in options.images:
        with tempfile.TemporaryDirectory() as folder:
            time_jobs(Path(folder), count, options.rounds)
    print("\n| Images a call | C++, ms | Python, ms | ONNX Runtime, ms |\n|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        time_calls(Path(folder), options.model, options.rounds)


main()
