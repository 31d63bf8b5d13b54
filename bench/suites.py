"""The rows of each suite."""

from dataclasses import replace

from bench.settings import Row

SMALL = ("alexnet", "prelu-small")
LARGE = ("prelu-a", "vgg19")
OTHER_SMALL = ("alexnet-conv6", "alexnet-owt", "prelu-deep30")
OTHER_LARGE = ("prelu-b", "prelu-c", "vgg11", "vgg13", "vgg16")
RESIDUAL = ("resnet18", "resnet50")
ODD = (("odd-32", 32), ("odd-96", 96), ("odd-320", 320))

TRAINING = [Row(name, "train", 128 if name in SMALL else 32) for name in SMALL + LARGE]

SUITES: dict[str, list[Row]] = {
    "train": TRAINING,
    "train-fp32": [replace(row, precision="fp32") for row in TRAINING],
    "train-avx2": [replace(row, avx2=True) for row in TRAINING],
    "train-24": [Row(name, "train", 24) for name in SMALL + OTHER_SMALL + LARGE + OTHER_LARGE],
    "infer": [Row(name, "infer", 16) for name in SMALL + LARGE],
    "infer-4": [Row(name, "infer", 4) for name in LARGE],
    "infer-1": [Row(name, "infer", 1) for name in SMALL + LARGE],
    "predict": [Row("alexnet", "predict", 1)],
    "resnet-train": [Row(name, "train", 32) for name in RESIDUAL],
    "resnet-infer": [Row(name, "infer", 16) for name in RESIDUAL],
    "odd-train": [Row(name, "train", batch, size) for name, size in ODD for batch in (1, 7, 50)],
    "odd-infer": [Row(name, "infer", batch, size) for name, size in ODD for batch in (1, 7, 50)],
}
