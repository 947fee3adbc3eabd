import json

import pytest

from onnxlint.bundles.hugging_face import Folder, PartKind
from onnxlint.bundles.hugging_face.parts import part_at
from tests.bundles.hugging_face import decoders
from tests.bundles.hugging_face.folders import Outcome, reader, words, write
from tests.command_line import onnxlint
from tests.test_docs import blocks


def found(*paths):
    return [(item.models, item.files) for item in Folder.among(paths)]


def test_models_belong_to_the_files_beside_them_or_above_their_onnx_folder():
    assert found("a/config.json", "a/m.onnx", "a/onnx/n.onnx", "a/old/o.onnx", "b/config.json") == [
        (("a/m.onnx", "a/onnx/n.onnx"), ("a/config.json",))
    ]
    assert found("a/config.json", "a/onnx/vocab.txt", "a/onnx/m.onnx") == [
        (("a/onnx/m.onnx",), ("a/config.json",)),
        (("a/onnx/m.onnx",), ("a/onnx/vocab.txt",)),
    ]
    assert found("config.json", "onnx/decoder_model.onnx") == [
        (("onnx/decoder_model.onnx",), ("config.json",))
    ]


def test_without_such_files_only_optimum_s_names_make_a_bundle():
    assert found("a/encoder.onnx", "a/decoder.onnx", "a/labels.json") == []
    assert found("a/decoder_model.onnx") == [(("a/decoder_model.onnx",), ())]


@pytest.mark.parametrize(
    ("name", "kind", "precision"),
    [
        ("model_qint8_avx512_vnni", PartKind.MODEL, ("qint8", "avx512", "vnni")),
        ("decoder_model_merged_q4f16", PartKind.MERGED_DECODER, ("q4f16",)),
        ("decoder_with_past_model_fp16", PartKind.DECODER_WITH_PAST, ("fp16",)),
        ("encoder_model_pruned", PartKind.ENCODER, ("pruned",)),
        ("encoder.int8", PartKind.ENCODER, ("int8",)),
        ("decoder_postnet_and_vocoder", PartKind.OTHER, ()),
    ],
)
def test_a_name_tells_the_part_and_the_precision(name, kind, precision):
    part = part_at(f"onnx/{name}.onnx")
    assert (part.kind, part.precision) == (kind, ("onnx", *precision))


def test_one_finding_stands_for_all_precisions(tmp_path):
    models = {f"onnx/model{suffix}.onnx": reader() for suffix in ("_fp16", "", "_q4")}
    finding = Outcome(tmp_path, {"tokenizer.json": words(5), **models}).only
    assert finding.notes[0].startswith("`model.onnx`")
    assert finding.repeats == 2


def test_the_commands_of_the_page(tmp_path):
    config = {"tokenizer_class": "BertTokenizer", "model_max_length": 64}
    write(tmp_path / "encoder", {"tokenizer_config.json": config, "onnx/model.onnx": reader()})
    write(
        tmp_path / "generator",
        {"config.json": {}, "model.onnx": decoders.decoder(cached=True, restarts=True)},
    )
    sessions = blocks("docs/hugging-face.md", "console")
    assert len(sessions) == 2
    for block in sessions:
        command, *shown = block.splitlines()
        result = onnxlint(*command.split()[2:], cwd=tmp_path)
        assert result.returncode == 1
        assert [line for line in shown if line.removesuffix(" ...") not in result.stdout] == []


def test_json_has_the_file_and_the_line(tmp_path):
    write(tmp_path, {"vocab.txt": "a\nb\nc\nd\ne\n", "model.onnx": reader()})
    text = onnxlint(".", "--format", "sarif", "--select", "pipeline", cwd=tmp_path).stdout
    (result,) = json.loads(text)["runs"][0]["results"]
    place = result["locations"][0]["physicalLocation"]
    assert (place["artifactLocation"]["uri"], place["region"]["startLine"]) == ("vocab.txt", 5)


@pytest.mark.parametrize(("inside", "given"), [(".", "onnx"), ("onnx", ".")])
def test_the_onnx_folder_may_be_given_by_itself(tmp_path, inside, given):
    write(tmp_path, {"tokenizer.json": words(5), "onnx/model.onnx": reader()})
    assert "error[token-beyond-embedding]" in onnxlint(given, cwd=tmp_path / inside).stdout


@pytest.mark.parametrize("restarts", [False, True])
def test_the_summary_tells_of_decoding_that_agrees(tmp_path, restarts):
    files = {"config.json": {}, "model.onnx": decoders.decoder(cached=True, restarts=restarts)}
    summary = Outcome(tmp_path, files, run="cpu").reports[0].runs[-1]["summary"]
    assert ("decoding with the cache" in summary[-1]) != restarts
