"""Exported models pass ONNX's checker, give our results in ONNX Runtime, and come back."""

import json
import subprocess
import tomllib

import numpy as np
import onnx
import pytest
from exchange_support import (
    DRIVER,
    FULL_SIZE,
    assert_same,
    predict_all,
    random_pixels,
    read,
    rectifier,
    runtime,
    stored,
    unit,
)

from bench.settings import ROOT

PRESETS = sorted(path.stem for path in (ROOT / "models").glob("*.toml"))

# What no preset has. An odd height gets a mean image.
ODDITIES = """
size = "23x18"
layers = [
  { type = "conv", channels = 8, kernel = 3, pad = 1, activation = "leaky-relu", slope = 0.2 },
  { type = "lrn", size = 3, groups = 2, alpha = 0.1 },
  { type = "avg-pool", size = 3, stride = 2, pad = 1, round_up = true, counts_pad = true },
  { type = "local", channels = 6, kernel = 3, stride = 2, pad = 2, activation = "tanh" },
  { type = "avg-pool", size = 2, round_up = true, name = "image" },
  { type = "batch-norm", activation = "prelu-shared" },
  { type = "spp", levels = [5, 2] },
  { type = "fc", units = 6, norm = true, activation = "sigmoid" },
  { type = "dropout", rate = 0.25, rescale = false, name = "probabilities" },
  { type = "global-max-pool", inputs = "image", name = "peaks" },
  { type = "add", inputs = ["peaks", "probabilities"] },
  { type = "fc", units = 12, activation = "prelu" },
  { type = "conv", channels = 20, kernel = 1, groups = 4 },
  { type = "classifier" },
]
"""


def layers_of(metadata):
    return [
        (layer["type"], layer["name"])
        for layer in tomllib.loads(metadata["rectifier.network"])["layers"]
    ]


def check_export(folder, network, width, size):
    model, exported, back = folder / "m.safetensors", folder / "m.onnx", folder / "back.safetensors"
    subprocess.run([DRIVER, "make", network, str(width), str(size), model], check=True)
    summary = json.loads(rectifier("export", model, "--out", exported, "--json").stdout)
    onnx.checker.check_model(exported, full_check=True)
    assert rectifier("import", exported, "--out", back).stderr == ""

    pixels = random_pixels(3, summary["height"], summary["width"])
    ours, again = predict_all(folder, [model, back], pixels)
    run = runtime(exported)
    for batch in (1, 3):
        assert_same(ours.probabilities[:batch], run(unit(pixels[:batch])), f"{network} x {batch}")
    np.testing.assert_allclose(again.probabilities, ours.probabilities, atol=1e-5)

    (notes, tensors), (notes_back, tensors_back) = read(model), read(back)
    assert layers_of(notes_back) == layers_of(notes)
    assert stored(back, "classes") == stored(model, "classes")
    for key, value in stored(model, "preprocessing").items():
        assert stored(back, "preprocessing")[key] == pytest.approx(value)
    mean = "preprocessing.mean"
    np.testing.assert_allclose(tensors_back[mean], tensors[mean], atol=1e-3)
    for name in tensors.keys() - {mean}:
        assert np.array_equal(tensors_back[name], tensors[name]), name
    for path in (model, exported, back):
        path.unlink()


@pytest.mark.parametrize("preset", PRESETS)
def test_preset(tmp_path, preset):
    own_size = tomllib.loads((ROOT / "models" / f"{preset}.toml").read_text())["size"]
    check_export(tmp_path, preset, *((1, "own") if FULL_SIZE else (0.0625, min(own_size, 100))))


def test_layers_and_settings_that_no_preset_has(tmp_path):
    (tmp_path / "odd.toml").write_text(ODDITIES)
    check_export(tmp_path, tmp_path / "odd.toml", 1, "own")


def test_a_released_model_gives_the_documented_ports_and_metadata(tmp_path):
    rectifier(
        "export", ROOT / "tests/model/fixtures/format-1.safetensors", "--out", tmp_path / "m.onnx"
    )
    model = onnx.load(tmp_path / "m.onnx")
    ports = {
        port.name: [side.dim_value or side.dim_param for side in port.type.tensor_type.shape.dim]
        for port in (*model.graph.input, *model.graph.output)
    }
    assert ports == {"image": ["N", 3, 6, 6], "probabilities": ["N", 2]}
    assert {entry.key: json.loads(entry.value) for entry in model.metadata_props} == {
        "rectifier.onnx_version": 1,
        "rectifier.classes": ["dark", "light"],
        "rectifier.preprocessing": {
            "frame": [8, 8],
            "fit": "crop",
            "filter": "bilinear",
            "crop": [6, 6],
        },
    }
    # What the release that wrote the model predicted for the picture.
    picture = np.frombuffer(
        (ROOT / "tests/model/fixtures/format-1.ppm").read_bytes()[-192:], np.uint8
    )
    found = runtime(tmp_path / "m.onnx")(unit(picture.reshape(1, 8, 8, 3)[:, 1:7, 1:7]))
    assert found[0, 1] == pytest.approx(0.6874589, abs=1e-5)


def test_no_file_of_another_kind_is_replaced(tmp_path):
    model = tmp_path / "trained.safetensors"
    original = (ROOT / "tests/model/fixtures/format-1.safetensors").read_bytes()
    model.write_bytes(original)
    assert ".onnx" in rectifier("export", model, "--out", model, code=2).stderr
    rectifier("export", model, "--out", tmp_path / "m.onnx")
    assert (
        "would replace" in rectifier("import", tmp_path / "m.onnx", "--out", model, code=2).stderr
    )
    assert model.read_bytes() == original
    for _ in range(2):
        rectifier("export", model, "--out", tmp_path / "m.onnx")
        rectifier("import", tmp_path / "m.onnx", "--out", tmp_path / "imported.safetensors")
    foreign = onnx.load(tmp_path / "m.onnx")
    foreign.ClearField("metadata_props")
    onnx.save(foreign, tmp_path / "m.onnx")
    assert (
        "would replace" in rectifier("export", model, "--out", tmp_path / "m.onnx", code=2).stderr
    )


def test_a_runs_model_remembers_its_training_through_an_import(tmp_path):
    model, out = ROOT / "tests/model/fixtures/format-1.safetensors", tmp_path / "m.safetensors"
    (tmp_path / "names").write_text("night\nday")
    rectifier("import", model, "--classes", tmp_path / "names", "--out", out)
    assert stored(out, "classes") == ["night", "day"]
    assert read(out)[0]["split"] == read(model)[0]["split"]
