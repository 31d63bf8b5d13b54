"""The presets and bench/networks in PyTorch, written from the papers and not from our TOML.

Modules have Rectifier's layer names, so a state dict has the names of a model file's tensors. The
residual networks are torchvision's own.
"""

from collections import Counter, OrderedDict
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional


class Lrn(nn.Module):
    """AlexNet's LRN as shifted slices along the channels-last axis, which compile to one kernel."""

    size, k, alpha, beta = 5, 2.0, 1e-4, 0.75

    def forward(self, maps: Tensor) -> Tensor:
        pixels = maps.permute(0, 2, 3, 1)
        channels = pixels.shape[-1]
        squares = functional.pad(pixels * pixels, (self.size // 2, self.size // 2))
        total = squares[..., :channels]
        for shift in range(1, self.size):
            total = total + squares[..., shift : shift + channels]
        root = torch.rsqrt(self.k + self.alpha * total)
        return (pixels * root * torch.sqrt(root)).permute(0, 3, 1, 2)


class Spp(nn.Module):
    def __init__(self, levels: Sequence[int]) -> None:
        super().__init__()
        self.levels = tuple(levels)

    def forward(self, maps: Tensor) -> Tensor:
        bins = [functional.adaptive_max_pool2d(maps, level).flatten(1) for level in self.levels]
        return torch.cat(bins, 1)


class Builder:
    """Appends layers, and follows the map's channels and side."""

    def __init__(self, size: int, width: float, classes: int, dropout: float) -> None:
        self.network = nn.Sequential()
        self.channels, self.side = 3, size
        self.width, self.classes, self.dropout = width, classes, dropout
        self.prelu = False
        self.counts: Counter[str] = Counter()

    def add(self, kind: str, module: nn.Module) -> str:
        self.counts[kind] += 1
        name = f"{kind}{self.counts[kind]}"
        self.network.add_module(name, module)
        return name

    def add_rectified(self, kind: str, module: nn.Module, outputs: int) -> None:
        nn.init.kaiming_normal_(module.weight)
        nn.init.zeros_(module.bias)
        self.channels = outputs
        activation = nn.PReLU(outputs) if self.prelu else nn.ReLU(inplace=True)
        self.network.add_module(f"{self.add(kind, module)}_act", activation)

    def conv(
        self, channels: int, kernel: int = 3, stride: int = 1, pad: int = 1, groups: int = 1
    ) -> None:
        outputs = round(channels * self.width)
        layer = nn.Conv2d(self.channels, outputs, kernel, stride, pad, groups=groups)
        self.add_rectified("conv", layer, outputs)
        self.side = (self.side + 2 * pad - kernel) // stride + 1

    def pool(self, size: int = 2, stride: int = 2) -> None:
        self.add("pool", nn.MaxPool2d(size, stride))
        self.side = (self.side - size) // stride + 1

    def stages(self, widths: Sequence[int], depths: Sequence[int]) -> None:
        """Runs of 3x3 convolutions, with a pool between each and the next."""
        for stage, (channels, depth) in enumerate(zip(widths, depths, strict=True)):
            if stage > 0:
                self.pool()
            for _ in range(depth):
                self.conv(channels)

    def flatten(self) -> None:
        self.add("flatten", nn.Flatten())
        self.channels *= self.side**2

    def spp(self, *levels: int) -> None:
        self.add("spp", Spp(levels))
        self.channels *= sum(level**2 for level in levels)

    def head(self, hidden: Sequence[int] = (4096, 4096), dropout_first: bool = False) -> None:
        for units in hidden:
            if dropout_first:
                self.add("dropout", nn.Dropout(self.dropout))
            outputs = round(units * self.width)
            self.add_rectified("fc", nn.Linear(self.channels, outputs), outputs)
            if not dropout_first:
                self.add("dropout", nn.Dropout(self.dropout))
        classifier = nn.Linear(self.channels, self.classes)
        nn.init.normal_(classifier.weight, std=0.001)
        self.network.add_module("classifier", classifier)


def alexnet(net: Builder, sixth: bool = False) -> None:
    net.conv(96, 11, stride=4, pad=2)
    net.add("lrn", Lrn())
    net.pool(3, 2)
    net.conv(256, 5, pad=2, groups=2)
    net.add("lrn", Lrn())
    net.pool(3, 2)
    net.conv(384)
    net.conv(384, groups=2)
    net.conv(256, groups=2)
    net.pool(3, 2)
    if sixth:
        net.conv(256)
    net.flatten()
    net.head()


def alexnet_one_tower(net: Builder) -> None:
    net.conv(64, 11, stride=4, pad=2)
    net.pool(3, 2)
    net.conv(192, 5, pad=2)
    net.pool(3, 2)
    for channels in (384, 256, 256):
        net.conv(channels)
    net.pool(3, 2)
    net.flatten()
    net.head(dropout_first=True)


def prelu_small(net: Builder, last_depth: int = 6) -> None:
    net.prelu = True
    net.conv(64, 7, stride=2, pad=0)
    for pool, channels, depth in ((3, 128, 4), (2, 256, last_depth)):
        net.pool(pool, pool)
        for layer in range(depth):
            net.conv(channels, 2, pad=layer % 2)
    net.spp(6, 3, 2, 1)
    net.head()


def prelu_large(net: Builder, widths: Sequence[int], depth: int) -> None:
    net.prelu = True
    net.conv(96, 7, stride=2, pad=3)
    net.pool()
    net.stages(widths, [depth] * 3)
    net.spp(7, 3, 2, 1)
    net.head()


def vgg(net: Builder, depths: Sequence[int]) -> None:
    net.stages((64, 128, 256, 512, 512), depths)
    net.pool()
    net.flatten()
    net.head()


def odd_32(net: Builder) -> None:
    net.stages((24, 100), (2, 2))
    net.pool()
    net.flatten()
    net.head([100])


def odd_96(net: Builder) -> None:
    net.prelu = True
    net.conv(24, 5, pad=2)
    net.pool(3, 2)
    net.stages((50, 100), (1, 2))
    net.pool()
    net.flatten()
    net.head([200])


def odd_320(net: Builder) -> None:
    net.conv(24, 7, stride=2, pad=3)
    net.pool()
    net.stages((24, 100, 100), (1, 1, 2))
    net.spp(4, 2, 1)
    net.head([300])


NETWORKS: dict[str, Callable[[Builder], None]] = {
    "alexnet": alexnet,
    "alexnet-conv6": partial(alexnet, sixth=True),
    "alexnet-owt": alexnet_one_tower,
    "prelu-small": prelu_small,
    "prelu-deep30": partial(prelu_small, last_depth=22),
    "prelu-a": partial(prelu_large, widths=(256, 512, 512), depth=5),
    "prelu-b": partial(prelu_large, widths=(256, 512, 512), depth=6),
    "prelu-c": partial(prelu_large, widths=(384, 768, 896), depth=6),
    "vgg11": partial(vgg, depths=(1, 1, 2, 2, 2)),
    "vgg13": partial(vgg, depths=(2, 2, 2, 2, 2)),
    "vgg16": partial(vgg, depths=(2, 2, 3, 3, 3)),
    "vgg19": partial(vgg, depths=(2, 2, 4, 4, 4)),
    "odd-32": odd_32,
    "odd-96": odd_96,
    "odd-320": odd_320,
}


def resnet(name: str, classes: int) -> nn.Sequential:
    import torchvision  # here, so that the other rivals' memory does not count it

    *body, last = torchvision.models.get_model(name, num_classes=classes).named_children()
    return nn.Sequential(OrderedDict([*body, ("flatten", nn.Flatten()), last]))


def build(
    name: str, size: int = 224, width: float = 1, classes: int = 1000, dropout: float = 0.5
) -> nn.Sequential:
    """N x 3 x size x size to logits, He-initialised."""
    if name.startswith("resnet"):
        return resnet(name, classes)
    builder = Builder(size, width, classes, dropout)
    NETWORKS[name](builder)
    return builder.network


def optimiser(network: nn.Module, rate: float) -> torch.optim.SGD:
    """The papers' update, in one fused kernel. PReLU's slopes get no decay."""
    slopes = [value for name, value in network.named_parameters() if "_act." in name]
    others = [value for name, value in network.named_parameters() if "_act." not in name]
    groups = [{"params": others, "weight_decay": 5e-4}, {"params": slopes}]
    return torch.optim.SGD(groups, lr=rate, momentum=0.9, fused=True)
