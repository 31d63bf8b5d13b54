"""Dense testing in PyTorch: shared convolutions and SPP maxima, and windows in large batches."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import product

import torch
from torch import Tensor, nn

from bench.torch_networks import Spp

WINDOWS_AT_ONCE = 512
Bin = tuple[int, int, int, int]  # top, height, left, width


def bins_of(side: int, levels: Iterable[int]) -> list[Bin]:
    """In the order level, row, column."""

    def spans(bins: int) -> list[tuple[int, int]]:
        edges = [(i * side // bins, -(-(i + 1) * side // bins)) for i in range(bins)]
        return [(begin, end - begin) for begin, end in edges]

    return [(*row, *column) for level in levels for row, column in product(spans(level), repeat=2)]


def pooled_windows(maps: Tensor, side: int, bins: list[Bin]) -> Tensor:
    """From N x H x W x C to windows x (bins x C). Each size of bin is pooled once for all."""

    @cache
    def maxima(height: int, width: int) -> Tensor:
        if height > 1:
            halves, shift = maxima((height + 1) // 2, width), height // 2
            return torch.maximum(halves[:, :-shift], halves[:, shift:])
        if width > 1:
            halves, shift = maxima(1, (width + 1) // 2), width // 2
            return torch.maximum(halves[:, :, :-shift], halves[:, :, shift:])
        return maps

    down, across = maps.shape[1] - side + 1, maps.shape[2] - side + 1
    parts = [maxima(h, w)[:, y : y + down, x : x + across] for y, h, x, w in bins]
    maxima.cache_clear()
    return torch.cat(parts, 3).flatten(0, 2)


class DenseTester:
    def __init__(self, network: nn.Sequential, element: torch.dtype, compiled: bool) -> None:
        cut = next(i for i, layer in enumerate(network) if isinstance(layer, Spp | nn.Flatten))
        self.trunk, self.head, self.element = network[:cut], network[cut + 1 :], element
        _, channels, self.side, _ = self.trunk(torch.zeros(1, 3, 224, 224, dtype=element)).shape
        self.spp = isinstance(network[cut], Spp)
        levels = network[cut].levels if self.spp else [self.side]
        self.bins = bins_of(self.side, levels)
        # The first layer's columns are put in the windows' order, so that they stay channels-last.
        first = next(layer for layer in self.head if isinstance(layer, nn.Linear))
        by_level = first.weight.split([channels * level**2 for level in levels], 1)
        columns = [part.unflatten(1, (channels, -1)).mT.flatten(1) for part in by_level]
        first.weight.data = torch.cat(columns, 1)
        if compiled:
            self.trunk = torch.compile(self.trunk, dynamic=True, options={"freezing": True})
            self.head = torch.compile(self.head, dynamic=True, options={"freezing": True})

    def windows(self, pixels: Tensor) -> Tensor:
        """Of one picture and its mirror."""
        both = torch.cat([pixels, pixels.flip(3)]).to(
            self.element, memory_format=torch.channels_last
        )
        maps = self.trunk(both.div_(255)).permute(0, 2, 3, 1)
        if self.spp:
            return pooled_windows(maps, self.side, self.bins)
        views = maps.unfold(1, self.side, 1).unfold(2, self.side, 1)
        return views.permute(0, 1, 2, 4, 5, 3).flatten(3).flatten(0, 2)

    def classify(self, waiting: list[Tensor], scales: int) -> Tensor:
        probabilities = self.head(torch.cat(waiting)).float().softmax(1)
        means = [part.mean(0) for part in probabilities.split([len(one) for one in waiting])]
        return torch.stack(means).unflatten(0, (-1, scales)).mean(1)

    def run(self, photos: Iterable[list[Tensor]]) -> Iterator[Tensor]:
        """Each photo comes as its scales. Gives photos x classes, a few photos at a time."""
        waiting: list[Tensor] = []
        for scales in photos:
            waiting += map(self.windows, scales)
            if sum(map(len, waiting)) >= WINDOWS_AT_ONCE:
                yield self.classify(waiting, len(scales))
                waiting = []
        if waiting:
            yield self.classify(waiting, len(scales))
