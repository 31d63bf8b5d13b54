"""PyTorch at its best on a GPU: bf16, channels-last, compiled, fused SGD, one CUDA graph a step.

Each line that this prints is a JSON object, and the last is the result.
"""

import argparse
import json
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from bench import torch_networks

SIZE = 224
CLASSES = 1000
WARM_UP_SECONDS = 0.5  # as `rectifier bench` does


def report(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


class Towers(nn.Module):
    """A grouped convolution as one for each group, which cuDNN runs much faster."""

    def __init__(self, grouped: nn.Conv2d) -> None:
        super().__init__()
        channels = (grouped.in_channels // grouped.groups, grouped.out_channels // grouped.groups)
        self.towers = nn.ModuleList(
            nn.Conv2d(*channels, grouped.kernel_size, grouped.stride, grouped.padding)
            for _ in range(grouped.groups)
        )

    def forward(self, maps: Tensor) -> Tensor:
        parts = zip(self.towers, maps.chunk(len(self.towers), 1), strict=True)
        return torch.cat([tower(part) for tower, part in parts], 1)


class BandedLrn(torch_networks.Lrn):
    """LRN's sums as a product with a band matrix, whose gradient compiles far better."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        index = torch.arange(channels)
        self.register_buffer("band", ((index[:, None] - index).abs() <= self.size // 2).bfloat16())

    def forward(self, maps: Tensor) -> Tensor:
        pixels = maps.permute(0, 2, 3, 1)
        root = torch.rsqrt(self.k + self.alpha * ((pixels * pixels) @ self.band))
        return (pixels * root * root.sqrt()).to(pixels.dtype).permute(0, 3, 1, 2)


def build(name: str) -> nn.Module:
    """The network, with its layers in the forms that are fastest on a GPU."""
    if name.startswith("resnet"):
        from torchvision import models

        residual: nn.Module = models.get_model(name, num_classes=CLASSES)
        return residual
    network = torch_networks.build(name, SIZE, classes=CLASSES)
    channels = 0
    for key, layer in list(network.named_children()):
        if isinstance(layer, nn.Conv2d):
            channels = layer.out_channels
            if layer.groups > 1:
                setattr(network, key, Towers(layer))
        elif isinstance(layer, torch_networks.Lrn):
            setattr(network, key, BandedLrn(channels))
    return network


def compiled(loss: Callable[[], Tensor], waits: bool) -> Callable[[], Tensor]:
    """With `waits`, it compiles all passes and then waits for a line before it uses the GPU."""
    from torch._inductor.compile_fx import compile_fx

    torch._functorch.config.force_non_lazy_backward_lowering = True
    # The compiler leaves channels-last alone when a convolution has groups, unless it is forced.
    torch._inductor.config.force_layout_optimization = True

    def backend(graph: Any, inputs: Any) -> Any:
        function = compile_fx(graph, inputs)
        if waits:
            report(compiled=True)
            sys.stdin.readline()
        return function

    result: Callable[[], Tensor] = torch.compile(
        loss, backend=backend, dynamic=False, fullgraph=True
    )
    return result


class Work(ABC):
    """A step reads `images` and `labels`, which stay where they are."""

    def __init__(self, options: argparse.Namespace) -> None:
        torch.backends.cudnn.benchmark = True
        with torch.device("cuda"):
            self.network = build(options.network).to(memory_format=torch.channels_last)
            images = torch.randn(options.batch, 3, SIZE, SIZE, dtype=torch.bfloat16)
            self.labels = torch.randint(CLASSES, (options.batch,))
        self.images = images.contiguous(memory_format=torch.channels_last)

    @abstractmethod
    def step(self) -> None: ...

    def capture(self) -> Callable[[], None]:
        """The peak memory starts anew here, so that cuDNN's trials do not count."""
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):
                self.step()
        torch.cuda.synchronize()
        self.network.zero_grad()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph, stream=stream):
            self.step()
        replay: Callable[[], None] = self.graph.replay
        return replay


class Trainer(Work):
    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__(options)
        self.optimiser = torch_networks.optimiser(self.network, rate=1e-4)

        def loss() -> Tensor:
            with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
                return nn.functional.cross_entropy(self.network(self.images), self.labels)

        self.loss = compiled(loss, options.wait)

    def step(self) -> None:
        self.optimiser.zero_grad()
        self.loss().backward()
        self.optimiser.step()


class Predictor(Work):
    """Batch norm is folded into the convolutions, and the weights are kept in bf16."""

    def __init__(self, options: argparse.Namespace) -> None:
        from torch.fx.experimental.optimization import fuse

        super().__init__(options)
        self.network = fuse(self.network.eval(), inplace=True).requires_grad_(False)
        self.network.bfloat16().to(memory_format=torch.channels_last)
        self.predict = compiled(lambda: self.network(self.images).float().softmax(1), options.wait)

    def step(self) -> None:
        with torch.no_grad():
            self.predict()


def seconds_for(step: Callable[[], None], count: int) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        step()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def first_step(options: argparse.Namespace) -> None:
    seconds_for(Trainer(options).step, 1)
    report(steps=1)


def steps(options: argparse.Namespace) -> None:
    work = Trainer(options) if options.mode == "train" else Predictor(options)
    step = work.capture()
    spent = latest = 0.0
    while spent < WARM_UP_SECONDS:
        latest = seconds_for(step, 1)
        spent += latest
    count = max(round(options.seconds / latest), 1)
    report(
        images_per_second=count * options.batch / seconds_for(step, count),
        peak_memory_mb=torch.cuda.max_memory_allocated() / 2**20,
        reserved_mb=torch.cuda.max_memory_reserved() / 2**20,
    )


def epochs(options: argparse.Namespace) -> None:
    """The workers decode, crop and flip; bytes cross to the GPU, which normalises them."""
    from torchvision import datasets, transforms

    prepare = [
        transforms.Resize(256),
        transforms.RandomCrop(SIZE),
        transforms.RandomHorizontalFlip(),
        transforms.PILToTensor(),
    ]
    loader = torch.utils.data.DataLoader(
        datasets.ImageFolder(options.data, transforms.Compose(prepare)),
        options.batch,
        shuffle=True,
        num_workers=options.workers,
        pin_memory=True,
        drop_last=True,
        persistent_workers=True,
    )
    trainer = Trainer(options)
    step = trainer.capture()

    def epoch() -> None:
        for images, labels in loader:
            trainer.images.copy_(images.cuda(non_blocking=True)).sub_(115).div_(58)
            trainer.labels.copy_(labels, non_blocking=True)
            step()

    images = len(loader) * options.batch
    report(images_per_second=[images / seconds_for(epoch, 1) for _ in range(options.epochs)])


def main() -> None:
    jobs = {"first-step": first_step, "steps": steps, "epochs": epochs}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("network")
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--mode", choices=("train", "infer"), default="train")
    parser.add_argument("--wait", action="store_true", help="once compiled, wait for a line")
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    jobs[options.job](options)


if __name__ == "__main__":
    main()
