"""The tables of the tree ensembles."""

import numpy as np
from numpy.typing import NDArray

from onnxlint.inference.call import Call, Unknown
from onnxlint.inference.ops.classical import DOMAIN, require_features
from onnxlint.inference.registry import operator
from onnxlint.targets.onnxruntime.restrictions._kernels import rank_of, refused_by_loader
from onnxlint.targets.onnxruntime.restrictions._tables import (
    entries,
    refuse_table,
    require_entries,
    the_one_of,
)

Column = NDArray[np.int64]

_DEEPEST_TREE = 10_000
_MEMBER_MODE = 6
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


@operator("TreeEnsemble", domain=DOMAIN)
def ensemble(op: Call) -> None:
    """It numbers its splits and its leaves apart, across all trees."""
    splits, leaves = entries(op, "nodes_splits"), entries(op, "leaf_weights")
    for name in op.step.attributes:
        if name.startswith(("nodes_", "leaf_")):
            source, count = (
                ("nodes_splits", splits) if name.startswith("nodes_") else ("leaf_weights", leaves)
            )
            require_entries(op, name, count, source)
    given = op.input(0).dtype
    for name, wanted in (("nodes_modes", "uint8"), ("nodes_splits", given), ("leaf_weights", given)):
        if wanted and (held := op.attribute(name).dtype) != wanted:
            refuse_table(
                op, "`{name}` of {op} holds {held}, but needs {wanted}", name=name, held=held, wanted=wanted
            )
    for name, count in (("aggregate_function", 4), ("post_transform", 5)):
        _require_below(op, name, _column(op, name).reshape(-1), count, "choices")
    reached = _reached_splits(op, splits, leaves)
    modes, features = (
        op.attribute("nodes_modes").array().reshape(-1)[reached],
        _column(op, "nodes_featureids")[reached],
    )
    _require_below(op, "nodes_modes", modes, _MEMBER_MODE + 1, "modes")
    if _MEMBER_MODE in modes and not entries(op, "membership_values"):
        refuse_table(op, "{op} tests membership, but has no `membership_values`")
    if features.min(initial=0) < 0:
        refuse_table(op, "a split of {op} reads feature {value}", value=int(features.min()))
    require_features(op, features.tolist())


def _reached_splits(op: Call, splits: int, leaves: int) -> Column:
    """The runtime reads only what a root leads to. This goes down all trees at once, a level at a time."""
    roots, targets = np.unique(_column(op, "tree_roots")), _column(op, "leaf_targetids")
    _require_below(op, "tree_roots", roots, splits, "splits")
    names = ("nodes_truenodeids", "nodes_falsenodeids")
    children = np.stack([_column(op, name) for name in names])
    is_leaf = np.stack([_column(op, name) for name in ("nodes_trueleafs", "nodes_falseleafs")]) != 0
    trees, level, visited = roots, roots, [_addresses(roots, roots)]
    while len(level):
        if len(visited) > _DEEPEST_TREE:
            raise Unknown(f"its trees are more than {_DEEPEST_TREE:,} levels deep")
        below, ends = children[:, level], is_leaf[:, level]
        for name, ids, is_end in zip(names, below, ends, strict=True):
            _require_below(op, name, ids[is_end], leaves, "leaves")
            _require_below(op, name, ids[~is_end], splits, "splits")
        _require_below(op, "leaf_targetids", targets[below[ends]], op.int_attribute("n_targets"), "outputs")
        trees, level = np.stack([trees, trees])[~ends], below[~ends]
        visited.append(_addresses(trees, level))
        if len(level) > splits or len(visited) > splits + 1:
            break  # Only splits that are reached twice make it this many.
    known = np.sort(np.concatenate(visited))
    template = "{op} reaches split {node} twice from the root {tree}"
    _refuse_first(op, template, known[1:][known[1:] == known[:-1]])
    reached = np.unique(known % 2**32 - 2**31)
    # A root with one leaf on both sides is how a tree without a split is written.
    is_stump = is_leaf.all(axis=0) & (children[0] == children[1])
    real: Column = reached[~is_stump[reached]]
    return real


def _require_below(op: Call, name: str, ids: Column, count: int, things: str) -> None:
    if len(stray := ids[(ids < 0) | (ids >= count)]):
        template = "`{name}` of {op} holds {value}, but there are {count} {things}"
        refuse_table(op, template, name=name, value=int(stray[0]), count=count, things=things)


def _require_forest(op: Call, leaf: str, outputs: int) -> None:
    for name in _NODE_COLUMNS:
        require_entries(op, f"nodes_{name}", entries(op, "nodes_nodeids"), "nodes_nodeids")
    for name in ("treeids", "ids", "weights"):
        require_entries(op, f"{leaf}_{name}", entries(op, f"{leaf}_nodeids"), f"{leaf}_nodeids")
    _require_below(op, f"{leaf}_ids", _column(op, f"{leaf}_ids"), outputs, "outputs")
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
