from onnxlint.api import analyse
from onnxlint.config.settings import Settings
from onnxlint.engine.examples import build_model
from onnxlint.execution.comparison.models import compare_models
from onnxlint.execution.options import RunOptions
from tests.execution.running import RELU


def compare(old, new, provider="cpu"):
    old, new = (analyse(build_model(text), Settings()) for text in (old, new))
    return compare_models(old, new, RunOptions(provider=provider))


def test_equal_results_agree():
    result = compare(RELU, RELU.replace("y = Relu(x)", "t = Relu(x) y = Relu(t)"))
    assert (result.compared, result.differences, result.reason) == (True, [], None)
    assert result.shapes == [{"x": (2, 4)}, {"x": (3, 4)}, {"x": (1, 4)}]


def test_different_results_get_one_sentence():
    result = compare(RELU, RELU.replace("Relu", "Abs"))
    assert len(result.differences) == 1 and result.differences[0].text.startswith("the new `y` differs in")


def test_a_new_model_that_fails_differs():
    assert "the new model fails" in compare(RELU, RELU.replace("batch", "1")).differences[0].text
    assert "does not load" in compare(RELU, RELU.replace("Relu", "Not")).differences[0].text


def test_an_old_model_that_fails_cannot_be_compared():
    result = compare(RELU.replace("Relu", "Not"), RELU)
    assert not result.compared and not result.environment_problem
    assert "the old model does not load" in result.reason


def test_inputs_may_be_dropped_but_not_added():
    spare = RELU.replace("4] x)", "4] x, int64[batch] label)")
    assert compare(spare, RELU).compared
    assert "`label`" in compare(RELU, spare).reason


def test_a_model_converted_to_float16_is_fed_in_its_own_type():
    result = compare(RELU, RELU.replace("float", "float16"))
    assert result.compared and not result.differences


def test_random_outputs_are_left_out():
    text = "g (float[4] x) => (float[4] y, float[4] noise) { y = Neg(x) noise = RandomNormalLike(x) }"
    result = compare(text, text.replace("Like", "Like<seed = 5.0>"))
    assert result.compared and not result.differences and "`noise` is random" in result.reason


def test_models_without_a_common_output_are_not_compared():
    assert not compare(RELU, RELU.replace("y", "z")).compared


def test_a_broken_environment_is_told_apart(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = compare(RELU, RELU, "cuda")
    assert result.environment_problem and not result.compared
    assert compare(RELU, RELU, "auto").provider == "cpu"
