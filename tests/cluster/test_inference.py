"""`eval`, `predict` and `embed` on real MPI ranks, against one process."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from mpi_support import on_ranks, on_unlike_ranks
from PIL import Image

from bench.contestants import PROGRAM

NETWORK = """
size = 12
frame = 16
layers = [
  { type = "conv", channels = 16, kernel = 3 },
  { type = "max-pool", size = 2 },
  { type = "fc", units = 256 },
  { type = "classifier" },
]
"""
# Two full rounds of two ranks, and a third that leaves the second rank without images.
IMAGES = 4 * 64 + 5
BROKEN = (0, 70, 200)
QUICK = ["--device", "cpu", "--threads", "1", "--quiet"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It holds `data`, of which a few files are broken, and the models `one` and `other`."""
    root, random = tmp_path_factory.mktemp("inference"), np.random.default_rng(0)
    for index in range(IMAGES):
        path = root / "data" / "abc"[index * 3 // IMAGES] / f"{index:03}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        size = random.integers(16, 28, 2)
        Image.fromarray(random.integers(0, 256, (*size, 3), np.uint8)).save(path)
    (root / "net.toml").write_text(NETWORK)
    for seed, name in enumerate(["one", "other"]):
        words = ["--model", "net.toml", "--epochs", "1", "--seed", str(seed), "--out", "run"]
        environment = os.environ | {"RECTIFIER_CACHE": str(root / "cache")}
        command = [PROGRAM, "train", "data", *words, *QUICK]
        subprocess.run(command, cwd=root, env=environment, check=True, capture_output=True)
        (root / "run" / "best.safetensors").rename(root / name)
        shutil.rmtree(root / "run")
    for index, path in enumerate(sorted(root.glob("data/*/*"))):
        if index in BROKEN:
            path.write_bytes(path.read_bytes()[:90])
    return root


def outcome(ranks, folder, *words, files=()):
    """All that a user gets: the exit code, the output, the program's messages and the files."""
    done = on_ranks(ranks, *words, *QUICK, cwd=folder)
    messages = [line for line in done.stderr.splitlines() if line.startswith(("warning", "error"))]
    written = [(folder / name).read_bytes() for name in files]
    for name in files:
        (folder / name).unlink()
    return done.returncode, done.stdout, messages, written


@pytest.mark.parametrize(("ranks", "views"), [(2, "center"), (3, "dense")])
def test_predict_gives_one_process_s_lines_and_warnings(folder, ranks, views):
    words = ["predict", "one", "data", "--with", "other", "--views", views, "--json"]
    words += ["--csv", "rows.csv"]
    alone = outcome(1, folder, *words, files=["rows.csv"])
    code, output, messages, _ = alone
    paths = [str(path.relative_to(folder)) for path in sorted(folder.glob("data/*/*"))]
    readable = [path for index, path in enumerate(paths) if index not in BROKEN]
    assert [json.loads(line)["path"] for line in output.splitlines()] == readable
    assert (code, len(messages)) == (1, len(BROKEN))
    assert outcome(ranks, folder, *words, files=["rows.csv"]) == alone


@pytest.mark.parametrize(
    ("ranks", "paths"), [(2, ["data"]), (4, ["data/a/001.png", "missing.png", "data/a/002.png"])]
)
def test_embed_writes_the_same_bytes_even_with_more_ranks_than_images(folder, ranks, paths):
    words, files = ["embed", "one", *paths, "--out", "rows.npy"], ["rows.npy", "rows.paths.txt"]
    assert outcome(ranks, folder, *words, files=files) == outcome(1, folder, *words, files=files)


def test_eval_scores_each_image_once(folder):
    words = ["eval", "one", "data", "--against", "other", "--json", "--csv", "rows.csv"]
    alone = outcome(1, folder, *words, files=["rows.csv"])
    assert json.loads(alone[1])["images"] == IMAGES - len(BROKEN)
    assert outcome(2, folder, *words, files=["rows.csv"]) == alone
    listed = on_ranks(1, *words, "--report", "page.html", "--device", "cpu,cpu", cwd=folder)
    assert json.loads(listed.stdout)["per_class"] == json.loads(alone[1])["per_class"]
    assert (folder / "page.html").stat().st_size > 0


def test_strict_stops_at_a_file_of_another_rank_and_writes_nothing(folder):
    words = ["embed", "one", "data/a/001.png", "data/a/070.png", "--strict", "--out", "no.npy"]
    code, _, (message,), _ = outcome(2, folder, *words)
    assert (code, "070.png" in message) == (2, True)
    assert not list(folder.glob("*no.*"))


@pytest.mark.parametrize(
    ("what", "first", "second"),
    [
        ("models", ["predict", "one", "data"], ["predict", "other", "data"]),
        ("images", ["predict", "one", "data/a"], ["predict", "one", "data/b"]),
        ("settings", ["eval", "one", "data"], ["eval", "one", "data", "--views", "ten"]),
        ("settings", ["eval", "one", "data"], ["eval", "one", "data", "--against", "other"]),
    ],
)
def test_ranks_with_different_jobs_are_refused_before_any_result(folder, what, first, second):
    done = on_unlike_ranks(first + QUICK, second + QUICK, cwd=folder)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.count(f"The ranks' {what} differ") == 1
