"""The functions' keywords: the commands' options, with `_` after a word that Python reserves.

None stands for the default.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias, TypedDict

Path: TypeAlias = str | os.PathLike[str]


class Output(TypedDict, total=False):
    quiet: bool  # show no progress on sys.stderr


class Compute(Output, total=False):
    device: str | None
    precision: Literal["mixed", "fp32"] | None
    threads: int | None


class Split(TypedDict, total=False):
    split: Path | None
    group: str | None


class Train(Compute, Split, total=False):
    out: Path | None
    resume: Path | None
    model: Path | None
    from_: Path | None
    freeze: str | None
    recipe: Path | None
    epochs: int | None
    time: str | None
    batch: int | None
    lr: float | None
    seed: int | None
    size: int | tuple[int, int] | str | None
    width: float | None
    activation: str | None
    init: str | None
    rebalance: bool
    parallel: Literal["data", "hybrid", "he", "towers"] | None
    set: Mapping[str, object] | None  # any recipe keys
    strict: bool


class Load(Compute, total=False):
    views: Literal["center", "ten", "map", "dense"] | None
    scales: Sequence[int] | None
    with_: Path | Sequence[Path] | None


class Evaluate(Load, total=False):
    against: Path | None
    csv: Path | None
    report: Path | None
    strict: bool


class Index(Compute, total=False):
    bits: int | None
    rebuild: bool
    strict: bool


class Search(Compute, total=False):
    top: int | None
    exact: bool
    shortlist: int | None
    report: Path | None
    strict: bool


class Check(Compute, Split, total=False):
    model: Path | None
    strict: bool


class Import(Output, total=False):
    model: Path | None
    classes: Path | None
    size: int | tuple[int, int] | str | None
    pixels: Literal["torchvision", "unit", "signed", "bytes", "caffe"] | None
