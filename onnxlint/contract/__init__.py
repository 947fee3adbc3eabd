"""From open requirements to the input sizes that work, and witnesses that fail."""

from onnxlint.contract.analysis import Analysis
from onnxlint.contract.clauses import Clause, Witness
from onnxlint.contract.contract import Contract
from onnxlint.contract.faults import Fault

__all__ = ["Analysis", "Clause", "Contract", "Fault", "Witness"]
