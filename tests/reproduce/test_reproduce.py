"""`rectifier reproduce` as a user runs it, against `train` and `eval`."""

import json
import math
import os
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from PIL import Image

from bench import ilsvrc
from bench.settings import ROOT

PROGRAM = ROOT / "build" / "rectifier"
SMALL = ["--device", "cpu", "--threads", "1"]
RUN = ["reproduce", "mine.toml", "--data", "data", *SMALL]
EXPERIMENT = """
title = "<b>Mine"
[recipe]
model = "prelu-tiny"
size = 12
frame = 16
width = 0.25
epochs = 2
batch = 8

[[variant]]
name = "plain"
filters = true

[[variant]]
name = "own"
rates = [1e20, 1e-7, 0.01]
network = '''layers = [{ type = "fc", units = 8 }, { type = "classifier" }]'''

[[variant]]
name = "ten"
of = "plain"
views = "ten"

[[variant]]
name = "all"
of = "plain"
ensemble = true

[[claim]]
text = "<i>Unpaired"
of = "own"
minus = "plain"
above = 0

[[claim]]
text = "Paired"
of = "plain"
minus = "ten"
above = 0
"""


def start(folder, *words):
    environment = os.environ | {"RECTIFIER_CACHE": str(folder / "cache")}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([PROGRAM, *words], cwd=folder, env=environment, **pipes)


def rectifier(folder, *words, code=0):
    process = start(folder, *words)
    out, err = process.communicate()
    assert process.returncode == code, err
    return err if code else out


