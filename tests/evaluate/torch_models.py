"""Small models as Rectifier's files, and their test protocols computed by PyTorch in double."""

import json
from dataclasses import dataclass, field
from itertools import product

import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

CLASSES = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu"]


class SppNet(nn.Module):
    layers = """activation = "prelu"
    layers = [
      { type = "conv", channels = 8, kernel = 5, stride = 2 },
      { type = "max-pool", size = 2 },
      { type = "conv", channels = 12, kernel = 3, pad = 1 },
      { type = "spp", levels = [3, 2, 1] },
      { type = "fc", units = 20, dropout = 0.5 },
      { type = "classifier" },
    ]"""
    size = (32, 32)

    def __init__(self):
        super().__init__()
        self.conv1, self.conv1_act = nn.Conv2d(3, 8, 5, 2), nn.PReLU(8)
        self.conv2, self.conv2_act = nn.Conv2d(8, 12, 3, padding=1), nn.PReLU(12)
        self.fc1, self.fc1_act = nn.Linear(12 * 14, 20), nn.PReLU(20)

    def last_map(self, images):
        maps = functional.max_pool2d(self.conv1_act(self.conv1(images)), 2)
        return self.conv2_act(self.conv2(maps))

    def hidden(self, maps):
        bins = [functional.adaptive_max_pool2d(maps, level).flatten(1) for level in (3, 2, 1)]
        return self.fc1_act(self.fc1(torch.cat(bins, 1)))


class PlainNet(nn.Module):
    layers = """activation = "relu"
    layers = [
      { type = "conv", channels = 8, kernel = 5, stride = 2, pad = 2 },
      { type = "lrn", size = 3, k = 2, alpha = 0.1 },
      { type = "max-pool", size = 3, stride = 2 },
      { type = "conv", channels = 6, kernel = 3, pad = 1, groups = 2 },
      { type = "fc", units = 20 },
      { type = "classifier" },
    ]"""
    size = (23, 31)

    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(3, 8, 5, 2, 2)
        self.conv2 = nn.Conv2d(8, 6, 3, padding=1, groups=2)
        self.fc1 = nn.Linear(6 * 5 * 7, 20)

    def last_map(self, images):
        maps = functional.local_response_norm(self.conv1(images).relu(), 3, alpha=0.3, k=2)
        return self.conv2(functional.max_pool2d(maps, 3, 2)).relu()

    def hidden(self, maps):
        return self.fc1(maps.flatten(1)).relu()


class ResidualNet(nn.Module):
    layers = """activation = "relu"
    norm = true
    layers = [
      { type = "conv", channels = 8, kernel = 3, pad = 1 },
      { type = "max-pool", size = 3, stride = 2, pad = 1 },
      { type = "residual", name = "block", layers = [
        { type = "conv", channels = 20, kernel = 3, stride = 2, pad = 1 },
        { type = "conv", channels = 20, kernel = 3, pad = 1 },
      ] },
      { type = "global-avg-pool" },
      { type = "classifier" },
    ]"""
    size = (28, 28)

    def __init__(self):
        super().__init__()
        self.conv1, self.conv1_norm = nn.Conv2d(3, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8)
        self.block = nn.ModuleDict(
            {
                "conv1": nn.Conv2d(8, 20, 3, 2, 1, bias=False),
                "conv2": nn.Conv2d(20, 20, 3, 1, 1, bias=False),
                "shortcut": nn.Conv2d(8, 20, 1, 2, bias=False),
                **{f"{name}_norm": nn.BatchNorm2d(20) for name in ("conv1", "conv2", "shortcut")},
            }
        )

    def last_map(self, images):
        def unit(name, maps):
            return self.block[f"{name}_norm"](self.block[name](maps))

        maps = functional.max_pool2d(self.conv1_norm(self.conv1(images)).relu(), 3, 2, 1)
        return (unit("conv2", unit("conv1", maps).relu()) + unit("shortcut", maps)).relu()

    def hidden(self, maps):
        return maps.mean((2, 3))


def randomised(kind, classes):
    network = kind()
    network.classifier = nn.Linear(20, classes)
    for name, values in network.state_dict().items():
        if values.dim() > 1:
            nn.init.kaiming_normal_(values)
        elif name.endswith(("running_var", "norm.weight")):
            values.uniform_(0.5, 1.5)
        elif values.dim() == 1:
            values.normal_(std=0.3)
    # Resizing rounds a rare pixel to the other byte, which should stay far below the tolerance.
    network.classifier.weight.data /= 4
    return network.eval().requires_grad_(False)


def centred(maps, size):
    """The central `size`, with zeros where there is nothing. Halves round as in torchvision."""
    top, left = (round((have - want) / 2) for have, want in zip(maps.shape[-2:], size, strict=True))
    height, width = maps.shape[-2:]
    return functional.pad(maps, (-left, left + size[1] - width, -top, top + size[0] - height))


