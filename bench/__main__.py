"""Times Rectifier beside its peers, interleaved, and prints a Markdown table."""

import argparse
import sys
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from bench.comparison import TABLE_HEAD, compare
from bench.contestants import PROGRAM, ContestantError
from bench.settings import Row, untuned_pytorch
from bench.suites import SUITES
from bench.tuning import processor, tune, tuned_setting


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_options() -> tuple[argparse.Namespace, list[Row]]:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"all, {', '.join(SUITES)} (default: train)")
    add("--networks", help="keep only these networks' rows, as in alexnet,vgg19")
    add("--rounds", type=positive, default=3, help="default: %(default)s")
    add("--seconds", type=float, default=3, help="of a rival's turn, at least a step (default: 3)")
    add("--batch", type=positive, help="replaces each row's")
    add("--threads", type=positive, help="for every side (default: all cores)")
    add("--tune", action="store_true", help="instead, find and store PyTorch's best settings")
    add("--program", type=Path, default=PROGRAM, help="default: build/rectifier")
    options = parser.parse_args()

    names = list(SUITES) if options.suites == ["all"] else options.suites or ["train"]
    if unknown := set(names) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()}; choose from {', '.join(SUITES)}")
    rows = [row for name in names for row in SUITES[name]]
    if options.networks:
        wanted = options.networks.split(",")
        if absent := set(wanted) - {row.network for row in rows}:
            parser.error(f"{absent.pop()} has no row in {', '.join(names)}")
        rows = [row for row in rows if row.network in wanted]
    if not options.tune and not options.program.is_file():
        parser.error(f"{options.program} does not exist; run make first")
    changes = {key: value for key in ("batch", "threads") if (value := getattr(options, key))}
    return options, list(dict.fromkeys(replace(row, **changes) for row in rows))


def tune_rows(rows: list[Row], options: argparse.Namespace) -> None:
    for row in rows:
        if row.mode != "predict":
            print(f"Tuning {row}", file=sys.stderr)
            start = tuned_setting(row) or untuned_pytorch(row)
            print(f"{row}: {tune(row, start, options.seconds, options.rounds)}", flush=True)


def compare_rows(rows: list[Row], options: argparse.Namespace) -> None:
    peers = ", ".join(f"{name} {version(name)}" for name in ("torch", "onnxruntime", "openvino"))
    print(f"{processor()}, {rows[0].threads} threads, {options.rounds} rounds; {peers}\n")
    print(TABLE_HEAD, flush=True)
    for row in rows:
        print(compare(row, options.program.resolve(), options.seconds, options.rounds), flush=True)


def main() -> None:
    options, rows = parse_options()
    try:
        (tune_rows if options.tune else compare_rows)(rows, options)
    except ContestantError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
