"""Contracts of random convolution, pool, upsample and reshape networks, held against onnxruntime."""

import os
import random

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import onnxlint
from onnxlint.api import analyse
from onnxlint.config.settings import Settings
from onnxlint.inference.evaluation import Evaluator

SEEDS = range(int(os.environ.get("ONNXLINT_SEEDS", "60")))


class Network:
    def __init__(self, seed):
        self.random, self.nodes, self.weights = random.Random(seed), [], []
        tensor = self.block("x", depth=self.random.randint(0, 2))
        self.add("Identity", self.random.choice([self.keep, self.keep, self.reshape])(tensor), output="y")
        source = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 1, "height", "width"])
        result = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "g", [source], [result], self.weights)
        self.model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])

    def add(self, op_type, *inputs, output=None, **attributes):
        name = output or f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], name=f"{op_type}_{name}", **attributes))
        return name

    def constant(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def keep(self, tensor):
        return tensor

    def block(self, tensor, depth):
        pick = self.random.choice
        tensor = pick([self.keep, self.conv])(tensor)
        if not depth:
            return pick([self.keep, self.conv])(tensor)
        stride = pick([2, 2, 3])
        inner = self.upsample(self.block(pick([self.conv, self.pool])(tensor, stride), depth - 1), stride)
        if pick([True, False]):
            return self.add("Add", tensor, inner)
        return self.add("ReduceMax", self.add("Concat", tensor, inner, axis=1), self.constant([1]))

    def conv(self, tensor, stride=1):
        kernel = self.random.choice([1, 3, 3, 3, 4])
        pad = self.random.choice([0, kernel // 2, kernel // 2, kernel // 2])
        weight = self.constant(np.ones((1, 1, kernel, kernel), np.float32))
        return self.add("Conv", tensor, weight, strides=[stride] * 2, pads=[pad] * 4)

    def pool(self, tensor, stride):
        # The runtime lets an oversized pool pass quietly; a convolution beside it makes that audible.
        self.add("Conv", tensor, self.constant(np.ones((1, 1, stride, stride), np.float32)))
        window = {
            "kernel_shape": [stride] * 2,
            "strides": [stride] * 2,
            "ceil_mode": self.random.randint(0, 1),
        }
        return self.add(self.random.choice(["MaxPool", "AveragePool"]), tensor, **window)

    def upsample(self, tensor, stride):
        if self.random.random() < 0.5:
            return self.add("Resize", tensor, "", self.constant(np.array([1, 1, stride, stride], np.float32)))
        kernel = stride + self.random.randint(0, 1)
        weight = self.constant(np.ones((1, 1, kernel, kernel), np.float32))
        return self.add("ConvTranspose", tensor, weight, strides=[stride] * 2)

    def reshape(self, tensor):
        targets = [[0, -1, 4], [-1, 6], [1, -1], [0, 0, 12, -1], [0, 144], [2, 0, 0, 0], [0, 0, 0, 12]]
        return self.add("Reshape", tensor, self.constant(self.random.choice(targets)))


def runner(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )

    def failure(shape):
        try:
            session.run(None, {"x": np.ones(shape, np.float32)})
        except Exception as error:
            return str(error)
        return None

    return failure


@pytest.mark.parametrize("seed", SEEDS)
def test_the_contract_admits_exactly_the_sizes_that_run(seed):
    model = Network(seed).model
    failure, analysis = runner(model), analyse(model, Settings())
    contract, sizes = analysis.contract, random.Random(seed)
    shapes = [(sizes.randint(1, 3), 1, sizes.randint(1, 40), sizes.randint(1, 40)) for _ in range(25)]
    for near in () if analysis.always_fails else (1, 7, 20, 33):
        if valid := contract.valid_shapes(near):
            assert failure(valid["x"]) is None
            batch, _, height, width = valid["x"]
            shapes += [
                (batch + 1, 1, height, width),
                (batch, 1, height + 1, width),
                (batch, 1, width, height),
            ]
    relations = [
        item.condition for item in contract._collected.constraints if len(item.condition.symbols) > 1
    ]
    for shape in shapes:
        point = dict(zip(("batch", "height", "width"), (shape[0], *shape[2:]), strict=True))
        admitted = not analysis.always_fails and all(
            contract.sizes(name).admits(n) for name, n in point.items()
        )
        admitted = admitted and all(Evaluator(point).condition(relation) for relation in relations)
        runs = failure(shape) is None
        assert admitted == runs, f"{shape}: {failure(shape)}\n{onnxlint.input_contract(model)}"
    assert onnxlint.input_contract(model).accepts({"x": shapes[-1]}) == runs


@pytest.mark.parametrize("seed", SEEDS)
def test_each_witness_fails_at_its_own_node(seed):
    model = Network(seed).model
    failure = runner(model)
    report = onnxlint.lint(model, select=["sizes", "shapes"])
    assert report.complete
    for finding in report.findings:
        if finding.witness and finding.witness_fails:
            assert failure(finding.witness["x"]) is not None, str(finding)
            at_witness = onnxlint.lint(model, shapes=finding.witness, select=["shapes"]).findings
            assert finding.node in [item.node for item in at_witness if item.severity == "error"]
        elif finding.witness:
            assert failure(finding.witness["x"]) is None
