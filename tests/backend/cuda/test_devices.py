"""What the program says when a GPU cannot be used, with a mock of NVIDIA's driver."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

BUILD = Path("build").resolve()
NEW, OLD = 99_000, 11_040
NO_DEVICE, MISMATCH = 100, 803


def plan_on(device, status=0, version=NEW, program=BUILD / "rectifier"):
    mock = {
        "LD_LIBRARY_PATH": str(BUILD / "mock_driver"),
        "MOCK_STATUS": str(status),
        "MOCK_VERSION": str(version),
    }
    command = [program, "inspect", "prelu-tiny", "--plan", "--device", device]
    return subprocess.run(command, env=os.environ | mock, capture_output=True, text=True)


@pytest.mark.parametrize("device", ["cuda", "cuda:0"])
@pytest.mark.parametrize(
    ("driver", "cause"),
    [
        ({"status": NO_DEVICE}, "shows no GPU"),
        ({"status": MISMATCH}, "did not start (error 803)"),
        ({"version": OLD}, "driver is for CUDA 11.4"),
    ],
)
def test_a_named_gpu_is_refused_with_the_cause(device, driver, cause):
    result = plan_on(device, **driver)
    assert result.returncode == 2
    assert cause in result.stderr


def test_auto_says_why_it_passes_a_gpu_over():
    result = plan_on("auto", version=OLD)
    assert result.returncode == 0
    assert "Using cpu, because cuda cannot be used" in result.stderr
    assert "update the driver" in result.stderr


def test_auto_is_quiet_where_there_is_no_gpu():
    result = plan_on("auto", status=NO_DEVICE)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_build_without_the_module_says_so(tmp_path):
    result = plan_on("cuda", program=shutil.copy(BUILD / "rectifier", tmp_path))
    assert result.returncode == 2
    assert "this build has no librectifier_cuda.so" in result.stderr


@pytest.mark.skipif(not (BUILD / "librectifier_cuda.so").exists(), reason="no nvcc")
def test_the_module_loads_and_reports_the_runtimes_error():
    assert "The GPU could not be listed" in plan_on("cuda").stderr
    assert plan_on("auto").returncode == 0


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:-1", "cuda:99999999999"])
def test_other_names_are_refused(device):
    result = plan_on(device)
    assert result.returncode == 2
    assert "--device takes auto, cpu, cuda or cuda:N" in result.stderr


def test_a_list_is_refused_where_no_ranks_start():
    result = plan_on("cuda:0,1")
    assert result.returncode == 2
    assert "name one device" in result.stderr