def five_places(height, width):
    """For that much slack."""
    return [(height // 2, width // 2), *product((0, height), (0, width))]


@dataclass
class Model:
    kind: type
    frame: tuple[int, int]
    fit: str = "crop"
    mean_image: bool = False
    classes: list[str] = field(default_factory=CLASSES.copy)
    filter: str = "bilinear"
    scale = (0.012, 0.015, 0.018)

    def save(self, path, seed):
        torch.manual_seed(seed)
        self.path, self.size = path, self.kind.size
        self.network = randomised(self.kind, len(self.classes))
        self.mean = 80 + 90 * torch.rand(3, *(self.frame if self.mean_image else (1, 1)))
        stored = {"frame": self.frame, "fit": self.fit, "filter": self.filter, "scale": self.scale}
        head = f'size = "{self.size[0]}x{self.size[1]}"\nclasses = {len(self.classes)}\n'
        metadata = {
            "rectifier.format_version": "1",
            "rectifier.network": head + self.kind.layers,
            "rectifier.classes": json.dumps(self.classes),
            "rectifier.preprocessing": json.dumps(stored | {"mean_size": self.mean.shape[1:]}),
        }
        tensors = {key: value for key, value in self.network.state_dict().items() if value.dim()}
        mean = self.mean.permute(1, 2, 0).contiguous()
        save_file(tensors | {"preprocessing.mean": mean}, path, metadata)
        self.network.double()

    def resized(self, picture, frame):
        (height, width), size = picture.shape[1:], frame
        wider = width * frame[0] > height * frame[1]
        half = 0.5 if self.fit == "pad" else 0
        if self.fit != "stretch" and wider == (self.fit == "crop"):
            size = (frame[0], max(1, int(width * frame[0] / height + half)))
        elif self.fit != "stretch":
            size = (max(1, int(height * frame[1] / width + half)), frame[1])
        pixels = functional.interpolate(
            picture[None].double(), size, mode="bilinear", antialias=True
        )
        return (pixels[0] + 0.5).floor()

    def normalised(self, pixels, mean):
        return (pixels - mean) * torch.tensor(self.scale).view(3, 1, 1)

    def crop_maps(self, picture, frame, ten):
        """The last maps of crops of the frame. A mean image is cropped likewise."""
        pixels = self.resized(picture, frame)
        inside, pixels = centred(torch.ones_like(pixels), frame), centred(pixels, frame)
        (height, width), crops = self.size, []
        mean = self.mean.expand(3, *self.frame)
        places = (
            five_places(rows - height, columns - width) for rows, columns in (frame, self.frame)
        )
        for (y, x), (mean_y, mean_x) in zip(*places, strict=True):
            crop = self.normalised(
                pixels[:, y : y + height, x : x + width],
                mean[:, mean_y : mean_y + height, mean_x : mean_x + width],
            )
            crops.append(crop * inside[:, y : y + height, x : x + width])
        views = torch.stack(crops[:1] if frame == self.size else crops)
        return self.network.last_map(torch.cat([views, views.flip(3)]) if ten else views[:1])

    def window_maps(self, picture, frame, dense):
        pixels = self.resized(picture, frame)
        kept = [min(have, 4 * side) for have, side in zip(pixels.shape[1:], frame, strict=True)]
        image = self.normalised(centred(pixels, kept), self.mean.mean((1, 2), keepdim=True))
        tall, wide = (max(want - have, 0) for have, want in zip(kept, self.size, strict=True))
        image = functional.pad(image, (wide // 2, wide - wide // 2, tall // 2, tall - tall // 2))
        maps = self.network.last_map(torch.stack([image, image.flip(2)]))
        height, width = self.network.last_map(torch.zeros(1, 3, *self.size).double()).shape[2:]
        down, across = maps.shape[2] - height, maps.shape[3] - width
        places = product(range(down + 1), range(across + 1)) if dense else five_places(down, across)
        return torch.cat([maps[:, :, y : y + height, x : x + width] for y, x in places])

    def features(self, picture):
        return self.network.hidden(self.crop_maps(picture, self.frame, ten=False))[0]

    def probabilities(self, picture, views, scales=()):
        """For 3 x height x width bytes, in the order of the sorted class names."""
        means = []
        for scale in scales or [min(self.frame)]:
            frame = tuple(side * scale // min(self.frame) for side in self.frame)
            if views in ("center", "ten"):
                maps = self.crop_maps(picture, frame, views == "ten")
            else:
                maps = self.window_maps(picture, frame, views == "dense")
            means.append(self.network.classifier(self.network.hidden(maps)).softmax(1).mean(0))
        return torch.stack(means).mean(0)[
            [self.classes.index(name) for name in sorted(self.classes)]
        ]
