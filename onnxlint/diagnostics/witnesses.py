"""Says a witness by its axes, where a shape for each of a decoder's many inputs would fill the screen."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from onnxlint.diagnostics.findings import Finding, size_flags
from onnxlint.graph import Graph
from onnxlint.inference import Scenario
from onnxlint.inference.inputs import Inputs

_FEWEST_INPUTS = 3


def with_witness_dims(finding: Finding, graph: Graph) -> Finding:
    dims = witness_dims(finding.witness or {}, graph)
    return replace(finding, witness_dims=dims) if dims else finding


def witness_dims(shapes: Mapping[str, Sequence[int]], graph: Graph) -> dict[str, int]:
    """Empty unless they say the same as the shapes, and in fewer words."""
    if len(shapes) < _FEWEST_INPUTS:
        return {}
    declared = Inputs(graph, Scenario())
    if any(len(shapes.get(name, ())) != len(shape or ()) for name, shape in declared.shapes.items()):
        return {}
    dims = {name: shapes[axis.places[0].input][axis.places[0].axis] for name, axis in declared.axes.items()}
    if len(" ".join(size_flags({}, dims, {}))) >= len(" ".join(size_flags(shapes, {}, {}))):
        return {}
    # Axes of one name may differ in the witness, and an input may have no declared shape.
    implied = Inputs(graph, Scenario(dims=dims)).shapes
    is_same = all(implied.get(name) == tuple(shape) for name, shape in shapes.items())
    return dims if is_same else {}
