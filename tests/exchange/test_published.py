"""timm's published ResNets, from the real hub, give timm's results."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import timm
import torch
from exchange_support import PROGRAM, assert_same, normalised, predict, random_pixels, rectifier
from PIL import Image, ImageOps

from bench.settings import ROOT

PHOTOS = Path(os.environ.get("IMAGENET_PHOTOS", ROOT.parent / "shared/data/full-size"))


@pytest.fixture(scope="module", params=["timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k"])
def published(request, tmp_path_factory):
    """Our model and timm's."""
    out = tmp_path_factory.mktemp("hub") / "m.safetensors"
    done = subprocess.run(
        [PROGRAM, "import", f"hf:{request.param}", "--out", out], capture_output=True, text=True
    )
    if "is not cached, and" in done.stderr or "(HTTP 40" in done.stderr:
        pytest.skip(f"the hub cannot be reached: {done.stderr}")
    assert done.returncode == 0, done.stderr
    yield out, timm.create_model(f"hf-hub:{request.param}", pretrained=True).eval()
    out.unlink()


@torch.no_grad()
def test_the_same_pixels_give_the_same_probabilities(tmp_path, published):
    ours, theirs = published
    pixels = random_pixels(4, 224)
    for index, path in enumerate(sorted(PHOTOS.glob("*.JPEG"))[:3]):
        pixels[index] = Image.open(path).convert("RGB").resize((224, 224))
    expected = theirs(torch.from_numpy(normalised(pixels))).softmax(1).numpy()
    assert_same(predict(tmp_path, ours, pixels), expected, theirs.pretrained_cfg["architecture"])


@pytest.mark.skipif(not PHOTOS.is_dir(), reason=f"{PHOTOS} is absent")
@torch.no_grad()
def test_photos_get_timms_class(published):
    ours, theirs = published
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(theirs))
    theirs.to(memory_format=torch.channels_last)
    paths = sorted(PHOTOS.glob("*.JPEG"))
    lines = rectifier("predict", ours, *paths, "--json").stdout.splitlines()
    found = [int(json.loads(line)["top"][0]["class"]) for line in lines]
    expected = []
    for start in range(0, len(paths), 10):
        pictures = [
            ImageOps.exif_transpose(Image.open(path)).convert("RGB")
            for path in paths[start : start + 10]
        ]
        expected += (
            theirs(torch.stack([transform(picture) for picture in pictures])).argmax(1).tolist()
        )
    agreed = sum(one == other for one, other in zip(found, expected, strict=True))
    print(f"{theirs.pretrained_cfg['architecture']}: timm's class on {agreed} of {len(paths)}")
    assert len(paths) >= 50
    assert agreed >= 0.98 * len(paths)
