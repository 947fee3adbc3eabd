"""Shared by the rules that word a node's breach of its operator's signature."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace

from onnxlint.plugin import (
    FEW,
    Context,
    Fault,
    Finding,
    GraphRole,
    Requirement,
    RequirementRule,
    Severity,
    Step,
    grouped,
    newest_opset,
    newest_schema,
    schema_for,
    standing_for,
)

from ._breaches import tolerance


class _SignatureRule(RequirementRule):
    """Folds repeats, and knows the breaches that onnxruntime overlooks."""

    def cause(self, context: Context, requirement: Requirement) -> Hashable:
        """Faults with the same cause are one finding."""
        return requirement.step.node

    def check(self, context: Context) -> Iterator[Finding]:
        def gravity(fault: Fault) -> Hashable:
            return fault.certainty, _is_overlooked(context, fault.requirement)

        faults = [
            fault
            for fault in context.faults
            if self.accepts(context, fault.requirement) and not _is_echo(context, fault.requirement)
        ]
        causes = grouped(faults, lambda fault: (gravity(fault), self.cause(context, fault.requirement)))
        for alike in grouped(causes, lambda group: (gravity(group[0]), group[0].requirement.message)):
            merged = alike if len(alike) <= FEW else [[fault for group in alike for fault in group]]
            for first, *others in merged:
                labels = [fault.requirement.step.node.label for fault in others]
                yield standing_for(self.report(context, first), labels)

    def report(self, context: Context, fault: Fault) -> Finding:
        finding = super().report(context, fault)
        if finding.severity is Severity.ERROR and _is_overlooked(context, fault.requirement):
            return replace(finding, severity=Severity.WARNING, notes=(*finding.notes, *tolerance(False)))
        return _with_other_releases(context, fault.requirement.step, finding)


def opsets_where(step: Step, holds: Callable[[int], bool]) -> list[int]:
    """The opsets at which the node's operator exists and something holds of it."""
    node = step.node
    versions = range(1, (newest_opset(node.domain) or 0) + 1)
    return [opset for opset in versions if schema_for(node.domain, node.op_type, opset) and holds(opset)]


def other_opset_help(step: Step, fitting: list[int]) -> str | None:
    """Advice for a node that is written for other opsets than the model's."""
    if not fitting:
        return None
    form = f"opset {fitting[0]} and later" if fitting[0] > step.opset else f"opsets up to {fitting[-1]}"
    if fitting[0] < step.opset < fitting[-1]:
        return None
    return (
        f"the node has the form of {form}; export again at the opset that you need, or use "
        "`onnx.version_converter`, since changing the opset number alone does not rewrite the nodes"
    )


def _with_other_releases(context: Context, step: Step, finding: Finding) -> Finding:
    """The signatures of onnxruntime's own operators change with the release, not with the opset."""
    if step.schema is None or step.schema.definition is not None:
        return finding
    runtime = context.deployment.runtime
    versions = runtime.releases_taking(step)
    if not versions or runtime.described_by in versions:
        return finding
    span = versions[0] if len(versions) == 1 else f"{versions[0]} to {versions[-1]}"
    return replace(
        finding.noting(f"the node has the form of onnxruntime {span}; the target is {runtime.version}"),
        help="deploy such a release, or optimize and quantize with the one that you deploy",
    )


def _is_echo(context: Context, requirement: Requirement) -> bool:
    """Whether no signature clearly holds, or the attribute is malformed. Other rules report that."""
    step, node = requirement.step, requirement.step.node
    newest = newest_opset(node.domain)
    name = requirement.operands.get("name") if "attribute" in requirement.kind else None
    if not context.model.opsets or name == "" or node.attribute_types.get(str(name)) == "UNDEFINED":
        return True
    if newest is None:
        return False
    registration = context.deployment.runtime.registration(node.domain, node.op_type, step.opset)
    if step.schema and step.schema.deprecated and (registration is None or registration.deprecated):
        return True
    is_too_new = schema_for(node.domain, node.op_type, step.opset) is None and newest_schema(
        node.domain, node.op_type
    )
    is_missing = is_too_new and not context.deployment.runtime.knows(node.domain, node.op_type, step.opset)
    return bool(is_missing) or step.opset > newest or step.scope.opsets.get(node.domain, 1) < 1


def _is_overlooked(context: Context, requirement: Requirement) -> bool:
    step, node = requirement.step, requirement.step.node
    if requirement.kind == "wrong-arity" and node.graph.root.role == GraphRole.FUNCTION:
        return False
    if context.loader.stores(node):
        # The runtime takes the first attribute for the value, and looks no further.
        is_usable = bool(step.attributes) and len(node.outputs) == 1
        return is_usable and (
            requirement.kind == "invalid-attribute" or not context.loader.checks(node.graph)
        )
    # A function's nodes are inlined, and then held against the model's opset in place of the function's.
    own, models = (
        schema_for(node.domain, node.op_type, opset)
        for opset in (step.opset, context.model.opsets.get(node.domain, step.opset))
    )
    return own is not None and models is not None and own.since != models.since
