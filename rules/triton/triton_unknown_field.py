from collections.abc import Iterator

from onnxlint.plugin import Finding, triton

from ._base import Folder, TritonRule, unproven
from ._examples import BATCHED, served


class TritonUnknownField(TritonRule):
    """A `config.pbtxt` has a field, or a value such as a type, that Triton does not know.

    Triton then refuses the whole file. It is an error where the name is a slip for a known one: in its
    case, its underscores, its plural or one letter, or a type as numpy spells it. Any other name may
    come from a release that is newer than onnxlint's table, so it is a warning, and the rest of the
    file is still checked.
    """

    name = "triton-unknown-field"
    failing = (
        served(BATCHED.replace("max_batch_size", "max_batchsize"), line=2),
        served(BATCHED.replace("TYPE_FP32", "TYPE_FLOAT32", 1), line=3),
        served(BATCHED + "preferred_batch_size: [4]", line=5, severity="warning"),
        served(BATCHED + "tracing { rate: 0.5 }", line=5, severity="warning"),
        served(BATCHED + "instance_group { kind: KIND_NPU }", line=5, severity="warning"),
    )
    passing = (served(BATCHED + "dynamic_batching { preferred_batch_size: [4] }"),)

    def check_bundle(self, context: Folder) -> Iterator[Finding]:
        for problem in context.bundle.problems if context.bundle.backend != triton.Backend.OTHER else ():
            finding = self.finding(problem.message, problem.spot, key=problem.key, help=problem.help)
            if problem.kind == triton.ProblemKind.MISSPELT:
                yield finding
            elif problem.kind == triton.ProblemKind.UNKNOWN:
                yield unproven(finding, "it refuses the file, but a newer server may know this")
