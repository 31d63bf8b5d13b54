"""Toy images and quick runs, for the tests that drive the program from Python."""

import json
import subprocess
from pathlib import Path

import numpy as np
from PIL import Image

PROGRAM = Path("build/rectifier").resolve()
QUICK = {"model": "prelu-tiny", "size": 16, "width": 0.25, "batch": 8, "threads": 1}
QUICK_WORDS = [f"--{key}={value}" for key, value in QUICK.items()]


def write_classes(root, names=("blue", "green", "red"), count=20):
    """Noise that is brighter in the channels which the bits of the class's number name."""
    random = np.random.default_rng(0)
    for number, name in enumerate(names, 1):
        (root / name).mkdir(parents=True)
        for i in range(count):
            pixels = random.integers(0, 100, (20, 24, 3)) + 150 * (number >> np.arange(3) & 1)
            Image.fromarray(pixels.astype(np.uint8)).save(root / name / f"{i}.png")
    return root


def command(*words, program=PROGRAM, **options):
    """The lines of JSON of a call that must succeed."""
    call = [program, *map(str, words), "--json"]
    ended = subprocess.run(call, capture_output=True, text=True, **options)
    assert ended.returncode == 0, ended.stderr
    return [json.loads(line) for line in ended.stdout.splitlines()]
