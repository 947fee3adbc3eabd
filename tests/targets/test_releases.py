import json
import subprocess
import sys
from importlib import metadata

import pytest

from onnxlint.errors import UsageError
from onnxlint.plugin import runtime_for
from onnxlint.targets.onnxruntime.releases import SCHEMA_TABLE, TABLE, known_versions
from scripts import cuda_stand_in as stand_in
from scripts import generate_kernel_table as generator
from scripts import schema_table


@pytest.mark.parametrize(
    ("version", "opset", "ir_version"),
    [
        ("1.15", 19, 9),
        ("1.17", 20, 9),
        ("1.20.1", 21, 10),
        ("1.23", 23, 11),
        ("1.31", 26, 13),
        ("1.32", 28, 14),
    ],
)
def test_limits(version, opset, ir_version):
    runtime = runtime_for(version)
    assert (runtime.max_opset, runtime.max_opset_of(""), runtime.max_ir_version) == (opset, opset, ir_version)


def test_limits_of_other_domains():
    assert [runtime_for(version).max_opset_of("ai.onnx.ml") for version in ("1.16", "1.18")] == [3, 5]
    assert runtime_for().max_opset_of("com.example") is None


def test_the_default_is_the_newest_release():
    assert runtime_for(None).version == known_versions()[-1]


@pytest.mark.parametrize(
    ("version", "domain", "op_type", "opset", "expected"),
    [
        (None, "com.microsoft", "GroupQueryAttention", 1, True),
        (None, "", "LayerNormalization", 11, True),
        (None, "", "SimplifiedLayerNormalization", 17, True),
        (None, "", "Gelu", 20, True),
        (None, "", "Gelu", 19, False),
        (None, "com.example", "Gelu", 1, False),
        (None, "", "com.microsoft.Gelu", 18, False),
        ("1.16", "com.microsoft", "RotaryEmbedding", 1, True),
        ("1.16", "com.microsoft", "MoE", 1, False),
        ("1.20", "com.microsoft", "MoE", 1, True),
    ],
)
def test_known_operators(version, domain, op_type, opset, expected):
    assert runtime_for(version).knows(domain, op_type, opset) is expected


@pytest.mark.parametrize("version", ["1.14", "1.2", "0.5"])
def test_an_older_release_is_refused_with_the_known_range(version):
    with pytest.raises(UsageError, match=f"1.15 to {known_versions()[-1]}"):
        runtime_for(version)


@pytest.mark.parametrize("version", ["1.99", "2.0", "1.99.0.dev20270101"])
def test_a_newer_release_gets_the_benefit_of_the_doubt(version):
    runtime = runtime_for(version)
    assert runtime.max_opset > 100
    assert runtime.max_ir_version > 100
    assert runtime.knows("com.microsoft", "NotYetInvented", 1)
    assert not runtime.knows("com.example", "Custom", 1)


def test_onnxruntime_is_not_imported():
    code = (
        "import sys; sys.modules['onnxruntime'] = None; from onnxlint.plugin import runtime_for;"
        "assert runtime_for('1.20').knows('', 'Conv', 11)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_renewing_one_release_keeps_the_others():
    table = json.loads(TABLE.read_text())
    assert generator.pack(generator.unpack(table)) == table


def test_the_table_is_not_stale(cuda_stand_in):
    version = metadata.version("onnxruntime-gpu")
    recorded = generator.unpack(json.loads(TABLE.read_text())).get(generator.minor_of(version))
    if recorded is None or recorded["version"] != version:
        pytest.skip(f"the table does not describe onnxruntime-gpu {version}")
    schemas = schema_table.unpack(json.loads(SCHEMA_TABLE.read_text()))[generator.minor_of(version)]
    assert generator.read_release(stand_in.installed_package(), cuda_stand_in) == (recorded, schemas)
