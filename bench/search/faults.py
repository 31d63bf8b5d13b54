"""Plants near-duplicates and wrong labels in a data set, and counts what `check` finds."""

import io
import random
import shutil
from collections.abc import Callable
from pathlib import Path

from PIL import Image, ImageEnhance

from bench.search.program import images_in, print_head, print_row, rectifier

IMAGES = {"train": 10_000, "test": 2_000}
COPIES = 50  # of each kind
WRONG_SHARE = 0.03


def recompressed(image: Image.Image) -> Image.Image:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=75)
    return Image.open(file)


def trimmed(image: Image.Image) -> Image.Image:
    x, y = (max(1, side // 32) for side in image.size)
    return image.crop((x, y, image.width - x, image.height - y))


EDITS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "saved as JPEG at quality 75": recompressed,
    "shrunk to 3/4": lambda image: image.resize([side * 3 // 4 for side in image.size]),
    "enlarged to 3/2": lambda image: image.resize([side * 3 // 2 for side in image.size]),
    "trimmed by 3% on each side": trimmed,
    "15% brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.15),
}


def link_images(data: Path, root: Path, chance: random.Random) -> dict[Path, str]:
    """Returns each new path's true class, which for some is not its folder's."""
    classes = sorted(folder.name for folder in (data / "train").iterdir())
    truth = {}
    for split, count in IMAGES.items():
        for number, path in enumerate(images_in(data / split, count)):
            label = path.parent.name
            if chance.random() < WRONG_SHARE:
                label = chance.choice([name for name in classes if name != label])
            link = root / split / label / f"{number}{path.suffix}"
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path.resolve())
            truth[link] = path.parent.name
    return truth


def plant_copies(originals: list[Path], root: Path) -> dict[frozenset[str], str]:
    """Returns each pair's kind of edit."""
    pairs = {}
    for number, original in enumerate(originals):
        kind = list(EDITS)[number % len(EDITS)]
        copy = root / "test" / original.parent.name / f"copy-{number}.png"
        EDITS[kind](Image.open(original).convert("RGB")).save(copy)
        pairs[frozenset((str(original), str(copy)))] = kind
    return pairs


def print_score(title: str, planted: int, found: int, listed: int | None = None) -> None:
    precision = f"{100 * found / listed:.1f}" if listed else ""
    print_row(title, planted, listed or "", precision, f"{100 * found / planted:.1f}")


def report(model: Path, data: Path, work: Path) -> None:
    root, chance = work / "planted", random.Random(1)
    shutil.rmtree(root, ignore_errors=True)
    truth = link_images(data, root, chance)
    wrong = {str(path) for path, label in truth.items() if path.parent.name != label}
    right = [path for path in truth if path.parts[-3] == "train" and str(path) not in wrong]
    pairs = plant_copies(chance.sample(right, COPIES * len(EDITS)), root)

    [check] = rectifier("check", root, "--model", model)
    listed = {frozenset(pair["paths"]) for pair in check["near_duplicates"]}
    suspects = [suspect["path"] for suspect in check["suspect_labels"]]
    print_head("Fault", "Planted", "Listed", "Precision, %", "Recall, %")
    print_score("near-duplicates", len(pairs), len(listed & pairs.keys()), len(listed))
    for kind in EDITS:
        print_score(kind, COPIES, sum(pairs.get(pair) == kind for pair in listed))
    print_score("wrong labels", len(wrong), len(wrong.intersection(suspects)), len(suspects))
