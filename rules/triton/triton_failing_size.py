from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial

from onnxlint.plugin import ClauseKind, Context, Finding, Scenario, Severity, Spot, triton

from ._base import Folder, Loaded, TritonRule, completion_notes, in_each_version, unproven
from ._examples import BATCHED, served

_Search = Callable[[Scenario], Finding | None]

_BAKED = """
    g (float[batch, 4] x) => (float[batch, 4] y) <int64[2] one_row = {1, 4}> {
        [flatten] row = Reshape(x, one_row)
        y = Add(x, row)
    }"""
_PAIRS = """
    g (float[batch, length] x) => (float[batch, n, 2] y) <int64[3] pairs = {0, -1, 2}> {
        [pair] y = Reshape(x, pairs)
    }"""
_PAIRED = BATCHED.replace("[4]", "[%d]", 1).replace("[4]", "[-1, 2]")


class TritonFailingSize(TritonRule):
    """The model fails at a size that its `config.pbtxt` lets clients send.

    Every batch from 1 to `max_batch_size` must work, and so must each dynamic axis at the size that
    `dims`, a state or a warm-up fixes it at. A -1 promises no particular size. Triton checks only the
    declared shapes, so it loads such a model; a batch size that was baked in at export then fails only
    under load. With `--run`, the model is also run at these sizes.
    """

    name = "triton-failing-size"
    failing = (
        served(BATCHED, _BAKED, line=2),
        served(_PAIRED % 5, _PAIRS, line=3),
        served('backend: "onnxruntime"', _BAKED, line=1),
    )
    passing = (
        served(BATCHED.replace("size: 8", "size: 1"), _BAKED),
        served(_PAIRED % 6, _PAIRS),
        served(_PAIRED % -1, _PAIRS),
    )

    def check_bundle(self, context: Folder) -> Iterator[Finding]:
        return in_each_version(context, partial(self._findings, context))

    def _findings(self, context: Folder, loaded: Loaded) -> Iterator[Finding]:
        serving, path = loaded.serving, loaded.version.path
        own = cache(lambda: {item.site for item in _errors(context, path, Scenario())})

        def failure(sizes: Scenario) -> Finding | None:
            for item in _errors(context, path, sizes):
                # What the model's own report has too counts only where it limits one of these sizes.
                if item.site not in own() or _limits(loaded.model, item, sizes):
                    return item
            return None

        if loaded.model.inference.failure is not None:
            context.skip(self.name, serving.config.spot.file, "the model fails at every size")
            return
        fixed = serving.fixed_sizes
        if serving.has_namesakes:
            # Only whole shapes can tell such axes apart.
            found = self._with_shapes(context, loaded, failure)
        elif (fixed or serving.batch_axes) and (
            cause := failure(serving.sizes(fixed, serving.max_batch_size))
        ):
            found = self._blamed(serving, fixed, cause, failure)
        else:
            found = None
        if found:
            yield found
            return
        for at, shapes in serving.warmups:
            if cause := failure(Scenario(shapes)):
                help = "warm it up with sizes that `onnxlint contract` lists"
                yield self._finding(
                    "the model fails at the sizes of this warm-up", at, "warm-up", cause, help
                )

    def _blamed(
        self, serving: triton.Serving, fixed: Mapping[str, int], cause: Finding, failure: _Search
    ) -> Finding:
        alone = failure(serving.sizes(fixed, 1)) if serving.max_batch_size > 1 else cause
        if alone is None or not fixed or (serving.batch_axes and failure(serving.sizes({}, 1))):
            return self._batch(serving, cause)
        suspects = ((name, failure(serving.sizes({name: size}, 1))) for name, size in fixed.items())
        name, sole = next(((name, found) for name, found in suspects if found), (None, alone))
        named = {name: fixed[name]} if name else fixed
        sizes = " and ".join(f"`{axis}` at {size}" for axis, size in named.items())
        at = next(iter(serving.fixed_axes[next(iter(named))].values()))
        help = "write sizes that `onnxlint contract` lists, or change the model so that it takes these"
        finding = self._finding(
            f"the configuration fixes {sizes}, where the model fails", at, sizes, sole, help
        )
        if all(map(serving.is_fixed_everywhere, named)):
            return finding
        return unproven(finding, "this takes the open axes of that name to have the same size")

    def _with_shapes(self, context: Folder, loaded: Loaded, failure: _Search) -> Finding | None:
        serving = loaded.serving
        for batch in dict.fromkeys([1, max(serving.max_batch_size, 1)]):
            shapes = serving.shapes_at(batch)
            if shapes is None:
                reason = "its sizes were not checked: axes of one name are given different ones, and others are open"
                context.skip(self.name, serving.config.spot.file, reason)
                return None
            if (cause := failure(Scenario(shapes))) and batch > 1:
                return self._batch(serving, cause)
            if cause:
                help = "write sizes that `onnxlint contract` lists"
                return self._finding(
                    "the model fails at these `dims`", serving.inputs[0].shape_at(), "dims", cause, help
                )
        return None

    def _batch(self, serving: triton.Serving, cause: Finding) -> Finding:
        largest = serving.max_batch_size
        finding = self._finding(
            f"the model does not take every batch up to `max_batch_size`, which is {largest}",
            serving.config.at("max_batch_size"),
            f"batch {largest}",
            cause,
            "export the model so that it takes any batch, or write the largest that it does take",
        ).noting(*completion_notes(serving))
        return (
            unproven(finding, "unless it finds an output's first axis fixed")
            if serving.is_batch_in_doubt
            else finding
        )

    def _finding(self, message: str, at: Spot, key: str, cause: Finding, help: str) -> Finding:
        node = f"at node `{cause.place.label}` ({cause.place.op_type}), " if cause.place else ""
        source = f", from {cause.source}" if cause.source else ""
        finding = self.finding(message, at, key=key, notes=[f"{node}{cause.message}{source}"], help=help)
        witness = {
            name: getattr(cause, name) for name in ("witness", "witness_dims", "witness_values", "confirmed")
        }
        return replace(finding, **witness)


def _limits(model: Context, finding: Finding, sizes: Scenario) -> bool:
    return finding.place is not None and any(
        clause.kind != ClauseKind.IMPOSSIBLE
        and clause.requirement.step.node.label == finding.place.label
        and all(axis in sizes.dims or sizes.shapes for axis in clause.axes)
        for clause in model.contract.clauses
    )


def _errors(context: Folder, path: str, sizes: Scenario) -> list[Finding]:
    found = context.findings_at(path, sizes)
    return [item for item in found if item.severity == Severity.ERROR and item.witness_fails]
