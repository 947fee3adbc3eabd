from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import takewhile

from onnxlint.plugin import (
    Context,
    Example,
    Facts,
    Fault,
    Finding,
    Fix,
    Graph,
    Node,
    Requirement,
    Severity,
    Step,
    ValueKind,
    Wording,
    counted,
    fold_many,
)

from .._breaches import error_if, tolerance
from .._frames import in_branch, in_loop
from .._signatures import _SignatureRule
from .._type_repairs import repair_argument, repair_result

_SCAN = """
    g (float[2] start, float[5, 2] xs) => (float[2] y) {{
        y = Scan(start, xs) <num_scan_inputs = 1, body = body (float[2] s, {} x) => (r) {{ r = Add(s, x) }}>
    }}"""
_LAYOUTS = {
    "If": "a branch takes no inputs, and returns one tensor for each output of the If",
    "Loop": "a Loop body takes the iteration number (an int64 scalar), the condition (a bool scalar) and the "
    "carried values, and returns the condition, the carried values and then what is to be stacked",
    "Scan": "a Scan body takes the states and then one slice of each sequence, without the scanned axis",
}
_STEP = "more = Identity(go) r = Relu(s)"


class SubgraphSignatureMismatch(_SignatureRule):
    """The inputs or outputs of a branch or loop body do not fit the node that runs it.

    A `Loop` body takes the iteration number and the condition before the carried values, and returns the
    condition first; each carried value must keep its type. A `Scan` body sees one slice at a time, so its
    inputs lack the scanned axis. Mend the signature where the subgraph is built. In TorchScript, keep the
    type of each loop variable the same throughout.

    A body may leave the types of its carried values undeclared, and a `Loop` may change their shapes.
    """

    name = "subgraph-signature-mismatch"
    category = "structure"
    failing = (
        Example(_SCAN.format("float[5, 2]"), at="y"),
        Example(in_branch("a = Relu(x) z = Abs(x)", returns="float[2] a, float[2] z"), at="y"),
        Example(in_loop("r = Relu(s)", takes="float[2] s", returns="r"), at="y"),
        Example(in_loop(_STEP, takes="int32 i, bool go, float[2] s"), at="i"),
        Example(in_loop(_STEP, takes="int64[] i, bool go, float[2] s"), at="i"),
        Example(in_loop("more = Identity(go) r = Cast<to = 7>(s)"), at="r"),
        Example(in_loop("more = Cast<to = 1>(go) r = Relu(s)"), at="more", severity="warning"),
    )
    passing = (Example(_SCAN.format("float[2]")), Example(in_loop(_STEP, takes="int64 i, bool go, s")))

    def word(self, context: Context, requirement: Requirement) -> Wording:
        operands, op = requirement.operands, requirement.step.node.op_type
        if "given" in operands:
            fix = repair_argument(context, requirement.step, _given_at(requirement), operands["dtype"])
            return Wording(help=_LAYOUTS.get(op), tensor=operands["name"], fix=fix)
        found, expected = (
            f"{counted(inputs, 'input')} and {counted(outputs, 'output')}"
            for inputs, outputs in (operands["found"], operands["expected"])
        )
        message = f"`{operands['name']}` of {op} has {found}, but the node calls for {expected}"
        return Wording(message, key=f"`{operands['name']}` {found} {expected}", help=_LAYOUTS.get(op))

    def report(self, context: Context, fault: Fault) -> Finding:
        finding, step, operands = (
            super().report(context, fault),
            fault.requirement.step,
            fault.requirement.operands,
        )
        if "given" not in operands or operands["dtype"] not in (None, operands["given"].dtype):
            return finding
        # Only the rank is wrong, which the runtime notices if it knows the real one while it loads.
        if context.loader.knows_rank(step, _given_at(fault.requirement)):
            return finding
        return replace(finding, severity=Severity.WARNING, notes=(*finding.notes, *tolerance(False)))

    def check(self, context: Context) -> Iterator[Finding]:
        yield from super().check(context)
        yield from fold_many(findings[0] for findings in self._in_bodies(context))

    def fix_chains(self, context: Context) -> Iterator[list[Finding]]:
        given = [
            f
            for f in context.faults
            if self.accepts(context, f.requirement) and "given" in f.requirement.operands
        ]
        for findings in (
            *(self._starts_in_turn(context, fault) for fault in given),
            *self._in_bodies(context),
        ):
            yield list(takewhile(lambda finding: finding.fix, findings))

    def _starts_in_turn(self, context: Context, fault: Fault) -> Iterator[Finding]:
        """The inputs of a loop that have another type than its body declares."""
        yield self.report(context, fault)
        step = fault.requirement.step
        infos = step.attributes["body"].inputs
        first = [info.name for info in infos].index(fault.requirement.operands["name"])
        for position, info in enumerate(infos[first + 1 :], _given_at(fault.requirement) + 1):
            given = step.input(position)
            if given.kind == ValueKind.TENSOR and given.dtype and info.dtype not in (None, given.dtype):
                operands = {"name": info.name, "dtype": info.dtype, "shape": info.shape or (), "given": given}
                later = replace(fault.requirement, operands=operands)
                yield self.report(context, replace(fault, requirement=later))

    def _in_bodies(self, context: Context) -> Iterable[list[Finding]]:
        """For each loop whose body has wrong types, all of them."""
        reported = {fault.requirement.step.node for fault in context.faults}
        loops = [step for step in context.steps("Loop", "Scan") if step.node not in reported]
        results = {step.scope.graph: step.scope.results for step in context.steps()} if loops else {}
        found: dict[Node, list[Finding]] = {}
        for step in loops:
            if isinstance(body := step.attributes.get("body"), Graph):
                returned = [facts.type_name for facts in results.get(body, ()) if not facts.doubts]
                returned = returned if len(returned) == len(body.outputs) else []
                findings = [
                    self.finding(
                        message,
                        step,
                        tensor=name,
                        help=_LAYOUTS[step.node.op_type],
                        severity=error_if(refused and not step.scope.in_training),
                        fix=_carry_alike(context, step, body, results.get(body, []), name),
                    )
                    for name, message, refused in _type_problems(step, body, returned)
                ]
                if findings:
                    found[step.node] = findings
        return found.values()