def errors(results):
    return {v["name"]: v["measures"]["top1_error"]["values"] for v in results["variants"]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three classes that are hard enough for seeds to differ, and a finished experiment."""
    folder = tmp_path_factory.mktemp("reproduce")
    random = np.random.default_rng(0)
    for split in "train", "val":
        for label in range(3):
            (folder / "data" / split / str(label)).mkdir(parents=True)
            for index in range(30):
                pixels = random.integers(0, 200, (16, 16, 3), np.uint8)
                pixels[..., label] += random.integers(0, 40, dtype=np.uint8)
                Image.fromarray(pixels).save(folder / "data" / split / str(label) / f"{index}.png")
    (folder / "mine.toml").write_text(EXPERIMENT)
    rectifier(folder, *RUN)
    return folder


@pytest.fixture
def results(folder):
    return json.loads((folder / "runs" / "mine" / "results.json").read_text())


def test_a_run_is_the_ordinary_trainers(folder):
    keys = ["--size", "12", "--set", "frame=16", "--width", "0.25", "--epochs", "2", "--batch", "8"]
    alone = ["train", "data", "--model", "prelu-tiny", "--seed", "1", "--out", "alone"]
    rectifier(folder, *alone, *keys, *SMALL)
    own = folder / "runs/mine/runs/plain/seed-1/last.safetensors"
    assert own.read_bytes() == (folder / "alone" / "last.safetensors").read_bytes()


def test_errors_are_those_of_eval_on_the_last_models(folder, results):
    first, second, third = (f"runs/mine/runs/plain/seed-{i}/last.safetensors" for i in range(3))
    for variant, seed, model, options in (
        ("plain", 1, second, []),
        ("ten", 2, third, ["--views", "ten"]),
        ("all", 0, first, ["--with", second, "--with", third]),
    ):
        scored = json.loads(rectifier(folder, "eval", model, "data", "--json", *options, *SMALL))
        assert errors(results)[variant][seed] == pytest.approx(scored["top1_error"])


def test_two_tests_of_the_same_models_are_compared_seed_by_seed(results):
    gains = np.subtract(errors(results)["plain"], errors(results)["ten"])
    reach = 4.303 * gains.std(ddof=1) / math.sqrt(3)  # Student's t for two degrees of freedom
    expected = {"low": gains.mean() - reach, "high": gains.mean() + reach}
    assert results["claims"][1]["interval"] == pytest.approx(expected, abs=1e-4)


def test_the_best_rate_is_found_past_one_that_diverges(results):
    own = results["variants"][1]
    assert [run["diverged"] for run in own["rates"]] == [True, False, False]
    assert [run["lr"] for run in own["runs"]] == [0.01] * 3


def test_the_report_keeps_text_as_text(folder):
    page = (folder / "runs" / "mine" / "report.html").read_text()
    assert "&#60;b&#62;Mine" in page
    assert "<i>Unpaired" not in page
    assert str(folder) not in page


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_experiment_ends_as_an_unbroken_one(folder, results, stop):
    process = start(folder, *RUN, "--out", stop.name)
    while process.poll() is None and not (folder / stop.name / "runs/plain/seed-1").exists():
        time.sleep(0.001)
    process.send_signal(stop)
    process.communicate()
    kept = folder / stop.name / "runs/plain/seed-0/last.safetensors"
    written = kept.stat().st_mtime_ns
    resumed = json.loads(rectifier(folder, *RUN, "--out", stop.name, "--json"))
    assert errors(resumed) == errors(results)
    assert kept.stat().st_mtime_ns == written


def test_more_seeds_add_to_those_that_are_there(folder, results):
    shutil.copytree(folder / "runs" / "mine", folder / "more")
    more = errors(json.loads(rectifier(folder, *RUN, "--out", "more", "--seeds", "4", "--json")))
    assert [len(values) for values in more.values()] == [4, 4, 4, 1]
    assert more["plain"][:3] == errors(results)["plain"]


def test_runs_stop_at_a_target_and_a_slower_rate_gives_up(folder):
    variant = 'name = "a"\nmodel = "prelu-tiny"\nwidth = 0.25\nepochs = 50\nrates = [0.01, 1e-7]'
    race = f"seeds = 1\ntarget_error = 0.4\nstop_at_target = true\n[[variant]]\n{variant}"
    (folder / "race.toml").write_text(race)
    out = rectifier(folder, "reproduce", "race.toml", "--data", "data", "--json", *SMALL)
    fast, slow = (run["train_error"] for run in json.loads(out)["variants"][0]["rates"])
    assert min(fast[:-1]) > 0.4 >= fast[-1]
    assert len(fast) <= len(slow) <= len(fast) + 1 < 50


def test_a_measured_signal_lies_in_the_theorys_band(folder):
    variant = 'name = "a"\nsignal = true\nmodel = "vgg11"\nsize = 64\nwidth = 0.25\ninit = 0.01'
    (folder / "signal.toml").write_text(f"seeds = 1\n[[variant]]\n{variant}")
    out = rectifier(folder, "reproduce", "signal.toml", "--json", *SMALL)
    layers = json.loads(out)["variants"][0]["runs"][0]["variances"]
    assert len(layers) == 8
    for variance in (layer[way] for layer in layers for way in ("forward", "backward")):
        # A few dozen channels' means differ by chance.
        assert (
            variance["allowed"]["low"] / 2 < variance["measured"] < 2 * variance["allowed"]["high"]
        )


def test_refusals_change_nothing(folder):
    before = (folder / "runs" / "mine" / "results.json").read_bytes()
    (folder / "fewer").mkdir()
    shutil.copytree(folder / "data" / "train", folder / "fewer" / "train")
    for words, reason in (
        ([*RUN, "--set", "epochs=3"], "different 'epochs'"),
        (["reproduce", "mine.toml", "--data", "fewer"], "different 'data'"),
        ([*RUN, "--out", "data"], "not an empty folder"),
        (["reproduce", "lrn", "--data", "data", "--out", "runs/mine"], "holds the experiment"),
        ([*RUN, "--out", "new", "--set", "size=2"], "Variant 'plain'"),
        (["reproduce", "lrn", "--out", "new"], "add --data"),
        (["reproduce", "--full"], "would do nothing"),
    ):
        assert reason in rectifier(folder, *words, code=2)
    assert not (folder / "new").exists()
    assert (folder / "runs" / "mine" / "results.json").read_bytes() == before


def test_a_trial_that_never_began_binds_nothing(folder):
    shutil.copytree(folder / "data", folder / "broken")
    for image in (folder / "broken" / "train" / "0").iterdir():
        image.write_bytes(b"not a picture")
    options = ["--out", "retried", "--seeds", "1", *SMALL]
    rectifier(folder, "reproduce", "mine.toml", "--data", "broken", *options, code=2)
    assert "Report:" in rectifier(folder, "reproduce", "mine.toml", "--data", "data", *options)


def test_a_step_of_a_wider_network_takes_longer(folder):
    variants = '{ name = "wide", width = 8 }, { name = "narrow", width = 0.1 }'
    claim = 'text = "x", measure = "time", of = "wide", over = "narrow", above = 1'
    recipe = 'model = "prelu-tiny", size = 8, steps = 1, batch = 4'
    text = f"seeds = 1\nrecipe = {{ {recipe} }}\nvariant = [{variants}]\nclaim = [{{ {claim} }}]"
    (folder / "cost.toml").write_text(text)
    out = rectifier(folder, "reproduce", "cost.toml", "--data", "data", "--json", *SMALL)
    assert json.loads(out)["claims"][0]["value"] > 1  # it does thousands of times the work


def test_every_built_in_experiment_can_be_copied_and_set_up_at_both_scales(folder):
    listed = json.loads(rectifier(folder, "reproduce", "--json"))["experiments"]
    assert {e["name"] for e in listed} == {path.stem for path in ROOT.glob("experiments/*.toml")}
    for name in (experiment["name"] for experiment in listed):
        (folder / "copy.toml").write_text(rectifier(folder, "reproduce", name, "--show"))
        for scale in [], ["--full"]:
            tiny = [
                "--estimate",
                "--json",
                "--set",
                "batch=1",
                "--set",
                "width=0.02",
                "--set",
                "size=64",
            ]
            out = rectifier(
                folder, "reproduce", "copy.toml", "--data", "data", *scale, *tiny, *SMALL
            )
            assert 0 < json.loads(out)["estimated_seconds"] < math.inf
    assert not (folder / "runs" / "copy").exists()


def test_both_papers_commands_run_on_each_ilsvrc_layout():
    losses = [loss for _, _, loss, _ in ilsvrc.results("--width", "0.03", *SMALL)]
    assert losses == pytest.approx([math.log(3)] * 8, abs=0.3)
