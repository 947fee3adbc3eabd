"""The classical machine learning of `ai.onnx.ml`."""

from onnxlint.graph import Tensor, ValueKind
from onnxlint.inference.call import Call, Unknown
from onnxlint.inference.conditions import any_of, at_least, equal
from onnxlint.inference.dialect import Departure
from onnxlint.inference.dims import Dim, Shape, product
from onnxlint.inference.facts import Facts
from onnxlint.inference.ops._parameters import MISMATCH, positive_attribute
from onnxlint.inference.ops.indexing import require_in_range
from onnxlint.inference.registry import operator
from onnxlint.inference.traits import Roles

DOMAIN = "ai.onnx.ml"
_LINEAR = Roles(learned_attributes=("coefficients", "intercepts"))
_SVM = Roles(learned_attributes=("coefficients", "support_vectors", "rho"))
_FEATURES = "{op} gets {left} features, but is made for {right}"
TYPE_BY_SUFFIX = {"strings": "string", "int64s": "int64", "ints": "int64", "floats": "float32"}


@operator("Binarizer", domain=DOMAIN)
def binarizer(op: Call) -> Shape:
    return op.shape(0)


@operator("Normalizer", domain=DOMAIN)
def normalizer(op: Call) -> Shape:
    _table(op)
    return op.shape(0)


@operator("Scaler", domain=DOMAIN, roles=Roles(learned_attributes=("offset", "scale")))
def scaler(op: Call) -> Shape:
    source = op.shape_of_rank_at_least(0, 1)
    features, count = source[min(1, len(source) - 1)], len(op.attribute("scale", ()))
    op.require(any_of(count <= 1, equal(features, count)), MISMATCH, _FEATURES, left=features, right=count)
    return source


@operator("Imputer", domain=DOMAIN)
def imputer(op: Call) -> Shape:
    # Given too few or too many values, onnxruntime uses the first for every feature.
    return op.shape_of_rank_at_least(0, 1)


@operator("CategoryMapper", domain=DOMAIN)
def category_mapper(op: Call) -> Shape:
    op.dtypes[0] = {"string": "int64", "int64": "string"}.get(op.input(0).dtype or "")
    return op.shape(0)


@operator("LabelEncoder", domain=DOMAIN)
def label_encoder(op: Call) -> Shape:
    if op.opset < 2:
        op.dtypes[0] = {"string": "int64", "int64": "string"}.get(op.input(0).dtype or "")
    else:
        values = op.attribute("values_tensor")
        op.dtypes[0] = values.dtype if isinstance(values, Tensor) else _listed(op, "values")[0]
    return op.shape(0)


@operator("OneHotEncoder", domain=DOMAIN)
def one_hot_encoder(op: Call) -> Shape:
    return *op.shape(0), _listed(op, "cats")[1]


@operator("ArrayFeatureExtractor", domain=DOMAIN)
def array_feature_extractor(op: Call) -> Shape:
    source = op.shape_of_rank_at_least(0, 1)
    require_in_range(op, op.input(1), source[-1], len(source) - 1)
    return *(source[:-1] or (1,)), op.derived(product(op.shape(1)), *op.shape(1))


@operator("FeatureVectorizer", domain=DOMAIN)
def feature_vectorizer(op: Call) -> Shape:
    first = op.shape_of_rank_at_least(0, 1)
    return first[0] if len(first) > 1 else 1, sum(op.ints_attribute("inputdimensions"))


@operator("DictVectorizer", domain=DOMAIN)
def dict_vectorizer(op: Call) -> Facts:
    element = op.input(0).element
    vocabulary = op.attribute("string_vocabulary") or op.attribute("int64_vocabulary", ())
    return Facts((1, len(vocabulary)), element.dtype if element else None)


@operator("CastMap", domain=DOMAIN)
def cast_map(op: Call) -> Shape:
    op.dtypes[0] = TYPE_BY_SUFFIX.get(op.attribute("cast_to", "TO_FLOAT").removeprefix("TO_").lower() + "s")
    if op.attribute("map_form") == "SPARSE":
        return 1, positive_attribute(op, "max_map", 1)
    length = op.input(0).length
    return 1, op.data_size() if length is None else length


