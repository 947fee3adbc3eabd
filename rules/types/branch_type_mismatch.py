from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import takewhile

from onnxlint.plugin import Context, Example, Facts, Fault, Finding, Graph, Requirement, Step, Wording

from .._frames import in_branch
from .._signatures import _SignatureRule
from .._type_repairs import repair_branches
from .._type_sources import describe_source


class BranchTypeMismatch(_SignatureRule):
    """The branches of an `If` return different types for one output.

    Python allows that, but an ONNX tensor has one type whichever way the model goes. Often one branch
    returns a literal or an empty tensor with the default dtype, or a float16 conversion skipped a subgraph.
    Convert in the source model, so that both branches agree.

    The branches may return different shapes.
    """

    name = "branch-type-mismatch"
    category = "types"
    failing = (
        Example(in_branch("a = Cast<to = 7>(x)", returns="int64[2] a"), at="y"),
        Example(in_branch("a = SequenceConstruct(x)", returns="a"), at="y"),
    )
    passing = (Example(in_branch("a = Concat<axis = 0>(x, x)", returns="float[4] a")),)

    def word(self, context: Context, requirement: Requirement) -> Wording:
        index = requirement.operands["index"]
        returned = _returned(context, requirement.step, index)
        notes = [f"in `{graph.role}`, {describe_source(context, facts)}" for graph, facts in returned.items()]
        help = "cast the result in one branch, so that both return the same type"
        return Wording(notes=notes, help=help, fix=repair_branches(context, returned, index))

    def fix_chains(self, context: Context) -> Iterator[Iterable[Finding]]:
        for fault in context.faults:
            if self.accepts(context, fault.requirement):
                yield takewhile(lambda finding: finding.fix, self._outputs_in_turn(context, fault))

    def _outputs_in_turn(self, context: Context, fault: Fault) -> Iterator[Finding]:
        requirement = fault.requirement
        for index in range(requirement.operands["index"], len(requirement.step.outputs)):
            types = {g.role: f.type_name for g, f in _returned(context, requirement.step, index).items()}
            first, second = (types.get(role, "?") for role in ("then_branch", "else_branch"))
            if first != second and "?" not in first + second:
                later = replace(requirement, operands={"index": index, "first": first, "second": second})
                yield self.report(context, replace(fault, requirement=later))


def _returned(context: Context, step: Step, index: int) -> dict[Graph, Facts]:
    results = context.shared(_results)
    return {
        graph: results[graph][index] for graph in step.node.subgraphs if index < len(results.get(graph, ()))
    }


def _results(context: Context) -> dict[Graph, list[Facts]]:
    return {step.scope.graph: step.scope.results for step in context.steps()}
