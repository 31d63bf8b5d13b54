"""Turns a folder of labelled images into a classifier, a report and a similar-image search.

    run = rectifier.train("photos", epochs=10)
    model = rectifier.load(run["model"])
    model.predict("new.jpg")

A function runs the job of the command of its name in this process, with the command's options as
keywords. It releases the GIL, and stops cleanly on Ctrl-C.
"""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, Unpack, cast, overload

from . import _rectifier, options, results
from ._calls import Images, Listener, words
from .errors import Error, InputError, RectifierWarning
from .model import Model, Rows
from .options import Path

__version__ = _rectifier.version()
__all__ = [
    "Error",
    "InputError",
    "Model",
    "RectifierWarning",
    "check",
    "embed",
    "evaluate",
    "export",
    "import_model",
    "index",
    "load",
    "options",
    "predict",
    "results",
    "search",
    "train",
]


def _run(
    command: str,
    paths: Iterable[Path],
    keywords: Mapping[str, object],
    callback: Callable[[results.Epoch], object] | None = None,
) -> list[Any]:
    output = _rectifier.run(words(command, paths, {**keywords, "json": True}), Listener(callback))
    return [json.loads(line) for line in output.split("\n")[:-1]]


def train(
    data: Path | None = None,
    *,
    callback: Callable[[results.Epoch], object] | None = None,
    **keywords: Unpack[options.Train],
) -> results.Run:
    """Trains or fine-tunes a classifier on `data`, or goes on with the run `resume`.

    `callback` is called after each epoch. If it raises, or on Ctrl-C, the run is saved and the
    exception passes through, with a note that says how to resume.
    """
    return cast(results.Run, _run("train", [] if data is None else [data], keywords, callback)[0])


def load(model: Path, **keywords: Unpack[options.Load]) -> Model:
    """Opens a model file, or a run's best model, for any number of calls."""
    return Model(model, **keywords)


def _loaded(model: Path, keywords: Mapping[str, Any]) -> Model:
    if not isinstance(model, Model):
        return Model(model, **keywords)
    if keywords:
        raise InputError(f"The model is already loaded; give {', '.join(keywords)} to load().")
    return model


def predict(
    model: Path,
    images: Images,
    *,
    top: int = 5,
    skip_unreadable: bool = False,
    **keywords: Unpack[options.Load],
) -> list[results.Prediction]:
    """Short for `load(model, ...).predict(images, ...)`."""
    return _loaded(model, keywords).predict(images, top=top, skip_unreadable=skip_unreadable)


@overload
def embed(
    model: Path,
    images: Images,
    *,
    skip_unreadable: bool = ...,
    return_paths: Literal[False] = ...,
    **keywords: Unpack[options.Compute],
) -> Rows: ...
@overload
def embed(
    model: Path,
    images: Images,
    *,
    skip_unreadable: bool = ...,
    return_paths: Literal[True],
    **keywords: Unpack[options.Compute],
) -> tuple[Rows, list[str]]: ...
def embed(
    model: Path,
    images: Images,
    *,
    skip_unreadable: bool = False,
    return_paths: bool = False,
    **keywords: Unpack[options.Compute],
) -> Rows | tuple[Rows, list[str]]:
    """Short for `load(model, ...).embed(images, ...)`."""
    loaded = _loaded(model, keywords)
    rows, paths = loaded.embed(images, skip_unreadable=skip_unreadable, return_paths=True)
    return (rows, paths) if return_paths else rows


def evaluate(model: Path, data: Path, **keywords: Unpack[options.Evaluate]) -> results.Evaluation:
    """Scores a model on the validation images of `data`, or on all if it has no such split."""
    loaded = model.options if isinstance(model, Model) else {}
    return cast(results.Evaluation, _run("eval", [model, data], {**loaded, **keywords})[0])


def index(
    model: Path, folder: Path, out: Path, **keywords: Unpack[options.Index]
) -> results.Indexed:
    """Makes a folder of images searchable, or brings its index `out` up to date."""
    return cast(results.Indexed, _run("index", [model, folder], {**keywords, "out": out})[0])


def search(
    index: Path, images: Path | Iterable[Path], **keywords: Unpack[options.Search]
) -> list[results.Matches]:
    """The indexed images that are most like each of `images`. An unreadable one gets a warning."""
    queries = [images] if isinstance(images, str | os.PathLike) else images
    return _run("search", [index, *queries], keywords)


def export(model: Path, out: Path, **keywords: Unpack[options.Output]) -> results.Exchanged:
    """Writes a model as ONNX."""
    return cast(results.Exchanged, _run("export", [model], {**keywords, "out": out})[0])


def import_model(source: Path, out: Path, **keywords: Unpack[options.Import]) -> results.Exchanged:
    """Makes a model file of ONNX, of safetensors, or of "hf:owner/name"."""
    return cast(results.Exchanged, _run("import", [source], {**keywords, "out": out})[0])


def check(data: Path, **keywords: Unpack[options.Check]) -> results.DataCheck:
    """Reads every image and says what training would make of the data."""
    return cast(results.DataCheck, _run("check", [data], keywords)[0])
