"""Puts Python's values into the forms that the extension module takes."""

import json
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .errors import InputError, RectifierWarning
from .options import Path
from .results import Epoch

Source: TypeAlias = str | bytes | NDArray[np.uint8]
Images: TypeAlias = Path | bytes | NDArray[Any] | Iterable[Path | bytes | NDArray[Any]]

# Options that take several values as one word. Any other is repeated.
_SEPARATORS = {"--scales": ",", "--size": "x"}


class Listener:
    """Hears a job, on the thread that started it."""

    def __init__(self, callback: Callable[[Epoch], object] | None = None) -> None:
        self.callback = callback

    def show(self, text: str) -> None:
        print(text, end="", file=sys.stderr, flush=True)

    def warn(self, text: str) -> None:
        # Past this method, the private function that made the call, and the public one.
        warnings.warn(text, RectifierWarning, stacklevel=4)

    def epoch_ended(self, epoch: Epoch) -> None:
        if self.callback is not None:
            self.callback(epoch)


def _text(value: object) -> str:
    return os.fsdecode(value) if isinstance(value, os.PathLike | bytes) else str(value)


def _plain(value: object) -> object:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _toml(value: object) -> str:
    return json.dumps(value) if isinstance(value, bool | list | tuple) else _text(value)


def _option_words(name: str, value: object) -> list[str]:
    value = _plain(value)
    if value is None or value is False:
        return []
    if value is True:
        return [name]
    if isinstance(value, Mapping):
        return [f"{name}={key}={_toml(_plain(item))}" for key, item in value.items()]
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        texts = [_text(item) for item in value]
        joined = [_SEPARATORS[name].join(texts)] if name in _SEPARATORS else texts
        return [f"{name}={text}" for text in joined]
    return [f"{name}={_text(value)}"]


def words(command: str, paths: Iterable[Path], options: Mapping[str, object]) -> list[str]:
    """The call as the command's parser reads it."""
    result = [command]
    for key, value in options.items():
        result += _option_words("--" + key.removesuffix("_").replace("_", "-"), value)
    return [*result, "--", *map(os.fsdecode, paths)]


def sources(images: object) -> Iterator[Source]:
    """One for each path, file's bytes or picture."""
    if isinstance(images, str | os.PathLike):
        yield os.fsdecode(images)
    elif isinstance(images, bytes):
        yield images
    elif isinstance(images, np.ndarray) and images.dtype.kind not in "OU":
        if images.dtype != np.uint8 or images.ndim not in (2, 3, 4):
            raise InputError(
                f"The array is {images.dtype} of shape {images.shape}; give uint8 from 0 to 255, "
                "shaped (height, width), (height, width, channels) or a stack of the latter."
            )
        yield from map(np.ascontiguousarray, images if images.ndim == 4 else [images])
    elif isinstance(images, Iterable) and getattr(images, "ndim", 1) == 1:
        for image in images:
            yield from sources(image)
    else:
        raise TypeError(
            f"An image cannot be {type(images).__name__}; give a path, a file's bytes or a NumPy "
            "array, such as np.asarray(picture.convert('RGB'))."
        )
