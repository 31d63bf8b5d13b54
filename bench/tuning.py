"""Finds PyTorch's fastest setting for a row, and remembers it for this machine."""

import json
import re
import sys
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from statistics import median

from bench.contestants import ContestantError, Worker, race, ratios, steps_for
from bench.settings import ROOT, Row, Setting, pytorch_choices

STORE = ROOT / ".deps" / "bench-tuning.json"


def processor() -> str:
    found = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else "unnamed processor"


def key_of(row: Row) -> str:
    return f"{processor()}, {row.threads} threads, torch {version('torch')}: {row}"


def stored_settings() -> dict[str, dict[str, str]]:
    return dict(json.loads(STORE.read_text())) if STORE.exists() else {}


def tuned_setting(row: Row) -> Setting | None:
    fields = stored_settings().get(key_of(row))
    return Setting(**fields) if fields else None


def has_room_for(worker: Worker) -> bool:
    found = re.search(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())
    return found is not None and int(found[1]) / 1024 > 2 * worker.warm_up.peak_memory_mb


def fastest_of(row: Row, workers: list[Worker], seconds: float, rounds: int) -> Worker:
    """Closes the others."""
    timings = race(workers, steps_for(seconds, row, workers), rounds)
    speeds = {name: median(ratios(own, timings[workers[0].name])) for name, own in timings.items()}
    winner = max(workers, key=lambda worker: speeds[worker.name])
    for worker in workers:
        rate = median(timing.images_per_second for timing in timings[worker.name])
        memory = timings[worker.name][-1].peak_memory_mb
        line = f"{speeds[worker.name]:.2f}x, {rate:.1f} images/s, {memory:.0f} MB"
        print(f"  {worker.name}: {line}", file=sys.stderr)
        if worker is not winner:
            worker.close()
    return winner


def tune(row: Row, start: Setting, seconds: float, rounds: int) -> Setting:
    """Changes one field at a time, racing the best so far against as many others as fit."""
    workers = [Worker(row, start)]
    for field, values in pytorch_choices(row).items():
        best = workers[0].setting
        for value in values:
            if value == getattr(best, field):
                continue
            if len(workers) > 1 and not has_room_for(workers[0]):
                workers = [fastest_of(row, workers, seconds, rounds)]
            try:
                workers.append(Worker(row, replace(best, **{field: value})))
            except ContestantError as error:
                print(f"  {error}", file=sys.stderr)
        if len(workers) > 1:
            workers = [fastest_of(row, workers, seconds, rounds)]
    workers[0].close()
    found = {key_of(row): asdict(workers[0].setting)}
    STORE.write_text(json.dumps(stored_settings() | found, indent=1))
    return workers[0].setting
