"""Both papers' ImageNet commands, end to end on a miniature data set in each ILSVRC layout.

usage: python -m bench.ilsvrc [OPTION ...]    (the options go to `rectifier train`)
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from bench.settings import ROOT

Files = dict[str, bytes]

# In the order of this devkit's class numbers, which is not the sorted one.
META = ROOT / "tests" / "data" / "fixtures" / "meta.mat"
WNIDS = ("n03000000", "n01000000", "n02000000")
PAPERS = {
    "alexnet-2012": ("--views", "ten"),
    "he-2015": ("--views", "dense", "--scales", "256,384,480"),
}
# ImageNet holds each of these under the extension .JPEG.
KINDS = (("RGB", "JPEG"), ("L", "JPEG"), ("CMYK", "JPEG"), ("RGBA", "PNG"))


def picture(seed: int, mode: str = "RGB", file_format: str = "JPEG") -> bytes:
    pixels = np.random.default_rng(seed).integers(0, 256, (12, 16, 3), np.uint8)
    file = io.BytesIO()
    size = (375, 500) if seed % 2 else (500, 375)
    Image.fromarray(pixels).resize(size).convert(mode).save(file, file_format)
    return file.getvalue()


def archive(files: Files, compressed: bool = False) -> bytes:
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz" if compressed else "w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return file.getvalue()


def within(folder: str, files: Files) -> Files:
    return {f"{folder}/{name}": content for name, content in files.items()}


def layouts() -> dict[str, Files]:
    """Twelve training images, and a validation image for each of three classes."""
    classes = {
        wnid: {f"{wnid}_{i}.JPEG": picture(4 * label + i, *kind) for i, kind in enumerate(KINDS)}
        for label, wnid in enumerate(WNIDS)
    }
    folders = {f"{wnid}/{name}": file for wnid in WNIDS for name, file in classes[wnid].items()}
    tars = archive({f"{wnid}.tar": archive(files) for wnid, files in classes.items()})

    def flat(prefix: str, seed: int = 100) -> Files:
        return {f"{prefix}_{i:08}.JPEG": picture(seed + i) for i in (1, 2, 3)}

    def devkit(folder: str, year: int) -> bytes:
        truth = {f"ILSVRC{year}_validation_ground_truth.txt": b"1\n2\n3\n"}
        return archive(within(f"{folder}/data", truth | {"meta.mat": META.read_bytes()}), True)

    validation = flat("ILSVRC2012_val")
    labelled = list(zip(WNIDS, validation, strict=True))
    solution = "".join(f"{Path(name).stem},{wnid} 1 2 3 4\n" for wnid, name in labelled)
    return {
        "2012": {
            "ILSVRC2012_img_train.tar": tars,
            "ILSVRC2012_img_val.tar": archive(validation),
            "ILSVRC2012_devkit_t12.tar.gz": devkit("ILSVRC2012_devkit_t12", 2012),
        },
        "2010": {
            "ILSVRC2010_images_train.tar": tars,
            "ILSVRC2010_images_val.tar": archive(within("val", flat("ILSVRC2010_val"))),
            "ILSVRC2010_images_test.tar": archive(within("test", flat("ILSVRC2010_test", 200))),
            "ILSVRC2010_test_ground_truth.txt": b"1\n2\n3\n",
            "ILSVRC2010_devkit-1.0.tar.gz": devkit("devkit-1.0", 2010),
        },
        "kaggle": {
            **within("ILSVRC/Data/CLS-LOC/train", folders),
            **within("ILSVRC/Data/CLS-LOC/val", validation),
            "LOC_val_solution.csv": f"ImageId,PredictionString\n{solution}".encode(),
        },
        "folders": {
            **within("train", folders),
            **{f"val/{wnid}/{name}": validation[name] for wnid, name in labelled},
        },
    }


def results(*options: str) -> Iterator[tuple[str, str, float, float]]:
    """Each layout and recipe, with the last training loss and the seconds of both commands."""
    for layout, files in layouts().items():
        for recipe, views in PAPERS.items():
            with tempfile.TemporaryDirectory() as folder:
                for name, content in within("data", files).items():
                    Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                    Path(folder, name).write_bytes(content)
                start = time.monotonic()
                train = ("train", "data", "--recipe", recipe, "--out", "run", "--epochs", "1")
                rectifier(folder, *train, *options)
                scored = json.loads(rectifier(folder, "eval", "run", "data", *views))
                if scored["images"] != len(WNIDS) or sorted(scored["per_class"]) != sorted(WNIDS):
                    raise RuntimeError(f"{layout}, {recipe}: eval gave {scored}")
                last_row = Path(folder, "run", "metrics.csv").read_text().splitlines()[-1]
                yield layout, recipe, float(last_row.split(",")[2]), time.monotonic() - start


def rectifier(folder: str, *words: str) -> bytes:
    command = [str(ROOT / "build" / "rectifier"), *words, "--strict", "--json", "--quiet"]
    environment = os.environ | {"RECTIFIER_CACHE": f"{folder}/cache"}
    return subprocess.check_output(command, cwd=folder, env=environment)


if __name__ == "__main__":
    for result in results(*sys.argv[1:]):
        print("{:8} {:13} loss {:.3f}, {:.0f} s".format(*result), flush=True)
