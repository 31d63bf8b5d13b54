"""The commands that use a model, on the GPU against the CPU in fp32."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from bench.gpu.host import Host, Row

TOLERANCES = {"fp32": 1e-3, "mixed": 0.1}
# Sides that are no canvas's, so that the maps need trimming.
VIEWS = {"ten": (), "map": ("--scales", "250"), "dense": ("--scales", "250,300")}


def on_both(
    host: Host, name: str, arguments: Callable[[str], tuple[object, ...]]
) -> tuple[str, dict[str, str]]:
    """The CPU's output, and the GPU's by precision. `arguments` gets "cpu" or the precision."""

    def compute(kind: str) -> tuple[str, ...]:
        device, precision = ("cpu", "fp32") if kind == "cpu" else ("cuda", kind)
        return ("--device", device, "--precision", precision, "--json")

    processes = {
        kind: host.ours(f"{name}-{kind}", *arguments(kind), *compute(kind))
        for kind in ("cpu", *TOLERANCES)
    }
    outputs = {kind: process.finish() for kind, process in processes.items()}
    return outputs.pop("cpu"), outputs


def predictions(host: Host, model: Path) -> Iterator[Row]:
    expected, outputs = on_both(host, "predict", lambda _: ("predict", model, host.photos))
    for precision, output in outputs.items():
        pairs = [
            (json.loads(cpu)["top"][0], json.loads(gpu)["top"][0])
            for cpu, gpu in zip(expected.splitlines(), output.splitlines(), strict=True)
        ]
        agreeing = sum(cpu["class"] == gpu["class"] for cpu, gpu in pairs)
        gap = max(abs(cpu["probability"] - gpu["probability"]) for cpu, gpu in pairs)
        yield Row(
            f"predict in {precision}, against the CPU",
            f"{agreeing} of {len(pairs)} classes agree, probabilities within {gap:.0e}",
            passed=gap < TOLERANCES[precision] and agreeing >= 0.98 * len(pairs),
        )


def view(host: Host, model: Path, kind: str) -> Iterator[Row]:
    arguments = ("eval", model, host.photos, "--views", kind, *VIEWS[kind])
    expected, outputs = on_both(host, f"eval-{kind}", lambda _: arguments)
    for precision, output in outputs.items():
        cpu, gpu = json.loads(expected), json.loads(output)
        gap = abs(gpu["loss"] / cpu["loss"] - 1)
        ours, theirs = (round(result["top1_error"] * result["images"]) for result in (gpu, cpu))
        yield Row(
            f"eval --views {kind} in {precision}, against the CPU",
            f"{ours} of {cpu['images']} wrong against {theirs}, loss within {gap:.0e}",
            passed=gap < TOLERANCES[precision] / 10
            and abs(ours - theirs) <= (precision == "mixed"),
        )


def views(host: Host, model: Path) -> Iterator[Row]:
    for kind in VIEWS:
        yield from view(host, model, kind)


def features(host: Host, model: Path) -> Iterator[Row]:
    def file(kind: str) -> Path:
        return host.work / f"features-{kind}.npy"

    on_both(host, "embed", lambda kind: ("embed", model, host.photos, "--out", file(kind)))
    expected = np.load(file("cpu"))
    for precision, tolerance in TOLERANCES.items():
        distances = np.linalg.norm(np.load(file(precision)) - expected, axis=1)
        gap = float(np.max(distances / np.linalg.norm(expected, axis=1)))
        yield Row(
            f"embed in {precision}, against the CPU",
            f"{len(expected)} rows within {gap:.0e}",
            passed=gap < tolerance,
        )


def search(host: Host, model: Path) -> Row:
    """Indexed and searched on the GPU, each photo must be its own best match."""
    index, compute = host.work / "photos.index", ("--device", "cuda", "--json")
    host.ours("index", "index", model, host.photos, "--out", index, *compute).finish()
    output = host.ours("search", "search", index, host.photos, "--top", 1, *compute).finish()
    results = [json.loads(line) for line in output.splitlines()]
    found = sum(
        Path(result["path"]).name == Path(result["matches"][0]["path"]).name for result in results
    )
    return Row(
        "index and search",
        f"{found} of {len(results)} photos find themselves",
        passed=0 < found == len(results),
    )
