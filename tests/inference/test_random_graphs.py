"""Seeded random graphs, valid and broken, against onnxruntime. ONNXLINT_SEEDS sets how many of each recipe."""

import inspect
import os

import numpy as np
import onnx
import pytest

from tests.inference import layer_recipes, recipes
from tests.inference.sketches import Runtime, Sketch, disagreements
from tests.inference.support import REGISTRY, inferred
from tests.versions import judged_by_the_target

SEEDS = int(os.environ.get("ONNXLINT_SEEDS", 40))
RECIPES = {
    name: recipe
    for module in (recipes, layer_recipes)
    for name, recipe in inspect.getmembers(module, inspect.isfunction)
    if not name.startswith("_")
}


@pytest.fixture(scope="module")
def findings():
    runtime, found = Runtime(), []
    for name, recipe in RECIPES.items():
        for seed in range(SEEDS):
            sketch = Sketch(f"{name}{seed}")
            recipe(sketch)
            model = sketch.model()
            outcome = runtime.run(model, sketch.feed)
            found.append(
                (name, seed, isinstance(outcome, str), dict(disagreements(model, sketch.feed, outcome)))
            )
    runtime.close()
    return found


@judged_by_the_target
def test_what_runs_meets_every_requirement(findings):
    errors = [
        (name, seed, found["false-error"]) for name, seed, _, found in findings if "false-error" in found
    ]
    # An oversized pool is an error although onnxruntime may run it.
    assert [error for error in errors if not error[2].startswith("pool-kernel-exceeds-input")] == []
    assert {name for name, _, failed, _ in findings if not failed} == set(RECIPES)


@judged_by_the_target
def test_no_shape_type_or_value_is_wrong(findings):
    assert [(name, seed, found["wrong"]) for name, seed, _, found in findings if "wrong" in found] == []


@judged_by_the_target
def test_failures_are_foreseen(findings):
    failures = sum(failed for _, _, failed, _ in findings)
    missed = [(name, seed, found["missed"]) for name, seed, _, found in findings if "missed" in found]
    print(f"{len(findings)} graphs; foreseen {failures - len(missed)} of {failures} failures")
    assert failures > len(findings) / 10
    # The rest are limits of single kernels, such as a quantization that it lacks.
    assert len(missed) < 0.08 * failures, missed


_ATTRIBUTE_VALUES = {
    "INT": lambda g: g.choice([0, 1, 1, 2, -1, 3, 7, -9]),
    "INTS": lambda g: [g.randint(-1, 3) for _ in range(g.size(4))],
    "FLOATS": lambda g: [g.choice([0.0, 1.0, 2.0, float("nan"), float("inf")]) for _ in range(g.size(4))],
    "STRING": lambda g: g.choice(["", "SAME_UPPER", "reflect", "i,j->ij", "{x}"]),
    "STRINGS": lambda g: ["a"] * g.size(2),
}


def test_no_shape_function_crashes_on_nonsense():
    from onnxruntime.capi._pybind_state import get_all_operator_schema

    schemas = {(s.domain, s.name): s for s in [*get_all_operator_schema(), *onnx.defs.get_all_schemas()]}
    for (domain, name), schema in schemas.items():
        for seed in range(SEEDS // 4 if REGISTRY.find(domain, name, 99) else 0):
            g = Sketch(f"{name}{seed}")
            g.opset, rank = g.choice([onnx.defs.onnx_opset_version(), schema.since_version]), g.randint(0, 5)
            count = g.randint(schema.min_input, min(schema.max_input, schema.min_input + 7))
            inputs = [
                _any_input(g, schema.inputs[min(i, len(schema.inputs) - 1)], rank) for i in range(count)
            ]
            attributes = {
                key: _ATTRIBUTE_VALUES[attribute.type.name](g)
                for key, attribute in sorted(schema.attributes.items())
                if attribute.type.name in _ATTRIBUTE_VALUES and (attribute.required or g.random() < 0.3)
            }
            g.node(f"{domain}.{name}", *inputs, outputs=max(schema.min_output, 1), **attributes)
            inferred(g.model())
            inferred(g.model(), shapes={key: array.shape for key, array in g.feed.items()})


def _any_input(g, parameter, rank):
    spellings = {
        "tensor(float)": "float32",
        "tensor(int64)": "int64",
        "tensor(uint8)": "uint8",
        "tensor(bool)": "bool",
    }
    dtype = next((dtype for spelling, dtype in spellings.items() if spelling in parameter.types), "int32")
    if g.random() < (0.8 if dtype == "int64" else 0.2):
        numbers = [g.randint(-2, 4) for _ in range(g.choice([0, 1, 1, 2, rank, 2 * rank]))]
        return g.exactly(np.array(numbers[0] if numbers and g.random() < 0.3 else numbers).astype(dtype))
    return g.input(
        [g.choice([0, 1, 2, 2, 2, 4]) for _ in range(g.choice([rank, rank, g.randint(0, 5)]))], dtype
    )
