import importlib

import pytest

RELEASED = {
    "onnxlint": """Finding InputContract LintError OnnxlintError Report Scenario Severity Shapes
        UnreadableModelError UsageError infer input_contract lint lint_many""",
    "onnxlint.plugin": """AttributeReference Axis Call Clause Condition Context Dim Example Facts Failure Fault
        Finding Fix Function Graph Inference Model Node Obstacle Origin Placement Repeats
        Requirement RequirementRule Rule Severity Shape Step Tensor UsageError ValueInfo
        ValueType Witness Wording all_of any_of at_least at_most closest counted
        depends_on_inputs_only divisible dtypes equal format_bytes format_shape is_batch
        listed newest_opset newest_schema operator origin_of product quoted runtime_for
        schema_for source_of symbols_of unequal""",
    "onnxlint.testing": """build_model check_examples""",
}


@pytest.mark.parametrize("name", RELEASED)
def test_every_released_name_is_still_exported(name):
    module = importlib.import_module(name)
    assert [
        item for item in RELEASED[name].split() if item not in module.__all__ or not hasattr(module, item)
    ] == []
