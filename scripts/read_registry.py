"""Print, as JSON, the schemas, kernels and version limits of the onnxruntime that this Python imports.

It needs nothing but onnxruntime, so it runs against any release. With the GPU wheel it must run under the
stand-in CUDA libraries, or on a GPU: listing the kernels crashes without a driver.
"""

import json
import sys
from typing import Any

import onnxruntime
from onnxruntime.capi import _pybind_state as native

_HIGHEST_PROBED = 60
_REFUSALS = (
    native.Fail,
    native.InvalidArgument,
    native.InvalidGraph,
    native.NotImplemented,
    native.RuntimeException,
)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _field(number: int, value: int | bytes) -> bytes:
    """One protobuf field."""
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _load_error(node: bytes, ir_version: int, opsets: dict[str, int]) -> str | None:
    """Why a model of one node, from `x` to `y`, does not load."""
    float_type = _field(2, _field(1, _field(1, 1)))
    graph = _field(1, node) + _field(2, b"g")
    graph += _field(11, _field(1, b"x") + float_type) + _field(12, _field(1, b"y") + float_type)
    model = _field(1, ir_version) + _field(7, graph)
    for domain, version in opsets.items():
        model += _field(8, _field(1, domain.encode()) + _field(2, version))
    try:
        onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    except _REFUSALS as error:
        return str(error)
    return None


def _loads(ir_version: int, opsets: dict[str, int]) -> bool:
    """Whether a model of one Identity node loads with these versions."""
    return _load_error(_field(1, b"x") + _field(2, b"y") + _field(4, b"Identity"), ir_version, opsets) is None


def _takes_any_attribute(schema: Any) -> bool:
    """No schema shows whether it allows unchecked attributes, so this tries one."""
    node = _field(1, b"x") * max(schema.min_input, min(1, schema.max_input)) + _field(2, b"y")
    node += b"".join(_field(2, b"y%d" % index) for index in range(1, schema.min_output))
    node += _field(4, schema.name.encode()) + _field(7, schema.domain.encode())
    node += _field(5, _field(1, b"probe") + _field(3, 1) + _field(20, 2))
    error = _load_error(node, 7, {"": 13, schema.domain: schema.since_version}) or ""
    if "input size" in error or "output size" in error or "No Op registered" in error:
        raise RuntimeError(f"cannot tell which attributes {schema.name} takes: {error}")
    return "Unrecognized attribute" not in error


def _signature(schema: Any) -> dict[str, Any]:
    variables = {constraint.type_param_str for constraint in schema.type_constraints}

    def parameter(formal: Any) -> list[Any]:
        option = formal.option.name.lower()
        is_shared = formal.typeStr in variables and (formal.isHomogeneous or option != "variadic")
        return [formal.name, formal.typeStr if is_shared else "", sorted(formal.types), option]

    attributes = sorted(schema.attributes.items())
    return {
        "inputs": list(map(parameter, schema.inputs)),
        "outputs": list(map(parameter, schema.outputs)),
        "counts": [schema.min_input, schema.max_input, schema.min_output, schema.max_output],
        "attributes": {name: attribute.type.name for name, attribute in attributes},
        "required": [name for name, attribute in attributes if attribute.required],
        "takes_any_attribute": _takes_any_attribute(schema),
    }


def _is_own(schema: Any) -> bool:
    """Whether onnxruntime defines it, and onnx does not."""
    return schema.domain.startswith("com.") or "contrib_ops" in schema.file


def _limits(domains: set[str]) -> dict[str, Any]:
    descending = range(_HIGHEST_PROBED, 0, -1)
    opsets = {
        domain: next(version for version in descending if _loads(7, {"": 13, domain: version}))
        for domain in sorted(domains | {"ai.onnx.training", "ai.onnx.preview.training"})
    }
    return {
        "ir_version": next(version for version in descending if _loads(version, {"": 13})),
        "opsets": {domain: version for domain, version in opsets.items() if version < _HIGHEST_PROBED},
    }


def main() -> None:
    onnxruntime.set_default_logger_severity(4)
    schemas = [
        {
            "domain": schema.domain,
            "op_type": schema.name,
            "since": schema.since_version,
            "deprecated": schema.deprecated,
            "inputs": [(formal.name, formal.typeStr) for formal in schema.inputs],
            "outputs": [(formal.name, formal.typeStr) for formal in schema.outputs],
            "signature": _signature(schema) if _is_own(schema) and not schema.deprecated else None,
        }
        for schema in native.get_all_operator_schema()
    ]
    kernels = [
        {
            "provider": kernel.provider,
            "domain": kernel.domain,
            "op_type": kernel.op_name,
            "versions": kernel.version_range,
            "types": kernel.type_constraints,
        }
        for kernel in native.get_all_opkernel_def()
    ]
    limits = _limits({schema["domain"] for schema in schemas})
    json.dump(
        {"version": onnxruntime.__version__, **limits, "schemas": schemas, "kernels": kernels}, sys.stdout
    )


if __name__ == "__main__":
    main()
