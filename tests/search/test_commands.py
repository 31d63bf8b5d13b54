"""`index`, `search` and `check --model` as a user runs them, against NumPy."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from bench.contestants import PROGRAM
from bench.search.faults import EDITS
from bench.search.program import IndexFile, rectifier
from bench.search.recall import save_pixel_model

FIXTURES = Path(__file__).parent / "fixtures"
SIDE = 8


def run(*words, **options):
    return subprocess.run([PROGRAM, *words], capture_output=True, text=True, **options)


def picture(random, channel):
    """Smooth, and brighter in one channel."""
    coarse = random.integers(0, 130, (6, 6, 1)) + 100 * np.eye(3)[channel]
    return Image.fromarray(coarse.astype(np.uint8)).resize((32, 32), Image.Resampling.BICUBIC)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """600 training and 60 test pictures of three classes, and an index of the former."""
    home, random = tmp_path_factory.mktemp("search"), np.random.default_rng(1)
    for split, count in (("train", 200), ("test", 20)):
        for channel, name in enumerate(("red", "green", "<b>blue")):
            folder = home / "data" / split / name
            folder.mkdir(parents=True)
            for number in range(count):
                picture(random, channel).save(folder / f"{number}.png")
    save_pixel_model(home / "model.safetensors", SIDE)
    words = ("index", "model.safetensors", "data/train", "--out", "index", "--bits", "100")
    assert "holds 600 images" in run(*words, cwd=home).stdout
    return home


def test_search_finds_what_numpy_finds_in_the_embeddings(home):
    rectifier("embed", home / "model.safetensors", home / "data", "--out", home / "all.npy")
    paths, rows = (home / "all.paths.txt").read_text().splitlines(), np.load(home / "all.npy")
    distances = np.linalg.norm(rows[:60, None] - rows[60:], axis=2)
    exact = rectifier("search", home / "index", home / "data/test", "--exact", "--top", 5)
    assert [line["path"] for line in exact] == paths[:60]
    for line, own in zip(exact, distances, strict=True):
        found = [own[paths.index(match["path"]) - 60] for match in line["matches"]]
        np.testing.assert_allclose(found, np.sort(own)[:5], rtol=5e-3)
        np.testing.assert_allclose([match["distance"] for match in line["matches"]], found, 5e-3)
    by_codes = rectifier("search", home / "index", home / "data/test", "--top", 5)
    assert np.mean([ours == best for ours, best in zip(by_codes, exact, strict=True)]) >= 0.95


@pytest.mark.parametrize("name", ["new", "format 1"])
def test_codes_follow_from_the_file_as_it_is_documented(home, name):
    index = IndexFile(home / "index" if name == "new" else FIXTURES / "format-1.index")
    numbers = index.parts["encoder"].view("<f4").astype(float)

    def take(*shape):
        nonlocal numbers
        taken, numbers = np.split(numbers, [np.prod(shape)])
        return taken.reshape(shape)

    def layer(inputs, units):
        return inputs @ take(inputs.shape[1], units) + take(units)

    inputs = (index.features - take(index.width)) @ take(index.width, index.axes)
    units = layer(inputs, index.bits) + layer(layer(inputs, index.hidden).clip(0), index.bits)
    words = -(-index.bits // 32)
    codes = index.parts["codes"].view("<u4").reshape(-1, words, 64).transpose(0, 2, 1)
    bits = np.unpackbits(codes.copy().view("u1"), bitorder="little").reshape(-1, 32 * words)
    clear = np.abs(units) > 1e-3
    assert len(numbers) == 0
    assert clear.mean() > 0.9
    assert (bits[: index.count, : index.bits] == (units > 0))[clear].all()


def test_an_index_of_format_1_is_searched_and_updated(tmp_path):
    """It holds a model that copies one pixel, and black.png, red.png and white.png."""
    index, photos = shutil.copy(FIXTURES / "format-1.index", tmp_path), tmp_path / "photos"
    photos.mkdir()
    Image.new("RGB", (1, 1), (252, 4, 0)).save(photos / "query.png")
    [line] = rectifier("search", index, photos / "query.png", "--top", 1, "--shortlist", 1)
    assert Path(line["matches"][0]["path"]).name == "red.png"
    assert line["matches"][0]["distance"] == pytest.approx(5)
    [result] = rectifier("index", index, photos, "--out", index)
    assert (result["added"], result["removed"], result["bits"]) == (1, 3, 28)


def test_search_names_paths_as_typed_goes_past_a_bad_query_and_writes_a_page(home):
    query = "data/train/<b>blue/7.png"
    ended = run(
        "search", "index", "missing.png", query, "--json", "--report", "page.html", cwd=home
    )
    assert ended.returncode == 1
    assert "missing.png" in ended.stderr
    assert json.loads(ended.stdout)["matches"][0] == {"path": query, "distance": 0}
    page = (home / "page.html").read_text()
    assert page.count("data:image/") >= 10
    assert "<b>blue" not in page
    assert str(home) not in page


def test_a_full_disk_leaves_the_index_as_it_was(home):
    before = (home / "index").read_bytes()
    script = 'ulimit -f 100; trap "" XFSZ; exec "$0" index index data/train --out index'
    ended = subprocess.run(["sh", "-c", script, PROGRAM], cwd=home, capture_output=True, text=True)
    assert (ended.returncode, "Cannot write" in ended.stderr) == (1, True)
    assert (home / "index").read_bytes() == before
    assert not list(home.glob(".*"))


def test_check_lists_the_planted_faults_and_nothing_else(home, tmp_path):
    data = shutil.copytree(home / "data", tmp_path / "data")
    copies = set()
    for number, edit in enumerate(EDITS.values()):
        if number == 4:  # To a model of bare pixels, a brighter picture is another one.
            continue
        pair = (data / f"train/red/{number}.png", data / f"test/red/copy-{number}.png")
        edit(Image.open(pair[0])).save(pair[1])
        copies.add(frozenset(map(str, pair)))
    wrong = (data / "train/green/9.png").rename(data / "train/red/was-green.png")

    [check] = rectifier("check", data, "--model", home / "model.safetensors")
    assert {frozenset(pair["paths"]) for pair in check["near_duplicates"]} == copies
    [suspect] = check["suspect_labels"]
    assert (suspect["path"], suspect["label"], suspect["suggested"]) == (str(wrong), "red", "green")
    text = run("check", data, "--model", home / "model.safetensors").stdout
    assert "was-green.png is labelled red, and 20 of its 20 nearest images are green" in text
    assert "would do nothing without --model" in run("check", data, "--device", "cpu").stderr
