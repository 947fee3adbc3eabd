"""Damages configurations, for the quick test here and for the comparison with a real server."""

import re

WORDS = (
    [
        "0",
        "1",
        "2",
        "4",
        "7",
        "-1",
        "-2",
        "16",
        "0x4",
        "04",
        "4.0",
        "- 1",
        "4, 4",
        "-1, 4",
        "1, 4",
        "",
        "1" * 25,
    ],
    ["TYPE_FP32", "TYPE_FP16", "TYPE_INT64", "TYPE_INVALID", "11", "FP32", "KIND_CPU"],
    [
        '"x"',
        '"y"',
        '"h"',
        '"m"',
        '"e"',
        '""',
        '"next"',
        '"scores"',
        '"features"',
        "'\\170'",
        '"x" ""',
        '"\\q"',
    ],
)
MARKS = [*"{}[]<>:,;#\"'\\-.\n\0é", "//", ""]
INNER = """reshape { shape: [] }|reshape { shape: [4] }|reshape { shape: [2, -1] }|optional: true|optional: 2
    |allow_ragged_batch: true|format: FORMAT_NHWC|is_shape_tensor: true|dims: 1|dims: -1|name: ""|label_filename: "l"
    |initial_state { name: "i" data_type: TYPE_FP32 dims: [4] zero_data: true }|kind: CONTROL_SEQUENCE_CORRID
    |initial_state { data_type: TYPE_FP32 dims: [-1] }|model_version: 1""".split("|")
OUTER = """max_batch_size: 0|max_batch_size: 2|name: "m"|platform: "onnxruntime_onnx"|platform: "ensemble"
    |dynamic_batching {}|dynamic_batching { preferred_batch_size: [4] }|sequence_batching {}
    |dynamic_batching { priority_levels: 2 default_priority_level: 1 preserve_ordering: true }
    |dynamic_batching { priority_levels: 2 default_priority_level: 2 priority_queue_policy { key: 1 } }
    |sequence_batching { oldest { preferred_batch_size: 4 } }
    |sequence_batching { direct { minimum_slot_utilization: 1 } }
    |version_policy {}|version_policy { all {} }
    |version_policy { latest { num_versions: 2 } }|version_policy { latest {} }
    |version_policy { specific { versions: [1, 2] } }|instance_group { count: 1 kind: KIND_CPU }|instance_group: []
    |instance_group { profile: "0" }
    |response_cache { enable: true }|optimization {}|default_model_filename: "model.onnx"
    |input { name: "x" data_type: TYPE_FP32 dims: [4] }|output { name: "y" data_type: TYPE_FP32 dims: [4] }|output {}
    |batch_input { target_name: "h" data_type: TYPE_FP32 source_input: "x" }
    |batch_output { target_name: "y" source_input: "x" }
    |model_warmup { batch_size: 1 inputs { key: "x" value { data_type: TYPE_FP32 dims: [4] zero_data: true } } }
    |model_warmup { batch_size: 16 inputs { key: "x" value { data_type: TYPE_FP32 dims: [4] random_data: true } } }
    |model_transaction_policy { decoupled: true }|parameters { key: "x" value { string_value: "y" } }""".split(
    "|"
)


def mutated(text, generator):
    for _ in range(generator.choice((1, 1, 2, 3))):
        text = _once(text, generator)
    return text


def _once(text, generator):
    kind, lines = generator.randrange(10), text.splitlines()
    patterns = (r"(?<![\w\"])-?\d+", r"TYPE_\w+", r'(?<!backend: )(?<!platform: )(?<=: )"\w*"')
    if kind < 4:
        index = generator.choice((0, 0, 1, 2))
        return _replaced(text, patterns[index], generator.choice(WORDS[index]), generator)
    if kind == 4:
        return _replaced(text, r"[{}\[\]:, ]", generator.choice(MARKS), generator)
    if kind == 5 and lines:
        del lines[generator.randrange(len(lines))]
        return "\n".join(lines)
    if kind == 6:
        return _replaced(text, r" \}", f" {generator.choice(INNER).strip()} }}", generator)
    return f"{text}\n{generator.choice(OUTER).strip()}"


def _replaced(text, pattern, new, generator):
    found = list(re.finditer(pattern, text))
    start, end = generator.choice(found).span() if found else (0, 0)
    return text[:start] + new * bool(found) + text[end:]
