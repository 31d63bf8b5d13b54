"""Every format version has a stored file, and today's build opens each."""

import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file
from torch.nn import functional

from tests.support.toy_folders import QUICK_WORDS, command

DATA = Path("tests/api/released/data")
STORED = {
    "model": ["tests/model/fixtures/format-1.safetensors", "tests/formats/model-2.safetensors"],
    "run": ["tests/api/released", "tests/formats/run-2"],
    "index": ["tests/search/fixtures/format-1.index"],
}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RECTIFIER_CACHE", str(tmp_path / "cache"))


def version_of(kind, path):
    if kind == "model":
        return int(safe_open(path, "numpy").metadata()["rectifier.format_version"])
    if kind == "run":
        return tomllib.loads(Path(path, "finished/config.toml").read_text())["format"]
    return int.from_bytes(Path(path).read_bytes()[16:24], "little")


def test_each_version_up_to_todays_is_stored(tmp_path):
    [run] = command("train", DATA, *QUICK_WORDS, "--epochs=1", "--out", tmp_path / "finished")
    command("index", run["model"], DATA, "--out", tmp_path / "index")
    for kind, new in {"model": run["model"], "run": tmp_path, "index": tmp_path / "index"}.items():
        stored = [version_of(kind, path) for path in STORED[kind]]
        assert stored == list(range(1, version_of(kind, new) + 1)), kind


@pytest.mark.parametrize("model", STORED["model"])
def test_a_stored_model_serves_every_command(tmp_path, model):
    assert command("inspect", model)[0]["classes"] == ["dark", "light"]
    [scores] = command("eval", model, DATA)
    lines = command("predict", model, DATA)
    wrong = [line["top"][0]["class"] != Path(line["path"]).parent.name for line in lines]
    assert (scores["images"], scores["top1_error"]) == (12, pytest.approx(np.mean(wrong)))
    assert command("export", model, "--out", tmp_path / "model.onnx")[0]["classes"] == 2
    [tuned] = command("train", DATA, "--from", model, "--epochs=1", "--out", tmp_path / "run")
    assert tuned["epochs"] == 1


def test_the_model_of_format_2_computes_what_pytorch_does(tmp_path):
    weights = load_file(STORED["model"][1])
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (11, 11, 3), np.uint8))
    picture.save(tmp_path / "picture.png")

    def unit(name, maps):
        norm = (
            weights[f"{name}_norm.{part}"]
            for part in ("running_mean", "running_var", "weight", "bias")
        )
        return functional.batch_norm(
            functional.conv2d(maps, weights[f"{name}.weight"], padding=1), *norm
        )

    pixels = torch.tensor(np.array(picture.resize((8, 8), Image.BICUBIC))[1:7, 1:7])
    scale = torch.tensor([0.01627332, 0.01638979, 0.0170674])
    maps = ((pixels - weights["preprocessing.mean"]) * scale).permute(2, 0, 1)[None]
    maps = functional.max_pool2d(unit("conv1", maps).prelu(weights["conv1_act.weight"]), 3, 2, 1)
    maps = (maps + unit("block.conv1", maps)).prelu(weights["block_act.weight"])
    logits = weights["classifier.weight"] @ maps.mean((0, 2, 3)) + weights["classifier.bias"]

    [line] = command("predict", STORED["model"][1], tmp_path / "picture.png", "--precision=fp32")
    found = {guess["class"]: guess["probability"] for guess in line["top"]}
    assert [found["dark"], found["light"]] == pytest.approx(logits.softmax(0).tolist(), abs=1e-3)


@pytest.mark.parametrize("stored", STORED["run"])
def test_a_stored_run_ends_as_it_did_in_its_own_release(tmp_path, stored):
    runs = shutil.copytree(stored, tmp_path / "runs")
    [then] = command("train", "--resume", runs / "finished")
    [now] = command("train", "--resume", runs / "unfinished", DATA)
    assert (now["epochs"], now["best_epoch"]) == (then["epochs"], then["best_epoch"])
    for name in ("best.safetensors", "last.safetensors"):
        ours, expected = (load_file(runs / run / name) for run in ("unfinished", "finished"))
        torch.testing.assert_close(ours, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("index", STORED["index"])
def test_a_stored_index_is_searched_and_takes_new_images(tmp_path, index):
    index, query = shutil.copy(index, tmp_path), DATA / "dark/0.ppm"
    assert len(command("search", index, query, "--top=2")[0]["matches"]) == 2
    assert command("index", index, DATA, "--out", index)[0]["added"] == 12
    assert command("search", index, query)[0]["matches"][0]["distance"] == pytest.approx(
        0, abs=1e-3
    )
