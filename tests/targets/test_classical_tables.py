"""The tables of `ai.onnx.ml`, whole and damaged, held against the real provider."""

import numpy as np
import pytest
from onnx.numpy_helper import from_array

import onnxlint
from scripts.classical_cases import classical_samples
from tests.targets.test_restrictions import disagreements
from tests.versions import judged_by_the_target

HEALTHY = list(classical_samples())
DAMAGES = {
    "Scaler": [{"scale": [0.5]}],
    "Normalizer": [{"norm": b"L3"}],
    "Imputer": [{"imputed_value_int64s": [1]}],
    "LabelEncoder": [{"values_floats": [0.5]}, {"keys_floats": [0.5, 1.5]}, {"values_int64s": [1, 2]}],
    "CategoryMapper": [{"cats_int64s": [1]}],
    "OneHotEncoder": [{"cats_strings": [b"a"]}],
    "FeatureVectorizer": [{"inputdimensions": [1, 1]}],
    "LinearClassifier": [
        {"classlabels_ints": [0, 1]},
        {"coefficients": [0.5] * 7},
        {"intercepts": [0.5], "coefficients": [0.5] * 2},
        {"post_transform": b"SIGMOID"},
    ],
    "SVMRegressor": [{"coefficients": [0.5]}, {"support_vectors": [0.5] * 7}, {"kernel_params": [0.5]}],
    "SVMClassifier": [{"prob_b": [0.5]}, {"rho": [0.5]}, {"classlabels_ints": [0, 1]}],
    "TreeEnsembleRegressor": [
        {"base_values": [0.5, 0.5]},
        {"target_ids": [0, 1]},
        {"target_nodeids": [1, 7]},
        {"target_weights": [0.5]},
        {"nodes_values": [0.5]},
        {"nodes_nodeids": [0, 1, 1]},
        {"nodes_truenodeids": [0, 0, 0]},
        {"nodes_falsenodeids": [-1, 0, 0]},
        {"nodes_featureids": [-1, 0, 0]},
    ],
    "TreeEnsembleClassifier": [{"class_ids": [0, 3]}, {"base_values": [0.5]}],
    "TreeEnsemble": [
        {"n_targets": 1},
        {"post_transform": 5},
        {"tree_roots": [2]},
        {"nodes_modes": from_array(np.array([0, 9], np.uint8))},
        {"nodes_splits": from_array(np.ones(2))},
        {"nodes_featureids": [0, -1]},
        {"nodes_truenodeids": [0, 0]},
        {"nodes_truenodeids": [1, 3]},
        {"nodes_falseleafs": [1]},
        {"nodes_falsenodeids": [1, 1], "nodes_falseleafs": [0, 1]},
        {"nodes_featureids": [0, 2]},
    ],
}


def damaged(op_type, changes):
    sample = next(item for item in HEALTHY if item.op_type == op_type)
    return sample.but(str(changes), attributes={**sample.attributes, **changes})


@judged_by_the_target
def test_a_table_is_an_error_exactly_where_the_runtime_refuses_it():
    broken = [damaged(op_type, changes) for op_type, many in DAMAGES.items() for changes in many]
    assert disagreements(HEALTHY + broken, "cpu") == ([], len(broken))


@judged_by_the_target
def test_a_split_that_no_root_leads_to_is_not_read():
    unread = damaged(
        "TreeEnsemble", {"tree_roots": [1], "nodes_featureids": [5, 0], "nodes_truenodeids": [9, 0]}
    )
    assert disagreements([unread], "cpu") == ([], 0)


@pytest.mark.parametrize(("version", "severity"), [("1.32", "error"), ("1.20", "warning")])
def test_the_finding_names_the_node_of_the_tree(version, severity):
    model = damaged("TreeEnsembleRegressor", {"nodes_falsenodeids": [-4, 0, 0]}).model(
        stored=True, declared=True
    )
    (finding,) = onnxlint.lint(model, select=["invalid-attribute"], runtime_version=version).findings
    assert finding.message == "a split of TreeEnsembleRegressor leads to node -4, which tree 0 lacks"
    assert finding.severity == severity