@operator("ZipMap", domain=DOMAIN)
def zip_map(op: Call) -> Facts:
    key, classes = _listed(op, "classlabels")
    rows, columns = _table(op)
    op.equal(columns, classes, MISMATCH, "{op} gets {left} scores for {right} labels")
    return Facts(
        kind=ValueKind.SEQUENCE,
        element=Facts(None, key, kind=ValueKind.MAP, element=Facts((), "float32")),
        length=rows,
    )


@operator("LinearClassifier", domain=DOMAIN, roles=_LINEAR)
def linear_classifier(op: Call) -> list[Shape]:
    op.dtypes[0], labels = _listed(op, "classlabels")
    rows, features = _table(op)
    scores = len(op.attribute("intercepts", ())) or labels
    _require_coefficients(op, features, scores)
    return [(rows,), (rows, 2 if (scores, labels) == (1, 2) else scores)]


@operator("LinearRegressor", domain=DOMAIN, roles=_LINEAR)
def linear_regressor(op: Call) -> Shape:
    (rows, features), targets = _table(op), positive_attribute(op, "targets", 1)
    _require_coefficients(op, features, targets)
    return rows, targets


@operator("SVMClassifier", domain=DOMAIN, roles=_SVM)
def svm_classifier(op: Call) -> list[Shape]:
    op.dtypes[0], classes = _listed(op, "classlabels")
    rows, features = _table(op)
    vectors = sum(op.ints_attribute("vectors_per_class", ()))
    _require_vectors(op, features, vectors, classes)
    # Without probabilities there is a score for each pair of classes.
    pairwise = vectors and classes > 2 and not op.attribute("prob_a")
    return [(rows,), (rows, classes * (classes - 1) // 2 if pairwise else classes)]


@operator("SVMRegressor", domain=DOMAIN, roles=_SVM)
def svm_regressor(op: Call) -> Shape:
    rows, features = _table(op)
    _require_vectors(op, features, op.int_attribute("n_supports", 0), 1)
    return rows, 1


@operator(
    "TreeEnsembleClassifier", domain=DOMAIN, roles=Roles(learned_attributes=("class_weights", "base_values"))
)
def tree_classifier(op: Call) -> list[Shape]:
    op.dtypes[0], classes = _listed(op, "classlabels")
    rows = _rows_for_trees(op)
    return [(rows,), (rows, classes)]


@operator(
    "TreeEnsembleRegressor",
    "TreeEnsemble",
    domain=DOMAIN,
    roles=Roles(learned_attributes=("target_weights", "base_values")),
)
def tree_regressor(op: Call) -> Shape:
    return _rows_for_trees(op), positive_attribute(op, "n_targets")


def _listed(op: Call, prefix: str) -> tuple[str, int]:
    """The type and length of the list attribute that is set, out of those that share a prefix."""
    for suffix, dtype in TYPE_BY_SUFFIX.items():
        if values := op.attribute(f"{prefix}_{suffix}"):
            return dtype, len(values)
    raise Unknown


def _table(op: Call) -> tuple[Dim, Dim]:
    """The rows and features of the input. A vector is one row."""
    source = op.input(0).shape
    rows, features = (1, *source) if source and len(source) == 1 else op.shape(0, rank=2)
    return rows, features


def _require_coefficients(op: Call, features: Dim, outputs: int) -> None:
    width = len(op.attribute("coefficients", ())) // outputs
    fits = at_least if op.departs(Departure.LINEAR_MODEL_TAKES_FEWER) else equal
    op.require(fits(width, features), MISMATCH, _FEATURES, left=features, right=width)


def _require_vectors(op: Call, features: Dim, vectors: int, outputs: int) -> None:
    name, count = ("support_vectors", vectors) if vectors > 0 else ("coefficients", outputs)
    op.equal(features, len(op.attribute(name, ())) // count, MISMATCH, _FEATURES)


def _rows_for_trees(op: Call) -> Dim:
    # TreeEnsemble holds its modes in a tensor, and which of its splits count is up to the runtime.
    if type(modes := op.attribute("nodes_modes")) is tuple:
        splits = zip(op.ints_attribute("nodes_featureids", ()), modes, strict=False)
        require_features(op, [feature for feature, mode in splits if mode != "LEAF"])
    return _table(op)[0]


def require_features(op: Call, used: list[int]) -> None:
    """Require the input to have every feature that the trees split on."""
    if used:
        last, features = max(used), _table(op)[1]
        template = "a tree of {op} reads feature {index}, but the input has {size}"
        op.require(
            at_least(features, last + 1), "index-out-of-range", template, index=last, axis=1, size=features
        )
