from collections.abc import Iterator

from onnxlint.plugin import (
    Context,
    Example,
    Finding,
    Fix,
    Rule,
    Severity,
    is_beyond_onnx,
    quoted,
    runtime_for,
)

from .._frames import in_function
from ._imports import imports_of
from ._operators import Standing, domain_label, uses

_RELU = "g (float[2] x) => (float[2] y) { y = Relu(x) }"
_OLDEST_SUPPORTED = 7


class UnsupportedOpset(Rule):
    """The model imports an opset that the runtime does not support.

    onnxruntime refuses a model that imports a newer version of any domain than it was released with, even
    if no node uses that domain. `onnx.helper.make_model` takes the newest opset of the installed onnx by
    default, which is often ahead. Export with a lower `opset_version`, or deploy a newer runtime; name the
    release that you deploy with `--runtime-version`.

    Opsets before 7 are not officially supported, but many of their operators run. That alone is only worth
    knowing; each operator without a kernel is an error of its own. Custom domains may have any version.
    """

    name = "unsupported-opset"
    category = "opsets"
    severity = Severity.ERROR
    per_scenario = False
    failing = (
        Example(_RELU, at=Example.MODEL, opset=99),
        Example(f'<ir_version: 10, opset_import: ["": 18, "ai.onnx.ml": 99]> {_RELU}', at=Example.MODEL),
        Example(in_function("b = Relu(a)", imports='"": 99'), at=Example.MODEL),
        Example(_RELU, at=Example.MODEL, opset=0),
        Example(_RELU, at=Example.MODEL, opset=6, severity="info"),
    )
    passing = (
        Example(_RELU, opset=7),
        Example(f'<ir_version: 10, opset_import: ["": 18, "my.ops": 99]> {_RELU}'),
    )

    def check(self, context: Context) -> Iterator[Finding]:
        model, runtime = context.model, context.deployment.runtime
        in_functions = [entry for function in model.functions for entry in function.opsets.items()]
        used = {node.domain for graph in model.graphs if context.loader.loads(graph) for node in graph.nodes}
        for domain, version in dict(sorted(imports_of(model) + in_functions)).items():
            limit = runtime.max_opset_of(domain)
            if is_beyond_onnx(domain, version):
                context.skip("operator-signatures", _unchecked(context, domain, version))
            if limit is not None and version > limit and context.deployment.is_onnxruntime:
                yield self._too_new(context, domain, version, limit)
        void = {domain: version for domain, version in in_functions if version < 1}
        for domain, version in {**model.opsets, **void}.items():
            about = f"the model imports opset {version} of `{domain_label(domain)}`"
            if domain in used and version < 1 and runtime.max_opset_of(domain) is not None:
                yield self.finding(
                    f"{about}, which does not exist",
                    key=f"{version} `{domain_label(domain)}`",
                    help="import the opset that it was made for",
                )
            elif (
                domain in used
                and not domain
                and version < _OLDEST_SUPPORTED
                and context.deployment.is_onnxruntime
            ):
                yield self.finding(
                    f"{about}, but onnxruntime promises to run only {_OLDEST_SUPPORTED} and later",
                    key=f"{version} `{domain_label(domain)}`",
                    help="export again at a current opset, or upgrade the model with `onnx.version_converter`",
                    severity=Severity.INFO,
                )

    def _too_new(self, context: Context, domain: str, version: int, limit: int) -> Finding:
        runtime, newest = context.deployment.runtime, runtime_for(None)
        is_unused = bool(domain) and all(node.domain != domain for node in context.model.nodes)
        help = f"export at opset {limit} or lower"
        if version <= (newest.max_opset_of(domain) or 0):
            help += f", or deploy a newer onnxruntime, such as {newest.version}"
        fix = Fix("remove-unused-opsets", "remove the import", safe=True, arguments={"domains": [domain]})
        return self.finding(
            f"the model imports opset {version} of `{domain_label(domain)}`, "
            f"but onnxruntime {runtime.version} supports up to {limit}",
            key=f"{version} `{domain_label(domain)}`",
            help="no node uses this domain, so remove its import" if is_unused else help,
            fix=fix if is_unused else None,
        )


def _unchecked(context: Context, domain: str, version: int) -> str:
    new = dict.fromkeys(use.op_type for use in uses(context, Standing.UNCHECKED) if use.domain == domain)
    return (
        f"the installed onnx lacks the signatures of `{domain_label(domain)}` {version}"
        + (f", and has none at all for {quoted(new)}" if new else "")
        + "; upgrade onnx to have types, attributes and numbers of inputs checked"
    )
