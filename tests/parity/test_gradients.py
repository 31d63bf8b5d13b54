"""Given the same weights and batch, Rectifier's loss and gradients are PyTorch's, in double."""

import re
import subprocess
from functools import reduce

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file
from timm.models import resnet

from bench import torch_networks
from bench.settings import ROOT

both_networks = pytest.mark.parametrize("name", ["alexnet", "prelu-small"])


def awkward_network(name, size, width):
    """Biases are not zero, and a third of the slopes each are negative, zero and positive."""
    network = torch_networks.build(name, size, width=width, dropout=0)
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


def gradient_errors(folder, name, device, size=224, width=1, seed=1):
    """Checks the loss, and gives each gradient's relative error."""
    torch.manual_seed(seed)
    network = awkward_network(name, size, width)
    pixels = torch.randint(256, (3, size, size, 3), dtype=torch.uint8)
    labels = torch.tensor([0, 417, 999])
    given = {**network.state_dict(), "pixels": pixels, "labels": labels.float()}
    loss, gradients = rectifier_step(folder, [name, str(width), device], given)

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
    print(f"{name}, {device}, {size} px: largest relative error {max(errors.values()):.1e}")
    return errors


def beyond(tolerance, errors):
    return {key: error for key, error in errors.items() if not error <= tolerance}


@both_networks
def test_reference(tmp_path, name):
    assert beyond(1e-6, gradient_errors(tmp_path, name, "reference", width=0.125)) == {}


@both_networks
def test_cpu_at_full_size(tmp_path, name):
    """Rounding puts a few of the millions of units on the other side of a kink or of a pool's
    maximum. That moves the gradients below them by about 1e-2, in PyTorch's own fp32 too."""
    errors = gradient_errors(tmp_path, name, "cpu")
    assert errors["classifier.weight"] <= 1e-4
    assert beyond(5e-2, errors) == {}


@both_networks
def test_cpu_where_no_unit_crosses_a_kink(tmp_path, name):
    """With this few units most batches have none that does, whereas a fault would show in all."""
    trials = (gradient_errors(tmp_path, name, "cpu", 67, 0.5, seed) for seed in range(8))
    assert any(beyond(1e-4, errors) == {} for errors in trials)


def narrow_resnet(name):
    """timm's network at an eighth of the width, and our name for each of its tensors."""
    block = {"resnet18": resnet.BasicBlock, "resnet50": resnet.Bottleneck}[name]
    depths = {"resnet18": (2, 2, 2, 2), "resnet50": (3, 4, 6, 3)}[name]
    network = resnet.ResNet(block, depths, channels=(8, 16, 32, 64), zero_init_last=False)
    network.conv1, network.bn1 = torch.nn.Conv2d(3, 8, 7, 2, 3, bias=False), torch.nn.BatchNorm2d(8)
    first = block(8, 8, downsample=None if name == "resnet18" else resnet.downsample_conv(8, 32, 1))
    network.layer1[0] = first
    renames = {
        r"layer(\d)\.(\d)": lambda found: f"stage{found[1]}_{int(found[2]) + 1}",
        r"bn(\d)": r"conv\1_norm",
        r"downsample\.0": "shortcut",
        r"downsample\.1": "shortcut_norm",
        r"^fc": "classifier",
    }
    names = {}
    for key, values in network.state_dict().items():
        if values.ndim == 1:
            values.uniform_(*((-0.3, 0.3) if key.endswith(("bias", "mean")) else (0.3, 0.9)))
        if values.ndim > 0:
            names[key] = reduce(lambda text, rule: re.sub(*rule, text), renames.items(), key)
    return network, names


def resnet_errors(folder, name, device, smooth=False, seed=0):
    """Checks the loss, and gives the relative error of each gradient and new statistic."""
    torch.manual_seed(seed)
    network, names = narrow_resnet(name)
    description = (ROOT / "models" / f"{name}.toml").read_text()
    if smooth:
        description = description.replace('"relu"', '"tanh"')
        for key, module in list(network.named_modules()):
            if isinstance(module, torch.nn.ReLU):
                network.set_submodule(key, torch.nn.Tanh())
    (folder / "net.toml").write_text(description)
    side = 77 if smooth else 45
    pixels = torch.randint(256, (6, side, side, 3), dtype=torch.uint8)
    labels = torch.tensor([0, 417, 999, 3, 3, 58])
    given = {ours: network.state_dict()[key] for key, ours in names.items()}
    given |= {"pixels": pixels, "labels": labels.float()}
    loss, found = rectifier_step(folder, [folder / "net.toml", "0.125", device], given)

    logits = network.double()(pixels.permute(0, 3, 1, 2).double() - 128)
    expected_loss = torch.nn.functional.cross_entropy(logits, labels)
    expected_loss.backward()
    expected = network.state_dict() | {key: each.grad for key, each in network.named_parameters()}
    assert loss == pytest.approx(expected_loss.item(), rel=1e-5)
    assert found.keys() == set(names.values())
    errors = {
        ours: ((found[ours] - expected[key]).norm() / expected[key].norm()).item()
        for key, ours in names.items()
    }
    print(f"{name}, {device}: largest relative error {max(errors.values()):.1e}")
    return errors


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_resnet_reference(tmp_path, name):
    assert beyond(1e-6, resnet_errors(tmp_path, name, "reference")) == {}


@pytest.mark.parametrize(("name", "smooth"), [("resnet18", False), ("resnet50", True)])
def test_resnet_cpu(tmp_path, name, smooth):
    """In 50 layers of ReLU some unit nearly always crosses a kink, so that network gets tanh."""
    trials = (resnet_errors(tmp_path, name, "cpu", smooth, seed) for seed in range(8))
    assert any(beyond(1e-4, errors) == {} for errors in trials)
