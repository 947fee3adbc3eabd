"""The fields of a `config.pbtxt`, from the table that scripts/generate_triton_schema.py writes."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

ROOT = "ModelConfig"


class Field(NamedTuple):
    type: str
    """A scalar type of protobuf, or the name of a message or an enum."""
    is_repeated: bool = False
    oneof: str | None = None


class Schema(NamedTuple):
    release: str
    """That of the `tritonclient` which it was taken from."""
    messages: Mapping[str, Mapping[str, Field]]
    enums: Mapping[str, Mapping[str, int]]

    def paths_to(self, name: str) -> list[str]:
        """Where a field of this name may stand, outermost first: `dynamic_batching.preferred_batch_size`."""
        queue = [("", ROOT)]
        for path, message in queue:
            inner = self.messages[message].items()
            queue += [(f"{path}{key}.", field.type) for key, field in inner if field.type in self.messages]
        return [path + name for path, message in queue if name in self.messages[message]]


@cache
def schema() -> Schema:
    table = json.loads(Path(__file__).with_name("schema.json").read_text(encoding="utf-8"))
    messages = {
        message: {name: Field(**entry) for name, entry in fields.items()}
        for message, fields in table["messages"].items()
    }
    return Schema(table["tritonclient"], messages, table["enums"])
