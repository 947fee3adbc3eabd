"""The one place that reads TensorRT's messages."""

import re

from onnxlint.execution import programs
from onnxlint.execution.observations import Failure, Refusal
from onnxlint.execution.process import FailureKind, Stage
from onnxlint.graph import Model, Node

_LONGEST_REASON = 300
_NOISE = re.compile(
    r"(?:IBuilder::\w+: )?Error Code \d+: [\w ]+? \(|^\d+: \[\S+\] |Assertion failed: (?:[^:\"]|::)*?: (?=[A-Z`])"
    r"|^Assertion failed: |^.*? && \"|\"$| In \S+ at \S+:\d+(?:\)$)?|^Invalid Node - \S+ "
)
_AGAINST_PROFILE = re.compile(r"Profile k\w+ values are not self-consistent|values for profile \d+ violate")
_OF_MACHINE = re.compile(
    r"Cuda (?:Runtime|Driver)|CUDA initialization|[oO]ut ?[oO]f ?[mM]emory|insufficient memory"
)
_NO_PLUGIN = re.compile(r"Plugin not found|not found in (?:the )?plugin registry")


def is_against_profile(text: str) -> bool:
    """Whether it says that an end of the profile does not work. Of the ends, TensorRT only warns."""
    return _AGAINST_PROFILE.search(text) is not None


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
    gist = _NOISE.sub("", said).strip().rstrip(".!") or said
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
