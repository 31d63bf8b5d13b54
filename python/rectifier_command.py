"""Starts the program in the wheel. It is outside the package, which is slower to import."""

import importlib.util
import os
import sys


def main() -> None:
    package = importlib.util.find_spec("rectifier")
    assert package is not None and package.origin is not None
    program = package.origin.removesuffix("__init__.py") + "rectifier"
    os.execv(program, [program, *sys.argv[1:]])
