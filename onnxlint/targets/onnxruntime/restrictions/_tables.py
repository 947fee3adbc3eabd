"""Requirements on the tables that some operators hold in their attributes, and that are read while the model loads."""

from typing import Any, NoReturn

from onnxlint.graph import Tensor
from onnxlint.inference.call import Call, Unknown
from onnxlint.targets.onnxruntime.restrictions._contrib import since

_REMEDY = "convert the model again, with a current converter; its tables do not describe one model"


def refuse_table(op: Call, template: str, **operands: Any) -> NoReturn:
    """Older releases read some such tables without a look, so it is only a warning there."""
    operands["remedy"] = _REMEDY
    op.record(False, "invalid-attribute", template, operands, at_load=True, advisory=not since(op, 32))
    raise Unknown


def entries(op: Call, name: str) -> int:
    """The length of a list, which some operators also take as a tensor."""
    value = op.attribute(name) or op.attribute(f"{name}_as_tensor") or ()
    return value.size if isinstance(value, Tensor) else len(value)


def require_entries(op: Call, name: str, count: int, source: str, *, or_more: bool = False) -> None:
    """`source` names the attribute that sets the count."""
    found = entries(op, name)
    if found < count or (found > count and not or_more):
        template = "`{name}` of {op} has {left} entries, but `{source}` calls for {right}"
        refuse_table(op, template, name=name, left=found, source=source, right=count)


def require_multiple(op: Call, name: str, count: int, source: str) -> None:
    if (found := entries(op, name)) % count:
        template = "`{name}` of {op} has {left} entries, but `{source}` calls for a multiple of {right}"
        refuse_table(op, template, name=name, left=found, source=source, right=count)


def the_one_of(op: Call, *names: str) -> str:
    """The name of the one list that is set."""
    given = [name for name in names if entries(op, name)]
    if len(given) != 1:
        wanted = " or ".join(f"`{name}`" for name in given or names)
        refuse_table(
            op, "{op} needs " + ("only one of {wanted}" if given else "entries in {wanted}"), wanted=wanted
        )
    return given[0]
