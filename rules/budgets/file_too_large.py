import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from onnxlint.plugin import Context, Example, Finding, Model, format_bytes, listed

from ._budget import Budget

_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?)b|b|bytes)?\s*", re.IGNORECASE)


def _limited(size: object) -> Example:
    options = {"file-too-large": {"max-size": size}}
    text = "g (float[N, 64] x) => (float[N, 64] y) { y = MatMul(x, w) }"
    return Example(text, at=Example.MODEL, weights={"w": (64, 64)}, lint={"options": options})


class FileTooLarge(Budget):
    """The model, with its external data, is larger than the budget.

    Set `max-size` to a number of bytes, or to a size such as `"50 MB"` or `"1.5 GiB"`. A release that
    grew, because a weight was duplicated or quantization was skipped, then fails before it ships.

    The finding names the largest tensors. Quantize them, convert them to float16, or tie the copies.
    """

    name = "file-too-large"
    default_options: ClassVar = {"max-size": None}
    failing = (_limited("10 kB"), _limited(16384), _limited("0.01MiB"))
    passing = (_limited("17 KiB"), _limited("1 GB"))

    def __init__(self, options: Mapping[str, Any] | None = None) -> None:
        super().__init__(options)
        limit = _bytes_in(self.options["max-size"])
        if limit is None or not 1 <= limit < math.inf:
            raise self.malformed("max-size", 'a number of bytes or a size such as "50 MB"')
        self._limit = int(limit)

    def check(self, context: Context) -> Iterator[Finding]:
        model = context.model
        own = model.path.stat().st_size if model.path else model.full_proto().ByteSize()
        external = _external_bytes(model)
        total = own + external
        if total <= self._limit:
            return
        notes = [f"that is {total - self._limit:,} bytes too many"]
        if external:
            notes.append(f"the file has {format_bytes(own)}, and its external data {format_bytes(external)}")
        largest = sorted(((tensor.nbytes, name) for name, tensor, _ in model.tensors()), reverse=True)[:3]
        if largest:
            notes.append("largest: " + listed([f"`{name}` ({format_bytes(size)})" for size, name in largest]))
        yield self.finding(
            f"the model takes {format_bytes(total)}, but its budget is {format_bytes(self._limit)}",
            key=f"{format_bytes(total)} {format_bytes(self._limit)}",
            notes=notes,
            help="quantize the weights or convert them to float16, or raise `max-size`",
        )


def _bytes_in(value: object) -> float | None:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    match = _SIZE.fullmatch(value) if isinstance(value, str) else None
    if match is None:
        return None
    number, prefix, binary = match.groups()
    power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
    return float(number) * float((1024 if binary else 1000) ** power)


def _external_bytes(model: Model) -> int:
    """The size of each data file; for one that cannot be read, of the tensors that it should hold."""
    files: dict[object, int] = {}
    missing = 0
    for _, tensor, _ in model.tensors():
        if (location := tensor.location) is None:
            continue
        if tensor.problem or model.path is None:
            missing += tensor.nbytes
        else:
            file = (model.path.parent / location).resolve()
            files[file] = file.stat().st_size
    return sum(files.values()) + missing
