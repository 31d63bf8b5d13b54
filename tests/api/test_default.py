"""`rectifier train photos/` with no flags, on the hub's real weights."""

import csv
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

PROGRAM = Path("build/rectifier").resolve()
PHOTOS = Path("../shared/data/photos")


def test_four_photos_a_class_are_enough(tmp_path):
    if not PHOTOS.exists():
        pytest.skip(f"{PHOTOS} is absent")
    for side, count in (("train", 4), ("val", 8)):
        for folder in sorted((PHOTOS / side).iterdir())[:3]:
            (tmp_path / "photos" / side / folder.name).mkdir(parents=True)
            for photo in sorted(folder.iterdir())[:count]:
                shutil.copy(photo, tmp_path / "photos" / side / folder.name)

    ended = subprocess.run(
        [PROGRAM, "train", "photos", "--epochs", "3", "--json"],
        cwd=tmp_path,
        env=os.environ | {"RECTIFIER_CACHE": str(tmp_path / "cache")},
        capture_output=True,
        text=True,
    )
    if "is not cached" in ended.stderr:
        pytest.skip("the hub cannot be reached")
    assert ended.returncode == 0, ended.stderr
    assert "Loaded 40 layers from hf:timm/resnet18.a1_in1k; new: classifier." in ended.stderr
    run = tmp_path / json.loads(ended.stdout)["run"]
    rows = list(csv.DictReader((run / "metrics.csv").read_text().splitlines()))
    assert len(rows) == 3
    assert all(float(row["val_top1_error"]) <= 2 / 24 + 1e-6 for row in rows)
