"""The experiment relu-tanh again in PyTorch, as a check on Rectifier's figure.

usage: python -m bench.torch_activations CIFAR_BINARY_FOLDER [--width 0.5] [--device cuda]
It prints a line of JSON for each activation and rate, with the training error of each epoch.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

BATCH = 128
TARGET = 0.25


class Local(nn.Module):
    """3 x 3 windows on a 6 x 6 map, with weights and biases of their own at each position."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.04 * torch.randn(36, 9 * inputs, outputs))
        self.bias = nn.Parameter(torch.zeros(36, 1, outputs))

    def forward(self, maps: Tensor) -> Tensor:
        windows = functional.unfold(maps, 3, padding=1).permute(2, 0, 1)
        return torch.baddbmm(self.bias, windows, self.weight).permute(1, 2, 0).unflatten(2, (6, 6))


def started(layer: nn.Module, deviation: float) -> nn.Module:
    nn.init.normal_(layer.weight, std=deviation)
    nn.init.zeros_(layer.bias)
    return layer


def cifar_local(activation: nn.Module, width: float) -> nn.Sequential:
    wide, narrow = round(64 * width), round(32 * width)
    pool = nn.MaxPool2d(3, 2, ceil_mode=True)
    lrn = nn.LocalResponseNorm(9, alpha=0.001, k=1)
    return nn.Sequential(
        *(started(nn.Conv2d(3, wide, 5, padding=2), 1e-4), activation, pool, lrn),
        *(started(nn.Conv2d(wide, wide, 5, padding=2), 0.01), activation, lrn, pool),
        *(Local(wide, wide), activation, Local(wide, narrow), activation),
        *(nn.Flatten(), started(nn.Linear(36 * narrow, 10), 0.01)),
    )


def training_errors(
    network: nn.Sequential, images: Tensor, labels: Tensor, rate: float, epochs: int
) -> list[float]:
    """Of each epoch, until one reaches the target or the loss stops being finite."""
    layers = [layer for layer in network if hasattr(layer, "weight")]
    groups = [{"params": [layer.bias for layer in layers], "lr": 2 * rate}]
    for layer, decay in zip(layers, (0, 0, 0.004, 0.004, 0.01), strict=True):
        groups.append({"params": [layer.weight], "weight_decay": decay})
    optimiser = torch.optim.SGD(groups, lr=rate, momentum=0.9, fused=True)
    errors = []
    for _ in range(epochs):
        wrong = torch.zeros((), device=images.device)
        for batch in torch.randperm(len(images), device=images.device).split(BATCH):
            logits = network(images[batch])
            loss = functional.cross_entropy(logits, labels[batch], reduction="sum") / BATCH
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            wrong += (logits.argmax(1) != labels[batch]).sum()
        errors.append(wrong.item() / len(images))
        if errors[-1] <= TARGET or not loss.isfinite():
            break
    return errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--width", type=float, default=0.5)
    parser.add_argument("--epochs", type=int, default=25)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--relu", type=float, nargs="*", default=[0.001], metavar="RATE")
    parser.add_argument("--tanh", type=float, nargs="*", default=[0.001], metavar="RATE")
    options = parser.parse_args()

    files = sorted(options.data.glob("data_batch_*.bin"))
    records = torch.from_numpy(np.concatenate([np.fromfile(file, np.uint8) for file in files]))
    records = records.view(-1, 3073).to(options.device)
    images = records[:, 1:].unflatten(1, (3, 32, 32))[..., 4:28, 4:28].float()
    images -= images.mean(0)
    for name, activation in ("relu", nn.ReLU()), ("tanh", nn.Tanh()):
        for rate in getattr(options, name):
            torch.manual_seed(0)
            network = cifar_local(activation, options.width).to(options.device)
            errors = training_errors(network, images, records[:, 0].long(), rate, options.epochs)
            print(json.dumps({"activation": name, "lr": rate, "train_error": errors}), flush=True)


if __name__ == "__main__":
    main()
