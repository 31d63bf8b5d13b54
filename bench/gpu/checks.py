"""The parts that time nothing, and so can share the machine."""

import json
import math
import shutil
import signal
import time
from collections.abc import Iterator
from pathlib import Path

from bench.gpu.host import Host, PartError, Process, Row, read_metrics

CHECK = ("devices", "--check", "--device", "cuda", "--json")
SANITIZER_SECONDS = 100
MIXED = ("--precision", "mixed")
TRAINING = ("--model", "alexnet", "--batch", 32, "--seed", 1, "--json")


def check_row(work: str, process: Process) -> Row:
    checks = process.result()["checks"]
    tensors = sum(check["comparisons"] for check in checks)
    worst = max(check["worst"] for check in checks)
    return Row(work, f"{tensors} tensors, worst {worst:.2f} of its tolerance")


def check(host: Host) -> Iterator[Row]:
    """The table of cases and whole steps, against the reference."""
    processes = {
        "cases, mixed": host.ours("check-mixed", *CHECK, *MIXED),
        "cases, fp32": host.ours("check-fp32", *CHECK, "--precision", "fp32"),
        "cases, mixed, cuDNN's convolutions": host.ours(
            "check-cudnn", *CHECK, *MIXED, RECTIFIER_CUDA_KERNELS="cuDNN"
        ),
    }
    for work, process in processes.items():
        yield check_row(work, process)


def sanitizer_row(work: str, output: str) -> Row:
    """racecheck flags cuBLAS's kernels, and fails on a graph if it is told to leave them out."""
    summary = output.splitlines()[-1].strip("= ")
    if not summary.startswith("RACECHECK"):
        return Row(work, summary, passed=summary == "ERROR SUMMARY: 0 errors")
    races = [line for line in output.splitlines() if "Race reported between" in line]
    ours = sum("rectifier" in line for line in races)
    text = f"{ours} races in our kernels, {len(races) - ours} in NVIDIA's"
    return Row(work, text, passed=ours == 0 and "Internal Sanitizer Error" not in output)


def sanitize(host: Host) -> Iterator[Row]:
    """The cases again, under compute-sanitizer."""
    program = shutil.which("compute-sanitizer") or shutil.which(
        "compute-sanitizer", path="/usr/local/cuda/bin"
    )
    if program is None:
        raise PartError("compute-sanitizer was not found; add the toolkit's bin folder to PATH")
    runs = {
        "memcheck, mixed": ("memcheck", MIXED),
        "memcheck, fp32": ("memcheck", ("--precision", "fp32", "--quick")),
        "synccheck": ("synccheck", (*MIXED, "--quick")),
        "racecheck": ("racecheck", (*MIXED, "--quick")),
    }
    processes = {
        work: host.ours(
            work.replace(", ", "-"),
            *CHECK,
            *cases,
            under=(program, "--tool", tool, "--print-limit", "0"),
        )
        for work, (tool, cases) in runs.items()
    }
    for work, process in processes.items():
        try:
            output = process.finish(process.started + SANITIZER_SECONDS - time.time())
            yield sanitizer_row(f"compute-sanitizer {work}", output)
        except PartError as error:
            yield Row(f"compute-sanitizer {work}", str(error), passed=False)


def weights_of(run: Path) -> bytes:
    """The tensors of a run's last checkpoint, without the header, which holds timings."""
    content = (run / "last.safetensors").read_bytes()
    return content[8 + int.from_bytes(content[:8], "little") :]


def train(host: Host) -> Iterator[Row]:
    """A short run on the photos, the same run stopped and resumed, and its model on the CPU."""
    photos, epochs = host.need_photos(), 100
    whole, broken = host.work / "whole", host.work / "broken"
    arguments = ("train", photos, *TRAINING, "--epochs", epochs, "--device", "cuda")
    host.ours("train-whole", *arguments, "--out", whole).finish()
    losses = [epoch["train_loss"] for epoch in read_metrics(whole)]
    classes = sum(folder.is_dir() for folder in photos.iterdir())
    yield Row(
        f"alexnet, {epochs} epochs on the photos",
        f"loss {losses[0]:.2f} to {losses[-1]:.2f}",
        passed=losses[-1] < math.log(classes) / 2,
    )

    process = host.ours("train-broken", *arguments, "--out", broken)
    while process.child.poll() is None and "20/" not in process.errors.read_text():
        time.sleep(0.005)
    process.child.send_signal(signal.SIGTERM)
    if process.child.wait() != 128 + signal.SIGTERM:
        raise PartError(f"the run was not stopped in time; see {process.errors}")
    stopped_in = len(read_metrics(broken)) + 1
    # With an empty cache, only the choices that the run has stored can make it repeat itself.
    empty = str(host.work / "empty-cache")
    host.ours("train-resumed", "train", "--resume", broken, RECTIFIER_CACHE=empty).finish()
    same = weights_of(whole) == weights_of(broken)
    yield Row(
        f"resumed in epoch {stopped_in}",
        "the same weights, bit for bit" if same else "other weights",
        passed=same,
    )

    guesses = {}
    for device, precision in (("cpu", "fp32"), ("cuda", "fp32"), ("cuda", "mixed")):
        compute = ("--device", device, "--precision", precision, "--json")
        model = whole / "last.safetensors"
        lines = host.ours(f"predict-{device}-{precision}", "predict", model, photos, *compute)
        guesses[device, precision] = [
            json.loads(line)["top"][0] for line in lines.finish().splitlines()
        ]
    for precision, tolerance in (("fp32", 1e-3), ("mixed", 0.1)):
        pairs = list(zip(guesses["cpu", "fp32"], guesses["cuda", precision], strict=True))
        agreeing = sum(cpu["class"] == gpu["class"] for cpu, gpu in pairs)
        gap = max(abs(cpu["probability"] - gpu["probability"]) for cpu, gpu in pairs)
        yield Row(
            f"that model in {precision}, against the CPU",
            f"{agreeing} of {len(pairs)} classes agree, probabilities within {gap:.0e}",
            passed=gap < tolerance and agreeing >= 0.98 * len(pairs),
        )
