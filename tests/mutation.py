"""Damages our own models, for the quick test in CI and for the fuzzer."""

import random
from functools import cache

import onnx
from google.protobuf.descriptor import FieldDescriptor

import onnxlint
from onnxlint.engine.catalog import load_catalog
from onnxlint.engine.examples import build_model
from onnxlint.formats import FORMATS, Presentation, render
from onnxlint.inference.ops import builtin_operators
from onnxlint.plugin import FolderExample
from tests.command_line import GALLERY

NUMBERS = (0, 1, -1, 2, 3, 4, 7, -2, 9, 10, 16, 64, 1000, 2**31 - 1, -(2**31), 10**12, 2**63 - 1, -(2**63))


@cache
def seeds():
    """The gallery and every rule's examples."""
    examples = [
        example
        for rule in load_catalog().rules.values()
        for example in (*rule.failing, *rule.passing)
        if not isinstance(example, FolderExample)
    ]
    models = [build_model(example).SerializeToString() for example in examples]
    return [path.read_bytes() for path in sorted(GALLERY.rglob("*.onnx"))] + [
        m for m in models if len(m) < 20_000
    ]


@cache
def operators():
    return sorted({(item.domain, name) for item in builtin_operators() for name in item.names})


def check(data):
    """Any bytes give a report in which no check crashed, and every format can print it."""
    report = onnxlint.lint(data)
    crashes = [item for item in report.skipped if " raised " in item.reason]
    assert not crashes, crashes
    for name in FORMATS:
        render(name, [report], Presentation(rules=load_catalog().rules))
    return report


def flip_bytes(data, chance):
    damaged = bytearray(data)
    for _ in range(chance.randint(1, 4)):
        position = chance.randrange(len(damaged))
        damaged[position : position + chance.choice([0, 1, 1, 1, 9])] = chance.randbytes(1)
    return bytes(damaged)


def change_fields(data, chance):
    """Damage that still parses, which reaches far deeper than flipped bytes do."""
    model = onnx.ModelProto.FromString(data)
    for _ in range(chance.randint(1, 3)):
        messages = list(_messages(model))
        message = chance.choice(messages)
        if isinstance(message, onnx.NodeProto) and chance.random() < 0.4:
            message.domain, message.op_type = chance.choice(operators())
        elif fields := message.ListFields():
            names = [m.name for m in messages if isinstance(getattr(m, "name", None), str)]
            names += [name for m in messages for name in getattr(m, "output", ()) if isinstance(name, str)]
            field = (
                chance.choice(fields)[0]
                if chance.random() < 0.9
                else chance.choice(message.DESCRIPTOR.fields)
            )
            _change(message, field, chance, ["", *names])
    return model.SerializeToString()


def mutant(seed):
    chance = random.Random(seed)
    return chance.choice([flip_bytes, change_fields, change_fields])(chance.choice(seeds()), chance)


def _messages(message):
    yield message
    for field, value in message.ListFields():
        if field.type == FieldDescriptor.TYPE_MESSAGE and field.name != "metadata_props":
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from _messages(child)


def _change(message, field, chance, names):
    current, value = getattr(message, field.name), _value(field, chance, names)
    if hasattr(current, "extend") and len(current) and chance.random() < 0.85:
        index, action = chance.randrange(len(current)), chance.randrange(4)
        if action == 0:
            del current[index]
        elif action == 1 or value is None:
            current.extend([current[index]])
        else:
            current[index] = value
    elif value is None or chance.random() < 0.2:
        message.ClearField(field.name)
    elif hasattr(current, "extend"):
        current.append(value)
    else:
        setattr(message, field.name, value)


def _value(field, chance, names):
    if field.type == FieldDescriptor.TYPE_STRING:
        return chance.choice(names)
    if field.type == FieldDescriptor.TYPE_BYTES:
        return chance.choice(NUMBERS).to_bytes(8, "little", signed=True) * chance.randint(0, 3)
    if field.type in (FieldDescriptor.TYPE_FLOAT, FieldDescriptor.TYPE_DOUBLE):
        return chance.choice([0.0, -1.0, 0.3, 1e30, 1e-40, float("inf"), float("nan")])
    if field.type == FieldDescriptor.TYPE_ENUM:
        return chance.choice(field.enum_type.values).number
    if field.type == FieldDescriptor.TYPE_INT64:
        return chance.choice(NUMBERS)
    return None if field.type == FieldDescriptor.TYPE_MESSAGE else chance.randrange(32)
