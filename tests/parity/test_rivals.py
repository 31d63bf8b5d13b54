"""The benchmarks' rivals do the same work as Rectifier, and the table reports them truly."""

import json
import subprocess
from dataclasses import replace

import pytest
import torch

from bench import export, onnx_steps, torch_networks
from bench.comparison import table_line
from bench.contestants import PROGRAM, Rectifier, Timing
from bench.settings import Row, Setting
from bench.suites import SUITES


def test_sliced_lrn_is_pytorchs_own():
    maps = 100 * torch.randn(2, 7, 3, 4, dtype=torch.double)
    expected = torch.nn.functional.local_response_norm(maps, 5, alpha=5e-4, beta=0.75, k=2)
    torch.testing.assert_close(torch_networks.Lrn()(maps), expected)


ROWS = {row.network: row for rows in SUITES.values() for row in rows}


@pytest.mark.parametrize("name", ROWS)
def test_rivals_have_our_parameters_and_multiply_adds(name):
    with torch.device("meta"):
        network = torch_networks.build(name, ROWS[name].size)
        images = torch.zeros(1, 3, ROWS[name].size, ROWS[name].size)
    counts = []
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
            layer.register_forward_hook(
                lambda own, _, maps: counts.append(own.weight[0].numel() * maps.numel())
            )
    network(images)
    command = [PROGRAM, "inspect", Rectifier(ROWS[name], PROGRAM).network, "--json"]
    ours = json.loads(subprocess.check_output(command))
    assert ours["parameters"] == sum(values.numel() for values in network.parameters())
    assert ours["multiply_adds"] == sum(counts)


@pytest.mark.parametrize("name", ["alexnet", "prelu-a", "resnet18"])
@pytest.mark.parametrize("engine", ["ONNX Runtime", "OpenVINO"])
def test_exported_networks_give_pytorchs_probabilities(tmp_path, name, engine):
    torch.manual_seed(2)
    network = torch_networks.build(name, width=1 / 16).eval()
    path = tmp_path / "network.onnx"
    export.write_onnx(network, 224, path)
    images = (1 if name == "resnet18" else 100) * torch.randn(2, 3, 224, 224)
    run = onnx_steps.load(replace(ROWS[name], batch=2), Setting(engine, "fp32"), str(path))
    found = torch.from_numpy(run(images.numpy()))
    torch.testing.assert_close(found, network(images).softmax(1), rtol=1e-3, atol=1e-9)


def test_table_sets_us_against_the_fastest_rival_round_by_round():
    timings = {
        "Rectifier": [Timing(100, 10), Timing(60, 12), Timing(90, 11)],
        "slow": [Timing(10, 1)] * 3,
        "fast": [Timing(50, 30), Timing(20, 30), Timing(60, 40)],
    }
    assert table_line(Row("vgg19", "infer", 4), timings) == (
        "| infer vgg19, batch 4 | 90 | 50 | 2.00 (1.50-3.00) | 12 | 40 | fast | slow: 10.0 |"
    )
