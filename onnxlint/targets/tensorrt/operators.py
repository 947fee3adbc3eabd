"""The nodes that the parser has no importer for."""

from collections.abc import Iterator

from onnxlint.inference.facts import Step
from onnxlint.inference.schemas import newest_schema
from onnxlint.targets.tensorrt import importers
from onnxlint.targets.tensorrt.parsing import Parsing
from onnxlint.targets.unsupported import Unsupported

_PLUGIN = "it builds only with a plugin of that name"
_FULL_EDITION = "the full edition has it"
_FROM_BEFORE = "give TensorRT the model from before onnxruntime optimized or quantized it"


def missing_importers(parsing: Parsing) -> Iterator[Unsupported]:
    for step in parsing.steps():
        node = step.node
        if not node.domain and node.op_type in importers.IMPORTED and not importers.asks_for_plugin(step):
            yield from _only_in_full_edition(step)
        elif node.op_type and step.operator not in importers.SAME_AS_STANDARD:
            yield from _unusual(step, (node.domain or "ai.onnx") in parsing.questions.custom_domains)


def _only_in_full_edition(step: Step) -> Iterator[Unsupported]:
    name = step.operator
    if name in importers.NOT_IN_RTX:
        remedy = f"deploy the full TensorRT, or {importers.NOT_IN_RTX[name]}"
        yield Unsupported(step, f"TensorRT-RTX may refuse {name}", f"`{name}` rtx", remedy, _FULL_EDITION)
    elif name == "ScatterElements" and step.attributes.get("reduction", "none") != "none":
        message, remedy = f"TensorRT-RTX may refuse {name} with a reduction", "deploy the full TensorRT"
        yield Unsupported(step, message, f"`{name}` rtx", remedy, _FULL_EDITION)


def _unusual(step: Step, has_plugins: bool) -> Iterator[Unsupported]:
    name, key = step.node.op_type, f"`{step.operator}`"
    missing = f"TensorRT has no importer for `{step.operator}`"
    if name in importers.IMPORTED and not importers.asks_for_plugin(step):
        message = f"TensorRT takes `{step.operator}` for the standard {name}"
        doubt = "it goes by the name alone, so it may refuse the node or compute something else"
        remedy = "inline or rename the function" if step.function else _remedy_for_stranger(step)
        yield Unsupported(step, message, f"{key} standard", remedy, doubt)
    elif step.function or importers.is_parsers_own(step):
        return
    elif name in importers.ADDED_LATER and not step.node.domain:
        release, remedy = importers.ADDED_LATER[name]
        doubt = f"the full edition has it from {release} on"
        yield Unsupported(
            step, f"TensorRT 10 has no importer for {key}", key, f"deploy that, or {remedy}", doubt
        )
    elif name in importers.REFUSED and not importers.asks_for_plugin(step):
        yield Unsupported(step, missing, key, importers.REFUSED[name])
    elif has_plugins:
        return
    elif _is_beyond_plugins(step):
        yield Unsupported(step, missing, key, _remedy_for_stranger(step))
    elif step.schema is not None and step.schema.definition is None:
        doubt = "it is onnxruntime's own; TensorRT-RTX imports a few of those, and a plugin may supply others"
        yield Unsupported(step, missing, key, _FROM_BEFORE, doubt)
    else:
        is_standard = newest_schema(step.node.domain, name) and not importers.asks_for_plugin(step)
        doubt = f"unless a later release has one, {_PLUGIN}" if is_standard else _PLUGIN
        remedy = (
            f"if you deploy that plugin, add `{step.node.domain or 'ai.onnx'}` to `custom-domains`; "
            "otherwise export the layer with other operators"
        )
        yield Unsupported(step, missing, key, remedy, doubt)


def _is_beyond_plugins(step: Step) -> bool:
    """Whether it means something only to its maker, so that nobody ships a plugin of its name."""
    node = step.node
    if node.domain == "com.microsoft":
        return node.op_type in importers.ONNXRUNTIMES_ALONE or node.op_type.startswith("QLinear")
    return node.domain == "ai.onnx.ml" or node.op_type in ("ATen", "PythonOp")


def _remedy_for_stranger(step: Step) -> str:
    if step.node.domain == "ai.onnx.ml":
        return "serve a classical model with onnxruntime, or convert it to tensor operators"
    if step.node.domain == "com.microsoft":
        return _FROM_BEFORE
    return "export the layer with standard operators"
