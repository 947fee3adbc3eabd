"""Carries a trial through, or works out where it failed and whether the model is to blame."""

from __future__ import annotations

import re
from dataclasses import replace

from onnxlint.contract import Witness
from onnxlint.execution import programs
from onnxlint.execution.inputs.generated_inputs import GeneratedInputs
from onnxlint.execution.inputs.generation import inputs_for
from onnxlint.execution.inputs.trials import Trial
from onnxlint.execution.narrowing_down import fatal_node
from onnxlint.execution.observations import Excuse, Failure, FailureKind, Refusal
from onnxlint.execution.process import RuntimeFailure
from onnxlint.execution.providers import provider_named
from onnxlint.execution.runner import Values
from onnxlint.execution.session import Run, Session
from onnxlint.graph import Node

_LONGEST_REASON = 300
_PREAMBLES = (
    r"^\w+: |\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from .*? failed:|Exception during \w+: "
    r"|This is an invalid model\. (?:Error: )?|In Node, \(.*? , Error "
    r"|Non-zero status code returned while running .*? Status Message: "
    # A place in the runtime's source. The function's C++ signature follows it, or only its name.
    r"|\S+\.(?:cc|h|cpp|cu):\d+ "
)
_QUALIFIERS = r"(?: const)?(?: \[with .*?\])?"
_PARAMETERS = r"\((?:[^()]|\([^()]*\))*\)"
# A signature has a namespace or a return type before its brackets, which a message does not.
_FUNCTION = r"(?:[^()']{0,200}::[^\s()]*|(?:static )?(?:void|bool|int\w*)\*? \w+)"
_SIGNATURE = rf"{_FUNCTION}(?:{_PARAMETERS}(?: const)?(?:::[<\w]+)?)+>?{_QUALIFIERS}"
# The bullets of a list mean nothing on one line, and Resize glues its name to the last item.
_LAYOUT = r"(?<=\n) *\* |(?<=\d)in the \w+ operator"
_BEFORE_REASON = re.compile(rf"{_LAYOUT}|{_PREAMBLES}(?:{_SIGNATURE}|[\w:]+(?:\(\))?) ", re.DOTALL)
# Baselines store what this leaves, so it stays although it cuts into messages that hold brackets.
_BEFORE_KEY = re.compile(rf"{_PREAMBLES}(?:[^()]{{0,200}}\(.*?\){_QUALIFIERS}|\w+) ", re.DOTALL)
_REFUSALS = {
    "is not a registered function": Refusal.UNKNOWN_OPERATOR,
    "NOT_IMPLEMENTED": Refusal.NO_KERNEL,
    "is under development": Refusal.NEW_OPSET,
    "Unsupported model IR version": Refusal.NEW_IR_VERSION,
}
_UNKNOWN_OPERATOR = re.compile(r"(\w+)\(-?\d+\) is not a registered function|No Op registered for (\w+)")


def witness_of(trial: Trial) -> Witness:
    return Witness(trial.shapes, trial.switches)


def load_failure(session: Session, provider: str) -> Failure | None:
    try:
        session.runner.load(session.program, provider)
    except RuntimeFailure as error:
        return _located(session, provider, error, None)
    return None


def attempt(session: Session, trial: Trial, provider: str) -> tuple[Run | None, Failure | None]:
    """Where made-up values may be the cause of a failure, plainer ones get a second try."""
    inputs = inputs_for(trial)
    try:
        return session.run(trial, provider, inputs), None
    except RuntimeFailure as error:
        failure = explained(session, trial, provider, inputs, error)
    if failure.doubt != Excuse.VALUES:
        return None, failure
    try:
        return session.run(trial, provider, inputs_for(trial, plain=True)), replace(failure, avoided=True)
    except RuntimeFailure as error:
        # No values excuse a crash that two quite different sets of them lead to.
        return None, replace(
            failure, doubt=None
        ) if error.kind == failure.kind == FailureKind.CRASH else failure


def explained(
    session: Session, trial: Trial, provider: str, inputs: Values, error: RuntimeFailure
) -> Failure:
    failure = replace(_located(session, provider, error, inputs), inputs=witness_of(trial))
    if failure.only_optimized:
        return failure
    made_up = GeneratedInputs(trial)
    if failure.kind == FailureKind.HANG:
        suspect = made_up.may_prolong()
    elif failure.node is None or failure.kind == FailureKind.CRASH:
        suspect = made_up.may_break_any()
    else:
        suspect = made_up.may_break(failure.node)
    if provider != "cpu" and failure.kind == FailureKind.ERROR and _runs_on_the_cpu(session, trial, inputs):
        return replace(failure, runs_on_the_cpu=True)
    return replace(failure, doubt=Excuse.VALUES) if suspect else failure


def _runs_on_the_cpu(session: Session, trial: Trial, inputs: Values) -> bool:
    try:
        session.run(trial, "cpu", inputs)
    except RuntimeFailure:
        return False
    return True


def _located(session: Session, provider: str, error: RuntimeFailure, inputs: Values | None) -> Failure:
    """Node names can be missing, repeated or fused away, so the failure is repeated on a labelled copy."""
    failure = Failure(
        provider=provider,
        stage=error.stage,
        kind=error.kind,
        reason=gist(error.text),
        key=gist(error.text, _BEFORE_KEY),
        text=error.text,
        refusal=next((refusal for sign, refusal in _REFUSALS.items() if sign in error.text), None),
    )
    if error.kind in (FailureKind.CRASH, FailureKind.HANG):
        return replace(failure, node=fatal_node(session, provider, error, inputs))
    if "was killed" in error.text:
        return failure
    with session.runner.synchronous(provider):
        if again := _repeated(session, session.unoptimized, provider, inputs):
            node = programs.labelled_node(session.model, again.text) if again.stage == error.stage else None
            return replace(failure, node=node or _mentioned(session, error.text))
        if provider_named(provider).synchronous:
            # The first message may name a node that merely came later.
            error = _repeated(session, session.program, provider, inputs) or error
    node = _mentioned(session, error.text)
    return replace(failure, node=node, only_optimized="same node name" not in error.text)


def _repeated(
    session: Session, program: programs.Program, provider: str, inputs: Values | None
) -> RuntimeFailure | None:
    try:
        session.runner.load(program, provider)
        if inputs is not None:
            session.runner.run(program, provider, inputs)
    except RuntimeFailure as failure:
        return failure
    return None


def _mentioned(session: Session, text: str) -> Node | None:
    if found := _UNKNOWN_OPERATOR.search(text):
        return next((node for node in session.model.nodes if node.op_type in found.groups()), None)
    names = re.findall(r"Name:'(.+?)' Status|[Nn]ode(?: name)? \((.+?)\)|with name '(.+?)'", text)
    mentioned = {name for groups in names for name in groups if name}
    # A fused node is often named after one of its parts.
    mentioned |= {re.sub(r"/\w+Fusion/?$|_nchwc$|_token_\d+$", "", name) for name in mentioned}
    nodes = reversed(session.model.nodes)
    return next((node for node in nodes if not mentioned.isdisjoint((node.name, *node.outputs))), None)


def gist(text: str, preambles: re.Pattern[str] = _BEFORE_REASON) -> str:
    """What the runtime says, without its status codes, source lines and failed conditions."""
    said = " ".join(preambles.sub("", text[: 20 * _LONGEST_REASON]).split())
    said = (said.rpartition(" was false. ")[2] or said).rstrip(".")
    return said if len(said) <= _LONGEST_REASON else f"{said[:_LONGEST_REASON]}..."
