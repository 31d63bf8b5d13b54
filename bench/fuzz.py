"""Runs libFuzzer on each of Rectifier's own readers. `make fuzz` builds what it needs."""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import seeds
from bench.sandbox import Sandbox
from bench.search.program import print_head, print_row
from bench.settings import ROOT

BUILD = ROOT / "build-fuzz"
LIMITS = ("-timeout=150", "-rss_limit_mb=2000", "-max_len=20000", "-print_final_stats=1")


def fuzz(box: Sandbox, reader: str, starts: list[bytes], seconds: int) -> bool:
    """The corpus, the log and any input that fails stay in build-fuzz/READER."""
    kept = BUILD / reader
    (kept / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(starts):
        box.write(f"seeds/{reader}/{number}", seed)
    options = (*LIMITS, f"-max_total_time={seconds}", f"-artifact_prefix={kept}/")
    own = {"RECTIFIER_FUZZ": reader, "RECTIFIER_CACHE": str(box / f"cache-{reader}")}
    own["ASAN_OPTIONS"] = "alloc_dealloc_mismatch=0"  # the harness has its own operator new
    with (kept / "log").open("w") as file:
        ended = subprocess.run(
            [BUILD / "fuzz_readers", *options, kept / "corpus", box / f"seeds/{reader}"],
            cwd=box.folder,
            env=os.environ | own,
            stderr=file,
        )
    log = (kept / "log").read_text(errors="replace")
    inputs, edges = (
        int((re.findall(pattern, log) or [0])[-1])
        for pattern in (r"number_of_executed_units: (\d+)", r" cov: (\d+)")
    )
    print_row(reader, f"{inputs:,}", f"{edges:,}", kept / "log" if ended.returncode else "none")
    return ended.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.fuzz", description=__doc__)
    parser.add_argument("readers", nargs="*", help="by default, all")
    parser.add_argument("--seconds", type=int, default=60, help="for each reader")
    arguments = parser.parse_args()
    # In memory, since each input is written to a file.
    with TemporaryDirectory(dir="/dev/shm") as folder:
        box = Sandbox(Path(folder))
        seeds.make_files(box)
        starts = seeds.seeds(box)
        if unknown := set(arguments.readers) - starts.keys():
            parser.error(f"{', '.join(unknown)}: the readers are {', '.join(starts)}")
        box.write("data/b/empty.ppm", "")
        print_head("Reader", "Inputs", "Edges reached", "Fault")
        readers = arguments.readers or starts
        passed = [fuzz(box, reader, starts[reader], arguments.seconds) for reader in readers]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
