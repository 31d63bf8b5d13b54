"""Gathers the licences of other people's code in the archive and the wheel."""

import json
import re
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .tools import ENVIRONMENT

Package = dict[str, Any]

# Headers and static libraries, which no file of their own gives away.
BUILT_IN = ("cli11", "libprotobuf", "nlohmann_json", "tomlplusplus")
INTRODUCTION = """# Other people's code

Rectifier is built with these packages, and each has its licence in the folder of its name. Each
library under the LGPL is a file of its own that you may replace, and its home page has its source.
The text of the GPL, to which the LGPL and GCC's runtime exception refer, is in libheif/COPYING.

| Package | Version | Licence | Home page |
|---|---|---|---|
"""
CUDA = """
`librectifier_cuda.so`, where it is present, holds NVIDIA's CUDA runtime, under the
[CUDA Toolkit's licence](https://docs.nvidia.com/cuda/eula/).
"""


def packages_of(libraries: Iterable[str]) -> list[Package]:
    real = ENVIRONMENT.resolve()
    files = {str((real / "lib" / name).resolve().relative_to(real)) for name in libraries}
    packages = [json.loads(path.read_text()) for path in sorted(real.glob("conda-meta/*.json"))]
    return [
        package
        for package in packages
        if package["name"].startswith(BUILT_IN) or not files.isdisjoint(package["files"])
    ]


def copy_texts(package: Package, unpacked: Path, folder: Path) -> None:
    if (unpacked / "info/licenses").is_dir():
        shutil.copytree(unpacked / "info/licenses", folder)
    folder.mkdir(parents=True, exist_ok=True)
    for file in package["files"]:
        if file.startswith("share/licenses/"):
            shutil.copy(ENVIRONMENT / file, folder)


def write_licences(libraries: Iterable[str], folder: Path) -> None:
    """`libraries` are names of files in the environment's lib."""
    rows = ""
    for package in packages_of(libraries):
        name, licence, unpacked = package["name"], package["license"], package["link"]["source"]
        if re.search(r"\bA?GPL", licence) and "exception" not in licence:
            sys.exit(f"error: {name} is under {licence}, so it cannot be shipped; link without it.")
        about = Path(unpacked, "info/about.json")
        if not about.exists():
            sys.exit(f"error: {name}'s licence has left conda's cache; remove .deps/build.")
        copy_texts(package, Path(unpacked), folder / name)
        home = json.loads(about.read_text()).get("home", "")
        rows += f"| {name} | {package['version']} | {licence} | {home} |\n"
    (folder / "README.md").write_text(INTRODUCTION + rows + CUDA)
