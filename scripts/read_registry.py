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


def _field(number: int, value: int | bytes) -> bytes:
    """One protobuf field. Numbers and lengths must be below 128."""
    if isinstance(value, int):
        return bytes([number << 3, value])
    return bytes([number << 3 | 2, len(value)]) + value


def _loads(ir_version: int, opsets: dict[str, int]) -> bool:
    """Whether a model of one Identity node loads with these versions."""
    float_type = _field(2, _field(1, _field(1, 1)))
    node = _field(1, b"x") + _field(2, b"y") + _field(4, b"Identity")
    graph = _field(1, node) + _field(2, b"g")
    graph += _field(11, _field(1, b"x") + float_type) + _field(12, _field(1, b"y") + float_type)
    model = _field(1, ir_version) + _field(7, graph)
    for domain, version in opsets.items():
        model += _field(8, _field(1, domain.encode()) + _field(2, version))
    try:
        onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    except (native.Fail, native.InvalidArgument, native.InvalidGraph):
        return False
    return True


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
