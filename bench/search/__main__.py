"""Measures `index`, `search` and `check --model`. docs/search.md has the results."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.search import faults, recall, scan


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.search", description=__doc__)
    parser.add_argument("--work", type=Path, help="keep the indexes here, for the next run")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, about in {
        "recall": "true neighbours found, beside random projections and ITQ",
        "classes": "images of the query's class found, by codes of features and of pixels",
        "faults": "planted near-duplicates and wrong labels found",
    }.items():
        command = commands.add_parser(name, help=about)
        command.add_argument("model", type=Path)
        command.add_argument("data", type=Path, help="class folders in train/ and test/")
    race = commands.add_parser("scan", help="time over a million codes, beside Faiss")
    race.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    with TemporaryDirectory() as temporary:
        work = arguments.work or Path(temporary)
        work.mkdir(exist_ok=True)
        if arguments.command == "scan":
            scan.report(work, arguments.rounds)
            return
        reports = {"recall": recall.neighbours, "classes": recall.classes, "faults": faults.report}
        reports[arguments.command](arguments.model, arguments.data, work)


if __name__ == "__main__":
    main()
