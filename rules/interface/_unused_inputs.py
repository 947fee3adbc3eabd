"""Finds the inputs that reach no output, and tells training labels from the rest."""

import re
from typing import NamedTuple

from onnxlint.plugin import Context, Facts, Fix, Node, Trait, dtypes, format_shape, quoted

_LABEL_WORDS = frozenset(
    {"label", "labels", "target", "targets", "gt", "truth", "groundtruth", "ytrue", "lbl"}
)
_OTHER_WORDS = frozenset(
    "attention cache hidden key mask noise past position positions segment state token type".split()
)
_SIZE_WORDS = frozenset({"len", "length", "lengths", "shape", "size", "sizes"})
_DATA_WORDS = frozenset("audio data embeds features ids image images img pixel text tokens values x".split())


class UnusedInput(NamedTuple):
    name: str
    readers: tuple[Node, ...]
    """Nodes that read it and that reach no output themselves."""
    label_evidence: str | None

    @property
    def notes(self) -> list[str]:
        read = [f"it feeds only {quoted(node.label for node in self.readers)}, on which no output depends"]
        return [*(read if self.readers else ()), "the runtime still makes every caller feed it"]

    @property
    def fix(self) -> Fix:
        return Fix("remove-input", "remove the input", safe=False, arguments={"name": self.name})


def unused_inputs(context: Context) -> list[UnusedInput]:
    graph = context.model.graph
    # Where the graph is broken, what should have read an input cannot be told.
    if graph.captures or len(graph.sorted_nodes) < len(graph.nodes) or _writes_a_name_twice(context):
        return []
    live = context.model.live_in(graph)
    unused = [info.name for info in graph.required_inputs if info.name not in live]
    readers = {name: tuple(graph.consumers.get(name, ())) for name in unused}
    return [
        UnusedInput(name, readers[name], _label_evidence(context, name, readers[name])) for name in unused
    ]


def _writes_a_name_twice(context: Context) -> bool:
    graph = context.model.graph
    return len([name for node in graph.nodes for name in node.outputs if name]) > len(graph.producers)


def _label_evidence(context: Context, name: str, readers: tuple[Node, ...]) -> str | None:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
    if any(step.node in readers and step.input(1).name == name for step in context.steps(Trait.LOSS)):
        return "it is the target of a loss"
    if not _SIZE_WORDS.isdisjoint(words):
        return None
    if not _LABEL_WORDS.isdisjoint([*words, "".join(words)]) or words == ["y"]:
        return "its name is that of a label"
    facts = context.inference.main.facts[name]
    graph = context.model.graph
    # Any input may have a label's shape. A label comes after the data, and is not named as data is.
    is_data = name == graph.required_inputs[0].name or not _DATA_WORDS.isdisjoint(words)
    # Keras numbers all of its inputs, as `input_2`. TorchScript's `input.1` is what a layer took as its data.
    is_called_input = not {"input", "inputs"}.isdisjoint(words) and not re.search(r"(?<![.\d])\d", name)
    if is_data or is_called_input or not _OTHER_WORDS.isdisjoint(words) or not facts.shape:
        return None
    for info, output in zip(graph.outputs, context.inference.main.results, strict=True):
        if _could_label(facts, output):
            return f"its type and shape fit a label for the output `{info.name}` {format_shape(output.shape)}"
    return None


def _could_label(label: Facts, output: Facts) -> bool:
    shape = output.shape
    if not shape or output.dtype not in dtypes.FLOATS:
        return False
    class_indices = (shape[:-1], (*shape[:1], *shape[2:]), (*shape[:-1], 1), (*shape[:1], 1, *shape[2:]))
    # One number beside another is a parameter as likely as a label.
    return (label.shape == shape and label.static_size != 1) or (
        label.dtype in dtypes.INTEGERS and label.shape in class_indices
    )
