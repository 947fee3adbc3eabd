import numpy as np
import pytest

from onnxlint.api import analyse
from onnxlint.config.settings import Settings
from onnxlint.engine.examples import build_model
from onnxlint.execution.inputs.generation import inputs_for
from onnxlint.execution.inputs.trials import plan
from tests.execution.running import is_clean, run
from tests.versions import needs


def generated(text, **arguments):
    return inputs_for(plan(analyse(build_model(text, **arguments), Settings()), {})[0])


def test_indices_are_in_range_and_varied():
    ids = generated(
        """
        g (int32[batch, seq] ids) => (float[batch, seq, 2] y) {
            wide = Cast<to = 7>(ids)
            y = Gather(table, wide)
        }
        """,
        weights={"table": (5, 2)},
    )["ids"]
    assert ids.dtype == np.int32
    assert set(ids.flat) == set(range(5))


def test_labels_stay_below_the_number_of_classes():
    text = "g (float[64, 3] x, int64[64] t) => (float y) { y = SoftmaxCrossEntropyLoss(x, t) }"
    assert set(generated(text)["t"]) == {0, 1, 2}


def test_scattered_indices_do_not_repeat():
    text = "g (float[9] x, int64[6] at, float[6] new) => (float[9] y) { y = ScatterElements(x, at, new) }"
    assert len(set(generated(text)["at"])) == 6


def test_masks_positions_lengths_and_controls():
    inputs = generated("""
        g (float[batch, time, 4] x, int64[batch, time] attention_mask, bool[batch, time] key_padding_mask,
           int64[batch, time] position_ids, int64[batch] x_lengths, float[1] speed, float[3] scales)
        => (float[batch, time, 4] y) { y = Relu(x) }
    """)
    time = inputs["x"].shape[1]
    assert inputs["x"].min() < 0 < inputs["x"].max()
    assert inputs["attention_mask"].all() and not inputs["key_padding_mask"].any()
    assert inputs["position_ids"][1].tolist() == list(range(time))
    assert inputs["x_lengths"].tolist() == [time, time]
    assert inputs["speed"].tolist() == [1] and inputs["scales"].tolist() == [1, 1, 1]


def test_a_small_input_that_is_the_only_data_is_no_control():
    assert len(set(generated("g (float[4] x) => (float[4] y) { y = Relu(x) }")["x"])) == 4


def test_lengths_of_a_recurrent_layer_match_its_sequence():
    inputs = generated(
        'g (float[7, 2, 3] x, int32[2] n) => (float[7, 1, 2, 4] y) { y = RNN<hidden_size = 4>(x, w, r, "", n) }',
        weights={"w": (1, 4, 3), "r": (1, 4, 4)},
    )
    assert inputs["n"].tolist() == [7, 7]


def test_text_comes_from_the_vocabulary():
    words = generated("""
        g (string[20] x) => (int64[20] y) {
            y = ai.onnx.ml.LabelEncoder<keys_strings = ["red", "green"], values_int64s = [1, 2]>(x)
        }
    """)["x"]
    assert set(words) == {"red", "green"}


def test_inputs_are_seeded_and_differ_from_each_other():
    text = "g (float[n, 4] a, float[n, 4] b) => (float[n, 4] y) { y = Sub(a, b) }"
    first, second = generated(text), generated(text)
    assert np.array_equal(first["a"], second["a"])
    assert not np.array_equal(first["a"], first["b"])


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(
            "g (bfloat16[n, 2] x) => (bfloat16[n, 2] y, float[n, 2] z) { y = Identity(x) z = Cast<to = 1>(x) }",
            marks=needs("onnxruntime", "1.20", "older ones take no bfloat16 input"),
        ),
        "g (seq(float[2]) x) => (float[m] y) { y = ConcatFromSequence<axis = 0>(x) }",
        "g (optional(float[2]) x) => (float[2] y) { y = OptionalGetElement(x) }",
        """g (map(string, float) x) => (float[1, 2] y) {
            y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(x)
        }""",
        "g (float16 a, bool b, string c) => (float16 x, bool y, float z) { x = Neg(a) y = Not(b) z = Cast<to = 1>(c) }",
        "g (uint8[n, 3] x) => (seq(uint8) y) { y = SequenceConstruct(x, x) }",
        "g () => (float[2] y) { y = Constant<value_floats = [1.0, 2.0]>() }",
    ],
    ids=["bfloat16", "sequence", "optional", "map", "scalars", "sequence output", "no inputs"],
)
def test_every_kind_of_input_runs(text):
    assert is_clean(run(text))
