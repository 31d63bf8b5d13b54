"""Watches a long run's memory, open files and threads."""

import time
from pathlib import Path

from bench.sandbox import TINY, Sandbox
from bench.search.program import print_head, print_row

LOOKS = 12


def watch(box: Sandbox, minutes: float) -> None:
    box.classes("data", {"a": 3000, "b": 3000, "c": 3000}, side=24)
    # Half of the images find no room in the cache, and mixing goes through the loader's tasks.
    box.environment["RECTIFIER_CACHE_GB"] = "0.006"
    settings = ("--set", "mixup=0.2", "--set", "checkpoint_seconds=5", "--threads", 1)
    run = box.start("train", "data", *TINY, "--epochs", 100_000, *settings, "--out", "run")
    print_head("Minute", "Epochs", "Resident, MB", "Of that not files, MB", "Open files")
    for look in range(1, LOOKS + 1):
        time.sleep(60 * minutes / LOOKS)
        assert run.running(), run.wait().err
        table = box / "run/metrics.csv"
        print_row(
            f"{look * minutes / LOOKS:g}",
            len(table.read_text().splitlines()) - 1 if table.exists() else 0,
            f"{run.status('VmRSS'):.1f}",
            f"{run.status('RssAnon'):.1f}",
            len(list(Path(f"/proc/{run.child.pid}/fd").iterdir())),
        )
    run.signal(15)
    print(f"\n{run.wait().cpu_seconds:.0f} s of processor time")
