"""Small healthy nodes of `ai.onnx.ml`, in the forms that converters of scikit-learn models write."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx.numpy_helper import from_array

from scripts.node_variants import Sample

_TABLE = np.arange(8, dtype=np.float32).reshape(4, 2)
_CODES = np.array([[1], [2], [1]])
_SPLIT = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_featureids": [1, 0, 0],
    "nodes_modes": [b"BRANCH_LEQ", b"LEAF", b"LEAF"],
    "nodes_values": [2.5, 0.0, 0.0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
    "nodes_hitrates": [1.0, 1.0, 1.0],
    "nodes_missing_value_tracks_true": [0, 0, 0],
}
_TWO_SPLITS = {
    "aggregate_function": 1,
    "post_transform": 0,
    "tree_roots": [0],
    "nodes_modes": from_array(np.zeros(2, np.uint8)),
    "nodes_featureids": [0, 1],
    "nodes_splits": from_array(np.full(2, 2.5, np.float32)),
    "nodes_truenodeids": [1, 0],
    "nodes_trueleafs": [0, 1],
    "nodes_falsenodeids": [2, 1],
    "nodes_falseleafs": [1, 1],
    "leaf_targetids": [0, 1, 0],
    "leaf_weights": from_array(np.full(3, 0.5, np.float32)),
}
_KERNEL = {"kernel_type": b"RBF", "kernel_params": [0.5, 0.0, 3.0], "support_vectors": [0.5] * 6}


def classical(op_type: str, source: np.ndarray = _TABLE, *, opset: int = 3, **attributes: Any) -> Sample:
    outputs = (True, True) if op_type.endswith("Classifier") else (True,)
    return Sample(
        f"{op_type} {' '.join(list(attributes)[:2])}",
        op_type,
        opset,
        attributes,
        (source,),
        outputs,
        "ai.onnx.ml",
    )


def _leaves(prefix: str, ids: list[int]) -> dict[str, Any]:
    columns = {"treeids": [0, 0], "nodeids": [1, 2], "ids": ids, "weights": [0.25, 0.75]}
    return {f"{prefix}_{name}": column for name, column in columns.items()}


def classical_samples() -> Iterator[Sample]:
    labels = {"classlabels_ints": [0, 1, 2]}
    yield classical("Scaler", offset=[1.0, 2.0], scale=[0.5, 0.5])
    yield classical("Normalizer", norm=b"L2")
    yield classical("Binarizer", threshold=1.0)
    yield classical("Imputer", imputed_value_floats=[1.0, 2.0], replaced_value_float=0.0)
    yield classical("Imputer", _CODES, imputed_value_int64s=[1], replaced_value_int64=0)
    yield classical("LabelEncoder", _CODES, keys_int64s=[1, 2], values_floats=[0.5, 1.5])
    yield classical("LabelEncoder", _CODES, opset=4, keys_int64s=[1, 2], values_int64s=[5, 6])
    yield classical("CategoryMapper", _CODES, cats_int64s=[1, 2], cats_strings=[b"a", b"b"])
    yield classical("OneHotEncoder", _CODES, cats_int64s=[1, 2], zeros=1)
    yield classical("FeatureVectorizer", inputdimensions=[2])
    yield classical("LinearRegressor", coefficients=[0.5] * 4, intercepts=[0.5] * 2, targets=2)
    yield classical(
        "LinearClassifier", coefficients=[0.5] * 6, intercepts=[0.5] * 3, post_transform=b"SOFTMAX", **labels
    )
    yield classical("SVMRegressor", coefficients=[0.5] * 3, n_supports=3, rho=[0.5], **_KERNEL)
    yield classical(
        "SVMRegressor", coefficients=[0.5] * 2, kernel_type=b"LINEAR", kernel_params=[0.0] * 3, rho=[0.5]
    )
    pairs = {"coefficients": [0.5] * 6, "vectors_per_class": [1, 1, 1], "rho": [0.5] * 3}
    yield classical("SVMClassifier", prob_a=[0.5] * 3, prob_b=[0.5] * 3, **pairs, **_KERNEL, **labels)
    yield classical(
        "TreeEnsembleRegressor", n_targets=1, base_values=[0.5], **_SPLIT, **_leaves("target", [0, 0])
    )
    yield classical(
        "TreeEnsembleClassifier", classlabels_int64s=[0, 1, 2], **_SPLIT, **_leaves("class", [0, 2])
    )
    yield classical("TreeEnsemble", opset=5, n_targets=2, **_TWO_SPLITS)
