"""A model that stays ready between calls."""

import os
import pathlib
from collections.abc import Callable
from functools import partial
from typing import Literal, TypeAlias, TypeVar, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from . import _rectifier
from ._calls import Images, Listener, sources, words
from .options import Load, Path
from .results import Prediction

Rows: TypeAlias = NDArray[np.float32]
Result = TypeVar("Result")


def _rows(values: bytearray, width: int) -> Rows:
    return np.frombuffer(values, np.float32).reshape(-1, width)


def _absolute(path: Path) -> str:
    return str(pathlib.Path(path).absolute())


class Model:
    """What `load` gives. It also serves as the model's path in the other functions.

    Its methods take one image or several. An image is a path, a folder of images at any depth, a
    file's bytes, or a uint8 array of height x width (x 1 to 4 channels, in RGBA order) of any size.
    An unreadable image raises InputError, unless `skip_unreadable` leaves it out with a warning.
    """

    path: str
    classes: list[str]
    options: Load

    def __init__(self, path: Path, **options: Unpack[Load]) -> None:
        self._model, self.classes = _rectifier.load(words("load", [path], options), Listener())
        # These must still name the same files after a change of the working folder.
        self.path, self.options = _absolute(path), options.copy()
        if others := options.get("with_"):
            several = [others] if isinstance(others, str | os.PathLike) else others
            self.options["with_"] = [_absolute(other) for other in several]

    def predict(
        self, images: Images, *, top: int = 5, skip_unreadable: bool = False
    ) -> list[Prediction]:
        """The `top` likeliest classes of each image, in the order given."""
        return self._call(_rectifier.predict, images, skip_unreadable, top)

    def probabilities(self, images: Images) -> Rows:
        """A row for each image, and a column for each of `classes`."""
        values, width, _ = self._call(_rectifier.probabilities, images, False)
        return _rows(values, width)

    @overload
    def embed(
        self, images: Images, *, skip_unreadable: bool = ..., return_paths: Literal[False] = ...
    ) -> Rows: ...
    @overload
    def embed(
        self, images: Images, *, skip_unreadable: bool = ..., return_paths: Literal[True]
    ) -> tuple[Rows, list[str]]: ...
    def embed(
        self, images: Images, *, skip_unreadable: bool = False, return_paths: bool = False
    ) -> Rows | tuple[Rows, list[str]]:
        """The last hidden layer, a row for each image. `return_paths` says whose each row is."""
        values, width, paths = self._call(_rectifier.embed, images, skip_unreadable)
        return (_rows(values, width), paths) if return_paths else _rows(values, width)

    def _call(
        self, function: Callable[..., Result], images: Images, skip: bool, *more: int
    ) -> Result:
        return function(self._model, list(sources(images)), skip, Listener(), *more)

    def __fspath__(self) -> str:
        return self.path

    def __reduce__(self) -> tuple[Callable[..., "Model"], tuple[str]]:
        return partial(Model, **self.options), (self.path,)

    def __repr__(self) -> str:
        return f"<rectifier.Model {self.path!r} with {len(self.classes)} classes>"
