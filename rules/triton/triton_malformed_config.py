from collections.abc import Iterator

from onnxlint.plugin import Finding, triton

from ._base import Folder, TritonRule
from ._examples import BATCHED, served


class TritonMalformedConfig(TritonRule):
    """Triton cannot parse a `config.pbtxt`.

    The file is in protobuf's text format. That has no comma at the end of a list, quotes around strings
    but not around types, and `#` for comments. A field that is no list may be given only once, and
    a model has one scheduler. The other checks of the folder wait until the file can be read.
    """

    name = "triton-malformed-config"
    failing = (
        served(BATCHED.replace("[4]", "[4,]", 1), line=3),
        served(BATCHED.replace("TYPE_FP32", '"TYPE_FP32"', 1), line=3),
        served(BATCHED + "max_batch_size: 16", line=5),
        served(BATCHED + "dynamic_batching {}\nsequence_batching {}", line=6),
        served(BATCHED + "dynamic_batching {\n  preserve_ordering: true", line=6),
    )
    passing = (served(BATCHED + "instance_group [{ count: 0x2, kind: KIND_CPU }, <count: 1>];  # two"),)

    def check_bundle(self, context: Folder) -> Iterator[Finding]:
        for problem in context.bundle.problems if context.bundle.backend != triton.Backend.OTHER else ():
            if problem.kind == triton.ProblemKind.MALFORMED:
                yield self.finding(problem.message, problem.spot, key=problem.key, help=problem.help)
