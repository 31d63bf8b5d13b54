"""ONNX's own test cases, through the importer and the CPU's kernels.

A model's input is a picture, so a case's numbers enter as the biases of a locally connected layer
with zero weights, one image at a time, and leave as the features before a classifier.
"""

import importlib
import re
from collections import Counter

import numpy as np
import onnx
from exchange_support import predict_all
from onnx import helper, numpy_helper
from onnx.backend.test.case import node as cases

ELEMENTWISE = [
    "Add",
    "Div",
    "Dropout",
    "LeakyRelu",
    "Mul",
    "PRelu",
    "Relu",
    "Sigmoid",
    "Sub",
    "Sum",
    "Tanh",
]
BY_IMAGE = [
    "AveragePool",
    "BatchNormalization",
    "Conv",
    "Gemm",
    "GlobalAveragePool",
    "GlobalMaxPool",
    "LRN",
    "MatMul",
    "MaxPool",
    "Softmax",
]

# These must be refused.
LEFT_OUT = {
    r"_1d|_3d|matmul_(4d|bcast)": "not two-dimensional",
    r"dilation": "dilated",
    r"asymmetric|pool_2d_same_(lower|upper)": "uneven padding",
    r"training": "training mode",
    r"gemm_(transposeA|all_attributes|high_rank|linear_(vector|rank))": "not a row for each image",
    r"empty": "empty",
    r"softmax_(axis|negative_axis|default_axis)": "a softmax of part of a map",
}


def sides_of(values):
    return values.shape[2:] if values.ndim == 4 else (1, 1)


def all_cases():
    for operator in ELEMENTWISE + BY_IMAGE:
        module = operator.replace("BatchN", "batch_n").lower()
        importlib.import_module(f"{cases.__name__}.{module}")
    return [case for case in cases._NodeTestCases if "expanded" not in case.name]


class Wrapper:
    def __init__(self):
        self.nodes, self.constants = [], []

    def constant(self, values, name=None):
        name = name or f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.array(values), name))
        return name

    def add(self, operator, *inputs, name=None, **attributes):
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        name = name or f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def inject(self, values, name):
        height, width = sides_of(values)
        channels = values.size // (height * width)
        maps = self.add("Conv", "picture", np.zeros((1, 3, 1, 1), np.float32))
        maps = self.add("Conv", maps, np.ones((1, 1, 1, 1), np.float32))
        maps = self.add("Transpose", maps, perm=[2, 3, 0, 1])
        maps = self.add("MatMul", maps, np.zeros((height, width, 1, channels), np.float32))
        maps = self.add(
            "Add", maps, values.reshape(1, channels, height, width).transpose(2, 3, 0, 1)
        )
        self.add("Reshape", self.add("Transpose", maps, perm=[2, 3, 0, 1]), values.shape, name=name)


def wrapped(case, inputs, expected):
    (node,) = case.model.graph.node
    wrapper = Wrapper()
    for index, (port, values) in enumerate(zip(case.model.graph.input, inputs, strict=True)):
        flows = index == 0 or node.op_type in ("Add", "Sum")
        (wrapper.inject if flows else wrapper.constant)(values, port.name)
    wrapper.nodes.append(node)
    result = node.output[0]
    if node.op_type != "Softmax":
        rows = wrapper.add("Reshape", result, [1, -1])
        result = wrapper.add("MatMul", rows, np.zeros((expected.size, 2), np.float32))
    ports = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
        for name, shape in (("picture", [1, 3, *sides_of(inputs[0])]), (result, None))
    ]
    graph = helper.make_graph(wrapper.nodes, case.name, *ports, wrapper.constants)
    return helper.make_model(graph, opset_imports=case.model.opset_import)


def images_of(case):
    """The inputs and the expected output for each image."""
    operator = case.model.graph.node[0].op_type
    inputs, (expected, *_) = case.data_sets[0]
    if operator in ELEMENTWISE:
        # Each number is a channel.
        maps = 1 if operator == "Dropout" else len(inputs)
        spread = [
            np.broadcast_to(each, expected.shape).reshape(1, -1, 1, 1) for each in inputs[:maps]
        ]
        return [([*spread, *inputs[maps:]], expected)]
    first, *others = inputs
    images = []
    for index in range(
        len(first) if first.ndim > 1 and len(first) == len(np.atleast_1d(expected)) else 1
    ):
        if operator == "Gemm" and len(inputs) == 3 and inputs[2].shape == expected.shape:
            others[1] = inputs[2][index]
        whole = len(first) != len(np.atleast_1d(expected))
        part = slice(None) if whole else slice(index, index + 1)
        images.append(([first[part], *others], np.atleast_1d(expected)[part]))
    return images


def test_cases(tmp_path):
    jobs, left_out = [], Counter()
    for case in all_cases():
        if case.data_sets[0][0][0].dtype != np.float32:
            left_out["not fp32"] += 1
            continue
        for inputs, expected in images_of(case):
            path = tmp_path / f"{len(jobs)}.onnx"
            onnx.save(wrapped(case, inputs, expected), path)
            jobs.append((case, path, expected))
    results = predict_all(tmp_path, [path for _, path, _ in jobs], None)

    reasons, wrong = {}, {}
    for (case, _, expected), result in zip(jobs, results, strict=True):
        reason = next((why for names, why in LEFT_OUT.items() if re.search(names, case.name)), None)
        reasons[case.name] = reason
        if reason or result.refusal:
            if not (reason and result.refusal):
                wrong[case.name] = result.refusal or "not refused"
            continue
        found = result.probabilities if "softmax" in case.name else result.features
        if not np.allclose(found.ravel(), expected.ravel(), rtol=case.rtol, atol=case.atol):
            wrong[case.name] = np.abs(found.ravel() - expected.ravel()).max()
    left_out.update(reasons.values())
    passed = left_out.pop(None)
    print(f"{passed} cases passed; left out: {dict(left_out)}")
    assert not wrong, "\n".join(f"{name}: {error}" for name, error in wrong.items())
    assert passed >= 75
