from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from onnxlint.plugin import Context, Example, Finding, closest, quoted

from ._budget import Budget

# Fields of the model itself, which teams use for the same purpose.
_FIELDS = ("doc_string", "domain", "model_version", "producer_name", "producer_version")

_MODEL = """
    <ir_version: 10, opset_import: ["": 18], model_version: 3, metadata_props: ["licence": "MIT", "commit": ""]>
    g (float[N] x) => (float[N] y) { y = Relu(x) }"""


def _requiring(*keys: str) -> Example:
    return Example(_MODEL, at=Example.MODEL, lint={"options": {"missing-metadata": {"keys": keys}}})


class MissingMetadata(Budget):
    """The model lacks metadata that the team requires.

    List in `keys` the entries of `metadata_props` that every release must carry, such as its licence, the
    commit that built it, or its class labels. An empty value counts as missing. The model's own fields
    `doc_string`, `domain`, `model_version`, `producer_name` and `producer_version` may be listed too.

    Add them after exporting, and after any optimiser that drops them:
    `model.metadata_props.add(key="license", value="MIT")`.
    """

    name = "missing-metadata"
    default_options: ClassVar = {"keys": ()}
    failing = (_requiring("license"), _requiring("commit"), _requiring("doc_string"))
    passing = (_requiring("licence", "model_version"),)

    def __init__(self, options: Mapping[str, Any] | None = None) -> None:
        super().__init__(options)
        self._keys = self.names("keys")

    def check(self, context: Context) -> Iterator[Finding]:
        metadata = context.model.metadata
        for key in self._keys:
            if metadata.get(key, "").strip() or (key in _FIELDS and getattr(context.model.skeleton, key)):
                continue
            if key in metadata:
                notes = ["the key is there, but its value is empty"]
            elif similar := closest(key, metadata):
                notes = [f"the model has `{similar}`; is one of the two misspelt?"]
            else:
                notes = [f"the model has {quoted(metadata, limit=8) or 'no metadata'}"]
            yield self.finding(
                f"the required metadata `{key}` is missing",
                key=f"`{key}`",
                notes=notes,
                help=f"set `model.{key}` before saving"
                if key in _FIELDS
                else f"add it before saving: `model.metadata_props.add(key={key!r}, value=...)`",
            )
