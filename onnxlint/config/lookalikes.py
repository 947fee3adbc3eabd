"""Files and tables that were meant as our configuration. Ignored, they would open the gate in silence."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

_NAME = "onnxlint"
# Not .json, .txt or .xml, which are what reports are called.
_OTHER_FORMATS = ("yaml", "yml", "ini", "cfg", "conf", "tml", "tom", "toml.txt", "toml.toml")


def is_like_our_name(word: str) -> bool:
    """Our name in another case, with separators, or with one slip of the finger."""
    letters = re.sub(r"[-_. ]", "", word.lower()).removesuffix("er")
    if not letters.isalpha() or abs(len(letters) - len(_NAME)) > 1:
        return False
    if len(letters) == len(_NAME):
        return (
            sorted(letters) == sorted(_NAME) or sum(a != b for a, b in zip(letters, _NAME, strict=True)) == 1
        )
    short, long = sorted((letters, _NAME), key=len)
    return any(long[:index] + long[index + 1 :] == short for index in range(len(long)))


def mentions_us(text: str) -> bool:
    words = re.findall(r"[\w-]+", text) + re.findall(r"(?i)onnx[ .]lint", text)
    return any(map(is_like_our_name, set(words)))


def has_a_settings_suffix(file_name: str) -> bool:
    """A quick first look, since a folder may hold thousands of models or images."""
    return file_name.lower().rstrip().endswith(("toml", "rc", "rc.json", *_OTHER_FORMATS))


def is_like_our_toml(file_name: str) -> bool:
    stem, _, suffix = file_name.rpartition(".")
    return suffix.lower().strip() == "toml" and is_like_our_name(stem)


def is_ours_in_another_format(file_name: str) -> bool:
    stem, _, suffix = file_name.lower().removeprefix(".").partition(".")
    if stem.endswith("rc") and is_like_our_name(stem[:-2]):
        return True
    return suffix in _OTHER_FORMATS and is_like_our_name(stem)


def tables_like_ours(document: Mapping[str, Any]) -> Iterator[str]:
    """The names of those that are nearly `tool.onnxlint`."""
    for key, value in document.items():
        if is_like_our_name(re.sub(r"(?i)^tools?[-_.:]", "", key)):
            yield key
        elif key.lower() in ("tool", "tools") and isinstance(value, dict):
            names = [*value, *(f"onnx.{name}" for name in _keys(value.get("onnx")))]
            alike = (f"{key}.{name}" for name in names if is_like_our_name(name))
            yield from (name for name in alike if name != "tool.onnxlint")


def _keys(value: Any) -> list[str]:
    return list(value) if isinstance(value, dict) else []


def has_our_section(ini: str) -> bool:
    return any(map(is_like_our_name, re.findall(r"(?m)^\[(?:tool[:.])?([^\].:]+)", ini)))
