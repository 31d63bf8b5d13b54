"""Runs clang-format, clang-tidy, the check on includes, ruff and mypy, on some files or on all.

clang-tidy is slow, so a pass is remembered under a hash of all that it depended on.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parent.parent
TOOLS = Path(sys.executable).parent
BUILD_TOOLS = (ROOT / ".deps" / "build").resolve()
PASSES = ROOT / ".deps" / "lint-passes"
SOURCE_FOLDERS = ("include", "src", "tests", "python", "examples", "bench", "scripts")
SETTINGS = (".clang-tidy", "environment.yml", "environment-lint.yml")
CPP_SUFFIXES = {".h", ".cpp", ".cu", ".cuh"}
# Warnings are left to the build's compiler, which also finds its environment's headers unasked.
CLANG_ARGUMENTS = ["-w", "-Qunused-arguments", f"-isystem{BUILD_TOOLS}/include"]
# A precompiled header suits only files that agree with it on these.
CLANG_ARGUMENTS += ["-O2", "-fPIC", "-fmath-errno"]
# Parsing these is most of clang-tidy's time on a file.
USUAL_HEADERS = """algorithm array cmath filesystem functional future map memory optional span
    string variant vector fmt/format.h"""
LEAST_TO_PRECOMPILE = 8
GCC_ONLY_ARGUMENTS = ("-fvect-cost-model=dynamic",)


def run(tool: str, *arguments: str | Path) -> bool:
    """Prints the tool's output only if it fails."""
    result = subprocess.run([TOOLS / tool, *arguments], cwd=ROOT, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout + result.stderr, end="", flush=True)
    return result.returncode == 0


@functools.cache
def included_by(file: Path) -> list[Path]:
    names = re.findall(r'^\s*#\s*include "(.+?)"', file.read_text(), re.MULTILINE)
    folders = [file.parent, *(ROOT / folder for folder in SOURCE_FOLDERS)]
    return [
        (folder / name).resolve()
        for name in names
        for folder in folders
        if (folder / name).is_file()
    ]


def fingerprint(source: Path, command: str) -> str:
    files = [source]
    for file in files:  # grows as headers are found
        files.extend(header for header in included_by(file) if header not in files)
    digest = hashlib.sha256(command.replace(str(ROOT), "").encode())
    for file in [*files, *(ROOT / name for name in SETTINGS)]:
        digest.update(file.read_bytes())
    return digest.hexdigest()


def precompile(headers: str, output: Path) -> Path:
    def ask_compiler(option: str) -> str:
        return subprocess.check_output([BUILD_TOOLS / "bin/g++", option], text=True).strip()

    source = output.with_suffix(".h")
    source.write_text("".join(f"#include <{name}>\n" for name in headers.split()))
    toolchain = [
        f"--target={ask_compiler('-dumpmachine')}",
        f"--sysroot={ask_compiler('-print-sysroot')}",
        f"--gcc-toolchain={BUILD_TOOLS}",
    ]
    templates = ["-fpch-instantiate-templates", "-fdelayed-template-parsing"]
    options = [*toolchain, *CLANG_ARGUMENTS, *templates, "-std=c++20", "-DFMT_SHARED"]
    if not run("clang-22", *options, "-xc++-header", source, "-o", output):
        sys.exit(1)
    return output


def tidy_one(source: Path, record: Path, precompiled: Path | None) -> bool:
    arguments = [*CLANG_ARGUMENTS, *(["-include-pch", precompiled] if precompiled else [])]
    extra = [f"--extra-arg={argument}" for argument in arguments]
    removed = [f"--removed-arg={argument}" for argument in GCC_ONLY_ARGUMENTS]
    passed = run("clang-tidy", "-p", "build", "--quiet", *extra, *removed, source)
    if passed:
        record.touch()
    return passed


def tidy(files: list[Path]) -> bool:
    """A header is checked through the sources that include it."""
    entries = json.loads((ROOT / "build" / "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in entries}
    sources = [file for file in files if file.suffix == ".cpp" and file in commands]
    records = {source: PASSES / fingerprint(source, commands[source]) for source in sources}
    sources = [source for source in sources if not records[source].exists()]
    PASSES.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as scratch, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed: list[bool] = []
        for is_test, headers in ((False, USUAL_HEADERS), (True, f"{USUAL_HEADERS} gmock/gmock.h")):
            group = [source for source in sources if ("-DGTEST" in commands[source]) == is_test]
            worthwhile = len(group) >= LEAST_TO_PRECOMPILE
            header = precompile(headers, Path(scratch, "usual.pch")) if worthwhile else None
            passed += pool.map(
                tidy_one, group, [records[source] for source in group], repeat(header)
            )
    return all(passed)


def lint_cpp(files: list[Path], fix: bool) -> list[bool]:
    mode = ["-i"] if fix else ["--dry-run", "--Werror"]
    return [run("clang-format", *mode, *files), tidy(files)]


def lint_python(files: list[Path], fix: bool) -> list[bool]:
    typed = [file for file in files if not file.is_relative_to(ROOT / "tests")]
    return [
        run("ruff", "format", *([] if fix else ["--check"]), *files),
        run("ruff", "check", *(["--fix"] if fix else []), *files),
        not typed or run("mypy", *typed),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path)
    parser.add_argument("--fix", action="store_true", help="reformat in place")
    options = parser.parse_args()
    for path in options.paths:
        if not path.exists():
            parser.error(f"{path} does not exist")
    paths = [path.resolve() for path in options.paths] or [ROOT / name for name in SOURCE_FOLDERS]
    files = sorted({file for path in paths for file in (path, *path.rglob("*")) if file.is_file()})

    results = [] if options.paths else [run("python", "scripts/includes.py")]
    if python := [file for file in files if file.suffix in (".py", ".pyi")]:
        results += lint_python(python, options.fix)
    if cpp := [file for file in files if file.suffix in CPP_SUFFIXES]:
        results += lint_cpp(cpp, options.fix)
    print(f"lint: {len(python) + len(cpp)} files, {'clean' if all(results) else 'FAILED'}")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
