"""Kills training at random moments, and compares what the resumes end on with an unbroken run."""

import random
import shutil
import signal
import time
from collections import Counter

from bench.sandbox import TINY, Sandbox

# What a kill waits for. Saving is quick, so blind kills would seldom meet it.
AIMS = {
    "any moment": "",
    "cache": "cache/data/draft-*",
    "checkpoint": "run/.last.safetensors.*.partial",
    "best model": "run/.best-*.staged",
    "other files": "run/.[cms]*.partial",
}
SETTINGS = (*TINY, "--epochs", 4, "--batch", 16, "--threads", 2, "--quiet")
SAVING = ("--set", "checkpoint_share=1", "--set", "checkpoint_seconds=0.02")
RECIPES = (
    (),
    ("--set", "optimiser=adamw", "--set", "averaging=0.9", "--set", "mixup=0.2", "--lr", 0.001),
)


def outcome(box: Sandbox, run: str) -> list[object]:
    """Without the times, which are the table's last three columns."""
    rows = (box / run / "metrics.csv").read_text().splitlines()
    models = [(box / run / f"{name}.safetensors").read_bytes() for name in ("best", "last")]
    hidden = sorted(path.name for path in (box / run).glob(".*"))
    return [*models, [row.split(",")[:-3] for row in rows], hidden]


def stage_of(box: Sandbox, before: set[str]) -> str:
    """By what the killed process left, beyond what was there before it."""
    for name, pattern in AIMS.items():
        if pattern and {str(path) for path in box.folder.glob(pattern)} - before:
            return f"writing the {name}"
    return "training" if (box / "run/split.csv").exists() else "starting"


def kill_and_resume(box: Sandbox, kills: int, seed: int = 0, images: int = 300) -> Counter[str]:
    """Counts the kills by what they interrupted."""
    box.classes("data", dict.fromkeys("abc", images // 3), side=48)
    commands = [("train", "data", *SETTINGS, *SAVING, *recipe) for recipe in RECIPES]
    unbroken = [box.succeed(*words, "--out", f"whole-{n}") for n, words in enumerate(commands)]
    chance, counts, runs = random.Random(seed), Counter[str](), 0
    while counts.total() < kills:
        which = runs % len(commands)
        for name in ("run", "cache"):
            shutil.rmtree(box / name, ignore_errors=True)
        left = min(chance.randint(1, 6), kills - counts.total())
        while True:
            fresh = (*commands[which], "--out", "run")
            resuming = (box / "run/config.toml").exists()
            before = {str(path) for aim in AIMS.values() if aim for path in box.folder.glob(aim)}
            process = box.start(*(("train", "--resume", "run") if resuming else fresh))
            if left > 0:
                if aim := chance.choice(list(AIMS.values())[: None if resuming else 2]):
                    process.wait_for(box.folder, aim)
                else:
                    time.sleep(chance.uniform(0, unbroken[which].seconds / 2))
                process.signal(signal.SIGKILL)
            ended = process.wait()
            if ended.code == 0:
                break
            assert ended.code == -signal.SIGKILL, ended.err
            counts[stage_of(box, before)] += 1
            left -= 1
        runs += 1
        assert outcome(box, "run") == outcome(box, f"whole-{which}"), f"run {runs} differs"
    return counts
