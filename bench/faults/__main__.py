"""Makes things go wrong, and checks that nothing is lost. docs/limits.md has the results."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.contestants import PROGRAM
from bench.faults import accidents, kills, limits, memory, races
from bench.sandbox import Sandbox
from bench.search.program import print_head, print_row


def report_kills(box: Sandbox, count: int, seed: int) -> None:
    print_head("Killed while", "Times")
    for stage, times in kills.kill_and_resume(box, count, seed).most_common():
        print_row(stage, times)


def report_accidents(box: Sandbox, tries: int) -> None:
    print_head("Accident", "Cases passed")
    for accident in accidents.ACCIDENTS:
        title = accident.__name__.replace("_", " ")
        try:
            print_row(title, accident(box.inside(accident.__name__), tries))
        except accidents.UnavailableError as error:
            print_row(title, f"none tried, since {error}")


def report_limits(box: Sandbox) -> None:
    print_head("Input", "Refused after, s", "Peak memory, MB")
    limits.prepare(box)
    for name in limits.CASES:
        ended = limits.attempt(box, name)
        print_row(name, f"{ended.cpu_seconds:.2f}", f"{ended.peak_mb:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.faults", description=__doc__)
    parser.add_argument("--program", type=Path, default=PROGRAM)
    checks = parser.add_subparsers(dest="check", required=True)
    killing = checks.add_parser("kills", help=kills.__doc__)
    killing.add_argument("--count", type=int, default=100)
    killing.add_argument("--seed", type=int, default=0)
    checks.add_parser("accidents", help=accidents.__doc__).add_argument(
        "--tries", type=int, default=20
    )
    checks.add_parser("limits", help=limits.__doc__)
    checks.add_parser("memory", help=memory.__doc__).add_argument(
        "--minutes", type=float, default=60
    )
    checks.add_parser("races", help="what `make races` runs")
    arguments = parser.parse_args()

    with TemporaryDirectory() as folder:
        box = Sandbox(Path(folder), arguments.program.resolve())
        match arguments.check:
            case "kills":
                report_kills(box, arguments.count, arguments.seed)
            case "accidents":
                report_accidents(box, arguments.tries)
            case "limits":
                report_limits(box)
            case "memory":
                memory.watch(box, arguments.minutes)
            case "races":
                print(f"ThreadSanitizer reported nothing in {races.drive(box)} runs.")


if __name__ == "__main__":
    main()
