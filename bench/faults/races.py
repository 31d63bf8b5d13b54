"""Drives the loader and the trainer in the build that ThreadSanitizer watches."""

import signal

from bench.sandbox import TINY, Sandbox
from bench.seeds import tar_of, zip_of

# Libraries whose own guards the sanitizer cannot see: that of OpenCV's static list of codecs, and
# the lock on glibc's time zone, which libarchive uses for each zip member.
SUPPRESSIONS = "called_from_lib:libopencv_imgcodecs.so\nrace:tzset_internal\n"
MIXING = ("--set", "mixup=0.2", "--set", "cutmix=1", "--set", "erase=0.3")
RECIPES = {
    "cached": (),
    "mixed and erased": MIXING,
    "whole pictures": ("--set", "crop_area=0.3", "--rebalance", "--set", "averaging=0.9"),
    "fine-tuned": ("--from", "cached", "--set", "fit_classifier=true", "--freeze", "conv1"),
    "timed": ("--time", "2s", "--set", "checkpoint_seconds=0.1"),
}


def drive(box: Sandbox) -> int:
    """Returns the number of runs. The sanitizer ends one that it has a report on."""
    box.classes("data", {"a": 150, "b": 100, "c": 50}, side=24)
    box.write("data/a/empty.ppm", "")
    files = {
        str(path.relative_to(box.folder)): path.read_bytes() for path in box.folder.glob("data/*/*")
    }
    box.write("data.zip", zip_of(files))
    box.write("data.tar", tar_of(files))
    unseen = box.write("suppressions", SUPPRESSIONS)
    box.environment["TSAN_OPTIONS"] = f"halt_on_error=1 suppressions={unseen}"
    common = (*TINY, "--batch", 16, "--threads", 4, "--quiet")
    runs = 0
    for name, recipe in RECIPES.items():
        network = common[6:] if "--from" in recipe else common
        box.succeed("train", "data", *network, "--epochs", 2, *recipe, "--out", name)
        runs += 1
    for data, gigabytes in (("data.zip", "0"), ("data.tar", "0.0002")):
        box.environment["RECTIFIER_CACHE_GB"] = gigabytes
        run = box.start("train", data, *common, "--epochs", 3, *MIXING, "--out", f"of-{data}")
        assert run.wait_for(box.folder, f"of-{data}/last.safetensors"), run.wait().err
        run.signal(signal.SIGINT)
        ended = run.wait()
        assert ended.code in {0, 128 + signal.SIGINT}, ended.err
        box.succeed("train", "--resume", f"of-{data}")
        runs += 2
    return runs
