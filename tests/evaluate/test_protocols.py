"""Each protocol gives what PyTorch computes from the same weights, from the image file on."""

import csv
import json
import subprocess

import numpy as np
import pytest
import torch
from PIL import Image
from torch_models import CLASSES, Model, PlainNet, ResidualNet, SppNet

from bench.contestants import PROGRAM

MODELS = {
    "spp": Model(SppNet, (37, 37)),
    "plain": Model(PlainNet, (29, 38), classes=CLASSES[::-1]),
    "mean-image": Model(SppNet, (39, 39), mean_image=True, classes=CLASSES[3:] + CLASSES[:3]),
    "residual": Model(ResidualNet, (33, 33)),
    "padded": Model(SppNet, (41, 41), fit="pad"),
    "stretched": Model(PlainNet, (27, 35), fit="stretch", mean_image=True),
    "no-margin": Model(ResidualNet, (28, 28)),
}
# Odd sizes, a picture smaller than a window, and slivers.
SIZES = [(37, 37), (61, 47), (53, 89), (101, 43), (13, 17), (1, 1), (23, 601), (499, 19)]


def picture(random, height, width):
    """Blobs under noise, so that views differ from each other and from their mirrors."""
    blobs = Image.fromarray(random.integers(0, 200, (4, 5, 3), np.uint8)).resize((width, height))
    return np.minimum(blobs, 200) + random.integers(0, 56, (height, width, 3), np.uint8)


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """Threads only slow down tensors this small."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    """By path, in class folders, in the order in which they are listed."""
    folder, random, found = tmp_path_factory.mktemp("protocols"), np.random.default_rng(1), {}
    for seed, (name, model) in enumerate(MODELS.items()):
        model.save(folder / f"{name}.safetensors", seed)
    for index, size in enumerate(SIZES):
        path = folder / "data" / CLASSES[min(index, 6)] / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = picture(random, *size)
        Image.fromarray(pixels).save(path)
        found[path] = torch.from_numpy(pixels).permute(2, 0, 1)
    return found


def rectifier(*words):
    command = [PROGRAM, *words, "--json", "--precision", "fp32", "--threads", "1"]
    return [json.loads(line) for line in subprocess.check_output(command).splitlines()]


def assert_predicts(pictures, members, views, scales=()):
    words = ["--views", views, *(word for other in members[1:] for word in ("--with", other.path))]
    words += ["--scales", ",".join(map(str, scales))] if scales else []
    lines = rectifier("predict", members[0].path, *pictures, "--top", "7", *words)
    for line, pixels in zip(lines, pictures.values(), strict=True):
        found = {guess["class"]: guess["probability"] for guess in line["top"]}
        expected = sum(one.probabilities(pixels, views, scales) for one in members) / len(members)
        assert [found[name] for name in CLASSES] == pytest.approx(expected.tolist(), abs=1e-4), (
            line["path"]
        )


every_view = pytest.mark.parametrize("views", ["center", "ten", "map", "dense"])


@every_view
@pytest.mark.parametrize("scales", [(), (32, 45, 67)], ids=["own-scale", "three-scales"])
@pytest.mark.parametrize("name", MODELS)
def test_one_model(pictures, name, scales, views):
    assert_predicts(pictures, [MODELS[name]], views, scales)


@every_view
def test_an_ensemble_of_other_networks_sizes_and_class_orders(pictures, views):
    members = [MODELS[name] for name in ("plain", "mean-image", "residual", "padded")]
    assert_predicts(pictures, members, views)
    assert_predicts(pictures, members, views, (35, 51))


def test_the_protocols_differ_by_far_more_than_the_tolerance(pictures):
    pixels = list(pictures.values())[2]
    for model in MODELS.values():
        views = [
            model.probabilities(pixels, one, [45]) for one in ("center", "ten", "map", "dense")
        ]
        assert torch.pdist(torch.stack(views), p=torch.inf).min() > 1e-3, model.path


@pytest.mark.parametrize("name", ["spp", "mean-image", "residual"])
def test_embed_writes_the_last_hidden_layer(pictures, name, tmp_path):
    paths = list(pictures)[::-1]
    rectifier("embed", MODELS[name].path, *paths, "--out", tmp_path / "rows.npy")
    expected = torch.stack([MODELS[name].features(pictures[path]) for path in paths])
    rows = np.load(tmp_path / "rows.npy")
    assert rows.dtype == np.float32
    np.testing.assert_allclose(rows, expected, rtol=1e-3, atol=1e-3)
    assert (tmp_path / "rows.paths.txt").read_text().splitlines() == list(map(str, paths))


@pytest.mark.parametrize("views", ["center", "dense"])
def test_eval_scores_both_models_on_those_probabilities(pictures, views, tmp_path):
    own, other, table = MODELS["spp"], MODELS["plain"], tmp_path / "rows.csv"
    data = next(iter(pictures)).parent.parent
    words = ["--views", views, "--against", other.path, "--csv", table]
    (result,) = rectifier("eval", own.path, data, *words)
    labels = torch.tensor([CLASSES.index(path.parent.name) for path in pictures])
    for model, scores in ((other, result["against"]), (own, result)):
        expected = torch.stack([model.probabilities(one, views) for one in pictures.values()])
        at_label = expected.gather(1, labels[:, None])
        ranks = (expected > at_label).sum(1)
        assert scores["loss"] == pytest.approx(-at_label.log().mean().item(), rel=1e-3)
        assert scores["top1_error"] == (ranks >= 1).double().mean()
        assert scores["top5_error"] == (ranks >= 5).double().mean()
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert [row["path"] for row in rows] == list(map(str, pictures))
    assert [int(row["label_rank"]) for row in rows] == (ranks + 1).tolist()
    assert [row["class"] for row in rows] == [CLASSES[best] for best in expected.argmax(1)]


@pytest.mark.parametrize("size", [(97, 61), (35, 35), (64, 200), (9, 14), (300, 38), (35, 38)])
def test_bicubic_is_pillows_with_torchvisions_rounding(tmp_path, size):
    """Black and white noise makes the filter overshoot, and a margin of 3 makes rounding matter."""
    model = Model(SppNet, (35, 35), filter="bicubic")
    model.save(tmp_path / "model.safetensors", 0)
    image = Image.fromarray(255 * np.random.default_rng(2).integers(0, 2, (*size, 3), np.uint8))
    image.save(tmp_path / "in.png")
    words = ["preview", tmp_path / "in.png", "--model", model.path, "--out", tmp_path / "out.png"]
    subprocess.check_output([PROGRAM, *words])
    width, height = (int(35 * side / min(size)) for side in image.size)
    left, top = round((width - 32) / 2), round((height - 32) / 2)
    # Across and then down, which newer releases of Pillow reverse for some tall pictures.
    resized = image.resize((width, image.height), Image.Resampling.BICUBIC)
    resized = resized.resize((width, height), Image.Resampling.BICUBIC)
    expected = np.asarray(resized.crop((left, top, left + 32, top + 32)), int)
    errors = np.abs(np.asarray(Image.open(tmp_path / "out.png"), int) - expected)
    assert errors.max() <= 2  # a level from each pass
    assert errors.mean() < 0.02
