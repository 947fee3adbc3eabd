"""A single node for the sweep: a form that works, and mostly one thing changed in it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random
from typing import Any

import numpy as np
from onnx import ModelProto, helper, numpy_helper

Array = np.ndarray[Any, Any]


@dataclass
class Case:
    inputs: list[Array | None]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    stored: tuple[int, ...] = ()
    """The inputs that are initializers."""
    in_place: dict[int, int] = field(default_factory=dict)
    """Outputs that the kernel only writes into the buffer of an input, each with that input."""
    op_type: str = ""
    change: str = "nothing"

    @property
    def feed(self) -> dict[str, Array]:
        return {f"x{i}": a for i, a in enumerate(self.inputs) if a is not None and i not in self.stored}

    def job(self) -> tuple[bytes, dict[str, Any], dict[str, str]]:
        """What run_cases.py reads. It may have another numpy, so arrays travel as bytes."""
        feed = {name: (a.dtype.str, a.shape, a.tobytes()) for name, a in self.feed.items()}
        shared = {f"y{result}": f"x{source}" for result, source in self.in_place.items()}
        return self.model().SerializeToString(), feed, shared

    def model(self) -> ModelProto:
        domain, _, op_type = self.op_type.rpartition(".")
        names = ["" if array is None else f"x{index}" for index, array in enumerate(self.inputs)]
        while names and not names[-1]:
            names.pop()
        results = [f"y{index}" for index in range(self.outputs)]
        attributes = dict(self.attributes)
        opset = attributes.pop("opset", 17)
        graph = helper.make_graph(
            [helper.make_node(op_type, names, results, domain=domain, **attributes)],
            "case",
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
                for name, array in self.feed.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in results],
            [
                numpy_helper.from_array(array, f"x{index}")
                for index, array in enumerate(self.inputs)
                if array is not None and index in self.stored
            ],
        )
        imports = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=imports, ir_version=9)


Recipe = Callable[[Random], Case]


class Recipes(dict[str, Recipe]):
    def of(self, *names: str) -> Callable[[Recipe], None]:
        """A name that starts with a dot is in the default domain."""
        spelled = [name[1:] if name[0] == "." else f"com.microsoft.{name}" for name in names]
        return lambda function: self.update(dict.fromkeys(spelled, function))

    def case_for(self, op_type: str, seed: int) -> Case:
        r = Random(f"{op_type} {seed}")
        case = self[op_type](r)
        case.op_type = op_type
        if r.random() < 0.25:
            case.inputs = [
                a.astype("float16") if a is not None and a.dtype == "float32" else a for a in case.inputs
            ]
        if r.random() < 0.75:
            case.change = _change(case, r)
        return case


def reals(*shape: int) -> Array:
    return np.ones(shape, np.float32)


def ints(*shape: int, fill: int = 1, dtype: str = "int32") -> Array:
    return np.full(shape, fill, dtype)


def maybe(r: Random, *choices: Array) -> Array | None:
    return r.choice(choices) if r.random() < 0.4 else None


def rarely(r: Random, **attributes: Any) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if r.random() < 0.1}


def head_sizes(r: Random) -> tuple[int, int, int, int]:
    """Batch, length, heads and head size."""
    return r.choice([1, 2, 3]), r.choice([1, 4, 5]), r.choice([1, 2, 4]), r.choice([4, 8, 16, 16, 32])


def _change(case: Case, r: Random) -> str:
    names = sorted(
        name for name, value in case.attributes.items() if isinstance(value, int) and name != "opset"
    )
    if names and r.random() < 0.2:
        name = r.choice(names)
        case.attributes[name] = r.choice([0, -1, 3, case.attributes[name] * 2, case.attributes[name] + 1])
        return name
    index, array = r.choice([item for item in enumerate(case.inputs) if item[1] is not None])
    assert array is not None
    shape, how = list(array.shape), r.choice(["size"] * 5 + ["rank"] * 2 + ["omitted", "type", "value"])
    if how == "omitted":
        case.inputs[index] = None
    elif how == "type":
        case.inputs[index] = array.astype(r.choice(["float16", "float32", "float64", "int32", "int64"]))
    elif how == "value" and index in case.stored and array.dtype.kind == "i":
        case.inputs[index] = np.asarray(array + r.choice([-2, -1, 1, 2, 20]), array.dtype)
    else:
        axis = r.randrange(len(shape) or 1)
        if how == "rank" or not shape:
            shape[axis : axis + 1] = r.choice([[], [1, *shape[axis : axis + 1]]])
        else:
            shape[axis] = r.choice([1, shape[axis] + 1, shape[axis] * 2, max(shape[axis] // 2, 1)])
        case.inputs[index] = np.resize(array, shape)
    return f"input {index}"
