from collections.abc import Iterator

from onnxlint.plugin import Context, Finding, Rule, Severity, counted, fold_many, grouped, quoted

from .._breaches import error_if
from .._stored_tensors import is_read, stored_tensors

_KEYS = ("location", "offset", "length", "checksum")
_FIRST_WITH_PREPACKED = 1, 21


class InvalidExternalDataKey(Rule):
    """The description of a tensor's external data has an entry that onnxruntime refuses.

    onnxruntime takes `location`, `offset`, `length` and `checksum`, each with a value, and from 1.21 on its
    own `prepacked` entries. Anything else fails with only "model format error!". The usual one is `basepath`,
    which onnx's own helpers can write and `onnx.checker` accepts. Remove the entry from the tensor's
    `external_data`; the data file stays as it is.

    If the model does not use the tensor, this is a warning.
    """

    name = "invalid-external-data-key"
    category = "files"
    severity = Severity.ERROR
    per_scenario = False

    def check(self, context: Context) -> Iterator[Finding]:
        return fold_many(self._findings(context))

    def _findings(self, context: Context) -> Iterator[Finding]:
        refused = [
            (stored, key, fault)
            for stored in context.shared(stored_tensors)
            if stored.tensor.location and not stored.tensor.problem
            for key, value in dict.fromkeys(stored.tensor.external_entries)
            if (fault := _fault(context, key, value))
        ]
        for group in grouped(refused, lambda entry: entry[1]):
            needed = [entry for entry in group if is_read(context, entry[0])]
            first, key, fault = (needed or group)[0]
            names = list(dict.fromkeys(stored.name for stored, _, _ in group))
            notes = [f"this affects {counted(len(names), 'tensor')}: {quoted(names)}"]
            notes.append(
                'onnxruntime says only "model format error!"' if needed else "the model uses none of them"
            )
            yield self.finding(
                f"the external data of `{first.name}` has the key `{key}`, {fault}",
                first.node,
                key=f"`{key}`",
                tensor=first.name,
                notes=notes,
                help="load the model with `load_external_data=False`, remove this entry from each tensor's "
                "`external_data`, and save it in the same folder",
                severity=error_if(bool(needed)),
            )


def _fault(context: Context, key: str, value: str | None) -> str | None:
    if key.startswith("prepacked"):
        if context.deployment.runtime.release < _FIRST_WITH_PREPACKED:
            return "which onnxruntime knows only from 1.21 on"
        return "without a value" if value is None else None
    if key not in _KEYS:
        return "which onnxruntime does not know"
    if value and key in ("offset", "length") and not value.isdecimal():
        return "whose value is not a count"
    return None if value else "without a value"
