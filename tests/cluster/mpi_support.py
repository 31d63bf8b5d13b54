"""Starts the program as real MPI ranks."""

import os
import subprocess

from bench.contestants import PROGRAM
from bench.ranks.launch import mpirun


def on_ranks(count, *words, **options):
    """`rectifier WORDS` on that many ranks; 1 is a process by itself."""
    start = mpirun(count) if count > 1 else []
    return finish([*start, PROGRAM, *words], **options)


def on_unlike_ranks(first, second, **options):
    """Two ranks, each with its own words."""
    return finish([*mpirun(1), PROGRAM, *first, ":", "-n", "1", PROGRAM, *second], **options)


def finish(command, env=None, **options):
    return subprocess.run(
        [str(word) for word in command],
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=120,
        **options,
    )
