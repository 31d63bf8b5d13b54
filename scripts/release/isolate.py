"""Keeps the wheel's libraries apart from every other package's in a Python process.

The loader shares libraries by name, and symbols too. After `import torch` ours would get the
system's libstdc++, which is too old for them; with a renamed copy, they would still get most of the
system's symbols. So both the libraries and their symbols get names of their own.
"""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .tools import binutil, run, tool

# src/exchange/http.cpp asks for libcurl's functions by name.
KEPT_PREFIX = "curl_"


def own_name(library: str) -> str:
    return library.replace(".so", "-rectifier.so", 1)


def symbols(file: Path) -> list[tuple[str, str, str]]:
    """Each dynamic symbol's name, version and kind, as nm gives it."""
    lines = (line.split() for line in run(binutil("nm"), "-DP", file).splitlines())
    return [(*words[0].partition("@")[::2], words[1]) for words in lines]


def symbols_to_rename(libraries: list[Path], binaries: list[Path]) -> set[str]:
    tables = {file: symbols(file) for file in libraries + binaries}
    # Not the undefined ones, nor the versions' own names.
    defined = {name for file in libraries for name, _, kind in tables[file] if kind not in "UwvA"}
    of_libc = {
        name
        for table in tables.values()
        for name, version, _ in table
        if version.startswith("GLIBC_")
    }
    return {name for name in defined - of_libc if not name.startswith(KEPT_PREFIX)}


def isolate(folder: Path, binaries: list[Path]) -> None:
    """`folder` holds the libraries, and lies beside our own `binaries`."""
    libraries = sorted(folder.iterdir())
    names = {library.name for library in libraries}
    patchelf = tool("patchelf")

    def patch(file: Path, renames: str) -> None:
        run(patchelf, "--rename-dynamic-symbols", renames, file)
        edits = []
        for needed in sorted(names.intersection(run(patchelf, "--print-needed", file).split())):
            edits += ["--replace-needed", needed, own_name(needed)]
        if file in binaries:
            run(patchelf, *edits, file)
            run(patchelf, "--force-rpath", "--set-rpath", f"$ORIGIN/{folder.name}", file)
        else:
            run(patchelf, *edits, "--set-soname", own_name(file.name), file)
            file.rename(file.with_name(own_name(file.name)))

    with tempfile.NamedTemporaryFile("w") as renames, ThreadPoolExecutor() as pool:
        renames.writelines(f"{name} {name}.r\n" for name in symbols_to_rename(libraries, binaries))
        renames.flush()
        list(pool.map(lambda file: patch(file, renames.name), libraries + binaries))
