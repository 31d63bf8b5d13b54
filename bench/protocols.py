"""Prints the error and the time of each test protocol, for trained models and labelled photos."""

import argparse
import json
import subprocess
import time
from pathlib import Path

from bench.contestants import PROGRAM


def table_line(name: str, command: list[str | Path]) -> str:
    start = time.perf_counter()
    result = json.loads(subprocess.check_output([*command, "--json", "--quiet", "--device", "cpu"]))
    seconds = time.perf_counter() - start
    low, high = (100 * end for end in result["top1_error_interval"])
    top5 = "-" if result["top5_error"] is None else f"{100 * result['top5_error']:.1f}"
    top1 = f"{100 * result['top1_error']:.1f} ({low:.1f}-{high:.1f})"
    return f"| {name} | {top1} | {top5} | {result['loss']:.3f} | {seconds:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path, nargs="+", help="the first, and the ensemble's others")
    parser.add_argument("--scales", default="256,384,480")
    parser.add_argument("--program", type=Path, default=PROGRAM)
    options = parser.parse_args()
    first, *others = options.models
    rows = {f"`--views {views}`": ["--views", views] for views in ("center", "ten", "map", "dense")}
    rows[f"`--scales {options.scales}`"] = scales = ["--scales", options.scales]
    if others:
        ensemble = [word for other in others for word in ("--with", other)]
        rows[f"{len(options.models)} models, centre"] = ensemble
        rows[f"{len(options.models)} models, those scales"] = scales + ensemble
    print("| Protocol | Top-1 error, % (95% interval) | Top-5 error, % | Loss | Seconds |")
    print("|---|--:|--:|--:|--:|")
    for name, words in rows.items():
        print(table_line(name, [options.program, "eval", first, options.data, *words]), flush=True)


if __name__ == "__main__":
    main()
