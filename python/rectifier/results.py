"""The functions' results: plain dictionaries, with the keys of the commands' `--json`."""

from typing import Any, NotRequired, TypedDict


class Scores(TypedDict):
    """Errors and accuracies are fractions."""

    images: int
    loss: float
    top1_error: float
    top5_error: float | None  # None up to five classes
    balanced_accuracy: float


class Epoch(TypedDict):
    epoch: int  # from 1
    epochs: int
    lr: float
    train_loss: float
    train_top1_error: float
    validation: Scores | None
    images_per_second: float
    data_wait: float
    seconds: float


class Run(TypedDict):
    run: str
    model: str
    report: str
    epochs: int
    best_epoch: int
    validation: Scores | None


Guess = TypedDict("Guess", {"class": str, "probability": float})
Confusion = TypedDict("Confusion", {"label": str, "class": str, "images": int})


class Prediction(TypedDict):
    path: str  # "#3" for the fourth image given, if that is in memory
    top: list[Guess]  # the likeliest first


class Skipped(TypedDict):
    path: str
    reason: str


class ClassScores(TypedDict):
    images: int
    top1_error: float | None
    top5_error: float | None
    precision: float | None
    recall: float | None
    f1: float | None


class Evaluation(Scores):
    top1_error_interval: list[float]
    top5_error_interval: list[float] | None
    roc_auc: float | None
    per_class: dict[str, ClassScores]
    confusion: list[Confusion]
    skipped: list[Skipped]
    against: NotRequired[dict[str, Any]]


class Indexed(TypedDict):
    index: str
    images: int
    added: int
    changed: int
    removed: int
    embedded: int
    features: int
    bits: int
    trained: bool
    shortlist: int
    recall: float
    skipped: list[Skipped]


class Match(TypedDict):
    path: str
    distance: float


class Matches(TypedDict):
    path: str  # of the query
    matches: list[Match]  # the nearest first


class Exchanged(TypedDict):
    path: str
    network: str
    height: int
    width: int
    classes: int
    parameters: int


class DataCheck(TypedDict):
    layout: str
    classes: dict[str, int]
    splits: dict[str, dict[str, int]]
    skipped: list[Skipped]
    duplicates: list[dict[str, Any]]
    imbalance: float
    network: str
    obstacle: str | None  # why training could not go ahead
    near_duplicates: NotRequired[list[dict[str, Any]]]
    suspect_labels: NotRequired[list[dict[str, Any]]]
