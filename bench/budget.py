"""How long `train` takes with default settings, and how well `--time` keeps its budget."""

import argparse
import signal
import time
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.contestants import PROGRAM
from bench.sandbox import Sandbox
from bench.search.program import print_head, print_row


def link_images(data: Path, folder: Path, count: int) -> None:
    """Class folders with so many links, to each of the images in turn."""
    images = sorted(path for path in data.resolve().rglob("*.*") if path.is_file())
    for number in range(count):
        image = images[number % len(images)]
        link = folder / image.parent.name / f"{number}{image.suffix}"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(image)


def keep_time(box: Sandbox, data: Path, budgets: list[int]) -> None:
    print_head("`--time`", "Took", "Steps")
    for budget in budgets:
        ended = box.succeed("train", data, "--time", f"{budget}s", "--out", budget)
        steps = tomllib.loads((box / f"{budget}/config.toml").read_text())["steps"]
        print_row(f"{budget} s", f"{ended.seconds:.1f} s", steps)


def first_epoch(box: Sandbox, data: Path) -> None:
    """Stops the run once it has a model to use."""
    run = box.start("train", data, "--out", "run")
    print_head("Until", "Clock", "Processor", "Memory that is not files")
    for stage, file in {"the images are cached": "split.csv", "epoch 1": "metrics.csv"}.items():
        while not (box / "run" / file).exists():
            assert run.running(), run.wait().err
            time.sleep(0.1)
        clock = time.monotonic() - run.started
        memory = run.status("RssAnon")
        print_row(stage, f"{clock:.0f} s", f"{run.cpu_seconds():.0f} s", f"{memory:.0f} MB")
    run.signal(signal.SIGINT)
    print("", *(line for line in run.wait().err.splitlines() if "%" not in line), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.budget", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seconds", type=int, nargs="+", help="else the default's first epoch")
    parser.add_argument("--links", type=int, help="make the data this many images")
    parser.add_argument("--program", type=Path, default=PROGRAM)
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        box = Sandbox(Path(folder), arguments.program.resolve(), {"HF_HUB_OFFLINE": "0"})
        data = arguments.data.resolve()
        if arguments.links:
            link_images(data, box / "data", arguments.links)
            data = box / "data"
        if arguments.seconds:
            keep_time(box, data, arguments.seconds)
        else:
            first_epoch(box, data)


if __name__ == "__main__":
    main()
