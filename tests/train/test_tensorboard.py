"""TensorBoard's own reader must find in a run what metrics.csv says."""

import csv
import signal
import subprocess
import time

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.support.toy_folders import PROGRAM, QUICK_WORDS, command, write_classes

COLUMNS = {
    "train/lr": "lr",
    "train/loss": "train_loss",
    "train/top1_error": "train_top1_error",
    "val/loss": "val_loss",
    "val/top1_error": "val_top1_error",
    "val/top5_error": "val_top5_error",
    "val/balanced_accuracy": "val_balanced_accuracy",
    "speed/images_per_second": "images_per_second",
    "speed/data_wait": "data_wait",
}


def assert_shows_the_table(reader, run):
    rows = list(csv.DictReader((run / "metrics.csv").read_text().splitlines()))
    assert set(reader.Reload().Tags()["scalars"]) == COLUMNS.keys()
    for tag, column in COLUMNS.items():
        events = reader.Scalars(tag)
        assert [event.step for event in events] == list(range(1, len(rows) + 1))
        rounding = 1e-4 if column == "data_wait" else 0
        expected = pytest.approx([float(row[column]) for row in rows], 1e-5, rounding)
        assert [event.value for event in events] == expected
        assert time.time() - 600 < events[0].wall_time <= events[-1].wall_time <= time.time()
    return len(rows)


@pytest.mark.parametrize("damage", ["none", "torn", "zeros", "gone"])
def test_curves_are_whole_after_a_stop_and_a_resume(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("RECTIFIER_CACHE", str(tmp_path / "cache"))
    data, run = write_classes(tmp_path / "data", "abcdef", 6), tmp_path / "run"
    call = [PROGRAM, "train", data, "--out", run, "--epochs=140", *QUICK_WORDS]
    # The small pipe holds the run back, so that it cannot end before the signal.
    with subprocess.Popen(call, stderr=subprocess.PIPE, bufsize=0, pipesize=4096) as process:
        next(line for line in process.stderr if line.startswith(b"Epoch   3/"))
        process.send_signal(signal.SIGINT)
        process.communicate()
    live = EventAccumulator(str(run))
    assert assert_shows_the_table(live, run) in range(3, 140)

    [file] = run.glob("*tfevents*")
    if damage == "gone":
        file.unlink()
    elif damage != "none":
        file.write_bytes(file.read_bytes()[:-9] + bytes(40 if damage == "zeros" else 0))
    command("train", "--resume", run)
    reader = live if damage == "none" else EventAccumulator(str(run))
    assert assert_shows_the_table(reader, run) == 140
