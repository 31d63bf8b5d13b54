"""PyTorch's training and inference steps. Their input is ready-made, in its final type."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from bench import torch_networks
from bench.settings import Row, Setting

Step = Callable[[], object]
Wrap = Callable[[nn.Module], nn.Module]


def compile_pointwise(network: nn.Sequential, with_activations: bool) -> nn.Sequential:
    """Compiles each LRN, or each activation together with an LRN that follows it."""
    torch._dynamo.config.recompile_limit = 64  # one class serves many shapes
    layers: list[nn.Module] = []
    for layer in network:
        if isinstance(layer, torch_networks.Lrn) and with_activations:
            layers[-1] = nn.Sequential(layers[-1], layer)
        else:
            layers.append(layer)
    # ReLU alone is one pass already, and works in place.
    kinds = (nn.Sequential, nn.PReLU) if with_activations else (torch_networks.Lrn,)
    for layer in layers:
        if isinstance(layer, nn.Sequential) and isinstance(layer[0], nn.ReLU):
            layer[0].inplace = False
    return nn.Sequential(
        *(torch.compile(one, dynamic=False) if isinstance(one, kinds) else one for one in layers)
    )


def training_step(network: nn.Sequential, images: Tensor, setting: Setting, wrap: Wrap) -> Step:
    labels = torch.randint(1000, images.shape[:1])
    # A low rate keeps the one batch from being learnt, which would bring denormal gradients.
    optimiser = torch_networks.optimiser(network, rate=1e-6)
    if setting.compiled == "whole":
        network = torch.compile(network, dynamic=False)
    elif setting.compiled != "none":
        network = compile_pointwise(network, with_activations=setting.compiled == "pointwise")
    network = wrap(network)

    def step() -> None:
        with torch.autocast("cpu", torch.bfloat16, enabled=setting.precision == "bf16"):
            loss = nn.functional.cross_entropy(network(images), labels)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()

    return step


def inference_step(network: nn.Sequential, images: Tensor, setting: Setting) -> Step:
    torch.set_grad_enabled(False)
    network = network.append(nn.Softmax(1)).eval().to(images.dtype)
    if setting.compiled == "whole":
        network = torch.compile(network, dynamic=False, options={"freezing": True})
    return lambda: network(images)


def pytorch_step(row: Row, setting: Setting, wrap: Wrap = lambda network: network) -> Step:
    """`wrap` is applied to a network that trains."""
    torch.set_num_threads(row.threads)
    torch.set_flush_denormal(True)
    layout = torch.channels_last if setting.layout == "channels-last" else torch.contiguous_format
    element = torch.bfloat16 if setting.precision == "bf16" else torch.float32
    network = torch_networks.build(row.network, row.size).to(memory_format=layout)
    images = torch.randn(row.batch, 3, row.size, row.size).to(element, memory_format=layout)
    if row.mode == "train":
        return training_step(network, images, setting, wrap)
    return inference_step(network, images, setting)
