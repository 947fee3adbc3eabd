"""A model in which every name that a report can show is chosen by the test."""

from onnx import TensorProto, helper

import onnxlint

NAMES = {
    "ansi": b"\x1b[2J\x1b]8;;x\x07\xc2\x9b31m\r",
    "rich": b"[bold red]x[/nothing]",
    "script": b'</script></svg>"\'><script>document.title="owned"</script><img src=x onerror=alert(1)><!--',
    "workflow": b"::error::x%0A,line=9\n::stop-commands::x",
    "legacy-workflow": b"##[error]x ##vso[task.complete]",
    "markdown": b"**a** _b_ [c](d) ![e](f) <b>g</b> ~~h~~ &lt; # \\",
    "pipes": b"a|b\\|c",
    "backticks": b"` **a** `` <i> ``` [b](c)\n```",
    "newline": b"a\nerror[forged]: b\xe2\x80\xa8c\xc2\x85d",
    "nul": b"a\0b",
    "bidi": "a\u202eb\u2066c".encode(),
    "invalid-utf8": b"\xff\xfe\xed\xa0\x80",
    "xml": b"]]>&x;<a \xef\xbf\xbe",
    "shell": b"$(touch owned) `touch owned` '; touch owned; ' \"a b\" *",
    "template": b"$models ${style} {0} %s \\1",
}


def model_bytes(name: bytes) -> bytes:
    """A pinned batch and an unknown operator. Protobuf refuses some names, so they are patched in."""
    mark = "Q" * len(name)
    nodes = [
        helper.make_node("Relu", [f"{mark}i"], [f"{mark}t"], f"{mark}n"),
        helper.make_node("Constant", [], [f"{mark}c"], value_ints=[1, 4]),
        helper.make_node(
            "Reshape", [f"{mark}t", f"{mark}c"], [f"{mark}r"], f"{mark}m", f"a{mark}.py(41): forward"
        ),
        helper.make_node(f"{mark}O", [f"{mark}r"], [f"{mark}o"], domain="acme"),
    ]
    inputs = [helper.make_tensor_value_info(f"{mark}i", TensorProto.FLOAT, [f"{mark}a", 4])]
    outputs = [helper.make_tensor_value_info(f"{mark}o", TensorProto.FLOAT, None)]
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("acme", 1)]
    model = helper.make_model(
        helper.make_graph(nodes, mark, inputs, outputs), opset_imports=opsets, ir_version=10
    )
    return model.SerializeToString().replace(mark.encode(), name)


def linted(model):
    report = onnxlint.lint(model, select=["dynamic-axis-pinned"])
    assert report.complete
    assert report.skipped
    (finding,) = report.findings
    assert finding.witness
    assert finding.excerpt
    return report
