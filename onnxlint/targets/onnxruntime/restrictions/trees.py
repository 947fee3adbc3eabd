"""The tables of TreeEnsembleClassifier and TreeEnsembleRegressor."""

import numpy as np
from numpy.typing import NDArray

from onnxlint.inference.call import Call
from onnxlint.inference.ops.classical import DOMAIN
from onnxlint.inference.registry import operator
from onnxlint.targets.onnxruntime.restrictions._kernels import rank_of, refused_by_loader
from onnxlint.targets.onnxruntime.restrictions._tables import (
    entries,
    refuse_table,
    require_entries,
    the_one_of,
)

Column = NDArray[np.int64]

_NODE_COLUMNS = ("treeids", "featureids", "modes", "values", "truenodeids", "falsenodeids")


@operator("TreeEnsembleClassifier", "TreeEnsembleRegressor", domain=DOMAIN)
def input_rank(op: Call) -> None:
    if rank_of(op, 0) == 1:
        template = "input {index} of {op} has rank {found}, but must have rank {expected}"
        refused_by_loader(op, "rank-mismatch", template, index=0, found=1, expected=2)


@operator("TreeEnsembleClassifier", domain=DOMAIN)
def classifier(op: Call) -> None:
    labels = (
        "classlabels_strings" if entries(op, "classlabels_strings") else the_one_of(op, "classlabels_int64s")
    )
    if entries(op, "base_values") and entries(op, labels) > 2:
        require_entries(op, "base_values", entries(op, labels), labels)
    _require_forest(op, "class", entries(op, labels))


@operator("TreeEnsembleRegressor", domain=DOMAIN)
def regressor(op: Call) -> None:
    if "n_targets" not in op.step.attributes:
        refuse_table(op, "{op} needs `n_targets`")
    targets = op.int_attribute("n_targets")
    if entries(op, "base_values"):
        require_entries(op, "base_values", targets, "n_targets")
    _require_forest(op, "target", targets)


def _require_forest(op: Call, leaf: str, outputs: int) -> None:
    for name in _NODE_COLUMNS:
        require_entries(op, f"nodes_{name}", entries(op, "nodes_nodeids"), "nodes_nodeids")
    for name in ("treeids", "ids", "weights"):
        require_entries(op, f"{leaf}_{name}", entries(op, f"{leaf}_nodeids"), f"{leaf}_nodeids")
    ids = _column(op, f"{leaf}_ids")
    if len(stray := ids[(ids < 0) | (ids >= outputs)]):
        template = "`{name}` of {op} holds {value}, but there are {count} outputs"
        refuse_table(op, template, name=f"{leaf}_ids", value=int(stray[0]), count=outputs)
    trees = _column(op, "nodes_treeids")
    nodes = _addresses(trees, _column(op, "nodes_nodeids"))
    known = np.sort(nodes)
    _refuse_first(op, "{op} has node {node} of tree {tree} twice", known[1:][known[1:] == known[:-1]])
    splits = np.fromiter(map("LEAF".__ne__, op.attribute("nodes_modes", ())), bool)
    negative = nodes[splits & (_column(op, "nodes_featureids") < 0)]
    _refuse_first(op, "node {node} of tree {tree} in {op} reads a negative feature", negative)
    for side in ("nodes_truenodeids", "nodes_falsenodeids"):
        children = _addresses(trees, _column(op, side))[splits]
        _refuse_first(
            op, "a split of {op} leads to node {node}, which tree {tree} lacks", _not_among(known, children)
        )
        _refuse_first(
            op, "node {node} of tree {tree} in {op} leads to itself", children[children == nodes[splits]]
        )
    leaves = _addresses(_column(op, f"{leaf}_treeids"), _column(op, f"{leaf}_nodeids"))
    _refuse_first(op, "{op} has a weight for node {node}, which tree {tree} lacks", _not_among(known, leaves))


def _not_among(known: Column, wanted: Column) -> Column:
    """`known` is sorted, which makes this many times faster than `np.isin`."""
    missing: Column = wanted[known.searchsorted(wanted, "left") == known.searchsorted(wanted, "right")]
    return missing


def _column(op: Call, name: str) -> Column:
    return np.array(op.attribute(name, ()), np.int64)


def _addresses(trees: Column, nodes: Column) -> Column:
    """One number for each pair of a tree and a node, of which either may be negative."""
    return trees * 2**32 + nodes + 2**31


def _refuse_first(op: Call, template: str, addresses: Column) -> None:
    if len(addresses):
        tree, node = divmod(int(addresses[0]), 2**32)
        refuse_table(op, template, tree=tree, node=node - 2**31)
