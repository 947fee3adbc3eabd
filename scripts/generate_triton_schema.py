"""Writes the names and types of the fields of Triton's `config.pbtxt`, from the installed `tritonclient`.

pip install --no-deps tritonclient protobuf && python scripts/generate_triton_schema.py
"""

import json
import runpy
from importlib import metadata
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto

TABLE = Path(__file__).parent.parent / "onnxlint" / "bundles" / "triton" / "schema.json"


def table() -> dict[str, Any]:
    client = metadata.distribution("tritonclient")
    # Importing its package would need gRPC.
    module = runpy.run_path(str(client.locate_file("tritonclient/grpc/model_config_pb2.py")))
    messages, enums, queue = {}, {}, [module["ModelConfig"].DESCRIPTOR]
    for message in queue:
        fields = messages[_name(message)] = {}
        for field in message.fields:
            named = field.message_type or field.enum_type
            scalar = FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
            entry = fields[field.name] = {"type": _name(named) if named else scalar}
            if field.is_repeated:
                entry["is_repeated"] = True
            if field.containing_oneof:
                entry["oneof"] = field.containing_oneof.name
            if field.enum_type:
                enums[_name(named)] = {value.name: value.number for value in named.values}
            elif named and named not in queue:
                queue.append(named)
    return {"tritonclient": client.version, "messages": messages, "enums": enums}


def _name(descriptor: Any) -> str:
    return descriptor.full_name.removeprefix("inference.")


def text(document: dict[str, Any]) -> str:
    """A line for each type, so that a new release gives a readable difference."""

    def part(value: Any) -> str:
        if not isinstance(value, dict):
            return json.dumps(value)
        rows = (f"  {json.dumps(key)}: {json.dumps(item)}" for key, item in sorted(value.items()))
        return "{\n" + ",\n".join(rows) + "\n }"

    return "{\n" + ",\n".join(f' "{key}": {part(value)}' for key, value in document.items()) + "\n}\n"


if __name__ == "__main__":
    TABLE.write_text(text(table()), encoding="utf-8")
