"""The ranges of sizes that torch.export says its graph holds for, paired with the model's input axes."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from onnxlint.graph.model import Model
from onnxlint.graph.strings import decoded

_RANGES = "pkg.torch.export.ExportedProgram.range_constraints"
_ARGUMENT = "pkg.torch.onnx.original_node_name"
_SYMBOL = re.compile(r"s\d+")
_ENTRY = re.compile(r"[{,] ?((?:\d{1,9}\*)?s\d{1,9}(?: [-+] \d{1,9})?): VR\[\d+, (\d{1,18}|int_oo)\]")
_SYMBOL_NUMBERS = 100

Place = tuple[str, int]


class ExportedMaxima(NamedTuple):
    by_axis: dict[Place, int]
    """By input and axis."""
    unpaired: dict[str, int]
    """By the exporter's symbol, where no axis could be told to be that one."""


def exported_maxima(model: Model) -> ExportedMaxima:
    """Lower bounds are left out: the exporter records 2 or more for many graphs that run from 1 on."""
    text = next((decoded(item.value) for item in model.graph.proto.metadata_props if item.key == _RANGES), "")
    symbols = dict(_ENTRY.findall(text))
    maxima = {symbol: int(top) for symbol, top in symbols.items() if top != "int_oo"}
    places = _places(model, list(symbols)) if maxima else {}
    covered = {*places, *_roots(places)}
    return ExportedMaxima(
        {places[symbol]: top for symbol, top in maxima.items() if symbol in places},
        {symbol: top for symbol, top in maxima.items() if symbol not in covered},
    )


def _roots(symbols: Iterable[str]) -> set[str]:
    """An axis given as `2 * half` is recorded as `2*s4`, and so is `s4`, which need not be any axis."""
    return {root for symbol in symbols for root in _SYMBOL.findall(symbol) if root != symbol}


def _places(model: Model, symbols: list[str]) -> dict[str, Place]:
    """Axes are usually renamed. PyTorch numbers a symbol by a hash of its argument and axis, or else in order."""
    import hashlib

    by_name: dict[str, Place] = {}
    by_hash: dict[str, dict[str, Place]] = {}
    arguments = {
        decoded(info.name): decoded(item.value)
        for info in model.graph.proto.input
        for item in info.metadata_props
        if item.key == _ARGUMENT
    }
    for info in model.graph.required_inputs:
        for axis, name in enumerate(info.shape or ()):
            if isinstance(name, str):
                by_name.setdefault(name, (info.name, axis))
                source = f"L['{arguments.get(info.name, info.name)}'].size()[{axis}]"
                number = (
                    int(hashlib.sha256(source.encode(errors="replace")).hexdigest(), 16) % _SYMBOL_NUMBERS
                )
                by_hash.setdefault(f"s{number}", {}).setdefault(name, (info.name, axis))
    roots = _roots(symbols)
    hashed = {
        symbol: next(iter(by_hash[symbol].values()))
        for symbol in symbols
        if len(by_hash.get(symbol, ())) == 1 and symbol not in roots
    }
    paired = hashed | {symbol: by_name[symbol] for symbol in symbols if symbol in by_name}
    if len(symbols) != len(by_name):
        symbols = [symbol for symbol in symbols if symbol not in roots or symbol in paired]
    if len(symbols) == len(by_name):
        names = {info.name: info.shape or () for info in model.graph.required_inputs}
        in_order = dict(zip(symbols, by_name, strict=True))
        if all(names[place[0]][place[1]] == in_order[symbol] for symbol, place in paired.items()):
            return {symbol: by_name[name] for symbol, name in in_order.items()}
    return paired
