"""The PyTorch programs that bench.folders times compute what Rectifier does."""

import pytest
import torch

from bench import torch_networks
from bench.torch_dense import DenseTester


@pytest.mark.parametrize("name", ["alexnet", "prelu-small", "prelu-a"])
@torch.no_grad()
def test_shared_maxima_and_batched_windows_give_the_windows_one_by_one(name):
    torch.manual_seed(0)
    network = torch_networks.build(name, width=1 / 16, classes=9).eval()
    network[-1].weight.normal_()
    cut = [key for key, _ in network.named_children()].index(
        "flatten1" if name == "alexnet" else "spp1"
    )
    trunk, head = network[:cut], network[cut:]
    side = trunk(torch.zeros(1, 3, 224, 224)).shape[2]
    scales = [
        torch.randint(256, (1, 3, *size), dtype=torch.uint8) for size in ((230, 291), (270, 224))
    ]
    means = []
    for pixels in scales:
        maps = trunk(torch.cat([pixels, pixels.flip(3)]) / 255)
        windows = maps.unfold(2, side, 1).unfold(3, side, 1).permute(0, 2, 3, 1, 4, 5).flatten(0, 2)
        means.append(head(windows).softmax(1).mean(0))
    (found,) = DenseTester(network, torch.float32, compiled=False).run([scales])
    torch.testing.assert_close(found[0], torch.stack(means).mean(0), rtol=1e-3, atol=1e-5)
