"""The one place that reads TensorRT's messages."""

import re

from onnxlint.execution import programs
from onnxlint.execution.observations import Failure, FailureKind, Refusal, Stage
from onnxlint.graph import Model, Node

_LONGEST_REASON = 300
_SAID = re.compile(r"Error Code \d+: [\w ]+? \((?P<said>.*?)(?: In \S+ at \S+:\d+.*|\)?)$")
_ASSERTION = re.compile(r'^(?:.*? && "(?P<quoted>.*)"|Assertion failed: (?:.*?[^:]: )?(?P<after>.*))$')
_PLACES = re.compile(r"\[[^\]]*\.(?:h|cpp):[^\]]*\] | In \S+ at \S+:\d+|\S+\.cpp:\d+: ")
_AGAINST_PROFILE = re.compile(r"k(MIN|OPT|MAX) values (?:are not self-consistent|for profile \d+ violate)")
_OF_MACHINE = re.compile(
    r"Cuda (?:Runtime|Driver)|CUDA initialization|[oO]ut ?[oO]f ?[mM]emory|insufficient memory"
)
_NO_PLUGIN = re.compile(r"Plugin not found|not found in (?:the )?plugin registry")


def refused_end(text: str) -> int | None:
    """Which shapes of the profile it says do not work. Of the minimum and the maximum, TensorRT only warns."""
    found = _AGAINST_PROFILE.search(text)
    return None if found is None else ("MIN", "OPT", "MAX").index(found[1])


def is_of_machine(text: str) -> bool:
    return _OF_MACHINE.search(text) is not None


def node_named_in(model: Model, text: str) -> Node | None:
    """Layers are named after their nodes. One that was fused from many stands for none of them."""
    named = (programs.labelled_node(model, word) for word in text.split())
    return None if "ForeignNode" in text else next(filter(None, named), None)


def failure_from(
    model: Model, text: str, node: Node | None, kind: FailureKind = FailureKind.ERROR
) -> Failure:
    said = " ".join(programs.unlabelled(model, text[: 20 * _LONGEST_REASON]).split())
    gist = _gist(said, node)
    return Failure(
        provider="tensorrt",
        node=node,
        stage=Stage.LOAD,
        kind=kind,
        reason=gist if len(gist) <= _LONGEST_REASON else f"{gist[:_LONGEST_REASON]}...",
        # The words change from release to release, and baselines must not.
        key=f"{kind} {node.op_type}" if node else str(kind),
        text=said,
        refusal=Refusal.UNKNOWN_OPERATOR if _NO_PLUGIN.search(said) else None,
    )


def _gist(said: str, node: Node | None) -> str:
    """What it says, without its error codes, source lines and failed conditions."""
    if node is not None and (said == "false" or said.startswith('creator && "Plugin not found')):
        return f"it has no importer for `{node.operator}`" + ("" if said == "false" else ", and no plugin")
    if found := _SAID.search(said):
        said = found["said"]
    elif found := _ASSERTION.match(said):
        said = found["quoted"] or found["after"] or said
    return _PLACES.sub("", said).strip().rstrip(".!") or said
