"""Data sets and images as users bring them, from the command line."""

import csv
import gzip
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from bench.sandbox import Sandbox, picture
from bench.seeds import FIXTURES, PLAIN, idx_of, tar_of, zip_of

TRAIN = ("--model", "net.toml", "--epochs", 1, "--device", "cpu", "--threads", 1)


@pytest.fixture
def box(tmp_path):
    box = Sandbox(tmp_path)
    box.write("net.toml", PLAIN)
    return box


def sides(box, run):
    with (box / run / "split.csv").open() as file:
        return {row["path"]: row["split"] for row in csv.DictReader(file)}


def test_every_layout_gives_the_same_classes(box):
    files = {f"{label}/{n}.ppm": picture((label, n), 32, 32) for label in "01" for n in range(3)}
    for name, contents in files.items():
        box.write(f"wrapped/pets/{name}".replace(".ppm", "/deep/x.PPM"), contents)
        box.write(f"splits/{'Valid' if '2' in name else 'TRAIN'}/{name}", contents)
        box.write(f"plain/{name}", contents)
    for clutter in (".ipynb_checkpoints/1.ppm", "0/._1.ppm", "__MACOSX/0/1.ppm", "1/Thumbs.db"):
        box.write(f"plain/{clutter}", picture(0))
    (box / "linked").mkdir()
    for label in "01":
        (box / "linked" / label).symlink_to(box / "plain" / label)
    box.write("pets.zip", zip_of(files))
    box.write("pets.tar.gz", gzip.compress(tar_of(files)))
    box.write("list.csv", "\ufeffFile;Label\r\n" + "".join(f"plain\\{n};{n[0]}\r\n" for n in files))
    pixels = [contents[-3072:] for contents in files.values()]
    labels = bytes([0, 0, 0, 1, 1, 1])
    box.write("idx/train-images-idx3-ubyte", idx_of((6, 32, 32, 3), b"".join(pixels)))
    box.write("idx/train-labels-idx1-ubyte.gz", gzip.compress(idx_of((6,), labels)))
    box.write("cifar/data_batch_1.bin", b"".join(labels[n : n + 1] + pixels[n] for n in range(6)))
    for data in (
        "wrapped",
        "splits",
        "plain",
        "linked",
        "pets.zip",
        "pets.tar.gz",
        "list.csv",
        "idx",
        "cifar",
    ):
        check = box.succeed("check", data, "--json").json()
        assert (check["classes"], check["skipped"]) == ({"0": 3, "1": 3}, []), data


def test_ilsvrc_trains_as_downloaded(box):
    tars = {f"n0{n}000000.tar": tar_of({f"n0{n}000000_1.JPEG": picture(n)}) for n in (1, 2, 3)}
    box.write("in/ILSVRC2012_img_train.tar", tar_of(tars))
    box.write("in/ILSVRC2012_img_val.tar", tar_of({"ILSVRC2012_val_00000001.JPEG": picture(0)}))
    box.write("in/LOC_val_solution.csv", "ILSVRC2012_val_00000001,n02000000 1 2 3 4\n")
    validation = box.succeed("train", "in", *TRAIN, "--json").json()["validation"]
    assert validation["images"] == 1


def test_a_test_split_validates_only_where_it_stands_alone(box):
    box.classes("data/train", {"rain": 4, "10": 4, "2": 4})
    box.classes("data/test", {"rain": 1, "10": 1, "2": 1})
    assert "test split serves as validation" in box.succeed("check", "data").err
    box.classes("data/val", {"rain": 2, "snow": 1})
    (box / "data/val/2").mkdir()
    ended = box.succeed("train", "data", *TRAIN, "--out", "run", "--json")
    assert ended.json()["validation"]["images"] == 2 and "'snow'" in ended.err
    assert box.succeed("inspect", "run", "--json").json()["classes"] == ["10", "2", "rain"]


def test_a_split_is_stable_and_keeps_groups_and_copies_together(box):
    box.classes("data", {"a": 60, "b": 60})
    box.succeed("train", "data", *TRAIN, "--out", "first")
    before = sides(box, "first")
    box.classes("data", {"a": 80, "b": 80})
    for name in before:
        shutil.copy(box / "data" / name, box / "data" / name.replace(".", "-copy."))
    box.succeed("train", "data", *TRAIN, "--out", "second")
    after = sides(box, "second")
    assert all(after[name] == after[name.replace(".", "-copy.")] == before[name] for name in before)
    box.succeed("train", "data", *TRAIN, "--group", r"/(\d)", "--out", "grouped")
    grouped = {(name[2], side) for name, side in sides(box, "grouped").items()}
    assert len(grouped) == 10 and "validation" in dict(grouped).values()
    refusal = box.run("train", "data", *TRAIN, "--out", "first")
    assert refusal.code == 2 and "already holds a run" in refusal.err


