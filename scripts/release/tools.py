"""The build environment's programs. This package runs in that environment's Python."""

import functools
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
ENVIRONMENT = Path(sys.prefix)


def run(program: Path, *arguments: str | Path, text: str = "") -> str:
    command = [program, *arguments]
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def tool(name: str) -> Path:
    return ENVIRONMENT / "bin" / name


@functools.cache
def binutil(name: str) -> Path:
    return Path(run(tool("gcc"), f"-print-prog-name={name}").strip())
