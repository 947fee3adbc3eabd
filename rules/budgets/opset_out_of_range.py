from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from onnxlint.plugin import Context, Example, Finding, UsageError

from ._budget import Budget


def _within(opset: int, **options: int) -> Example:
    text = "g (float[N] x) => (float[N] y) { y = Relu(x) }"
    return Example(text, at=Example.MODEL, opset=opset, lint={"options": {"opset-out-of-range": options}})


class OpsetOutOfRange(Budget):
    """The model's opset is outside the range that the team supports.

    Set `min`, `max` or both to the versions of the default domain that every runtime and converter in
    your pipeline accepts. Both ends are included. An exporter's default opset rises with its releases,
    so an upgrade can change it unnoticed.

    Pass the opset to the exporter: `opset_version=` in PyTorch, `--opset` in tf2onnx and Optimum,
    `target_opset=` in skl2onnx. A model that uses no operator of the default domain is left alone.
    """

    name = "opset-out-of-range"
    default_options: ClassVar = {"min": None, "max": None}
    failing = (_within(20, max=17), _within(11, min=13, max=17))
    passing = (_within(17, min=17, max=17), _within(20, min=13))

    def __init__(self, options: Mapping[str, Any] | None = None) -> None:
        super().__init__(options)
        for option, value in self.options.items():
            if value is not None and (type(value) is not int or value < 1):
                raise self.malformed(option, "an opset version such as 17")
        lowest, highest = self.options["min"], self.options["max"]
        if lowest and highest and lowest > highest:
            raise UsageError(f"rule `{self.name}`: `min` ({lowest}) is above `max` ({highest})")

    def check(self, context: Context) -> Iterator[Finding]:
        model, lowest, highest = context.model, self.options["min"], self.options["max"]
        if all(node.domain for node in model.nodes):
            return
        users = {function.opsets.get(""): f"function `{function.name}`" for function in model.functions}
        users[model.opsets.get("")] = "the model"
        for version, user in users.items():
            if version is None:
                continue
            if version < (lowest or version):
                limit, bound = lowest, "oldest"
            elif version > (highest or version):
                limit, bound = highest, "newest"
            else:
                continue
            yield self.finding(
                f"{user} uses opset {version}, but the {bound} allowed is {limit}",
                key=f"{user} {version} {limit}",
                help=f"export again with opset {limit} (`opset_version={limit}` in PyTorch)",
            )