def test_odd_names_stay_text_everywhere(box):
    names = ['=1+1 "a", b', "<b>猫"]
    box.classes("data", dict.fromkeys(names, 3))
    box.succeed("train", "data", *TRAIN, "--out", "run")
    lines = box.succeed("predict", "run", "data", "--csv", "out.csv", "--json").out.splitlines()
    assert {each["class"] for each in json.loads(lines[0])["top"]} == set(names)
    with (box / "out.csv").open() as file:
        row = next(csv.DictReader(file))
    assert {row["class"], row["class_2"]} == {"'" + names[0], names[1]}
    assert names[1] not in (box / "run/report.html").read_text()


def test_lopsided_data_train_and_hopeless_data_are_refused(box):
    box.classes("data", {"common": 100, "rare": 1})
    ended = box.succeed("train", "data", *TRAIN, "--batch", 128, "--json")
    assert "--rebalance" in ended.err and ended.json()["validation"]["top5_error"] is None
    box.classes("one", {"a": 3})
    (box / "none").mkdir()
    for data, reason in {"one": "only one class", "none": "no images", "x": "Cannot find"}.items():
        ended = box.run("train", data, *TRAIN, "--out", "run")
        assert ended.code == 2 and reason in ended.err and not (box / "run").exists()


def test_bad_files_and_duplicates_are_named(box):
    box.classes("data", {"a": 20, "b": 20})
    whole = (FIXTURES / "upright/progressive.jpg").read_bytes()
    bad = {"a/empty.png": b"", "a/cut.jpg": whole[:-200], "b/page.jpg": b"<html>"}
    for name, contents in bad.items():
        box.write(f"data/{name}", contents)
    shutil.copy(box / "data/a/0.ppm", box / "data/b/copy.ppm")
    check = box.succeed("check", "data", "--json").json()
    assert {each["path"] for each in check["skipped"]} == {f"data/{name}" for name in bad}
    assert check["duplicates"][0]["paths"] == ["data/a/0.ppm", "data/b/copy.ppm"]
    assert box.run("train", "data", *TRAIN, "--strict").code == 2
    box.write("data/c/only.png", "")
    assert "class 'c'" in box.run("train", "data", *TRAIN).last_line()


@pytest.mark.parametrize("kind", ["exact", "upright", "over_white"])
def test_every_format_previews_as_the_same_picture(box, kind):
    expected = np.asarray(Image.open(FIXTURES / f"{kind}.png").convert("RGB"), int)
    for path in (FIXTURES / kind).iterdir():
        box.succeed("preview", path, "--out", "out.png")
        assert np.abs(np.asarray(Image.open(box / "out.png")) - expected).mean() < 2, path


@pytest.mark.parametrize("fit", ["crop", "pad", "stretch"])
def test_any_shape_trains_and_the_model_keeps_its_fit(box, fit):
    for name, size in {
        "a/1": (1, 1),
        "a/2": (30, 4000),
        "b/1": (4000, 30),
        "b/2": (40, 60),
    }.items():
        box.write(f"data/{name}.ppm", picture(name, *size))
    box.succeed("train", "data", *TRAIN, "--size", 20, "--set", f"fit={fit}", "--out", "run")
    assert len(box.succeed("predict", "run", "data", "--json").out.splitlines()) == 4
    box.succeed("preview", "data/b/2.ppm", "--model", "run", "--out", "out.png")
    size, place = {
        "crop": ((30, 20), np.s_[:, 5:25]),
        "pad": ((20, 13), np.s_[:]),
        "stretch": ((20, 20), np.s_[:]),
    }[fit]
    expected = np.asarray(Image.open(box / "data/b/2.ppm").resize(size, Image.BILINEAR), int)[place]
    shown = np.asarray(Image.open(box / "out.png"))[np.s_[4:17] if fit == "pad" else np.s_[:]]
    assert np.abs(shown - expected).max() <= 1
