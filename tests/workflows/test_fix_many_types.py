"""`fix` on models in which each wrong type hides the next. The measure is a lint for each repair."""

import re

import numpy as np
import onnx
import onnxruntime
import pytest

from benchmarks.growing import forgotten_casts, repeated
from onnxlint.config.settings import Exemption, Settings
from onnxlint.engine.examples import build_model
from onnxlint.workflows import fix

INPUTS = "float16[b, 4] x0, bool c, int64 m"
CAST = "up@ = Cast<to = 1>(x@) x# = Add(x@, up@)"
BRANCHES = """x# = If(c) <then_branch = t () => ({}[b, 4] p) {} {{ {} }},
                         else_branch = e () => (float16[b, 4] q) {{ q = Neg(x@) }}>"""
LOOP = """start@ = Cast<to = 1>(x@)
    x# = Loop(m, , start@) <body = body (int64 i, bool go, float16[b, 4] s) => (bool more, float16[b, 4] r) {
        more = Identity(go) up = Cast<to = 1>(s) r = Add(s, up)
    }>"""
FUNCTION = """<domain: "local", opset_import: ["": 18]>
    F@ (a) => (b) { k = Constant<value_float = 2.0>() b = Mul(a, k) }"""
RANGE = "r@ = Range(zero@, one@, step@) a@ = Add(x@, r@) x# = Mul(a@, two@)"
ONES = "float16 zero@ = {0}, float16 one@ = {15360}, float16 step@ = {15360}, float two@ = {2}"
WEIGHTS = {"w": np.full(4, 0.5, np.float16), "table": np.ones(64, np.float16)}


def model(body, outputs, stored="", functions=""):
    """`w` and `table` make it a model that was converted to float16."""
    return build_model(
        f"""<ir_version: 10, opset_import: ["": 18, "local": 1]>
        g ({INPUTS}) => ({outputs}, float16[64] table) {f"<{stored}>" if stored else ""} {{ {body} }} {functions}""",
        weights=WEIGHTS,
    )


def layers(layer, stored="", function=""):
    return lambda count: model(
        repeated(layer, count),
        f"float16[b, 4] x{count}",
        repeated(stored, count, ", ") if stored else "",
        repeated(function, count),
    )


def listed(template, count):
    return repeated(template, count, ", ")


def side_by_side(count):
    return model(
        repeated("y@ = Add(x0, k@)", count),
        listed("float16[b, 4] y@", count),
        listed("float k@ = {1}", count),
    )


def in_one_branch(count):
    text = f"""y = If(c) <then_branch = t () => (float16[b, 4] x{count}) {{ {repeated(CAST, count)} }},
                          else_branch = e () => (float16[b, 4] q) {{ q = Neg(x0) }}>"""
    return model(text, "float16[b, 4] y")


def results_of_one_if(count):
    text = f"""{listed("y@", count)} = If(c) <
        then_branch = t () => ({listed("float[b, 4] p@", count)}) {{ {repeated("p@ = Cast<to = 1>(x0)", count)} }},
        else_branch = e () => ({listed("float16[b, 4] q@", count)}) {{ {repeated("q@ = Neg(x0)", count)} }}>"""
    return model(text, listed("float16[b, 4] y@", count))


def states_of_one_loop(count):
    taken, returned = listed("float16[b, 4] s@", count), listed("float[b, 4] r@", count)
    text = f"""{repeated("start@ = Cast<to = 1>(x0)", count)}
        {listed("y@", count)} = Loop(m, , {listed("start@", count)}) <
            body = body (int64 i, bool go, {taken}) => (bool more, {returned}) {{
                more = Identity(go) {repeated("r@ = Cast<to = 1>(s@)", count)}
            }}>"""
    return model(text, listed("float16[b, 4] y@", count))


FAMILIES = {
    "a shared constant": lambda count: model(
        repeated("x# = Add(x@, k)", count), f"float16[b, 4] x{count}", "float k = {2}"
    ),
    "side by side": side_by_side,
    "widened throughout": layers(
        "a@ = Mul(x@, big@) d@ = Div(a@, big@) x# = Mul(d@, w)", "float big@ = {1e6}"
    ),
    "a norm": layers(
        """up@ = Cast<to = 1>(x@) square@ = Mul(up@, up@) sum@ = Add(square@, eps@) root@ = Sqrt(sum@)
        unit@ = Div(up@, root@) down@ = Cast<to = 1>(unit@) x# = Mul(down@, w)""",
        "float16 eps@ = {5000}",
    ),
    "a scale from a size": layers(
        "size@ = Shape<start = 1>(x@) real@ = Cast<to = 1>(size@) root@ = Sqrt(real@) x# = Div(x@, root@)"
    ),
    "two rules in turn": layers(RANGE, ONES),
    "rounded scales": layers('x# = Resize(x@, "", s@)', "float16[2] s@ = {15360, 15360}"),
    "int32": layers(
        "rows@ = Shape<end = 1>(x@) target@ = Concat<axis = 0>(rows@, rest@) x# = Reshape(x@, target@)",
        "int32[1] rest@ = {4}",
    ),
    "lists": layers(
        "none@ = SequenceEmpty() one@ = SequenceInsert(none@, x@) x# = ConcatFromSequence<axis = 0>(one@)",
        "seq(float16[b, 4]) one@",
    ),
    "functions": layers("x# = local.F@(x@)", function=FUNCTION),
    "in one branch": in_one_branch,
    "skipped branches": layers(BRANCHES.format("float", "", "p = Cast<to = 1>(x@)")),
    "relabelled branches": layers(
        BRANCHES.format("float16", "<float16[b, 4] up@>", "up@ = Cast<to = 1>(x@) p = Neg(up@)")
    ),
    "loops": layers(LOOP),
    "results of one If": results_of_one_if,
    "states of one loop": states_of_one_loop,
}


