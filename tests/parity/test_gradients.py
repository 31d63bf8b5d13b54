"""Given the same weights and batch, Rectifier's loss and gradients are PyTorch's, in double."""

import subprocess

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

from bench import torch_networks
from bench.settings import ROOT


def awkward_network(name, width):
    """Biases are not zero, and a third of the slopes each are negative, zero and positive."""
    torch.manual_seed(1)
    network = torch_networks.build(name, width=width, dropout=0)
    for key, values in network.state_dict().items():
        if key.endswith("bias"):
            values.normal_(std=0.5)
        elif "_act." in key:
            values.uniform_(0.1, 0.6).mul_(torch.arange(len(values)) % 3 - 1)
    return network


def rectifier_step(folder, arguments, tensors):
    given, result = folder / "given.safetensors", folder / "result.safetensors"
    save_file(tensors, given)
    subprocess.run([ROOT / "build" / "parity_driver", *arguments, given, result], check=True)
    with safe_open(result, "pt") as file:
        names = set(file.keys()) - {"preprocessing.mean"}
        found = float(file.metadata()["loss"]), {name: file.get_tensor(name) for name in names}
    given.unlink()
    result.unlink()
    return found


@pytest.mark.parametrize("name", ["alexnet", "prelu-small"])
@pytest.mark.parametrize(
    ("device", "width", "tolerance"),
    [
        # The gradients are stored in fp32.
        ("reference", 0.125, 1e-6),
        # Rounding puts a few of a million units on the other side of a kink or a pool's maximum.
        # Each moves a gradient by about one over the root of its layer's size.
        ("cpu", 1, 1e-2),
    ],
)
def test_loss_and_every_gradient(tmp_path, name, device, width, tolerance):
    network = awkward_network(name, width)
    pixels = torch.randint(256, (3, 224, 224, 3), dtype=torch.uint8)
    labels = torch.tensor([0, 417, 999])
    given = {**network.state_dict(), "pixels": pixels, "labels": labels.float()}
    loss, gradients = rectifier_step(tmp_path, [name, str(width), device], given)

    # A slope of exactly zero makes a max pool's negative inputs tie, so the loss has a kink in that
    # slope. Rectifier gives the derivative from above, which PyTorch needs a nudge to give.
    for key, values in network.state_dict().items():
        if "_act." in key:
            values[values == 0] = 1e-30
    # At the scale of raw pixels, LRN's sum of squares outweighs its constant.
    logits = network.double()(pixels.permute(0, 3, 1, 2).double() - 128)
    expected_loss = torch.nn.functional.cross_entropy(logits, labels)
    expected_loss.backward()
    expected = {key: values.grad for key, values in network.named_parameters()}

    assert loss == pytest.approx(expected_loss.item(), rel=1e-5)
    assert gradients.keys() == expected.keys()
    errors = {
        key: ((gradients[key] - values).norm() / values.norm()).item()
        for key, values in expected.items()
    }
    print(f"largest relative error: {max(errors.values()):.1e}")
    assert {key: error for key, error in errors.items() if not error <= tolerance} == {}
