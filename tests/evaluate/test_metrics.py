"""The figures that eval prints are scikit-learn's for the rows that it writes."""

import csv
import json
import subprocess

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics
from torch_models import CLASSES, Model, SppNet

from bench.contestants import PROGRAM


def scored(folder, classes):
    """Eighty images of twelve plain colours, labelled at random, so that many of them tie."""
    random = np.random.default_rng(3)
    colours = random.integers(0, 256, (12, 3))
    for index in range(80):
        path = folder / "data" / random.choice(classes) / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), tuple(random.choice(colours))).save(path)
    model = Model(SppNet, (32, 32), classes=classes)
    model.save(folder / "model.safetensors", 1)
    command = [PROGRAM, "eval", model.path, folder / "data", "--csv", folder / "rows.csv", "--json"]
    result = json.loads(subprocess.check_output([*command, "--precision", "fp32"]))
    return result, list(csv.DictReader((folder / "rows.csv").read_text().splitlines()))


def test_figures_by_class_and_the_confusion_matrix(tmp_path):
    result, rows = scored(tmp_path, CLASSES)
    labels, best = ([row[key] for row in rows] for key in ("label", "class"))
    assert len(set(best)) > 1
    figures = metrics.precision_recall_fscore_support(labels, best, zero_division=np.nan)
    for key, expected in zip(("precision", "recall", "f1", "images"), figures, strict=True):
        found = np.array([result["per_class"][name][key] for name in CLASSES], float)
        np.testing.assert_allclose(found, expected, err_msg=key)
    balanced = metrics.balanced_accuracy_score(labels, best)
    assert result["balanced_accuracy"] == pytest.approx(balanced)
    matrix = np.zeros((7, 7), int)
    for cell in result["confusion"]:
        matrix[CLASSES.index(cell["label"]), CLASSES.index(cell["class"])] = cell["images"]
    np.testing.assert_array_equal(matrix, metrics.confusion_matrix(labels, best))


def test_roc_auc_with_ties(tmp_path):
    result, rows = scored(tmp_path, ["no", "yes"])
    scores = [
        float(row["probability" if row["class"] == "yes" else "probability_2"]) for row in rows
    ]
    assert 1 < len(set(scores)) <= 12
    expected = metrics.roc_auc_score([row["label"] == "yes" for row in rows], scores)
    assert result["roc_auc"] == pytest.approx(expected)
