from collections.abc import Iterator

from onnxlint.plugin import Context, Example, Facts, Finding, Rule, Severity, Step, Trait, fold_identical

_LAYERS = (Trait.PRODUCT, Trait.CONVOLVES)
_KEEP_SCALE = (Trait.PICKS, "Concat", "Gelu", "LeakyRelu", "Relu", "Where")
_LARGEST_EXPONENT = {"float16": 11, "bfloat16": 88, "float32": 88}


def _spelled(logits: str, end: str = "y = Div(e, total)", dtype: str = "float") -> Example:
    text = f"""
        g ({dtype}[N, 8] x) => ({dtype}[A, B] y) <int64[1] last = {{-1}}> {{
            {logits}
            e = Exp(z)
            total = ReduceSum(e, last)
            {end}
        }}"""
    return Example(text, at="e", weights={"w": (8, 8)} if "w)" in logits else {})


class UnstableSoftmax(Rule):
    """A softmax is spelled out as `exp(x) / sum(exp(x))`, and can overflow.

    `exp` is infinite above 88 in float32 and above 11 in float16, and infinity divided by infinity is
    NaN. Logits of that size are rare in tests and do occur in production. The Softmax operator subtracts
    the maximum first, and is faster too. `log(sum(exp(x)))` has the same flaw.

    Call `softmax`, `log_softmax` or `logsumexp` in the source model, or subtract `x.max()` first.

    It is left alone where the maximum is subtracted, or where the logits are bounded: by a tanh or a
    clip, as cosine similarities, or as negated distances.
    """

    name = "unstable-softmax"
    category = "numerics"
    severity = Severity.WARNING
    per_scenario = False
    failing = (
        _spelled("z = MatMul(x, w)"),
        _spelled("z = Relu(x)", "r = Reciprocal(total) y = Mul(e, r)", "float16"),
        _spelled("z = MatMul(x, w)", "y = Log(total)"),
        _spelled(
            "t = Constant <value_float = 0.1> () s = Gemm <transB = 1> (x, x) z = Div(s, t)",
            "safe = Add(total, t) y = Div(e, safe)",
        ),
    )
    passing = (
        _spelled("top = ReduceMax(x, last) z = Sub(x, top)"),
        _spelled("top = ReduceMax(x, last) down = Neg(top) z = Add(x, down)"),
        _spelled("s = MatMul(x, w) z = Tanh(s)"),
        _spelled("d = Mul(x, x) z = Neg(d)"),
        _spelled("u = LpNormalization(x) z = Gemm <transB = 1> (u, u)"),
        _spelled("z = MatMul(x, w)", "y = Identity(total)"),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_identical(self._findings(context))

    def _findings(self, context: Context) -> Iterator[Finding]:
        for step in context.running("Exp"):
            dtype = step.input(0).dtype
            end = _normalisation(context, step) if dtype in _LARGEST_EXPONENT else None
            if end is None or not self._is_unbounded(context, step.input(0)):
                continue
            kind, remedy = ("log-sum-exp", "logsumexp") if end.operator == "Log" else ("softmax", "softmax")
            yield self.finding(
                f"a spelled-out {kind} overflows once a {dtype} logit exceeds {_LARGEST_EXPONENT[dtype or '']}",
                step,
                key=f"{kind} {dtype}",
                notes=[
                    f"nothing bounds `{step.node.inputs[0]}`, and its maximum is not subtracted",
                    f"`{end.node.label}` ({end.node.op_type}) then gives NaN or infinity",
                ],
                help=f"call `{remedy}` in the source model, or subtract `x.max(dim, keepdim=True)` before `exp`",
            )

    def _is_unbounded(self, context: Context, facts: Facts) -> bool:
        """Whether the logits are plainly those of a layer or an input. What is unclear counts as bounded."""
        while (step := facts.step) is not None:
            context.spend()
            varying = [
                item
                for item in step.value_inputs
                if context.depends_on_data(item) and item.dtype == facts.dtype
            ]
            if step.is_a(*_LAYERS):
                return bool(varying) and not any(_is_bounded(context, item) for item in varying)
            if step.is_a(Trait.MOVES):
                varying = [step.input(0)]
            elif step.operator == "Add":
                if any(
                    item.made_by("Neg", "ReduceMax")
                    for item in context.upstream(facts, Trait.MOVES, "Add", "Mul")
                ):
                    return False
                varying = sorted(varying, key=lambda item: not item.made_by(*_LAYERS))[:1]
            elif step.operator in ("Mul", "Div"):
                if len(varying) != 1 or not self._keeps_sign(context, step, varying[0]):
                    return False
            elif not step.is_a(*_KEEP_SCALE):
                return False
            if not varying:
                return False
            facts = varying[0]
        return facts.stored is None

    def _keeps_sign(self, context: Context, step: Step, scaled: Facts) -> bool:
        if step.operator == "Div" and step.input(0) is not scaled:
            return False
        factor = step.input(1 if step.input(0) is scaled else 0)
        constant = context.constant(factor)
        # A factor that is computed from sizes, such as the root of the head width, is positive.
        return context.source_of(factor).made_by("Sqrt") if constant is None else constant.values.lowest > 0


def _is_bounded(context: Context, facts: Facts) -> bool:
    facts = context.source_of(facts)
    step = facts.step
    # Scaling by a number changes nothing; dividing by a computed tensor is a normalisation.
    if step and step.operator in ("Mul", "Div") and context.source_of(step.input(1)).static_size == 1:
        facts = context.source_of(step.input(0))
    return facts.made_by(Trait.BOUNDED, "Div")


def _normalisation(context: Context, exp: Step) -> Step | None:
    """The step that divides the exponentials by their sum, or takes its logarithm."""
    uses = list(context.downstream(exp.output(), Trait.MOVES, "Mul", "Where"))
    numerators = {facts for facts, _ in uses}
    for total in (step for _, step in uses if step.operator == "ReduceSum"):
        for facts, step in context.downstream(
            total.output(), Trait.MOVES, "Add", "Clip", "Max", "Reciprocal"
        ):
            is_quotient = step.operator == "Div" and step.input(1) is facts and step.input(0) in numerators
            is_product = step.operator == "Mul" and context.source_of(facts).made_by("Reciprocal")
            if (
                step.operator == "Log"
                or is_quotient
                or (is_product and not numerators.isdisjoint(step.inputs))
            ):
                return step
    return None
