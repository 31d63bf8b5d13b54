"""PyTorch on a folder of JPEGs: `predict`, `embed` and dense testing, fed by a DataLoader.

The argument is a Job as JSON. A job that serves warms up, and then makes a pass for each Job
on its input, answering as worker.py does. Any other makes one pass and exits.
"""

import json
import resource
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset
from torchvision.io import ImageReadMode, decode_image

from bench import torch_networks
from bench.folder_job import Job
from bench.torch_dense import DenseTester

FRAME, INPUT = 256, 224
Runner = Callable[[Job, Iterable[Any]], Iterator[Tensor]]


def decoded(path: Path, side: int) -> Tensor:
    """torchvision decodes faster, but only Pillow can reduce a large photo as it goes."""
    if path.stat().st_size < 1 << 20:
        return decode_image(str(path), ImageReadMode.RGB)
    image = Image.open(path)
    image.draft("RGB", (3 * side, 3 * side))
    return torch.from_numpy(np.array(image.convert("RGB"))).permute(2, 0, 1)


def resized(pixels: Tensor, side: int) -> Tensor:
    """As torchvision's v2.Resize: on channels-last bytes it is several times Pillow's speed."""
    size = [length * side // min(pixels.shape[2:]) for length in pixels.shape[2:]]
    return functional.interpolate(pixels, size, mode="bilinear", antialias=True)


def centre(pixels: Tensor, height: int, width: int) -> Tensor:
    top, left = round((pixels.shape[2] - height) / 2), round((pixels.shape[3] - width) / 2)
    return pixels[:, :, max(top, 0) :, max(left, 0) :][:, :, :height, :width]


class Photos(Dataset[Any]):
    """A photo's centre crop as height x width x 3 bytes, or the whole of it at each scale."""

    def __init__(self, paths: list[Path], scales: tuple[int, ...]) -> None:
        self.paths, self.scales = paths, scales

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Tensor | list[Tensor]:
        pixels = decoded(self.paths[index], max(self.scales, default=FRAME))[None]
        if not self.scales:
            return centre(resized(pixels, FRAME), INPUT, INPUT)[0].permute(1, 2, 0)
        return [centre(resized(pixels, side), 4 * side, 4 * side) for side in self.scales]


class Classifier(nn.Module):
    """From a batch of bytes to the last hidden layer and the probabilities."""

    def __init__(self, network: nn.Sequential, element: torch.dtype) -> None:
        super().__init__()
        self.body, self.last, self.element = network[:-1], network[-1], element

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        features = self.body(pixels.permute(0, 3, 1, 2).to(self.element) / 255)
        return features, self.last(features).float().softmax(1)


def load_network(job: Job, element: torch.dtype) -> nn.Sequential:
    with torch.device("meta"):
        network = torch_networks.build(job.network)
    weights = load_file(job.model)
    del weights["preprocessing.mean"]
    network.load_state_dict(weights, assign=True)
    return network.eval().requires_grad_(False).to(element, memory_format=torch.channels_last)


def classified(
    model: Callable[[Tensor], Any], job: Job, batches: Iterable[Tensor]
) -> Iterator[Tensor]:
    for batch in batches:
        # A compiled network takes one size of batch.
        short = job.batch - len(batch) if job.compiled else 0
        features, probabilities = model(
            functional.pad(batch, [0] * 7 + [short]) if short else batch
        )
        yield (features if job.task == "embed" else probabilities)[: len(batch)]


def load_runner(job: Job) -> Runner:
    """From the loader's items to rows of features or probabilities."""
    element = torch.bfloat16 if job.bf16 else torch.float32
    network = load_network(job, element)
    # With LRN, compiling only that and its ReLU is faster than compiling everything.
    partly = job.compiled and any(isinstance(layer, torch_networks.Lrn) for layer in network)
    for index, layer in enumerate(network):
        if partly and isinstance(layer, torch_networks.Lrn):
            both = nn.Sequential(nn.ReLU(), layer)
            network[index - 1] = nn.Identity()
            network[index] = torch.compile(both, dynamic=job.task == "dense")
    if job.task == "dense":
        tester = DenseTester(network, element, job.compiled and not partly)
        return lambda _, photos: tester.run(photos)
    model = Classifier(network, element)
    if job.compiled and not partly:
        model = torch.compile(model, dynamic=False, options={"freezing": True})
    return partial(classified, model)


def one_pass(run: Runner, job: Job) -> float:
    """Writes what Rectifier writes. Gives the images a second."""
    start, paths = time.perf_counter(), job.paths()
    batch = None if job.task == "dense" else job.batch
    loader = DataLoader(Photos(paths, job.scales), batch, num_workers=job.workers)
    rows = torch.cat(list(run(job, loader)))
    if job.task == "embed":
        np.save(job.out, rows.float().numpy())
    else:
        best = rows.topk(5)
        lines = zip(map(str, paths), best.indices.tolist(), best.values.tolist(), strict=True)
        Path(job.out).write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return len(paths) / (time.perf_counter() - start)


def answer(rate: float) -> None:
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"images_per_second": rate, "peak_memory_mb": memory}), flush=True)


def main() -> None:
    job = Job.parse(sys.argv[1])
    torch.set_grad_enabled(False)
    torch.set_flush_denormal(True)
    run = load_runner(job)
    rate = one_pass(run, job)
    if not job.serves:
        return
    answer(rate)
    for line in sys.stdin:
        answer(one_pass(run, Job.parse(line)))


if __name__ == "__main__":
    main()