@pytest.fixture
def fixed(tmp_path, monkeypatch):
    """Fixes a model, and gives the result, the model that was written, and how often it was linted."""
    lint_fully, lints = fix.lint_fully, []
    monkeypatch.setattr(fix, "lint_fully", lambda *arguments: lints.append(1) or lint_fully(*arguments))
    # No original here loads.
    monkeypatch.setattr(fix, "compare_fixed", lambda *_: ())

    def run(proto, unsafe=False, **settings):
        lints.clear()
        onnx.save(proto, tmp_path / "in.onnx")
        result = fix.fix_model(
            str(tmp_path / "in.onnx"), tmp_path / "out.onnx", Settings(**settings), unsafe=unsafe
        )
        return result, onnx.load(tmp_path / "out.onnx"), len(lints)

    return run


def text_of(proto):
    """Added tensors are numbered in the order of the edits."""
    return re.sub(r"_uncast_\d+", "_uncast", onnx.printer.to_text(proto))


def outputs(proto):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(
        proto.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    feed = {"x0": np.array([[1, -2, 0.5, 4]], np.float16), "c": np.array(True), "m": np.array(1)}
    return session.run(None, {item.name: feed[item.name] for item in session.get_inputs()})


@pytest.mark.parametrize("build", FAMILIES.values(), ids=FAMILIES)
def test_more_faults_take_no_more_lints_and_get_the_same_repairs(fixed, monkeypatch, build):
    _, proto, lints = fixed(build(5), unsafe=True)
    assert fixed(build(10), unsafe=True)[2] == lints
    assert all(np.isfinite(output).all() for output in outputs(proto))
    monkeypatch.setattr(fix, "type_repairs", lambda *_: [])
    monkeypatch.setattr(fix, "with_chains", lambda offers, *_: offers)
    _, in_turn, more_lints = fixed(build(5), unsafe=True)
    assert more_lints > lints
    assert text_of(proto) == text_of(in_turn)


def test_a_retyped_constant_is_followed_to_the_readers_before_the_fault(fixed):
    layer = """k@ = Constant<value_float = 1.0>() j@ = Constant<value_float = 3.0>()
        rest@ = Sub(j@, k@) less@ = Neg(rest@) a@ = Mul(x@, k@) x# = Add(a@, less@)"""
    build = layers(layer, "float16 k@, float16 j@")
    _, proto, lints = fixed(build(5))
    assert fixed(build(10))[2] == lints
    assert "Cast" not in {node.op_type for node in proto.graph.node}
    assert outputs(proto)[0].tolist() == [[-9, -12, -9.5, -6]]


@pytest.mark.parametrize("name", ["up4", "late"])
def test_an_exempt_fault_stays_and_goes_on_hiding_the_rest(fixed, name):
    proto = forgotten_casts(8)
    proto.graph.node[9].name = "late"
    result, _, _ = fixed(proto, exemptions=(Exemption(rules=("type-mismatch",), names=(name,)),))
    assert [finding.tensor for finding in result.applied] == ["up0", "up1", "up2", "up3"]


def test_what_an_exempt_finding_stands_for_stays_too(fixed):
    body = f"{repeated(CAST, 3)} [first] y = Add(x3, k) z = Mul(x3, k)"
    proto = model(body, "float16[b, 4] y, float16[b, 4] z", "float k = {2}")
    result, _, _ = fixed(proto, select=("types",), exemptions=(Exemption(rules=(), names=("first",)),))
    assert [finding.tensor for finding in result.applied] == ["up0", "up1", "up2"]


@pytest.mark.parametrize("ignore", [(), ("type-not-allowed",)])
def test_a_repair_that_is_unsafe_or_not_selected_ends_the_pass(fixed, ignore):
    scales = "{15360, 15360}" if ignore else "{15360, 15701}"
    body = f'{repeated(CAST, 3)} large = Resize(x3, "", s) up = Cast<to = 1>(large) y = Add(large, up)'
    result, _, _ = fixed(model(body, "float16[b, ?] y", f"float16[2] s = {scales}"), ignore=ignore)
    assert [finding.tensor for finding in result.applied if finding.rule.startswith("type")] == [
        "up0",
        "up1",
        "up2",
    ]
