"""Tells a misspelt name from one that a later release of Triton may have added."""

from collections.abc import Collection

# What ONNX, numpy and Triton's own protocol call the types that a configuration spells otherwise.
_OTHER_SPELLINGS = {
    "float": "fp32",
    "float16": "fp16",
    "float32": "fp32",
    "float64": "fp64",
    "half": "fp16",
    "double": "fp64",
    "bfloat16": "bf16",
    "int": "int32",
    "long": "int64",
    "boolean": "bool",
    "bytes": "string",
    "str": "string",
}
# `KIND_NPU` is one letter from `KIND_GPU`, as `UINT16` is from `INT16`, and no slip.
_LONGEST_ABBREVIATION = 4


def meant_field(name: str, known: Collection[str]) -> str | None:
    """The field that this name can only be a slip for."""
    return next((item for item in known if _is_slip(name, item) or _is_other_number(name, item)), None)


def meant_value(name: str, known: Collection[str]) -> str | None:
    """The same for an enum's value, whose prefix may be missing."""
    prefix = "".join(next(iter(known)).partition("_")[:2])
    prefix = prefix if all(item.startswith(prefix) for item in known) else ""
    bare = name.upper().removeprefix(prefix)
    spelled = prefix + _OTHER_SPELLINGS.get(bare.lower(), bare).upper()
    if spelled in known:
        return spelled
    return next((item for item in known if _is_slip(spelled, item) or _is_slip(name, item)), None)


def _squashed(name: str) -> str:
    return name.replace("_", "").lower()


def _shared_start(one: str, other: str) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))


def _is_other_number(name: str, known: str) -> bool:
    return _squashed(name).removesuffix("s") == _squashed(known).removesuffix("s")


def _is_slip(name: str, known: str) -> bool:
    """Whether they differ only by case and underscores, and two swapped letters or one letter of a long word."""
    given, right = _squashed(name), _squashed(known)
    if given == right:
        return True
    start = _shared_start(given, right)
    end = _shared_start(given[start:][::-1], right[start:][::-1])
    typed, meant = given[start : len(given) - end], right[start : len(right) - end]
    if len(typed) == 2 and typed == meant[::-1]:
        return True
    if max(len(typed), len(meant)) > 1 or not (typed + meant).isalpha():
        return False
    word = [word for word in known.split("_") for _ in word][min(start, len(right) - 1)]
    is_abbreviation = len(word) <= _LONGEST_ABBREVIATION or not word.isalpha()
    return not is_abbreviation or (known.islower() and not (typed and meant))
