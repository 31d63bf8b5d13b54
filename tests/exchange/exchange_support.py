"""Runs the program and the driver."""

import json
import os
import subprocess
from types import SimpleNamespace

import numpy as np
import onnxruntime
from safetensors import safe_open
from safetensors.numpy import save_file

from bench.settings import ROOT

PROGRAM = ROOT / "build" / "rectifier"
DRIVER = ROOT / "build" / "exchange_driver"
MEAN = np.array([0.485, 0.456, 0.406], np.float32).reshape(3, 1, 1)
STD = np.array([0.229, 0.224, 0.225], np.float32).reshape(3, 1, 1)
# `FULL_SIZE=1 pytest tests/exchange` takes minutes, and runs the presets as they are.
FULL_SIZE = bool(os.environ.get("FULL_SIZE"))


def rectifier(*words, code=0, env=None):
    done = subprocess.run([PROGRAM, *map(str, words)], capture_output=True, text=True, env=env)
    assert done.returncode == code, done.stderr
    return done


def random_pixels(count, height, width=None):
    """Noise on blocks of colour, so that images differ at every scale."""
    random, width = np.random.default_rng(0), width or height
    blocks = (
        random.integers(0, 160, (count, 4, 4, 3)).repeat(height, 1).repeat(width, 2)[:, ::4, ::4]
    )
    return (blocks + random.integers(0, 96, blocks.shape)).astype(np.uint8)


def unit(pixels):
    return pixels.transpose(0, 3, 1, 2).astype(np.float32, order="C") / 255


def normalised(pixels):
    return (unit(pixels) - MEAN) / STD


def softmax(scores):
    powers = np.exp(scores - scores.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def read(path):
    with safe_open(path, "numpy") as file:
        names = file.keys()
        return file.metadata(), {name: file.get_tensor(name) for name in names}


def stored(path, key):
    with safe_open(path, "numpy") as file:
        return json.loads(file.metadata()[f"rectifier.{key}"])


def predict_all(folder, sources, pixels):
    """Each source's probabilities, features and network, or its refusal."""
    save_file({} if pixels is None else {"pixels": np.ascontiguousarray(pixels)}, folder / "pixels")
    outputs = [folder / f"outputs{index}" for index in range(len(sources))]
    jobs = zip(sources, outputs, strict=True)
    words = [word for source, output in jobs for word in (source, folder / "pixels", output)]
    subprocess.run([DRIVER, "predict", *words], check=True)
    return [
        SimpleNamespace(**{"refusal": None} | notes | tensors)
        for notes, tensors in map(read, outputs)
    ]


def predict(folder, source, pixels):
    (result,) = predict_all(folder, [source], pixels)
    assert result.refusal is None, result.refusal
    return result.probabilities


def runtime(path):
    """ONNX Runtime's function for the model."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options)
    return lambda batch: session.run(None, {session.get_inputs()[0].name: batch})[0]


def assert_same(found, expected, label=""):
    """Within 1e-4, and within 0.2% too, on probabilities that are spread enough to tell."""
    assert expected.max(1).min() < 0.9999
    assert expected.max() > 1.2 * expected.min()
    print(f"{label}: largest difference {np.abs(found - expected).max():.1e}")
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)
    np.testing.assert_allclose(found, expected, rtol=2e-3, atol=1e-9)
