import pytest

import onnxlint
from onnxlint.engine.examples import build_model
from onnxlint.graph import Source, load, source_of
from tests.command_line import GALLERY, ROOT

DYNAMO = {
    "pkg.torch.onnx.stack_trace": 'File "net.py", line 9, in forward\n    y = self.head(x)\n'
    '  File "net.py", line 41, in forward\n    return self.fc(x)\n'
    '  File "env/site-packages/torch/nn/modules/linear.py", line 134, in forward\n    return F.linear(x)',
    "namespace": ": net.Net/head: net.Head/head.fc: torch.nn.modules.linear.Linear/linear: aten.linear.default",
}
TRACED = "C:\\env\\torch\\nn\\modules\\conv.py(560): forward\nC:\\my code\\net.py(7): forward\nexport.py(3): <module>\n"
SCRIPTED = '  File "net.py", line 12\n        return x.relu()\n               ~~~~~~ <--- HERE\n'


@pytest.mark.parametrize(
    ("name", "doc", "metadata", "expected"),
    [
        ("n", "", DYNAMO, Source("net.py", 41, "Head.forward", "head.fc")),
        ("/stem/Conv", TRACED, {}, Source("C:\\my code\\net.py", 7, "forward", "stem")),
        ("n", SCRIPTED, {}, Source("net.py", 12)),
        ("n", "", {"pkg.jax2onnx.callsite": "Block.__call__:18"}, Source(None, 18, "Block.__call__")),
        ("/encoder/layers/layers.3/fc/Gemm", "", {}, Source(module="encoder.layers.3.fc")),
        ("Relu_0", "A note from the author.", {}, None),
    ],
)
def test_each_exporter_s_record_is_read(name, doc, metadata, expected):
    model = build_model("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    node = model.graph.node[0]
    node.name, node.doc_string = name, doc
    for key, value in metadata.items():
        node.metadata_props.add(key=key, value=value)
    assert source_of(load(model).graph.nodes[0]) == expected


@pytest.mark.parametrize(
    ("model", "function"), [("faulty/baked_batch", "flatten"), ("healthy/unet", "UNet.forward")]
)
def test_findings_on_real_exports_point_into_the_script(model, function):
    source = onnxlint.lint(GALLERY / f"{model}.onnx", select=["sizes"]).findings[0].source
    assert (ROOT / source.file).is_file()
    assert source.function == function
