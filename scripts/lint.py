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
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = Path(sys.executable).parent
PASSES = ROOT / ".deps" / "lint-passes"
SOURCE_FOLDERS = ("include", "src", "tests", "python", "examples", "bench", "scripts")
SETTINGS = (".clang-tidy", "environment.yml", "environment-lint.yml")
CPP_SUFFIXES = {".h", ".cpp", ".cu", ".cuh"}
# Warnings are left to the build's compiler, which also finds its environment's headers unasked.
CLANG_ARGUMENTS = ("-w", "-Qunused-arguments", f"-isystem{ROOT}/.deps/build/include")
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


def tidy_one(source: Path, command: str) -> bool:
    record = PASSES / fingerprint(source, command)
    if record.exists():
        return True
    extra = [f"--extra-arg={argument}" for argument in CLANG_ARGUMENTS]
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
    PASSES.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda source: tidy_one(source, commands[source]), sources))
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
