"""The tables of `ai.onnx.ml`, other than those of trees."""

from onnxlint.graph import Tensor
from onnxlint.inference.call import Call
from onnxlint.inference.ops._parameters import require_choice
from onnxlint.inference.ops.classical import DOMAIN, TYPE_BY_SUFFIX
from onnxlint.inference.registry import operator
from onnxlint.targets.onnxruntime.restrictions._tables import (
    entries,
    refuse_table,
    require_entries,
    require_multiple,
    the_one_of,
)

_LABELS = ("classlabels_ints", "classlabels_strings")


@operator(
    "LinearClassifier LinearRegressor SVMClassifier SVMRegressor",
    "TreeEnsembleClassifier TreeEnsembleRegressor Normalizer",
    domain=DOMAIN,
)
def modes(op: Call) -> None:
    require_choice(op, "post_transform", "NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
    require_choice(op, "kernel_type", "LINEAR", "POLY", "RBF", "SIGMOID")
    require_choice(op, "aggregate_function", "AVERAGE", "SUM", "MIN", "MAX")
    require_choice(op, "norm", "MAX", "L1", "L2")


@operator("Scaler", domain=DOMAIN)
def scaler(op: Call) -> None:
    require_entries(op, "offset", entries(op, the_one_of(op, "scale")), "scale")


@operator("Imputer", domain=DOMAIN)
def imputer(op: Call) -> None:
    name, dtype = the_one_of(op, "imputed_value_floats", "imputed_value_int64s"), op.input(0).dtype
    if dtype and ("float" in dtype) != ("float" in name):
        op.fail("invalid-attribute", "{op} gets {dtype}, but has only `{name}`", dtype=dtype, name=name)


@operator("LabelEncoder", domain=DOMAIN, since=2)
def label_encoder(op: Call) -> None:
    suffixes = ("int64s", "floats", "strings", *(["tensor"] if op.opset >= 4 else []))
    tables = [name for name in op.step.attributes if name.startswith(("keys_", "values_"))]
    if op.opset < 4 and len(tables) == 2 and not any(entries(op, name) for name in tables):
        return  # Empty lists then map everything to the default.
    keys, values = (
        the_one_of(op, *(f"{side}_{suffix}" for suffix in suffixes)) for side in ("keys", "values")
    )
    require_entries(op, values, entries(op, keys), keys)
    table, dtype = op.attribute(keys), op.input(0).dtype
    held = table.dtype if isinstance(table, Tensor) else TYPE_BY_SUFFIX[keys.removeprefix("keys_")]
    if dtype and held and dtype != held:
        template, remedy = "{op} gets {dtype}, but its keys are {held}", f"cast the input to {held}"
        op.fail("invalid-attribute", template, at_load=True, dtype=dtype, held=held, remedy=remedy)


@operator("CategoryMapper", domain=DOMAIN)
def category_mapper(op: Call) -> None:
    require_entries(op, "cats_strings", entries(op, "cats_int64s"), "cats_int64s")


@operator("OneHotEncoder", domain=DOMAIN)
def one_hot_encoder(op: Call) -> None:
    the_one_of(op, "cats_int64s", "cats_strings")


@operator("FeatureVectorizer", domain=DOMAIN)
def feature_vectorizer(op: Call) -> None:
    if (count := entries(op, "inputdimensions")) != len(op.inputs):
        template = "`inputdimensions` of {op} has {left} entries for {right} inputs"
        op.fail("invalid-attribute", template, left=count, right=len(op.inputs))


@operator("LinearClassifier", domain=DOMAIN)
def linear_classifier(op: Call) -> None:
    classes = entries(op, the_one_of(op, "intercepts"))
    require_multiple(op, "coefficients", classes, "intercepts")
    if classes > 1:
        require_entries(op, the_one_of(op, *_LABELS), classes, "intercepts", or_more=True)
    elif any(entries(op, name) for name in _LABELS):
        require_entries(op, the_one_of(op, *_LABELS), 2, "intercepts")


@operator("SVMClassifier", "SVMRegressor", domain=DOMAIN)
def svm_kernel(op: Call) -> None:
    if "kernel_params" not in op.step.attributes or entries(op, "kernel_params") not in (0, 3):
        refuse_table(op, "{op} needs `kernel_params` with gamma, coef0 and the degree")


@operator("SVMRegressor", domain=DOMAIN)
def svm_regressor(op: Call) -> None:
    if "rho" not in op.step.attributes:
        refuse_table(op, "{op} needs `rho`")
    if (vectors := op.int_attribute("n_supports", 0)) > 0:
        require_multiple(op, "support_vectors", vectors, "n_supports")
        require_entries(op, "coefficients", vectors, "n_supports", or_more=True)


@operator("SVMClassifier", domain=DOMAIN)
def svm_classifier(op: Call) -> None:
    labels = next((name for name in reversed(_LABELS) if entries(op, name)), None) or the_one_of(op, *_LABELS)
    classes = entries(op, labels)
    require_entries(op, "prob_b", entries(op, "prob_a"), "prob_a")
    if (vectors := sum(op.ints_attribute("vectors_per_class", ()))) > 0:
        require_entries(op, "vectors_per_class", classes, labels)
        require_multiple(op, "support_vectors", vectors, "vectors_per_class")
        require_entries(op, "coefficients", (classes - 1) * vectors, "vectors_per_class", or_more=True)
        for name in ("rho", *(["prob_a"] if entries(op, "prob_a") else [])):
            require_entries(op, name, classes * (classes - 1) // 2, labels, or_more=True)
