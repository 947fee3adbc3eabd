import pytest

import onnxlint
from onnxlint import UsageError
from onnxlint.engine.examples import build_model
from tests.command_line import onnxlint as run

RANGES = {"past": (0, 63), "seq": (1, 64)}


def decoder(total="total"):
    """Its mask must cover the cache and the new tokens, and its table has 64 rows."""
    text = """
        g (float[past] cache, float[seq] x, float[total] mask) => (float[n] y) <int64[1] zero = {0}> {
            joined = Concat<axis = 0>(cache, x)
            length = Shape(joined)
            rows = Slice(table, zero, length)
            [position] placed = Add(joined, rows)
            [masking] y = Add(placed, mask)
        }
    """
    model = build_model(text, weights={"table": (64,)})
    model.graph.input[2].type.tensor_type.shape.dim[0].dim_param = total
    return model


def errors(model, **arguments):
    report = onnxlint.lint(model, **arguments)
    assert report.complete, str(report)
    return [finding for finding in report.findings if finding.severity == "error"]


def test_an_envelope_passes_where_the_box_around_it_fails():
    dims = {**RANGES, "total": (1, 127)}
    assert {finding.node for finding in errors(decoder(), dims=dims)} == {"position", "masking"}
    report = onnxlint.lint(decoder(), dims=dims, assume=["total == past + seq", "past + seq <= 64"])
    assert (report.findings, report.skipped) == ((), ())


@pytest.mark.parametrize("assume", [["past + seq <= 65"], ["total == past + seq", "total <= 65"]])
def test_an_envelope_that_is_one_too_large_fails_inside_it(assume):
    (finding,) = errors(decoder(), dims=RANGES, assume=assume)
    assert finding.witness["cache"][0] + finding.witness["x"][0] == 65
    assert any(assume[-1] in note for note in finding.notes)


def test_the_range_of_a_defined_axis_narrows_the_others():
    assert not errors(decoder(), dims={**RANGES, "total": (1, 64)}, assume="total == past + seq")
    assert errors(decoder(), dims={**RANGES, "total": (1, 65)}, assume="total == past + seq")


def test_an_assumption_alone_names_no_size():
    assert not errors(decoder(), assume="total == past + seq")


def test_a_range_stays_a_gate_when_it_is_tied_to_open_axes():
    assert not errors(decoder(), dims={"total": (2, 64)}, assume="total == past + seq")
    assert errors(decoder(), dims={"total": (2, 100)}, assume="total == past + seq")


def test_a_modulus_can_be_assumed():
    model = build_model("g (float[n] x) => (float[r, 8] y) <int64[2] s = {-1, 8}> { y = Reshape(x, s) }")
    assert errors(model, dims={"n": (1, 100)})
    assert not errors(model, dims={"n": (1, 100)}, assume="n % 8 == 0")
    assert errors(model, dims={"n": (1, 100)}, assume="n % 4 == 0")[0].witness == {"x": (4,)}


def test_a_limit_on_one_axis_counts_only_where_the_envelope_reaches():
    model = build_model(
        "g (float[a] x, float[b] z) => (float[a] y, float[b] w) <int64[1] zero = {0}> "
        "{ n = Shape(x)\n rows = Slice(table, zero, n)\n y = Add(x, rows)\n w = Relu(z) }",
        weights={"table": (40,)},
    )
    dims = {"a": (1, 64), "b": (10, 64)}
    assert not onnxlint.lint(model, dims=dims, assume="a + b <= 50").findings
    assert errors(model, dims=dims, assume="a + b <= 51")[0].witness == {"x": (41,), "z": (10,)}


def test_a_name_that_spells_a_sum_ties_the_ranges():
    assert not errors(decoder("past + seq"), dims={**RANGES, "past + seq": (1, 64)})
    assert errors(decoder("past + seq"), dims={**RANGES, "past + seq": (1, 65)})


@pytest.mark.parametrize("dims", [RANGES, {**RANGES, "past + seq": (1, 99)}], ids=["open", "ranged"])
def test_a_bound_on_a_name_that_spells_a_sum_keeps_the_sum(dims):
    assert not errors(decoder("past + seq"), dims=dims, assume="`past + seq` <= 64")
    assert errors(decoder("past + seq"), dims=dims, assume="`past + seq` <= 65")


def test_a_name_that_lies_rules_nothing_out():
    model = decoder("past + 1")
    assert not errors(model, dims={"past": 8, "seq": 4, "past + 1": 12})
    assert not errors(model, dims={"past": (1, 50), "seq": (2, 8)}, assume="`past + 1` <= 100")
    assert not errors(model, dims={"seq": 4, "past + 1": (5, 64)})
    assert not errors(model, dims={**RANGES, "past + 1": (1, 64)}, assume="`past + 1` == past + seq")


@pytest.mark.parametrize(
    ("assume", "message"),
    [
        ("past + seq", "compare axes and whole numbers"),
        ("total = past + seq", "compare axes and whole numbers"),
        ("print(seq) == 1", "compare axes and whole numbers"),
        ("seq / 2 <= 4", "compare axes and whole numbers"),
        ("seq // 0 == 1", "by zero"),
        ("sq <= 4", "did you mean `seq`"),
        ("seq > 64", "none of the given sizes"),
        ("seq * seq == 2 * past * past", "none of the given sizes"),
    ],
)
def test_a_bad_assumption_is_refused(assume, message):
    with pytest.raises(UsageError, match=message):
        onnxlint.lint(decoder(), dims=RANGES, assume=assume)


def test_runs_keep_to_the_envelope():
    report = onnxlint.lint(decoder(), dims=RANGES, assume=["total == past + seq", "total <= 20"], run="cpu")
    totals = [item["shapes"]["mask"][0] for item in report.runs[0]["runs"]]
    assert not report.findings
    assert max(totals) == 20


def test_flags_and_scenarios(tmp_path):
    (tmp_path / "m.onnx").write_bytes(decoder().SerializeToString())
    ranges = ("--dim", "past=0..63", "--dim", "seq=1..64")
    assert run("check", tmp_path / "m.onnx", *ranges).returncode == 1
    assert run("check", tmp_path / "m.onnx", *ranges, "--assume", "past + seq <= 64").returncode == 0
    assert (
        "assuming total == past + seq"
        in run("contract", tmp_path / "m.onnx", "--assume", "total == past + seq").stdout
    )
    assert (
        run("diff", tmp_path / "m.onnx", tmp_path / "m.onnx", "--assume", "total == past + seq").returncode
        == 0
    )
    (tmp_path / "onnxlint.toml").write_text(
        '[scenarios.serve]\ndims = { past = "0..63", seq = "1..64" }\nassume = ["past + seq <= 64"]\n'
    )
    assert run("check", tmp_path / "m.onnx").returncode == 0
    assert run("check", tmp_path / "m.onnx", "--shape", "cache=60", "--shape", "x=60").returncode == 1


def test_an_envelope_without_ranges_is_said_to_gate_nothing():
    (skipped,) = onnxlint.lint(decoder(), assume=["total == past + seq", "past + seq <= 128"]).skipped
    assert "every size of `past` and `seq`; add `--dim`" in skipped.reason
    assert not onnxlint.lint(decoder(), assume=["total == past + seq", "past + seq <= 64"]).skipped
