"""Prints the seconds of a call on a loaded model. usage: calls MODEL|FILE.onnx IMAGES CALLS"""

import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np


def call_for(path: str, count: int) -> Callable[[], object]:
    pictures = np.full((count, 256, 256, 3), 128, np.uint8)
    if not path.endswith(".onnx"):
        import rectifier

        return partial(rectifier.load(path).probabilities, pictures)
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    crops = pictures[:, 16:240, 16:240].transpose(0, 3, 1, 2)
    return partial(session.run, None, {"image": np.ascontiguousarray(crops / 255, np.float32)})


if __name__ == "__main__":
    call, calls = call_for(sys.argv[1], int(sys.argv[2])), int(sys.argv[3])
    call()
    start = time.perf_counter()
    for _ in range(calls):
        call()
    print((time.perf_counter() - start) / calls)
