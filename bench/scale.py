"""Times every command as one thing about its input grows. docs/limits.md has the results.

The network is tiny, so that what is timed is all but the arithmetic.
"""

import argparse
import io
import random
import shlex
import shutil
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from PIL import Image

from bench.contestants import PROGRAM
from bench.sandbox import MEGABYTE, Ended, Sandbox, picture
from bench.search.program import print_head, print_row

NETWORK = """size = 8
layers = [
  { type = "conv", channels = 8, kernel = 3, stride = 2 },
  { type = "fc", units = 32 },
  { type = "classifier" },
]"""
TRAIN = "train data --model net.toml --epochs 1 --device cpu"
# In an order in which each finds what it needs.
COMMANDS = {
    "check": "check data",
    "train": f"{TRAIN} --out run",
    "train, cached": f"{TRAIN} --out again",
    "train --from": "train data --from run --set fit_classifier=true --epochs 1 --device cpu",
    "eval": "eval run data --device cpu --report eval.html",
    "predict": "predict run data --device cpu --csv predictions.csv",
    "embed": "embed run data --device cpu --out features.npy",
    "index": "index run data --device cpu --out data.index",
    "index, unchanged": "index run data --device cpu --out data.index",
    "search": "search data.index query --device cpu",
    "check --model": "check data --model run --device cpu",
    "preview": "preview query --out preview.png",
    "inspect": "inspect run",
    "export": "export run --out model.onnx",
    "import": "import model.onnx --out model.safetensors",
}
FIRST_MADE_BY = {"train": ("run", "cache"), "train, cached": ("again",), "index": ("data.index",)}


def small_images(box: Sandbox, files: int, classes: int) -> None:
    """All different, at 32 x 32."""
    tints = [picture(label, 32, 32, 192 * label // classes) for label in range(min(classes, 64))]
    chance = random.Random(0)
    for label in range(classes):
        folder = box / f"data/class-{label}"
        folder.mkdir(parents=True)
        for number in range(files // classes):
            pixels = tints[label % len(tints)][:-1536] + chance.randbytes(1536)
            (folder / f"image-{number}.ppm").write_bytes(pixels)
    box.write("query", picture(0, 32, 32))


def large_images(box: Sandbox, megapixels: int, kind: str, files: int) -> None:
    """Smooth, with grain, as a photo is. The copies differ after their last pixel."""
    width = round((megapixels * 1e6 * 4 / 3) ** 0.5)
    for label in range(2):
        small = Image.open(io.BytesIO(picture(label, width * 3 // 32, width // 8, 100 * label)))
        file = io.BytesIO()
        small.resize((width, width * 3 // 4)).save(file, kind, quality=90, compress_level=1)
        for number in range(files // 2):
            box.write(f"data/{label}/{number}.{kind}", file.getvalue() + bytes(number))
    box.write("query", file.getvalue())


class Axis(NamedTuple):
    title: str  # of a column, with {} for the size
    sizes: tuple[int, ...]
    make: Callable[[Sandbox, int], None]


AXES = {
    "files": Axis("{:,} files", (20, 130_000, 1_300_000), lambda box, n: small_images(box, n, 2)),
    "classes": Axis("{:,} classes", (2_200, 22_000), lambda box, n: small_images(box, 3 * n, n)),
    "jpeg": Axis("{} megapixels, JPEG", (5, 50), lambda box, n: large_images(box, n, "jpeg", 8)),
    "png": Axis("{} megapixels, PNG", (5, 50), lambda box, n: large_images(box, n, "png", 4)),
}


def cell(ended: Ended, processor: bool) -> str:
    assert ended.code == 0, ended.err
    seconds = ended.cpu_seconds if processor else ended.seconds
    return f"{seconds:.{2 if seconds < 1 else 1}f} s, {ended.peak_mb:.0f} MB"


def measure(box: Sandbox, name: str) -> Ended:
    for output in FIRST_MADE_BY.get(name, ()):
        shutil.rmtree(box / output, ignore_errors=True)
        (box / output).unlink(missing_ok=True)
    return box.measure(*shlex.split(COMMANDS[name]), "--json")


def grow(box: Sandbox, axis: Axis, commands: list[str], processor: bool) -> None:
    columns = []
    for size in axis.sizes:
        own = box.inside(axis.title.format(size))
        if not (own / "net.toml").exists():
            axis.make(own, size)
            own.write("net.toml", NETWORK)
        columns.append([cell(measure(own, name), processor) for name in commands])
    print_head("Command", *(axis.title.format(size) for size in axis.sizes))
    for name, *cells in zip(commands, *columns, strict=True):
        print_row(f"`{name}`", *cells)


def squeeze(box: Sandbox, processor: bool) -> None:
    """Trains on 2 GB of cached pixels, under limits that are far below that."""
    small_images(box, 10_000, 2)
    box.write("net.toml", NETWORK)
    for path in box.folder.glob("data/*/*"):
        path.write_bytes(b"P6 256 256 255\n" + path.read_bytes()[-3072:] * 64)
    limits = {
        "none": (),
        "300 MB of memory of its own (`ulimit -d`)": ("prlimit", f"--data={300 * MEGABYTE}"),
        "1 GB of addresses (`ulimit -v`)": ("prlimit", f"--as={1024 * MEGABYTE}"),
    }
    print_head("Limit", "`train`")
    models = set()
    for number, (name, through) in enumerate(limits.items()):
        shutil.rmtree(box / "cache", ignore_errors=True)
        words = (*shlex.split(TRAIN), "--set", "frame=256", "--out", number)
        print_row(name, cell(box.measure(*words, through=through), processor))
        models.add((box / f"{number}/last.safetensors").read_bytes())
    assert len(models) == 1


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.scale", description=__doc__)
    parser.add_argument("axis", choices=[*AXES, "memory"])
    parser.add_argument("--sizes", type=int, nargs="+")
    parser.add_argument("--commands", nargs="*", choices=COMMANDS, default=list(COMMANDS))
    parser.add_argument("--processor", action="store_true", help="its time, and not the clock's")
    parser.add_argument("--work", type=Path, help="keep the data here, for the next run")
    parser.add_argument("--program", type=Path, default=PROGRAM)
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        box = Sandbox((arguments.work or Path(folder)).resolve(), arguments.program.resolve())
        if arguments.axis == "memory":
            squeeze(box, arguments.processor)
            return
        axis = AXES[arguments.axis]
        sizes = tuple(arguments.sizes or axis.sizes)
        grow(box, axis._replace(sizes=sizes), arguments.commands, arguments.processor)


if __name__ == "__main__":
    main()
