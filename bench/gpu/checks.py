"""The table of cases on the GPU, by itself and under compute-sanitizer."""

import shutil
import time
from collections.abc import Iterator

from bench.gpu.host import Host, PartError, Process, Row

CHECK = ("devices", "--check", "--device", "cuda", "--json")
SANITIZER_SECONDS = 100
MIXED = ("--precision", "mixed")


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