def _given_at(requirement: Requirement) -> int:
    """The node's input that the body's input receives. At opset 8, a Scan takes `sequence_lens` first."""
    step = requirement.step
    position = [info.name for info in step.attributes["body"].inputs].index(requirement.operands["name"])
    return position + (step.operator == "Scan" and step.opset < 9)


def _carry_alike(context: Context, step: Step, body: Graph, results: list[Facts], name: str) -> Fix | None:
    """The fix that returns a carried float in the type that it came in."""
    entering = step.inputs[1:] if step.operator == "Loop" else step.inputs
    for before, after, info in zip(entering, results, body.outputs, strict=False):
        if info.name == name and before is not None:
            return repair_result(context, after, name, before.dtype, body.role)
    return None


def _type_problems(step: Step, body: Graph, returned: list[str]) -> Iterator[tuple[str, str, bool]]:
    """The tensor, what is wrong with it, and whether the runtime is sure to fail on that."""
    op = step.node.op_type
    if op == "Loop" and len(body.inputs) >= 2:
        counter, condition = body.inputs[:2]
        if counter.dtype not in (None, "int64"):
            yield counter.name, f"the iteration number `{counter.name}` is {counter.dtype}, not int64", True
        if counter.type is not None and counter.shape is None:
            yield (
                counter.name,
                f"the iteration number `{counter.name}` is declared without a shape",
                step.always_runs,
            )
        if condition.type is None and step.input(1).dtype is None:
            yield condition.name, f"the condition `{condition.name}` of the Loop body has no type", True
        carried = zip(step.inputs[2:], returned[1:], body.outputs[1:], strict=False)
    else:
        count = step.attributes.get("num_scan_inputs") if step.opset > 8 else None
        states = step.inputs[:-count] if isinstance(count, int) else []
        carried = zip(states, returned, body.outputs, strict=False)
    for before, after, info in carried:
        is_plain = before is not None and before.kind == ValueKind.TENSOR and not before.doubts
        if before and is_plain and before.dtype and after != before.dtype and after.isidentifier():
            yield (
                info.name,
                f"`{before.name}` enters the {op} as {before.dtype}, but returns as {after}",
                op == "Loop" or step.always_runs,
            )
    if op == "Loop" and body.inputs[1:] and (condition := body.inputs[1]).dtype not in (None, "bool"):
        yield (
            condition.name,
            f"the condition `{condition.name}` is declared {condition.dtype}, not bool",
            False,
        )
    if op == "Loop" and returned and returned[0] not in ("?", "bool"):
        name = body.outputs[0].name
        yield (
            name,
            f"the Loop body returns `{name}` as its condition, which is {returned[0]}, not bool",
            False,
        )
