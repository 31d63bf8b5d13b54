"""Checks that folders depend one way only, in the order of the table in docs/architecture.md."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

SUFFIXES = {".h", ".cpp", ".cu", ".cuh"}
# These use only the public API, and the commands.
FRONT_ENDS = ("src/cli/", "python/")
# The folders that wrap a library, by how its headers' names start.
WRAPPERS = {
    r"oneapi/": ("src/backend/cpu/",),
    r"hwy/": ("src/backend/cpu/simd/", "src/search/"),
    r"cuda|cublas|cudnn|nccl|mma\.h": ("src/backend/cuda/",),
    r"mpi\.h": ("src/cluster/mpi/",),
    r"opencv2/|libheif/|jpeglib\.h|png\.h|archive": ("src/data/",),
    r"curl/|upb/|onnx\.upb": ("src/exchange/",),
    r"CLI/": ("src/cli/",),
    r"Python\.h": ("python/",),
}


def includes(file: Path) -> list[tuple[str, str]]:
    """Each one's opening mark and name."""
    return re.findall(r'^\s*#\s*include\s*(["<])(.+?)[">]', file.read_text(), re.MULTILINE)


def wrappers_of(header: str) -> tuple[str, ...]:
    return next((homes for start, homes in WRAPPERS.items() if re.match(start, header)), ())


def usable_folders(name: str, order: list[str]) -> list[str]:
    if name.startswith(FRONT_ENDS):
        return ["cli"]
    return order[: order.index(name.split("/")[1]) + 1] if name.startswith("src/") else []


def problems_of(root: Path, file: Path, order: list[str]) -> Iterator[str]:
    name = file.relative_to(root).as_posix()
    for mark, header in includes(file):
        folder, own = header.split("/")[0], root / "src" / header
        if ".." in header.split("/"):
            yield f"{name} includes {header}; name it from src/."
        elif own.is_file():
            if folder not in usable_folders(name, order):
                yield f"{name} includes {header}, but may not use src/{folder}."
            for _, wrapped in includes(own):
                if wrappers_of(wrapped) and not name.startswith(wrappers_of(wrapped)):
                    yield f"{name} gets {wrapped} through {header}."
        elif mark == "<" and wrappers_of(header) and not name.startswith(wrappers_of(header)):
            yield f"{name} includes {header}, which belongs in {' or '.join(wrappers_of(header))}."


def problems(root: Path) -> list[str]:
    table = (root / "docs/architecture.md").read_text()
    order = re.findall(r"^\| `src/(\w+)` \|", table, re.MULTILINE)
    if unlisted := sorted({path.name for path in root.glob("src/*/")} - set(order)):
        return [f"src/{name} has no row in docs/architecture.md." for name in unlisted]
    files = (file for top in ("include", "src", "python") for file in (root / top).rglob("*"))
    sources = sorted(file for file in files if file.suffix in SUFFIXES)
    return [problem for file in sources for problem in problems_of(root, file, order)]


if __name__ == "__main__":
    sys.exit("\n".join(problems(Path(__file__).resolve().parent.parent)) or None)
