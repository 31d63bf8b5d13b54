"""Checks Rectifier on this machine's GPU, compares it with PyTorch, and prints a table."""

import argparse
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from bench.gpu import checks, nccl, timings, training
from bench.gpu.host import Host, PartError, Row

Part = Callable[[Host], Iterator[Row]]
# These time nothing, and so can share the machine.
CHECKS: dict[str, Part] = {
    "check": checks.check,
    "sanitize": checks.sanitize,
    "train": training.train,
    "fine-tune": training.fine_tune,
    "nccl": nccl.nccl,
}
PARTS = (*CHECKS, "steps", "start", "epochs")


def run_part(host: Host, name: str, part: Part) -> list[Row]:
    started = time.time()
    rows: list[Row] = []
    try:
        for row in part(host):
            print(f"{name}: {row.work}: {row.ours} {row.rival}", file=sys.stderr, flush=True)
            rows.append(row)
    except PartError as error:
        rows.append(Row(name, str(error), passed=False))
    print(f"{name} took {time.time() - started:.0f} s", file=sys.stderr, flush=True)
    return rows


def run_parts(host: Host, names: list[str], networks: list[str] | None) -> list[Row]:
    rivals = timings.start_rivals(host, networks) if "steps" in names else {}
    shared = [name for name in CHECKS if name in names]
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda name: run_part(host, name, CHECKS[name]), shared))
    alone: dict[str, Part] = {
        "steps": partial(timings.steps, rivals=rivals),
        "start": timings.start,
        "epochs": timings.epochs,
    }
    results += [run_part(host, name, part) for name, part in alone.items() if name in names]
    return [row for rows in results for row in rows]


def table(rows: list[Row]) -> str:
    lines = ["| Work | Rectifier | PyTorch | Ratio | Target | Result |", "|---" * 6 + "|"]
    for row in rows:
        cells = (row.work, row.ours, row.rival, row.ratio, row.target)
        lines.append(f"| {' | '.join(cells)} | {'ok' if row.passed else 'FAILED'} |")
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--kit", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--photos", type=Path, help="class folders of JPEGs (default: the kit's)")
    parser.add_argument(
        "--network",
        action="append",
        choices=sorted({step.network for step in timings.STEPS}),
        help="time only this network's steps; repeat it for several",
    )
    parser.add_argument("--logs", type=Path, help="a folder to keep every command's output in")
    options = parser.parse_args()
    for name in options.parts:
        if name not in PARTS:
            parser.error(f"there is no part '{name}'; choose from {', '.join(PARTS)}")

    started = time.time()
    logs = options.logs or Path(tempfile.mkdtemp(prefix="gpu-kit-logs-"))
    work = Path(tempfile.mkdtemp(prefix="gpu-kit-"))
    host = Host(options.kit, options.photos or options.kit / "photos", work, logs)
    try:
        devices = host.ours("devices", "devices").finish()
        print(devices, flush=True)
        host.ours("gpu", "inspect", "prelu-tiny", "--plan", "--device", "cuda").finish()
        rows = run_parts(host, options.parts or list(PARTS), options.network)
    except PartError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    finally:
        host.stop_all()
        shutil.rmtree(work, ignore_errors=True)
    print(f"{table(rows)}\n\n{time.time() - started:.0f} s in all; the logs are in {logs}")
    return 0 if all(row.passed for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
