import random
import time

import pytest

from onnxlint import limits
from onnxlint.bundles.triton.schema import schema
from onnxlint.bundles.triton.spelling import meant_field, meant_value
from onnxlint.bundles.triton.text_format import ProblemKind, parse
from onnxlint.bundles.triton.tokens import literal
from onnxlint_rules.triton._examples import BATCHED
from tests.bundles.triton.mutation import mutated


def parsed(text):
    return parse(text if isinstance(text, bytes) else text.encode(), "config.pbtxt")


def kinds(text):
    return [problem.kind for problem in parsed(text).problems]


def test_every_value_knows_its_line():
    config, problems = parsed('# a\r\ninput [\n{ name: "x"\n  dims: [3,\n -1] },\n{ dims: 7 }\n]')
    first, second = config.blocks("input")
    assert problems == []
    assert first.values("dims") == (3, -1)
    assert [first.at("name").line, first.at("dims").line, first.at("dims", 1).line] == [3, 4, 5]
    assert second.at("name").line == 6


@pytest.mark.parametrize(
    ("text", "field", "values"),
    [
        ("dims: [0x10, 010, - 1]; dims: 2,", "dims", (16, 8, -1, 2)),
        ("dims: []", "dims", ()),
        (r"""name: 'a' "\142\x63\u00e9\"#" """, "name", ('abcé"#',)),
        ("data_type: 11", "data_type", ("TYPE_FP32",)),
        ("optional: f optional: True", "optional", (False, True)),
    ],
)
def test_all_that_the_format_allows_is_read(text, field, values):
    config, problems = parsed(f"input: < {text} >")
    assert (config.block("input").values(field), problems) == (values, [])


@pytest.mark.parametrize("name", ['a"b\\c', "é\n##[x]", "\x001"])
def test_a_written_name_is_read_back(name):
    assert parsed(f"name: {literal(name)}").config.text("name") == name


@pytest.mark.parametrize(
    "text",
    [
        "max_batch_size 8",
        "max_batch_size: 8.0",
        "max_batch_size: +8",
        "max_batch_size: 08",
        "max_batch_size: [8]",
        "max_batch_size: 2147483648",
        f"max_batch_size: {'9' * 5000}",
        "max_batch_size: ${size}",
        "name: m",
        'name: "m',
        r'name: "\d"',
        "input { dims: [1 2] }",
        "input { dims: [None] }",
        "input { >",
        "input: 1",
        "}",
        "// comment",
        "later { a: }",
        b"name: \xff",
        b"# \x00",
    ],
)
def test_what_triton_cannot_parse_is_malformed(text):
    problem = parsed(b"\n" + (text if isinstance(text, bytes) else text.encode())).problems[-1]
    assert (problem.kind, problem.spot.line) == (ProblemKind.MALFORMED, 2)
    assert len(problem.message) < 200


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_is_named(encoding):
    assert "byte order mark" in parsed(BATCHED.encode(encoding)).problems[0].message


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("maxBatchSize: 1", "max_batch_size"),
        ("max_bacth_size: 1", "max_batch_size"),
        ("inputs [{}]", "input"),
        ("input { dim: 1 }", "dims"),
        ("dynamic_batching { prefered_batch_size: 1 }", "preferred_batch_size"),
        ("input { data_type: FP32 }", "TYPE_FP32"),
        ("input { data_type: TYPE_BYTES }", "TYPE_STRING"),
        ("input { format: FORMAT_NCWH }", "FORMAT_NCHW"),
        ("instance_group { kind: kind_gpu }", "KIND_GPU"),
    ],
)
def test_a_slip_is_told_its_name(text, meant):
    (problem,) = parsed(text).problems
    assert (problem.kind, problem.help) == (ProblemKind.MISSPELT, f"write `{meant}`")


@pytest.mark.parametrize(
    "text",
    [
        "min_batch_size: 1",
        'later { inner: [{ a: -1.5 b: "c" }, <d: E>] }',
        "instance_group { cpus: [0] }",
        "instance_group { kind: KIND_TPU }",
        "input { data_type: TYPE_INT4 }",
        "input { data_type: TYPE_FP8 }",
        "input { data_type: 99 }",
        "input { format: FORMAT_NCDHW }",
    ],
)
def test_what_may_be_newer_is_stepped_over(text):
    assert kinds(f"{text} max_batch_size: 3") == [ProblemKind.UNKNOWN]
    assert parsed(f"{text} max_batch_size: 3").config.number("max_batch_size") == 3


def test_no_name_of_the_table_would_have_been_a_slip_when_it_was_new():
    for table, meant in ((schema().messages, meant_field), (schema().enums, meant_value)):
        for names in (names for names in table.values() if len(names) > 1):
            assert [name for name in names if meant(name, [item for item in names if item != name])] == []


@pytest.mark.parametrize(
    "text",
    [" " * (limits.PBTXT_BYTES + 1), "later {" * 100_000, "later: 1 " * 100_000],
    ids=["size", "depth", "problems"],
)
def test_beyond_a_limit_it_is_unread(text):
    assert kinds(text)[-1] == ProblemKind.UNREAD


@pytest.mark.parametrize("piece", ['"', '"\\', "#", "1e+", "a", "\\1", 'name: "" ', "input {} "])
def test_time_is_linear(piece):
    start = time.process_time()
    for prefix in ("", 'name: "'):
        parsed(prefix + piece * (200_000 // len(piece)) + '"')
    assert time.process_time() - start < 3


def test_any_bytes_give_a_result():
    generator = random.Random(0)
    for _ in range(2000):
        data = bytearray(mutated(BATCHED, generator).encode())
        data.insert(generator.randrange(len(data) + 1), generator.randrange(256))
        assert all(1 <= item.spot.line <= data.count(b"\n") + 1 for item in parsed(bytes(data)).problems)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("name:\u00a0'a'".encode(), "U+00A0 (no-break space)"),
        ("name: \u201ca\u201d".encode(), "U+201C (left double quotation mark)"),
        (b"name: \xe9", "the byte 0xe9"),
        (b"name: \0", "the byte 0x00"),
    ],
)
def test_a_stray_character_is_named(text, named):
    assert named in parsed(text).problems[0].message
