"""ONNX Runtime's and OpenVINO's inference steps."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from bench.settings import Row, Setting

Runner = Callable[[Any], Any]


def onnx_runtime(row: Row, path: str) -> Runner:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = row.threads
    options.add_free_dimension_override_by_name("N", row.batch)
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda images: session.run(None, {"image": images})[0]


def openvino_runtime(row: Row, precision: str, path: str) -> Runner:
    # Importing OpenVINO reports usage over the network unless this module is missing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape([row.batch, 3, row.size, row.size])
    properties = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": row.threads,
        "INFERENCE_PRECISION_HINT": "f32" if precision == "fp32" else precision,
    }
    request = core.compile_model(model, "CPU", properties).create_infer_request()
    return lambda images: request.infer([images], share_inputs=True, share_outputs=True)[0]


def load(row: Row, setting: Setting, path: str) -> Runner:
    if setting.engine == "OpenVINO":
        return openvino_runtime(row, setting.precision, path)
    return onnx_runtime(row, path)


def onnx_step(row: Row, setting: Setting, path: str) -> Callable[[], object]:
    run = load(row, setting, path)
    images = np.random.default_rng(0).standard_normal((row.batch, 3, row.size, row.size), "float32")
    return lambda: run(images)
