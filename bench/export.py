"""Writes a PyTorch network as ONNX and as a Rectifier model, and a photo to classify.

The ONNX graph is written node by node, because PyTorch's exporter has no form for uneven SPP bins
and would hide LRN from the rivals' own kernels.
"""

import json
import sys
from itertools import product
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from PIL import Image
from safetensors.torch import save_file
from torch import Tensor, nn

from bench import torch_networks
from bench.settings import ROOT
from bench.torch_networks import Lrn, Spp


def window(size: int, stride: int, pad: int = 0) -> dict[str, list[int]]:
    return {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [pad] * 4}


def spp_window(side: int, bins: int) -> dict[str, list[int]]:
    """The ordinary pool whose windows are exactly the level's bins."""
    wanted = [(i * side // bins, -(-(i + 1) * side // bins)) for i in range(bins)]
    for pad, size, stride in product(range(2), range(1, side + 1), range(1, side + 1)):
        starts = range(-pad, side + pad - size + 1, stride)
        if [(max(start, 0), min(start + size, side)) for start in starts] == wanted:
            return window(size, stride, pad)
    raise ValueError(f"No ordinary pool cuts {side} pixels into {bins} bins.")


class OnnxWriter:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []

    def node(self, kind: str, *inputs: str | Tensor, **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self.weight(value) for value in inputs]
        output = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def weight(self, tensor: Tensor) -> str:
        name = f"weight{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(tensor.detach().numpy(), name))
        return name

    def layer(self, layer: nn.Module, value: str, shape: torch.Size) -> str:
        match layer:
            case nn.Conv2d():
                geometry = window(layer.kernel_size[0], layer.stride[0], layer.padding[0])
                return self.node("Conv", value, *layer.parameters(), group=layer.groups, **geometry)
            case nn.BatchNorm2d():
                statistics = (layer.running_mean, layer.running_var)
                return self.node("BatchNormalization", value, *layer.parameters(), *statistics)
            case nn.Sequential():
                for part in layer:
                    value = self.layer(part, value, shape)
                return value
            case nn.Module(downsample=shortcut):
                return self.residual_block(layer, shortcut, value, shape)
            case nn.AdaptiveAvgPool2d():
                return self.node("GlobalAveragePool", value)
            case nn.Linear():
                return self.node("Gemm", value, layer.weight, layer.bias, transB=1)
            case nn.ReLU():
                return self.node("Relu", value)
            case nn.PReLU():
                return self.node("PRelu", value, layer.weight.view(-1, *[1] * (len(shape) - 2)))
            case nn.MaxPool2d():
                geometry = window(layer.kernel_size, layer.stride, layer.padding)
                return self.node("MaxPool", value, **geometry)
            case nn.Flatten():
                return self.node("Flatten", value)
            case nn.Dropout():
                return value
            case Lrn():
                alpha = Lrn.alpha * Lrn.size  # ONNX divides it by the size
                return self.node(
                    "LRN", value, size=Lrn.size, alpha=alpha, beta=Lrn.beta, bias=Lrn.k
                )
            case Spp():
                pools = [
                    self.node("MaxPool", value, **spp_window(shape[-1], bins))
                    for bins in layer.levels
                ]
                return self.node("Concat", *(self.node("Flatten", pool) for pool in pools), axis=1)
        raise TypeError(f"{layer} has no ONNX form here.")

    def residual_block(
        self, block: nn.Module, shortcut: nn.Module | None, value: str, shape: torch.Size
    ) -> str:
        """One of torchvision's: a ReLU follows each norm, but the last one waits for the sum."""
        parts = [part for part in block.children() if isinstance(part, nn.Conv2d | nn.BatchNorm2d)]
        branch = value
        for part in parts:
            branch = self.layer(part, branch, shape)
            if isinstance(part, nn.BatchNorm2d) and part is not parts[-1]:
                branch = self.node("Relu", branch)
        other = value if shortcut is None else self.layer(shortcut, value, shape)
        return self.node("Relu", self.node("Add", branch, other))


@torch.no_grad()
def write_onnx(network: nn.Sequential, size: int, path: Path) -> None:
    writer, value, maps = OnnxWriter(), "image", torch.zeros(1, 3, size, size)
    for layer in network:
        value = writer.layer(layer, value, maps.shape)
        maps = layer(maps)
    ends = {"image": ["N", 3, size, size], writer.node("Softmax", value): ["N", maps.shape[1]]}
    first, last = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
        for name, shape in ends.items()
    )
    graph = helper.make_graph(writer.nodes, path.stem, [first], [last], writer.weights)
    opset = helper.make_opsetid("", 17)
    onnx.save(helper.make_model(graph, opset_imports=[opset], ir_version=8), path)


def write_model(network: nn.Sequential, preset: str, path: Path) -> None:
    """Follows docs/formats.md. The input is the pixels divided by 255."""
    preprocessing = {
        "frame": [256, 256],
        "fit": "crop",
        "mean_size": [1, 1],
        "scale": [1 / 255] * 3,
    }
    metadata = {
        "rectifier.format_version": "1",
        "rectifier.network": (ROOT / "models" / f"{preset}.toml").read_text(),
        "rectifier.classes": json.dumps([str(index) for index in range(network[-1].out_features)]),
        "rectifier.preprocessing": json.dumps(preprocessing),
    }
    save_file({**network.state_dict(), "preprocessing.mean": torch.zeros(1, 1, 3)}, path, metadata)


def write_photo(path: Path) -> None:
    """Smooth noise with the size, and about the bytes, of an ImageNet photo."""
    noise = torch.randint(256, (125, 167, 3), dtype=torch.uint8).numpy()
    Image.fromarray(noise).resize((500, 375)).save(path, quality=90)


def main() -> None:
    name, size, mode, stem = sys.argv[1], int(sys.argv[2]), sys.argv[3], Path(sys.argv[4])
    torch.manual_seed(0)
    network = torch_networks.build(name, size).eval()
    if mode != "model":
        write_onnx(network, size, stem.with_suffix(".onnx"))
    if mode in ("model", "predict"):
        write_model(network, name, stem.with_suffix(".safetensors"))
    if mode == "predict":
        write_photo(stem.with_suffix(".jpg"))


if __name__ == "__main__":
    main()
