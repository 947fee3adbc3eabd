"""Random small graphs, and their comparison with onnxruntime."""

import faulthandler
import random
import signal
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnxlint.inference.dims import depends_on_inputs_only
from onnxlint.inference.evaluation import Evaluator
from tests.inference.support import inferred


class Sketch(random.Random):
    """Builds one graph. It can spoil one of the graph's shapes, constants or attributes on the way."""

    def __init__(self, seed):
        super().__init__(seed)
        self.opset, self.nodes, self.feed, self.constants = 21, [], {}, []
        self.is_broken = False
        self._spoil_chance = self.choice([0, 0.15, 0.4])

    def size(self, most=5):
        return self.randint(1, most)

    def dims(self, lowest=1, highest=4):
        return [self.size() for _ in range(self.randint(lowest, highest))]

    def axis(self, shape):
        return self.randrange(-len(shape), len(shape))

    def flag(self):
        return self.randint(0, 1)

    def maybe(self, make, *arguments):
        return make(*arguments) if self.flag() else ""

    def input(self, shape, dtype="float32", fill=1):
        shape = list(shape)
        if self._spoils():
            position = self.randint(0, len(shape))
            if position == len(shape) or self.random() < 0.15:
                shape.insert(position, self.choice([1, 2]))
            elif self.random() < 0.2:
                del shape[position]
            else:
                shape[position] = self.choice([0, 1, shape[position] + 1, max(shape[position] - 1, 1)])
        name = f"x{len(self.feed)}"
        self.feed[name] = np.full(shape, fill, dtype)
        return name

    def constant(self, values, dtype="int64"):
        array = np.array(values, dtype)
        if array.size and self._spoils():
            if array.size == 1 and self.random() < 0.3:
                array = array.reshape(() if array.ndim else (1,))
            else:
                array = np.array(self._spoilt(array.tolist()) if array.ndim < 2 else array + 3).astype(dtype)
        return self.exactly(array)

    def exactly(self, array):
        self.constants.append(numpy_helper.from_array(np.asarray(array), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, operator, *inputs, outputs=1, **attributes):
        """Add a node. An attribute that is None is left out."""
        domain, _, op_type = operator.rpartition(".")
        names = [f"t{len(self.nodes)}_{index}" for index in range(outputs)]
        inputs = list(inputs)
        while inputs and not inputs[-1]:
            inputs.pop()
        for name, value in attributes.items():
            if name in _SPOILED_ATTRIBUTES and value is not None and self._spoils():
                attributes[name] = self._spoilt(value)
        given = {name: value for name, value in attributes.items() if value is not None and value != []}
        self.nodes.append(helper.make_node(op_type, inputs, names, domain=domain, **given))
        return names[0] if outputs == 1 else names

    def model(self):
        """Every axis of every input is a symbol of its own, and every tensor an output."""
        inputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(array.dtype), [f"{name}_{i}" for i in range(array.ndim)]
            )
            for name, array in self.feed.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for node in self.nodes for name in node.output]
        opsets = {"": self.opset, "com.microsoft": 1, "ai.onnx.ml": 3}
        return helper.make_model(
            helper.make_graph(self.nodes, "sketch", inputs, outputs, self.constants),
            opset_imports=[helper.make_opsetid(*entry) for entry in opsets.items()],
            ir_version=10,
        )

    def _spoils(self):
        spoils = not self.is_broken and self.random() < self._spoil_chance
        self.is_broken |= spoils
        return spoils

    def _spoilt(self, value):
        if not isinstance(value, list):
            return self.choice(
                [0, -1, value + 1, value - 1, value + 3, value - 5] if abs(value) < 99 else [0]
            )
        if not value or self.random() < 0.25:
            return self.choice([value[:-1], [*value, 1]])
        position = self.randrange(len(value))
        return [*value[:position], self._spoilt(value[position]), *value[position + 1 :]]


_SPOILED_ATTRIBUTES = {
    *("axes", "axis", "batch_dims", "block_size", "blocksize", "dilations", "group", "hidden_size"),
    *("kernel_shape", "num_groups", "num_heads", "output_padding", "output_shape", "pads", "perm", "strides"),
}


def _execute(model, feed):
    import onnxruntime

    # Some broken graphs keep it busy for ever; the alarm then ends this process.
    signal.alarm(2)
    faulthandler.disable()
    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=0)
        return dict(
            zip((output.name for output in session.get_outputs()), session.run(None, feed), strict=True)
        )
    except Exception as error:
        return str(error)
    finally:
        signal.alarm(0)


class Runtime:
    """onnxruntime in a child process, which a broken graph can take down."""

    def __init__(self):
        self._pool = ProcessPoolExecutor(1)

    def run(self, model, feed):
        """Every output, or the text of the error."""
        try:
            return self._pool.submit(_execute, model.SerializeToString(), feed).result()
        except BrokenProcessPool:
            self._pool = ProcessPoolExecutor(1)
            return "crashed"

    def close(self):
        self._pool.shutdown()


def disagreements(model, feed, outcome):
    """Where inference differs from what onnxruntime did, as (false-error | wrong | missed, detail)."""
    shapes = {name: array.shape for name, array in feed.items()}
    sizes = {
        dim.dim_param: size
        for info in model.graph.input
        for dim, size in zip(info.type.tensor_type.shape.dim, shapes[info.name], strict=True)
        if dim.dim_param
    }
    empty = {name: 0 for name, size in sizes.items() if not size}
    for is_concrete, result in ((True, inferred(model, shapes=shapes)), (False, inferred(model, dims=empty))):
        at = Evaluator(sizes)

        def is_false(condition, at=at):
            is_decided = isinstance(condition, bool) or all(s.kind == "input" for s in condition.symbols)
            return is_decided and not at.condition(condition)

        if any(is_false(assumption.condition) for assumption in result.assumptions):
            continue
        unmet = [item for item in result.requirements if not item.advisory and is_false(item.guarded)]
        if isinstance(outcome, str):
            if not unmet and is_concrete:
                yield "missed", outcome
        elif unmet:
            yield "false-error", f"{unmet[0].kind}: {unmet[0].message}"
        else:
            for name, array in outcome.items():
                if isinstance(array, np.ndarray) and not _describes(result.tensors[name], array, at):
                    facts = result.tensors[name]
                    yield "wrong", f"{name} is {array.dtype}{array.shape}, not {facts} {facts.values}"


def _describes(facts, array, at):
    if facts.dtype not in (None, "string" if array.dtype == object else array.dtype.name):
        return False
    if facts.shape is None:
        return True
    pairs = list(zip(facts.shape, array.shape, strict=False))
    if facts.values is not None and array.dtype.kind in "bi":
        pairs += zip(facts.values, array.flat, strict=False)
    for span in facts.ranges if facts.ranges and len(facts.ranges) == 1 and array.size else ():
        pairs += zip(span or (), (array.min(), array.max()), strict=False)
    return len(facts.shape) == array.ndim and all(
        at.dim(dim) == real for dim, real in pairs if depends_on_inputs_only(dim)
    )
