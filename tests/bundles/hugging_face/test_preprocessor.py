import pytest

from onnxlint.plugin import Example
from tests.bundles.hugging_face.folders import Outcome


def taking(shape, name="pixel_values"):
    return Example(f"g (float[{shape}] {name}) => (y) {{ y = Relu({name}) }}")


FIXED = taking("n, 3, 32, 32")
PATCHES = Example(
    """
    g (float[n, c, h, w] pixel_values) => (y) <int64[3] flat = {0, 4, -1}> {
        patches = Conv<strides = [8, 8]>(pixel_values, kernel)
        row = Reshape(patches, flat)
        y = Add(row, table)
    }""",
    weights={"kernel": (4, 3, 8, 8), "table": (4, 16)},
)
MASKED = Example(
    "g (float[n, 3, h, w] pixel_values, float[n, 1, a, b] pixel_mask) => (y) "
    "{ y = Concat<axis = 1>(pixel_values, pixel_mask) }"
)
WHISPER = taking("n, 80, 3000", "input_features")
CLOCK = {"feature_extractor_type": "WhisperFeatureExtractor", "sampling_rate": 16000, "hop_length": 160}


def outcome(tmp_path, config, model):
    return Outcome(tmp_path, {"preprocessor_config.json": config, "model.onnx": model})


@pytest.mark.parametrize(
    ("config", "model"),
    [
        ({"size": 32, "image_mean": [0.5, 0.5, 0.5]}, FIXED),
        ({"size": 32}, PATCHES),
        ({"size": 32, "image_mean": [0, 0, 0]}, taking("n, 32, 32, 3")),
        ({"size": {"height": 16, "width": 32}}, taking("n, 8, 3, 16, 32")),
        (
            {"size": {"shortest_edge": 40}, "do_center_crop": True, "crop_size": {"height": 32, "width": 32}},
            FIXED,
        ),
        ({"size": 32, "do_center_crop": False, "crop_size": 24}, FIXED),
        ({"size": {"shortest_edge": 32}, "crop_pct": 0.875}, FIXED),
        ({"size": {"longest_edge": 32}, "do_pad": True, "pad_size": {"height": 32, "width": 32}}, FIXED),
        ({"size": {"shortest_edge": 800, "longest_edge": 1333}, "do_pad": True}, MASKED),
        ({"size": 48, "do_resize": False}, FIXED),
        ({"image_mean": [0, 0, 0], "image_processor_type": "VitMatteImageProcessor"}, taking("n, 4, h, w")),
        ({**CLOCK, "feature_size": 80, "nb_max_frames": 3000, "chunk_length": 30}, WHISPER),
        (
            {"feature_extractor_type": "SeamlessM4TFeatureExtractor", "feature_size": 80},
            taking("n, t, 160", "input_features"),
        ),
    ],
)
def test_what_fits(tmp_path, config, model):
    assert outcome(tmp_path, config, model).is_clean


@pytest.mark.parametrize(
    ("config", "model", "severity", "line"),
    [
        ({"size": {"height": 32, "width": 48}}, FIXED, "error", '"width": 48'),
        ({"size": 48}, PATCHES, "error", '"size": 48'),
        ({"size": 32, "do_center_crop": True, "crop_size": 24}, FIXED, "error", '"crop_size": 24'),
        ({"size": {"shortest_edge": 32}}, PATCHES, "warning", '"shortest_edge": 32'),
        ({"size": {"shortest_edge": 48}}, FIXED, "error", '"shortest_edge": 48'),
        ({"size": 32, "image_mean": [0.5]}, PATCHES, "warning", '"image_mean": ['),
        ({**CLOCK, "feature_size": 128}, WHISPER, "error", '"feature_size": 128'),
        ({**CLOCK, "nb_max_frames": 3000, "chunk_length": 20}, WHISPER, "error", '"chunk_length": 20'),
        (
            {"feature_extractor_type": "ASTFeatureExtractor", "num_mel_bins": 128, "max_length": 512},
            taking("n, 1024, 128", "input_values"),
            "error",
            '"max_length": 512',
        ),
    ],
)
def test_what_does_not(tmp_path, config, model, severity, line):
    found = outcome(tmp_path, config, model)
    assert (found.only.rule, found.only.severity, found.line) == (
        "preprocessor-size-mismatch",
        severity,
        line,
    )


@pytest.mark.parametrize(
    ("config", "model", "reason"),
    [
        ({"size": {"longest_edge": 48}}, FIXED, "gives no one size"),
        ({"size": 30, "size_divisor": 32}, FIXED, "is rounded"),
        ({"size": 48, "do_image_splitting": True}, FIXED, "cuts images"),
        ({"size": 48}, taking("patches, 1176"), "a layout that is not known"),
        ({"size": 48}, taking("n, 3, 32, 32", "image"), "no model takes `pixel_values`"),
    ],
)
def test_what_cannot_be_told_is_named(tmp_path, config, model, reason):
    found = outcome(tmp_path, config, model)
    assert found.outline == [] and reason in found.reasons


def test_a_processor_s_own_file_holds_the_same(tmp_path):
    files = {"processor_config.json": {"image_processor": {"size": 48}}, "model.onnx": FIXED}
    assert Outcome(tmp_path, files).line == '"size": 48'
