from collections.abc import Iterator

from onnxlint.plugin import (
    ClauseKind,
    Context,
    Example,
    Finding,
    Requirement,
    Rule,
    Severity,
    Witness,
    quoted,
)

_FED = "g (int64[batch, seq] position_ids) => (float[batch, seq, 4] y) { [embed] y = Gather(table, position_ids) }"
_COUNTED = """
    g (int64[batch, seq] input_ids) => (float[batch, seq, 4] y) <int64 one = {1}> {
        is_padding = Equal(input_ids, one)
        is_token = Not(is_padding)
        mask = Cast<to = 7>(is_token)
        counted = CumSum(mask, one)
        masked = Mul(counted, mask)
        positions = Add(masked, one)
        [embed] y = Gather(table, positions)
    }
"""
_TABLE = {"table": (32, 4)}


class PositionsPassTable(Rule):
    """A sequence is longer than the model's table of positions.

    GPT-2 is fed its positions, OPT counts them from the mask, and RoBERTa from the tokens that are not padding.
    No shape limits the length then, but a mask of ones, positions that count up and real tokens reach past the last
    row. The CPU provider fails there, and CUDA reads zeros without a word. Cut longer inputs.

    Odd values escape the limit, as a long input that is mostly padding does. It is therefore a warning at sizes that
    you name, and otherwise an info.
    """

    name = "positions-pass-table"
    category = "sizes"
    severity = Severity.WARNING
    failing = (
        Example(_FED, weights=_TABLE, at="embed", lint={"dims": {"seq": (1, 33)}}),
        Example(_FED, weights=_TABLE, at="embed", lint={"shapes": {"position_ids": (1, 100)}}),
        Example(_COUNTED, weights=_TABLE, at="embed", severity="info"),
    )
    passing = (
        Example(_FED, weights=_TABLE, lint={"dims": {"seq": (1, 32)}}),
        Example(_COUNTED, weights=_TABLE, lint={"dims": {"seq": (1, 30)}}),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        contract = context.contract
        reported = {fault.requirement.step.node for fault in context.faults}
        for requirement in contract.position_requirements:
            if requirement.guarded is False and requirement.step.node not in reported:
                point = contract.find(True)
                witness = None if point is None else contract.witness_at(point)
                yield self._finding(requirement, requirement.message, requirement.key, True, witness)
        for clause in (c for c in contract.position_clauses if c.requirement.step.node not in reported):
            is_named = clause.breaks_intent or clause.kind == ClauseKind.IMPOSSIBLE
            witness = None if clause.failing is None else contract.witness_at(clause.failing)
            limit = str(clause.requirement.condition)
            message = f"positions pass the end of their table unless {limit}"
            yield self._finding(clause.requirement, message, limit, is_named, witness)

    def _finding(
        self, requirement: Requirement, message: str, key: str, is_named: bool, witness: Witness | None
    ) -> Finding:
        operands = requirement.operands
        values = f"ordinary values of {quoted(operands['inputs'])}" if operands["inputs"] else "its positions"
        return self.finding(
            message,
            requirement.step,
            key=key,
            notes=[
                f"`{operands['table']}` has {operands['size']:,} rows, and {values} reach row {operands['index']}"
            ],
            help="make callers cut longer inputs, or export with a longer table",
            severity=Severity.WARNING if is_named else Severity.INFO,
            witness=witness,
        )
