"""The installed wheel. The built program, given the same job, is the reference."""

import csv
import importlib
import io
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import typing
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support.toy_folders import PROGRAM, QUICK, QUICK_WORDS, command, write_classes


@pytest.fixture(scope="module")
def rectifier(home, site):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        patch.chdir(home)
        yield importlib.import_module("rectifier")


@pytest.fixture(scope="module")
def run(rectifier):
    return rectifier.train("data", out="run", epochs=5, quiet=True, **QUICK)


@pytest.fixture(scope="module")
def model(rectifier, run):
    return rectifier.load(run["run"], threads=1, precision="fp32")


def python(site, code, variables=None):
    variables = (
        os.environ | {"PYTHONPATH": f"{site}:{os.getenv('PYTHONPATH', '')}"} | (variables or {})
    )
    call = [sys.executable, "-c", code]
    ended = subprocess.run(call, env=variables, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def assert_has_type(value, kind):
    assert kind.__required_keys__ <= value.keys() <= typing.get_type_hints(kind).keys()


def test_training_equals_the_commands_and_calls_back_on_this_thread(rectifier, capsys):
    heard = []
    run = rectifier.train(
        Path("data"),
        out="-a run",
        epochs=3,
        lr=2e-3,
        seed=None,
        set={"flip": np.False_, "momentum": 0.8, "schedule": "cosine"},
        callback=lambda epoch: heard.append((threading.current_thread(), epoch)),
        **QUICK,
    )
    settings = ["--set=flip=false", "--set=momentum=0.8", "--set=schedule=cosine"]
    command("train", "data", "--out=same", "--epochs=3", "--lr=0.002", *settings, *QUICK_WORDS)
    assert Path(run["model"]).read_bytes() == Path("same/best.safetensors").read_bytes()
    assert "Epoch 3/3" in capsys.readouterr().err
    rows = csv.DictReader(Path("same/metrics.csv").read_text().splitlines())
    for (thread, epoch), row in zip(heard, rows, strict=True):
        assert thread is threading.current_thread()
        assert (epoch["epoch"], epoch["epochs"]) == (int(row["epoch"]), 3)
        assert epoch["train_loss"] == pytest.approx(float(row["train_loss"]), 1e-5)
        assert epoch["validation"]["loss"] == pytest.approx(float(row["val_loss"]), 1e-5)
        assert_has_type(epoch, rectifier.results.Epoch)
    assert_has_type(run, rectifier.results.Run)


@pytest.fixture
def ctrl_c():
    """Sends it from another thread, shortly. A background job starts with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("stop", [KeyboardInterrupt, ZeroDivisionError])
def test_ctrl_c_or_a_failing_callback_saves_the_run(rectifier, ctrl_c, stop):
    def callback(epoch):
        if epoch["epoch"] == 2:
            ctrl_c() if stop is KeyboardInterrupt else 1 / 0

    name, resumed = stop.__name__, []
    with pytest.raises(stop) as stopped:
        rectifier.train("data", out=name, epochs=10_000, callback=callback, quiet=True, **QUICK)
    assert f"--resume {name}" in stopped.value.__notes__[0]
    with pytest.raises(ZeroDivisionError):
        rectifier.train(resume=name, callback=lambda epoch: (resumed.append(epoch), 1 / 0))
    assert resumed[0]["epoch"] >= 3


def test_another_thread_runs_and_interrupts_in_the_middle_of_a_long_call(rectifier, run, ctrl_c):
    slow = rectifier.load(run["run"], views="ten", scales=[64, 96], threads=1, quiet=True)
    picture = np.zeros((8, 8, 3), np.uint8)

    def pictures():
        yield from [picture] * 50_000
        ctrl_c()

    with pytest.raises(KeyboardInterrupt) as stopped:
        slow.predict(pictures())
    assert stopped.value.__notes__ == ["Stopped."]
    assert len(slow.predict(picture)) == 1


def test_predictions_and_features_equal_the_commands(rectifier, run, model):
    same = ["--threads=1", "--precision=fp32"]
    lines = command("predict", run["run"], "data", "--top=2", *same)
    for ours, line in zip(model.predict("data", top=2), lines, strict=True):
        assert ours["path"] == line["path"]
        assert ours["top"] == [pytest.approx(guess, abs=1e-5) for guess in line["top"]]
    command("embed", run["run"], "data", "--out=features.npy", *same)
    features, paths = model.embed("data", return_paths=True)
    np.testing.assert_allclose(features, np.load("features.npy"), atol=1e-4)
    assert paths == Path("features.paths.txt").read_text().splitlines()
    assert (features.dtype, model.classes) == (np.float32, ["blue", "green", "red"])
    assert rectifier.predict(run["run"], "data/red/0.png")[0]["top"][0]["class"] == "red"
    with pytest.warns(rectifier.RectifierWarning):
        rows = rectifier.embed("run", ["absent", paths[0]], skip_unreadable=True, return_paths=True)
    assert (len(rows[0]), rows[1]) == (1, paths[:1])
    assert rectifier.embed(model, []).shape == (0, features.shape[1])


def test_any_array_gives_what_its_file_gives_in_any_order_of_calls(model, tmp_path):
    random = np.random.default_rng(1)
    arrays, files = [], []
    for i in range(24):
        shape = (*random.integers(1, 70, 2), *[(), (2,), (3,), (4,)][i % 4])
        arrays.append(random.integers(0, 256, shape, np.uint8).swapaxes(0, 1)[::-1])
        files.append(tmp_path / os.fsdecode(b"\xff %d.png" % i))
        Image.fromarray(arrays[-1]).save(files[-1])
    forms = [(arrays[i], files[i], files[i].read_bytes())[random.integers(3)] for i in range(24)]
    for method in (model.probabilities, model.embed):
        singly = np.concatenate([method(array) for array in arrays])
        np.testing.assert_allclose(method(files), singly, atol=1e-4)
        np.testing.assert_allclose(method(iter(forms)), singly, atol=1e-4)
        with ThreadPoolExecutor(4) as pool:
            np.testing.assert_allclose(
                np.concatenate([*pool.map(method, forms)]), singly, atol=1e-4
            )
    stack = np.stack([arrays[2], 255 - arrays[2]])
    np.testing.assert_array_equal(model.embed(stack), model.embed(list(stack)))
    named = [line["path"] for line in model.predict([files[0], arrays[0], files[1]])]
    assert named == [str(files[0]), "#1", str(files[1])]


@pytest.mark.parametrize(
    ("image", "reason"),
    [
        ("absent.png", "absent.png does not exist"),
        (b"text", "#0 is not a JPEG"),
        (np.zeros((8, 8, 3)), "float64"),
        (np.zeros((3, 32, 32), np.uint8), "3 x 32 x 32; give height x width x channels"),
        (np.zeros((0, 8, 3), np.uint8), "give sides of 1 to 65535"),
        (np.zeros((1, 65536), np.uint8), "give sides of 1 to 65535"),
    ],
)
def test_a_bad_image_is_refused(rectifier, model, image, reason):
    with pytest.raises(rectifier.InputError, match=reason):
        model.predict(image)


def test_errors_and_warnings_carry_the_commands_messages(rectifier, model):
    refusal = subprocess.run([PROGRAM, "train", "data", "--epoch=1"], capture_output=True)
    with pytest.raises(ValueError, match="--epochs") as raised:
        rectifier.train("data", epoch=1)
    assert f"error: {raised.value}\n" == refusal.stderr.decode()
    with pytest.raises(rectifier.InputError, match="--out is empty"):
        rectifier.train("data", out="", quiet=True)
    with pytest.raises(rectifier.Error) as raised:
        rectifier.train("data", lr=1e9, quiet=True, **QUICK)
    assert not isinstance(raised.value, rectifier.InputError)
    with pytest.raises(TypeError, match="convert"):
        model.predict(Image.open(io.BytesIO(Path("data/red/0.png").read_bytes())))
    with pytest.raises(ValueError, match="null"):
        model.predict("data/red/0.png\0.txt")
    with pytest.warns(rectifier.RectifierWarning, match="Skipped absent.png") as warned:
        kept = model.predict(["absent.png", "data/red/0.png"], skip_unreadable=True)
    assert ([line["path"] for line in kept], warned[0].filename) == (["data/red/0.png"], __file__)


def test_the_other_jobs_give_the_commands_results_in_the_declared_types(rectifier, run, model):
    kinds = rectifier.results
    scores = rectifier.evaluate(run["run"], "data", views="ten", scales=(16, 20), with_=[model])
    words = ["--views=ten", "--scales=16,20", "--with=run"]
    assert [scores] == command("eval", "run", "data", *words)
    assert_has_type(scores, kinds.Evaluation)
    assert_has_type(scores["per_class"]["red"], kinds.ClassScores)
    assert_has_type(rectifier.index(model, "data", "index", bits=32, threads=1), kinds.Indexed)
    matches = rectifier.search("index", "data/red/3.png", top=2)
    assert matches == command("search", "index", "data/red/3.png", "--top=2")
    assert_has_type(matches[0], kinds.Matches)
    assert_has_type(rectifier.export(model, "model.onnx"), kinds.Exchanged)
    back = rectifier.import_model("model.onnx", "back.safetensors")
    assert rectifier.load(back["path"]).classes == model.classes
    assert_has_type(rectifier.check("data"), kinds.DataCheck)


def test_check_gives_its_findings_even_where_training_could_not_go_ahead(rectifier, tmp_path):
    data = write_classes(tmp_path, count=2)
    (data / "red/0.png").write_bytes(b"")
    found = rectifier.check(data)
    assert [Path(file["path"]).name for file in found["skipped"]] == ["0.png"]
    assert found["obstacle"]


@pytest.mark.parametrize(
    ("name", "kind"),
    [(name, name.title()) for name in ("train", "index", "search", "check", "import")]
    + [("eval", "Evaluate")],
)
def test_the_keywords_are_the_commands_options(rectifier, name, kind):
    offered = subprocess.check_output([PROGRAM, "__complete", name, "--"], text=True).split()[1:]
    keys = typing.get_type_hints(getattr(rectifier.options, kind))
    typed = {"--" + key.rstrip("_").replace("_", "-") for key in keys}
    assert typed - {"--out"} == set(offered) - {"--help", "--json", "--out"}


def test_a_model_stays_itself_when_its_file_or_the_working_folder_changes(
    rectifier, run, monkeypatch, tmp_path
):
    shutil.copy(run["model"], "live.safetensors")
    live = rectifier.load("live.safetensors", with_=["live.safetensors"], quiet=np.True_)
    expected = rectifier.load("run").probabilities("data")
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path)
        assert pickle.loads(pickle.dumps(live)).classes == live.classes
    Path("live.safetensors").write_bytes(b"")
    np.testing.assert_allclose(live.probabilities("data"), expected, atol=1e-6)


def test_a_model_is_pickled_and_refuses_to_work_after_a_fork(site, model):
    assert pickle.loads(pickle.dumps(model)).options == model.options
    code = """if True:
        import os, rectifier
        model = rectifier.load("run", threads=2)
        model.predict("data/red")
        if os.fork() == 0:
            try:
                model.predict("data/red")
            except rectifier.InputError as error:
                model = rectifier.load("run", threads=2)
                print(error, len(model.predict("data/red")))
        else:
            print(os.wait()[1])"""
    assert python(site, code) == "The model was loaded before a fork; load it again here. 20\n0\n"


@pytest.mark.parametrize(
    "imports",
    [
        "import ssl, torch, cv2, ctypes; ctypes.CDLL('libstdc++.so.6', ctypes.RTLD_GLOBAL)\n"
        "import rectifier",
        "import rectifier, cv2, torch, ssl",
    ],
)
def test_it_works_beside_pytorch_and_opencv(site, run, empty_hub, imports):
    variables, asked = empty_hub
    code = f"""{imports}
cv2.imwrite("red.tiff", cv2.imread("data/red/0.png"))
run = rectifier.train("data", epochs=5, **{QUICK})
for image in ("red.tiff", cv2.imread("red.tiff")[..., ::-1]):
    print(rectifier.predict(run["run"], image)[0]["top"][0]["class"])
try:
    rectifier.import_model("hf:a/b", "b.safetensors")
except rectifier.Error:
    print(torch.conv2d(torch.ones(2, 3, 9, 9), torch.ones(4, 3, 3, 3)).max().item())"""
    assert python(site, code, variables).split() == ["red", "red", "27.0"]
    assert asked


def test_the_wheel_brings_the_command(rectifier, site, run):
    how = {"program": site / "bin/rectifier", "env": {"PYTHONPATH": site}}
    [line] = command("predict", run["run"], "data/blue/0.png", **how)
    assert line["top"][0]["class"] == "blue"
    version = subprocess.check_output([PROGRAM, "--version"], text=True)
    assert version == f"rectifier {rectifier.__version__}\n"
    names = {path.name for path in site.iterdir()} - {"bin", "__pycache__"}
    assert names == {
        "rectifier",
        "rectifier_command.py",
        f"rectifier-{version.split()[1]}.dist-info",
    }
