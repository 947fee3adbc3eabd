from collections.abc import Iterator

from onnxlint.plugin import Context, Finding, Rule, Severity, counted, listed, provider_name


class ObservedCpuFallback(Rule):
    """The provider that ran the model left some nodes to the CPU.

    With `--run webgpu`, onnxruntime says where it placed each node. One that the provider has no kernel for runs on
    the CPU, and its tensors are copied there and back, which can cost more than the rest of the model. Most are
    operations on int64, so casting to int32 often helps.

    Arithmetic on shapes belongs on the CPU and is not reported. For CUDA, see `cuda-cpu-fallback`.
    """

    name = "observed-cpu-fallback"
    category = "runtime"
    severity = Severity.INFO

    def check(self, context: Context) -> Iterator[Finding]:
        execution = context.execution
        if (
            execution is None
            or execution.provider is None
            or execution.provider in ("cpu", "cuda", "tensorrt")
        ):
            return
        placement, provider = execution.placement or {}, provider_name(execution.provider)
        left = [
            step
            for step in context.steps()
            if placement.get(step.node) == "cpu" and step.outputs and context.depends_on_data(step.output())
        ]
        if left:
            kinds = dict.fromkeys(
                f"{step.operator} on {(step.value_inputs or step.outputs)[0].dtype}" for step in left
            )
            yield self.finding(
                f"{provider} left {counted(len(left), 'node')} to the CPU: {listed(list(kinds))}",
                left[0],
                key=", ".join(sorted(kinds)),
                help="if their tensors are large, cast them to float32 or int32, or move these steps out of the model",
            )
