"""Inference against the operator cases and networks that the installed onnx brings along."""

import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from onnxlint.graph import dtypes
from tests.inference.support import REGISTRY, faults, inferred
from tests.versions import needs

NETWORKS = sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx"))
DEPENDS_ON_DATA = {
    *("Compress", "ImageDecoder", "NonMaxSuppression", "NonZero", "StringNormalizer", "StringSplit", "Unique")
}


@pytest.fixture(scope="module")
def cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [case for case in collect_testcases(None) if case.data_sets]


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def prepared(case, *, with_constants):
    """The case's model without the answers that it declares; optionally with small inputs as constants."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    graph = model.graph
    del graph.value_info[:]
    for output in graph.output:
        output.ClearField("type")
    for info, value in zip(list(graph.input), map(as_array, case.data_sets[0][0]), strict=False):
        is_tensor = info.type.HasField("tensor_type") and isinstance(value, np.ndarray | np.generic)
        if with_constants and is_tensor and value.size <= 16 and value.dtype.kind in "biuf":
            graph.initializer.append(numpy_helper.from_array(np.asarray(value), info.name))
            graph.input.remove(info)
    return model


def verdict(facts, value):
    """exact, partial or wrong."""
    if isinstance(value, list):
        if facts.kind == "optional":
            facts = facts.element
        if facts.kind not in ("sequence", None) or (
            isinstance(facts.length, int) and facts.length != len(value)
        ):
            return "wrong"
        items = facts.items or [facts.element] * len(value)
        verdicts = {
            verdict(item, as_array(v)) if item else "partial" for item, v in zip(items, value, strict=True)
        }
        return max(verdicts | {"exact" if facts.length == len(value) else "partial"})
    if value is None:
        return "exact" if facts.length == 0 else "wrong" if facts.length == 1 else "partial"
    if facts.kind == "optional":
        facts = facts.element
    value = np.asarray(value)
    dtype = (
        "string"
        if value.dtype.kind in "OUS"
        else dtypes.NAMES[onnx.helper.np_dtype_to_tensor_dtype(value.dtype)]
    )
    if facts.dtype not in (None, dtype):
        return "wrong"
    if facts.shape is None:
        return "partial"
    if len(facts.shape) != value.ndim:
        return "wrong"
    if any(isinstance(dim, int) and dim != size for dim, size in zip(facts.shape, value.shape, strict=True)):
        return "wrong"
    if facts.values and value.dtype.kind in "biu":
        pairs = zip(facts.values, value.flat, strict=True)
        if any(isinstance(folded, int) and folded != real for folded, real in pairs):
            return "wrong"
    return "exact" if facts.dtype and facts.shape == value.shape else "partial"


@pytest.mark.parametrize("with_constants", [True, False])
@needs("onnx", "1.19", "older ones give the expected values of narrow types as integers")
def test_operator_cases(cases, with_constants):
    problems, exact, incomplete = [], [], []
    for case in cases:
        model = prepared(case, with_constants=with_constants)
        result = inferred(model)
        outputs = [result.main.facts[info.name] for info in model.graph.output]
        verdicts = {verdict(f, as_array(v)) for f, v in zip(outputs, case.data_sets[0][1], strict=True)}
        # A valid case may still be beyond onnxruntime's kernel.
        stopping = [v for v in result.violations if not v.advisory and v.kind != "kernel-limit"]
        problems += [(case.name, v.message) for v in stopping]
        problems += [(case.name, gap.reason) for gap in result.gaps]
        if "wrong" in verdicts:
            problems.append((case.name, f"inferred {outputs}"))
        if not DEPENDS_ON_DATA.intersection(node.op_type for node in model.graph.node):
            (exact if verdicts == {"exact"} else incomplete).append(case.name)
    share = len(exact) / (len(exact) + len(incomplete))
    print(f"{len(cases)} cases; exact in {len(exact)} of {len(exact) + len(incomplete)} ({share:.1%})")
    assert len(cases) > 1000
    assert problems == []
    assert share >= (0.97 if with_constants else 0.7), incomplete


@pytest.mark.parametrize("path", NETWORKS, ids=lambda path: path.stem)
def test_real_networks(path):
    result = inferred(path)
    expected = onnx.load_tensor(str(path.with_name(f"{path.stem}_output_0.pb")))
    assert faults(result) == []
    assert all(facts.static_shape is not None for facts in result.tensors.values())
    assert result.main.results[0].shape == tuple(expected.dims)


def test_every_schema_has_a_shape_function():
    schemas = onnx.defs.get_all_schemas_with_history()
    assert {s.name for s in schemas if REGISTRY.find(s.domain, s.name, s.since_version) is None} == set()
