"""Runs Rectifier, and reads its indexes as docs/search.md describes them."""

import json
import struct
import subprocess
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from bench.contestants import PROGRAM


def rectifier(*words: object) -> list[Any]:
    """The lines of JSON that the command prints."""
    command = [str(word) for word in (PROGRAM, *words, "--json", "--quiet")]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return [json.loads(line) for line in output.splitlines()]


def images_in(folder: Path, count: int) -> list[Path]:
    """So many, spread evenly over the class folders."""
    paths = sorted(folder.glob("*/*"))
    return paths[:: max(1, len(paths) // count)][:count]


def print_row(*cells: object) -> None:
    print("|", " | ".join(str(cell) for cell in cells), "|", flush=True)


def print_head(*cells: str) -> None:
    print_row(*cells)
    print("|---" + "|--:" * (len(cells) - 1) + "|")


class IndexFile:
    PARTS = ("folder", "encoder", "codes", "records", "names", "model", "features")

    def __init__(self, path: Path) -> None:
        data = np.memmap(path, np.uint8, "r")
        header = struct.unpack("<16s7QdQ7Q", data[:144].tobytes())
        self.count, self.width, self.axes, self.hidden, self.bits = header[2:7]
        self.parts, end = {}, 208
        for name, size in zip(self.PARTS, header[10:], strict=True):
            start = -(-end // 64) * 64
            end = start + size
            self.parts[name] = data[start:end]
        self.features = self.parts["features"].view("<f4").reshape(self.count, self.width)
        names, ends = self.parts["names"].tobytes(), self.parts["records"].view("<u8")[::3]
        self.names = [names[start:stop].decode() for start, stop in pairwise([0, *ends])]
