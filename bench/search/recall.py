"""How well codes find a query's true neighbours, and images of its class."""

import json
from pathlib import Path
from typing import TypeAlias

import faiss
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from safetensors.numpy import save_file

from bench.search.program import IndexFile, images_in, print_head, print_row, rectifier

Floats: TypeAlias = NDArray[np.float32]
Rows: TypeAlias = NDArray[np.int64]

BITS = (32, 64, 256)
QUERIES = 1000
TOP = 10


def random_projections(features: Floats, queries: Floats, bits: int) -> list[Floats]:
    """Orthogonal ones about the mean, which do better than independent ones."""
    rotation = faiss.RandomRotationMatrix(features.shape[1], bits)
    rotation.init(1)
    return [rotation.apply(rows - features.mean(0)) for rows in (features, queries)]


def itq(features: Floats, queries: Floats, bits: int) -> list[Floats]:
    """ITQ gives no more bits than it has inputs, so short features are filled up with zeros."""
    padding = ((0, 0), (0, max(0, bits - features.shape[1])))
    both = [np.pad(rows, padding) for rows in (features, queries)]
    transform = faiss.ITQTransform(both[0].shape[1], bits, True)
    transform.train(both[0])
    return [transform.apply(rows) for rows in both]


def by_hamming(units: list[Floats], count: int) -> Rows:
    codes, queries = (np.packbits(rows > 0, axis=1) for rows in units)
    index = faiss.IndexBinaryFlat(8 * codes.shape[1])
    index.add(codes)
    rows: Rows = index.search(queries, count)[1]
    return rows


def recall(found: Rows, truth: Rows) -> str:
    """Re-ranking keeps every true neighbour that a shortlist holds, so `found` may be either."""
    return f"{100 * (truth[:, :, None] == found[:, None, :]).any(2).mean():.1f}"


class Collection:
    """The training images in an index, with test images as queries."""

    def __init__(self, model: Path, data: Path, path: Path) -> None:
        self.model, self.folder, self.path = model, data / "train", path
        self.queries = images_in(data / "test", QUERIES)

    def index(self, bits: int) -> int:
        """Returns the shortlist that the index chose."""
        [result] = rectifier("index", self.model, self.folder, "--out", self.path, "--bits", bits)
        return int(result["shortlist"])

    def search(self, *options: object) -> list[list[Path]]:
        lines = rectifier("search", self.path, *self.queries, *options)
        return [[Path(match["path"]) for match in line["matches"]] for line in lines]

    def same_class(self, *options: object) -> str:
        matches = zip(self.queries, self.search(*options), strict=True)
        hits = [path.parent.name == query.parent.name for query, row in matches for path in row]
        return f"{100 * np.mean(hits):.1f}"


def neighbours(model: Path, data: Path, work: Path) -> None:
    ours = Collection(model, data, work / "features.index")
    rectifier("embed", model, *ours.queries, "--out", work / "queries.npy")
    queries = np.load(work / "queries.npy")
    print_head("Bits, shortlist", "Autoencoder", "ITQ", "Random projections")
    for bits in BITS:
        chosen = ours.index(bits)
        stored = IndexFile(ours.path)
        features = np.array(stored.features)
        truth = faiss.knn(queries, features, TOP)[1]
        row_of = {ours.folder / name: row for row, name in enumerate(stored.names)}
        rivals = [method(features, queries, bits) for method in (itq, random_projections)]
        for length in (TOP, 100, 1000, chosen):
            matches = ours.search("--shortlist", length)
            found = [np.array([[row_of[path] for path in row] for row in matches])]
            found += [by_hamming(units, length) for units in rivals]
            print_row(f"{bits}, {length}", *(recall(rows, truth) for rows in found))


def save_pixel_model(path: Path, side: int) -> None:
    """A model whose last hidden layer is the picture itself."""
    layers = '[{type = "conv", name = "copy", channels = 3, kernel = 1}, {type = "classifier"}]'
    network = f'name = "pixels"\nsize = {side}\nclasses = 2\nactivation = "none"\nlayers = {layers}'
    framing = {"fit": "crop", "frame": [side, side], "mean_size": [1, 1], "scale": [1, 1, 1]}
    tensors = {
        "copy.weight": np.eye(3).reshape(3, 3, 1, 1),
        "copy.bias": np.zeros(3),
        "classifier.weight": np.zeros((2, 3 * side * side)),
        "classifier.bias": np.zeros(2),
        "preprocessing.mean": np.zeros((1, 1, 3)),
    }
    metadata = {
        "rectifier.format_version": "1",
        "rectifier.network": network,
        "rectifier.classes": '["a", "b"]',
        "rectifier.preprocessing": json.dumps(framing),
    }
    save_file({name: values.astype(np.float32) for name, values in tensors.items()}, path, metadata)


def classes(model: Path, data: Path, work: Path) -> None:
    features = Collection(model, data, work / "features.index")
    pixels = Collection(work / "pixels.safetensors", data, work / "pixels.index")
    if not pixels.model.exists():
        save_pixel_model(pixels.model, min(Image.open(pixels.queries[0]).size))
    both = (features, pixels)
    print_head("Search", "Features", "Pixels")
    for bits in reversed(BITS):
        for collection in both:
            collection.index(bits)
        print_row(f"{bits} bits", *(one.same_class("--shortlist", TOP) for one in both))
    print_row("exact", *(one.same_class("--exact") for one in both))
