from collections.abc import Iterator
from functools import partial

from onnxlint.plugin import Finding, Severity, format_shape, triton

from ._base import Folder, Loaded, TritonRule, completion_notes, in_each_version, unbatching
from ._batches import batched
from ._examples import BATCHED, served

_HALVES = "g (float[batch, 4] x) => (float[rows, 2] y) <int64[2] halves = {-1, 2}> { y = Reshape(x, halves) }"
_TIME_FIRST = (
    "g (float[batch, time, 4] x) => (float[time, batch, 4] y) { y = Transpose <perm = [1, 0, 2]> (x) }"
)
_FOUND = "g (float[batch, 4] x) => (int64[found, 2] y) { where = NonZero(x) y = Transpose(where) }"
_RENAMED = "g (float[n, 4] x, float[m, 4] z) => (float[k, 4] y) { y = Add(z, x) }"


class TritonOutputNotBatched(TritonRule):
    """Triton splits an output among its clients by rows, but its first axis is not the batch.

    The server asks only that this axis be dynamic. It then hands each request as many rows as it sent
    samples, so clients get a part of their result, or another client's, without any error. It happens to
    lists of detections, to outputs with time first, and to tokens that were folded into the batch.

    A configuration that does not list its inputs and outputs turns batching on by itself, even with
    `max_batch_size: 0`.
    """

    name = "triton-output-not-batched"
    severity = Severity.WARNING
    failing = (
        served(
            BATCHED.replace('"y" data_type: TYPE_FP32 dims: [4]', '"y" data_type: TYPE_FP32 dims: [2]'),
            _HALVES,
            line=4,
        ),
        served("max_batch_size: 0", _TIME_FIRST, line=1),
        served("max_batch_size: 1", _FOUND, line=1),
    )
    passing = (
        served(BATCHED),
        served("", _RENAMED),
        served(
            BATCHED.replace("size: 8", "size: 0").replace("[4]", "[-1, 4]", 1).replace("[4]", "[-1, 2]"),
            _HALVES,
        ),
    )

    def check_bundle(self, context: Folder) -> Iterator[Finding]:
        return in_each_version(context, partial(self._findings, context))

    def _findings(self, context: Folder, loaded: Loaded) -> Iterator[Finding]:
        serving, served = loaded.serving, batched(context, loaded)
        if served is None:
            return
        for name, facts, at in served.outputs:
            if not triton.has_known_rows(served.model, facts):
                context.skip(self.name, at.file, f"the first axis of `{name}` could not be inferred")
            elif stray := triton.stray_rows(served.model.contract, served.batch, facts):
                rows = "" if stray.witness else ", and the data decides how many rows it has"
                harm = (
                    "clients get each other's rows" if serving.joins_requests else "rows are lost or misread"
                )
                yield self.finding(
                    f"the first axis of `{name}` is not the batch, so {harm}",
                    at,
                    key="",
                    tensor=name,
                    notes=[
                        f"`{name}` is {format_shape(facts.shape)} when the batch size is `{served.batch}`{rows}",
                        *completion_notes(serving),
                    ],
                    help=f"make the model return one row for each sample, or {unbatching(serving)}",
                    witness=stray.witness,
                    witness_fails=False,
                )
