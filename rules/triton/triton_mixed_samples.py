from collections.abc import Iterator
from functools import partial

from onnxlint.plugin import Example, Finding, Severity, triton

from ._base import Folder, Loaded, TritonRule, completion_notes, in_each_version, unbatching
from ._batches import batched
from ._examples import BATCHED, served

_SOFTMAX = "g (float[n, 4] x) => (float[n, 4] y) { [across] y = Softmax <axis = 0> (x) }"
_CENTRED = """
    g (float[n, 4] x) => (float[n, 4] y) <int64[1] axes = {%d}> {
        [centre] mean = ReduceMean(x, axes)
        y = Sub(x, mean)
    }"""
_RECURRENT = "g (float[n, 5, 4] x) => (float[n, 1, 5, 2] y) { [rnn] y = RNN <hidden_size = 2> (x, w, r) }"
_FIRST = """
    g (float[n, 4] x) => (float[n, 4] y) <int64[1] zero = {0}> {
        [pick] first = Gather <axis = %d> (x, zero)
        y = Sub(x, first)
    }"""
_RUNNING = "g (float[n, 4] x) => (float[n, 4] y) <int64 axis = {%d}> { [sum] y = CumSum(x, axis) }"
_SCRAMBLED = """
    g (float[n, 4] x) => (float[n, 4] y) <int64[2] rows = {-1, 4}> {
        columns = Transpose(x)
        [view] y = Reshape(columns, rows)
    }"""


class TritonMixedSamples(TritonRule):
    """Triton batches a model in which one sample's result depends on the others.

    A client's answer then changes with who else is asking, and can leak their data. Found are a softmax
    or a norm across the batch, a sum or a product over it, an index into it, scores of all pairs of
    samples, a recurrent layer that takes the batch for time, and a reshape in place of a transpose. The
    configuration says which axis is the batch, so its name does not matter.

    With `--run`, `batch-dependent-output` finds other causes too.
    """

    name = "triton-mixed-samples"
    severity = Severity.WARNING
    failing = (
        served(BATCHED + "dynamic_batching {}", _CENTRED % 0, line=4),
        served(BATCHED, _SOFTMAX, line=4),
        served("", Example(_RECURRENT, weights={"w": (1, 2, 4), "r": (1, 2, 2)}), line=1),
        served(BATCHED, _SCRAMBLED, line=4),
        served(BATCHED, _FIRST % 0, line=4),
        served(BATCHED, _RUNNING % 0, line=4),
    )
    passing = (
        served(BATCHED, _CENTRED % 1),
        served(BATCHED, _FIRST % 1),
        served(BATCHED, _RUNNING % -1),
        served(BATCHED.replace("size: 8", "size: 1"), _SOFTMAX),
    )

    def check_bundle(self, context: Folder) -> Iterator[Finding]:
        return in_each_version(context, partial(self._findings, context))

    def _findings(self, context: Folder, loaded: Loaded) -> Iterator[Finding]:
        serving = loaded.serving
        if serving.max_batch_size < 2 or (served := batched(context, loaded)) is None:
            return
        mixings, seen = triton.mixings(served.model, served.batch), set()
        for name, facts, at in served.outputs:
            mixing = mixings.get(facts)
            if mixing is None or mixing in seen or (facts.shape or ())[:1] != (served.batch,):
                continue
            seen.add(mixing)
            node = mixing.step.node
            others = (
                "other clients' requests" if serving.joins_requests else "the other samples of its request"
            )
            yield self.finding(
                f"a sample's `{name}` depends on {others}",
                at,
                key="",
                tensor=name,
                notes=[f"node `{node.label}` ({node.op_type}) {mixing.kind}", *completion_notes(serving)],
                help=f"check which axis that node works along; if it is meant so, {unbatching(serving)}",
            )
