"""Training on real MPI ranks, against one process."""

import csv
import json
import os
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from mpi_support import on_ranks, on_unlike_ranks
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file

from bench.contestants import PROGRAM
from bench.ranks.hosts import two_hosts
from bench.ranks.launch import mpirun

NETWORK = """
size = 12
frame = 16
activation = "prelu"
layers = [
  { type = "conv", channels = 12, kernel = 3 },
  { type = "lrn", size = 5, k = 2, alpha = 0.01, beta = 0.75 },
  { type = "max-pool", size = 3, stride = 2 },
  { type = "conv", channels = 16, kernel = 3, pad = 1, groups = 2 },
  { type = "fc", units = 40, dropout = 0.5, repeat = 2 },
  { type = "classifier" },
]
"""
NORMED = """
size = 12
frame = 16
layers = [
  { type = "conv", channels = 8, kernel = 3, norm = true },
  { type = "max-pool", size = 2, stride = 2 },
  { type = "fc", units = 32 },
  { type = "classifier" },
]
"""
IMAGES = 3 * 47
FAST = ["--device", "cpu", "--precision", "fp32", "--threads", "1"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home, random = tmp_path_factory.mktemp("ranks"), np.random.default_rng(1)
    for channel, name in enumerate(("red", "green", "blue")):
        (home / "data" / name).mkdir(parents=True)
        for number in range(IMAGES // 3):
            pixels = random.integers(0, 200, (16, 16, 3)) + 40 * np.eye(3)[channel]
            Image.fromarray(pixels.astype(np.uint8)).save(home / "data" / name / f"{number}.ppm")
    (home / "data" / "red" / "broken.png").write_bytes(b"\x89PNG")
    (home / "net.toml").write_text(NETWORK)
    (home / "normed.toml").write_text(NORMED)
    return home


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RECTIFIER_CACHE", str(tmp_path / "cache"))


def words(home, out, *more, network="net.toml", data="data", epochs=2):
    """Batches of 11, which no count of ranks divides, and a short last one."""
    settings = ["--batch", "11", "--epochs", epochs, "--lr", "0.01", "--set", "flip=true"]
    return ["train", home / data, "--model", home / network, "--out", out, *settings, *FAST, *more]


def succeeded(result):
    assert result.returncode == 0, result.stderr
    return result


def assert_same_run(run, expected):
    ours, theirs = (load_file(folder / "last.safetensors") for folder in (run, expected))
    assert ours.keys() == theirs.keys()
    for name in theirs:
        np.testing.assert_allclose(ours[name], theirs[name], atol=2e-5, err_msg=name)
    tables = [list(csv.DictReader((f / "metrics.csv").open())) for f in (run, expected)]
    for row, other in zip(*tables, strict=True):
        for column in ("train_loss", "val_loss", "val_top1_error"):
            assert float(row[column]) == pytest.approx(float(other[column]), rel=1e-4)
    assert (run / "split.csv").read_text() == (expected / "split.csv").read_text()


@pytest.fixture(scope="module")
def alone(home):
    env = {"RECTIFIER_CACHE": str(home / "cache")}
    result = succeeded(on_ranks(1, *words(home, home / "alone", "--json"), env=env))
    return home / "alone", json.loads(result.stdout)


@pytest.mark.parametrize(
    ("scheme", "count"), [("data", 3), ("hybrid", 4), ("he", 2), ("towers", 2), ("towers", 1)]
)
def test_ranks_end_on_one_ranks_weights(home, alone, tmp_path, scheme, count):
    run = tmp_path / "run"
    result = succeeded(on_ranks(count, *words(home, run, "--parallel", scheme, "--json")))
    assert_same_run(run, alone[0])
    # One rank speaks, and each image was scored once.
    assert result.stderr.count("Epoch 2/2") == result.stderr.count("broken.png, which") == 1
    assert json.loads(result.stdout)["validation"]["images"] == alone[1]["validation"]["images"]
    assert (run / "report.html").exists()


def test_norms_mixing_and_fine_tuning_agree(home, tmp_path):
    more = ["--set", "norm_group=4", "--set", "mixup=0.5", "--set", "clip=1"]
    for count in (1, 3):
        run = tmp_path / f"{count}"
        succeeded(on_ranks(count, *words(home, run, *more, network="normed.toml")))
        tuning = ["train", home / "data", "--from", tmp_path / "1", "--out", run / "tuned", *FAST]
        tuning += ["--batch", "11", "--epochs", "1", "--parallel", "hybrid"]
        succeeded(on_ranks(count, *tuning, "--set", "fit_classifier=true"))
    assert_same_run(tmp_path / "3", tmp_path / "1")
    fitted = [load_file(tmp_path / run / "tuned" / "last.safetensors") for run in ("1", "3")]
    for name, values in fitted[0].items():
        np.testing.assert_allclose(fitted[1][name], values, atol=0.02 * np.abs(values).max())


def test_each_rank_caches_its_own_share(home, tmp_path):
    # An older entry fills over half of the cache.
    older = tmp_path / "cache" / "data" / "older"
    older.mkdir(parents=True)
    (older / "sizes").write_text("600000\n")
    (older / "0").write_bytes(bytes(600_000))
    limit = {"RECTIFIER_CACHE_GB": "0.001"}
    succeeded(on_ranks(2, *words(home, tmp_path / "run", epochs=1), env=limit))
    pixels = sorted(part.stat().st_size for part in (tmp_path / "cache" / "data").glob("*/1"))
    images = [size / (16 * 16 * 3) for size in pixels]
    assert sum(images) == IMAGES
    assert images == pytest.approx([IMAGES * 5 / 11, IMAGES * 6 / 11], abs=4)


def test_unlike_ranks_are_refused(home, tmp_path):
    first = words(home, tmp_path / "run")
    result = on_unlike_ranks(first, [*first, "--seed", "5"])
    assert result.returncode == 2
    assert result.stderr.count("settings differ: rank 1 has 'seed = 5' where") == 1

    (tmp_path / "stale.toml").write_text(NETWORK.replace("0.5", "0.1"))
    result = on_unlike_ranks(first, words(home, tmp_path / "run", network=tmp_path / "stale.toml"))
    assert "networks differ" in result.stderr

    copy = shutil.copytree(home / "data", tmp_path / "copy")
    shutil.copy(copy / "red" / "3.ppm", copy / "red" / "4.ppm")
    result = on_unlike_ranks(first, words(home, tmp_path / "run", data=copy))
    assert result.returncode == 2
    assert "images differ: rank 1 has 'red/4.ppm" in result.stderr
    assert not (tmp_path / "run").exists()


def test_one_ranks_error_is_shown_once(home, tmp_path):
    first = words(home, tmp_path / "run")
    result = on_unlike_ranks(first, words(home, tmp_path / "run", data="missing"))
    assert result.returncode == 2
    assert result.stderr.count("error: On rank 1:") == 1
    assert "On rank 1: train needs DATA" in on_unlike_ranks(first, ["train"]).stderr


def start_long_run(home, run, start, *more, device="cpu", epochs=3000):
    """Gives the process once there is a checkpoint."""
    command = [*start, PROGRAM, *words(home, run, epochs=epochs), *more]
    command[command.index("cpu")] = device
    process = subprocess.Popen([str(word) for word in command], stderr=subprocess.PIPE, text=True)
    while not (run / "last.safetensors").exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    return process


def shorten(run):
    config = run / "config.toml"
    saved = safe_open(run / "last.safetensors", "np").metadata()["run_state"]
    epochs = max(30, len(json.loads(saved)["epochs"]) + 2)
    config.write_text(config.read_text().replace("epochs = 3000", f"epochs = {epochs}"))


def test_a_killed_rank_stops_all_and_others_resume(home, tmp_path):
    run = tmp_path / "run"
    process = start_long_run(home, run, mpirun(3), "--parallel", "hybrid")
    ranks = subprocess.check_output(["pgrep", "-P", str(process.pid)]).split()
    os.kill(int(ranks[1]), signal.SIGKILL)
    _, messages = process.communicate(timeout=30)
    assert process.returncode != 0
    assert "rank 1" in messages.lower()
    shorten(run)
    result = succeeded(on_ranks(2, "train", "--resume", run, "--parallel", "towers", "--json"))
    assert "on 2 ranks in place of 3" in result.stderr
    assert json.loads(result.stdout)["validation"]["top1_error"] < 0.2


@pytest.mark.skipif("SLOW" not in os.environ, reason="waits 15 s for a heartbeat; set SLOW=1")
@pytest.mark.parametrize("lost", [0, 2])
def test_ranks_that_no_launcher_stops_miss_the_lost_one(home, tmp_path, lost):
    start = [*mpirun(3), "--runtime-options", "recoverable"]
    process = start_long_run(home, tmp_path / "run", start)
    ranks = subprocess.check_output(["pgrep", "-P", str(process.pid)]).split()
    os.kill(int(ranks[lost]), signal.SIGKILL)
    _, messages = process.communicate(timeout=30)
    assert f"error: Rank {lost} has stopped answering" in messages


def test_a_resume_on_the_same_ranks_is_exact(home, tmp_path):
    more = ["--parallel", "hybrid", "--set", "averaging=0.9"]
    more += ["--set", "checkpoint_share=1"]  # saving each epoch leaves time to stop the run
    succeeded(on_ranks(2, *words(home, tmp_path / "whole", *more, epochs=80)))
    process = start_long_run(home, tmp_path / "run", mpirun(2), *more, epochs=80)
    for rank in subprocess.check_output(["pgrep", "-P", str(process.pid)]).split()[1:]:
        os.kill(int(rank), signal.SIGTERM)
    assert "Stopped and saved" in process.communicate(timeout=30)[1]
    succeeded(on_ranks(2, "train", "--resume", tmp_path / "run"))
    ours, theirs = (load_file(tmp_path / run / "last.safetensors") for run in ("run", "whole"))
    for name, values in theirs.items():
        np.testing.assert_array_equal(ours[name], values)


def test_ranks_agree_on_a_time_budget_and_on_divergence(home, tmp_path):
    command = ["train", home / "data", "--model", home / "net.toml", "--rebalance", *FAST]
    succeeded(on_ranks(2, *command, "--time", "1s", "--out", tmp_path / "timed"))
    result = on_ranks(2, *command, "--lr", "1e6", "--out", tmp_path / "wild")
    assert result.returncode == 1
    assert result.stderr.count("Training diverged") == 1


def test_a_list_of_devices_starts_ranks_that_save_on_ctrl_c(home, tmp_path):
    run = tmp_path / "run"
    process = start_long_run(home, run, [], device="cpu,cpu")
    process.send_signal(signal.SIGINT)
    _, messages = process.communicate(timeout=30)
    assert process.returncode == 128 + signal.SIGINT
    assert "Training on 2 ranks" in messages
    assert messages.count("Stopped and saved") == 1
    assert f"with: rectifier train --resume {run} --device cpu,cpu\n" in messages
    shorten(run)
    succeeded(on_ranks(1, "train", "--resume", run))


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("ip"), reason="needs root and iproute2")
def test_ranks_on_separate_hosts(home, alone, tmp_path):
    with two_hosts() as hosts:
        command = [*hosts.mpirun(), PROGRAM, *words(home, tmp_path / "run")]
        subprocess.run([str(word) for word in command], check=True, timeout=60)
        assert hosts.bytes_carried() > 1e5
    assert_same_run(tmp_path / "run", alone[0])
