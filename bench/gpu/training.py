"""Short runs on the photos, each also stopped and resumed, and then their models in use."""

import math
import signal
import time
from collections.abc import Iterator
from pathlib import Path

from bench.gpu import inference
from bench.gpu.host import Host, PartError, Row, read_metrics

# A batch has two groups of norm statistics, and an epoch ends in a short batch.
FINE_TUNING = (
    *("--batch", 64, "--freeze", "none", "--set", "optimiser=adamw", "--set", "clip=1"),
    *("--set", "averaging=0.9", "--set", "freeze_statistics=false", "--set", "mixup=0.1"),
)


def weights_of(run: Path) -> bytes:
    """The tensors of a run's last checkpoint, without the header, which holds timings."""
    content = (run / "last.safetensors").read_bytes()
    return content[8 + int.from_bytes(content[:8], "little") :]


def command(host: Host, epochs: int, *options: object) -> tuple[object, ...]:
    fixed = ("--epochs", epochs, "--seed", 1, "--device", "cuda", "--json")
    return ("train", host.need_photos(), *options, *fixed)


def learn(host: Host, name: str, arguments: tuple[object, ...]) -> Row:
    host.ours(f"train-{name}", *arguments, "--out", host.work / name).finish()
    losses = [epoch["train_loss"] for epoch in read_metrics(host.work / name)]
    classes = sum(folder.is_dir() for folder in host.photos.iterdir())
    return Row(
        f"{name}, {len(losses)} epochs on the photos",
        f"loss {losses[0]:.2f} to {losses[-1]:.2f}",
        passed=losses[-1] < math.log(classes) / 2,
    )


def resume(host: Host, name: str, arguments: tuple[object, ...]) -> Row:
    """Repeats the run that `learn` made, with a stop on the way."""
    broken = host.work / f"{name}-broken"
    process = host.ours(f"train-{name}-broken", *arguments, "--out", broken)
    while process.child.poll() is None and "20/" not in process.errors.read_text():
        time.sleep(0.005)
    process.child.send_signal(signal.SIGTERM)
    if process.child.wait() != 128 + signal.SIGTERM:
        raise PartError(f"the run was not stopped in time; see {process.errors}")
    stopped_in = len(read_metrics(broken)) + 1
    # With an empty cache, only the choices that the run has stored can make it repeat itself.
    empty = str(host.work / f"{name}-cache")
    host.ours(f"train-{name}-resumed", "train", "--resume", broken, RECTIFIER_CACHE=empty).finish()
    same = weights_of(host.work / name) == weights_of(broken)
    return Row(
        f"{name}, resumed in epoch {stopped_in}",
        "the same weights, bit for bit" if same else "other weights",
        passed=same,
    )


def train(host: Host) -> Iterator[Row]:
    """AlexNet from scratch."""
    arguments = command(host, 100, "--model", "alexnet", "--batch", 32)
    yield learn(host, "alexnet", arguments)
    yield resume(host, "alexnet", arguments)
    yield from inference.predictions(host, host.work / "alexnet/last.safetensors")


def fine_tune(host: Host) -> Iterator[Row]:
    """ResNet-18 from scratch, since the host has no network, and then from those weights."""
    yield learn(host, "resnet18", command(host, 100, "--model", "resnet18", "--batch", 32))
    arguments = command(host, 40, "--from", host.work / "resnet18/last.safetensors", *FINE_TUNING)
    yield learn(host, "fine-tuned", arguments)
    yield resume(host, "fine-tuned", arguments)
    model = host.work / "fine-tuned/last.safetensors"
    yield from inference.views(host, model)
    yield from inference.features(host, model)
    yield inference.search(host, model)
