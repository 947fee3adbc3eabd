"""A model's contract as a `config.pbtxt` for Triton."""

from onnxlint.bundles.triton.proposal import propose
from onnxlint.contract import Analysis
from onnxlint.text import printable

_MOST_LIMITS = 8


def render(analysis: Analysis) -> str:
    proposal, contract = propose(analysis), analysis.contract.to_dict()
    open_axes = (item for item in contract["axes"].values() if item["minimum"] != item["maximum"])
    limits = [item["condition"] for item in open_axes if item["nodes"]]
    limits += dict.fromkeys(item["condition"] for item in contract["relations"])
    remarks = [
        *proposal.remarks,
        *(f"Triton does not check that {limit}." for limit in limits[:_MOST_LIMITS]),
    ]
    if len(limits) > _MOST_LIMITS:
        remarks.append("`onnxlint contract` lists more such limits.")
    lines = [f"# {printable(remark)}" for remark in remarks]
    lines += ['backend: "onnxruntime"', f"max_batch_size: {proposal.max_batch_size}"]
    lines += [f"input {{ {item.text} }}" for item in proposal.inputs]
    lines += [f"output {{ {item.text} }}" for item in proposal.outputs]
    return "\n".join(lines)
