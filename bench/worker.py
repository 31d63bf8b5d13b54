"""One rival in a process of its own, so that it has its own allocator and peak memory.

The arguments are a Row and a Setting as JSON, and an ONNX file. It warms up, then runs as many
steps as each line of its input asks for. It answers the warm-up and each line with a line of JSON.
"""

import json
import os
import resource
import sys
import time
from collections.abc import Callable
from typing import TextIO

from bench.settings import Row, Setting

WARM_UP_SECONDS = 0.5


def take_stdout() -> TextIO:
    """For the answers. Whatever the libraries print goes to standard error."""
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return answers


def serve(step: Callable[[], object], batch: int, answers: TextIO) -> None:
    def run(steps: int, at_least_seconds: float = 0) -> None:
        start, done = time.perf_counter(), 0
        while done < steps or time.perf_counter() - start < at_least_seconds:
            step()
            done += 1
        rate = done * batch / (time.perf_counter() - start)
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(json.dumps({"images_per_second": rate, "peak_memory_mb": memory}), file=answers)

    step()  # compiles and allocates
    run(1, WARM_UP_SECONDS)
    for line in sys.stdin:
        run(int(line))


def main() -> None:
    answers = take_stdout()
    row, setting = Row(**json.loads(sys.argv[1])), Setting(**json.loads(sys.argv[2]))
    # Imported late, so that no rival's memory counts another's libraries.
    if setting.engine == "PyTorch":
        from bench.torch_steps import pytorch_step

        step = pytorch_step(row, setting)
    else:
        from bench.onnx_steps import onnx_step

        step = onnx_step(row, setting, sys.argv[3])
    serve(step, row.batch, answers)


if __name__ == "__main__":
    main()
