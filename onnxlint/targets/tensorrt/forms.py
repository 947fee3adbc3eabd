"""The attributes, ranks and outputs that an importer does not take."""

from collections.abc import Callable, Iterator

from onnxlint.inference.conditions import equal
from onnxlint.inference.facts import Facts, Step
from onnxlint.inference.traits import Kind, Trait
from onnxlint.targets.tensorrt.parsing import Parsing, doubt_about_size, is_stored, is_unsettled
from onnxlint.targets.unsupported import Unsupported
from onnxlint.text import listed

Check = Callable[[Step], Iterator[Unsupported]]

_MOST_AXES = 8
_CHECKS: list[tuple[tuple[Kind, ...], Check]] = []
_TRANSFORMATIONS = ("half_pixel", "pytorch_half_pixel", "tf_half_pixel_for_nn", "asymmetric", "align_corners")
_ACTIVATIONS = frozenset(
    "Elu HardSigmoid LeakyRelu Relu ScaledTanh Sigmoid Softplus Softsign Tanh ThresholdedRelu".split()
)
_RESIZED_AXES = {"linear": 3, "cubic": 2}
_DOCUMENTED = "its documentation rules this out, though the parser does not check it"
_FEWER_AXES = f"merge neighbouring axes, so that no tensor has more than {_MOST_AXES}"


def unsupported_forms(parsing: Parsing) -> Iterator[Unsupported]:
    for kinds, check in _CHECKS:
        for step in parsing.imported(*kinds):
            yield from check(step)
    yield from _too_many_axes(parsing)
    yield from _ambiguous_squeezes(parsing)


def _checks(*kinds: Kind) -> Callable[[Check], Check]:
    def register(check: Check) -> Check:
        _CHECKS.append((kinds, check))
        return check

    return register


def _form(step: Step, key: str, feature: str, remedy: str, doubt: str | None = None) -> Unsupported:
    """`feature` completes "TensorRT refuses Resize ..."."""
    message = f"TensorRT {'may refuse' if doubt else 'refuses'} {step.node.op_type} {feature}"
    return Unsupported(step, message, f"`{step.node.op_type}` {key}", remedy, doubt)


def _attribute(step: Step, name: str, remedy: str, doubt: str | None = None) -> Unsupported:
    value = step.attributes[name]
    shown = list(value) if isinstance(value, tuple) else value
    return _form(step, f"`{name}`", f"with `{name}` = {shown}", remedy, doubt)


def _rank(facts: Facts) -> int:
    """0 where it is unknown."""
    return len(facts.shape or ())


def _too_many_axes(parsing: Parsing) -> Iterator[Unsupported]:
    def finding(step: Step | None, facts: Facts) -> Unsupported:
        message = f"`{facts.name}` has {_rank(facts)} axes, but TensorRT allows {_MOST_AXES}"
        return Unsupported(step, message, f"`{facts.name}` {_rank(facts)}", _FEWER_AXES, tensor=facts.name)

    main = parsing.inference.main
    sources = (facts for facts in main.facts.values() if facts.step is None)
    yield from (finding(None, facts) for facts in sources if _rank(facts) > _MOST_AXES)
    for step in parsing.imported():
        if _rank(step.output()) > _MOST_AXES and all(_rank(f) <= _MOST_AXES for f in step.inputs if f):
            yield finding(step, step.output())


def _ambiguous_squeezes(parsing: Parsing) -> Iterator[Unsupported]:
    for step in parsing.imported("Squeeze"):
        has_axes = step.attributes.get("axes") or (any(step.inputs[1:]) and step.input(1).static_size != 0)
        sizes = [] if has_axes else list(filter(is_unsettled, step.input(0).shape or ()))
        if sizes:
            is_sure = any(parsing.inference.bounds.holds(equal(size, 1)) is None for size in sizes)
            doubt = (
                None if is_sure and step.runs else "later releases take it if the profile settles the rank"
            )
            yield _form(
                step,
                "dynamic",
                "of a dynamic shape without `axes`",
                "name the axes, as in `x.squeeze(1)`",
                doubt,
            )


@_checks(Trait.POOLS, Trait.CONVOLVES)
def _windows(step: Step) -> Iterator[Unsupported]:
    if _rank(step.input(0)) > (4 if step.is_a("DeformConv") else 5):
        axes = _rank(step.input(0)) - 2
        yield _form(step, str(axes), f"over {axes} spatial axes", "split it into layers over fewer axes")
    if step.is_a(Trait.POOLS) and set(step.attributes.get("dilations", ())) - {1}:
        yield _attribute(step, "dilations", "pool strided slices of the input, or drop the dilation")


@_checks("DeformConv")
def _deformable(step: Step) -> Iterator[Unsupported]:
    pads = step.attributes.get("pads", ())
    if pads[: len(pads) // 2] != pads[len(pads) // 2 :]:
        yield _attribute(step, "pads", "pad both ends alike, or with a Pad before it")


@_checks(Trait.BROADCASTS)
def _old_broadcasting(step: Step) -> Iterator[Unsupported]:
    if step.opset < 7 and step.inputs[1:]:
        yield _form(step, "opset", "before opset 7", "upgrade the model with `onnx.version_converter`")


@_checks("MatMul")
def _vector_product(step: Step) -> Iterator[Unsupported]:
    if _rank(step.input(0)) == 1 and _rank(step.input(1)) > 2 and (step.input(1).shape or ())[0] != 1:
        doubt = "its importer removes the wrong axis of the result, which a later release may mend"
        yield _form(
            step,
            "vector",
            "of a vector and a batch of matrices",
            "make the vector a matrix of one row",
            doubt,
        )


@_checks("ArgMax", "ArgMin")
def _extreme_of_vector(step: Step) -> Iterator[Unsupported]:
    if _rank(step.input(0)) == 1:
        doubt = "its TopK layer wants two axes, and the parser adds one only for TopK itself"
        yield _form(step, "vector", "of a vector", "keep the batch axis, or add an axis of size 1", doubt)


@_checks("LpPool", "LpNormalization")
def _powers(step: Step) -> Iterator[Unsupported]:
    if step.is_a("LpPool") and _rank(step.input(0)) == 3:
        yield _form(step, "1", "over 1 spatial axis", "add an axis of size 1 at the end")
    if step.attributes.get("p", 2) not in (1, 2):
        yield _attribute(step, "p", "spell it out with Pow")


@_checks("MaxPool", "BatchNormalization", "LayerNormalization", "Attention")
def _first_output_only(step: Step) -> Iterator[Unsupported]:
    if step.attributes.get("training_mode"):
        yield _attribute(step, "training_mode", "export the model in evaluation mode")
    elif any(step.node.outputs[1:]) and not any(step.inputs[4:6] if step.is_a("Attention") else ()):
        remedy = (
            "remove the other outputs from the node; where they are needed, compute them with other operators"
        )
        yield _form(step, "outputs", "with more than its first output", remedy)


@_checks("Attention")
def _attention(step: Step) -> Iterator[Unsupported]:
    doubt = "this holds for 10.15; the operator is young, and later releases may take more"
    if any(step.inputs[4:6]):
        yield _form(step, "past", "with past keys and values", "join them to the new ones with Concat", doubt)
    for name in ("softcap", "softmax_precision"):
        if step.attributes.get(name):
            yield _attribute(step, name, "spell the attention out with MatMul and Softmax", doubt)


@_checks("Attention")
def _unfused_attention(step: Step) -> Iterator[Unsupported]:
    if step.input(0).dtype == "float32" and not step.attributes.get("TRT_decomposable") and step.runs:
        remedy = (
            "export at opset 22 or lower, or in float16, or set the node's attribute `TRT_decomposable` to 1"
        )
        doubt = (
            "it needs a fused kernel for the node, and those depend on the type, the head size and the GPU"
        )
        yield _form(step, "float32", "in float32", remedy, doubt)


@_checks("TensorScatter")
def _cache_update(step: Step) -> Iterator[Unsupported]:
    if _rank(step.input(0)) not in (0, 4) or step.attributes.get("axis", -2) not in (-2, 2):
        remedy = "lay the cache out as [batch, heads, length, size]"
        yield _form(step, "axis", "other than along the third of four axes", remedy, _DOCUMENTED)


@_checks("Constant")
def _constants(step: Step) -> Iterator[Unsupported]:
    if "sparse_value" in step.attributes:
        yield _form(step, "`sparse_value`", "with a sparse value", "store it densely")


@_checks("Dropout")
def _dropout(step: Step) -> Iterator[Unsupported]:
    mode = step.input(2)
    if is_stored(mode) and mode.values == (1,):
        yield _form(step, "`training_mode`", "in training mode", "export the model in evaluation mode")


@_checks("Einsum")
def _einsum(step: Step) -> Iterator[Unsupported]:
    if any(letter.isupper() for letter in step.attributes.get("equation", "")):
        yield _form(step, "capitals", "with capital letters", "use lower-case letters in the equation")


@_checks(Trait.RECURRENT)
def _recurrent(step: Step) -> Iterator[Unsupported]:
    attributes = step.attributes
    if attributes.get("input_forget"):
        yield _attribute(step, "input_forget", "give the forget gate weights of its own")
    if attributes.get("layout"):
        yield _attribute(step, "layout", "transpose around it, so that time comes first", _DOCUMENTED)
    names = attributes.get("activations", ())
    if not _ACTIVATIONS.issuperset(names):
        yield _attribute(
            step, "activations", f"use, in this spelling, {listed(sorted(_ACTIVATIONS), limit=10)}"
        )
    if (
        attributes.get("direction") == "bidirectional"
        and names[: len(names) // 2] != names[len(names) // 2 :]
    ):
        feature = "with other activations backwards than forwards"
        yield _form(step, "`activations`", feature, "use one node for each direction")


@_checks("Resize")
def _resize(step: Step) -> Iterator[Unsupported]:
    attributes, name = step.attributes, "coordinate_transformation_mode"
    transformation = attributes.get(name, "half_pixel")
    if transformation not in _TRANSFORMATIONS:
        yield _attribute(step, name, "use half_pixel, pytorch_half_pixel, asymmetric or align_corners")
    rounding = attributes.get("nearest_mode", "round_prefer_floor")
    if transformation == "tf_half_pixel_for_nn" and rounding != "round_prefer_floor":
        yield _attribute(step, "nearest_mode", "with tf_half_pixel_for_nn, use round_prefer_floor")
    if attributes.get("antialias"):
        yield _attribute(step, "antialias", "resize without it, after an AveragePool if it shrinks much")
    if attributes.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        yield _attribute(step, "keep_aspect_ratio_policy", "compute the sizes, and use stretch")
    mode, scales = attributes.get("mode"), step.input(1 if step.opset < 11 else 2)
    most = _RESIZED_AXES.get(str(mode))
    if most and "axes" not in attributes and is_stored(scales) and set((scales.values or ())[:-most]) - {1}:
        feature = f"in {mode} mode along other than the last {most} axes"
        yield _form(step, f"{mode} axes", feature, "transpose the resized axes to the end")


@_checks("GridSample")
def _grid_sample(step: Step) -> Iterator[Unsupported]:
    if (rank := _rank(step.input(0))) not in (0, 4):
        doubt = "the full edition takes rank 5 from 11.2 on" if rank == 5 else _DOCUMENTED
        yield _form(step, str(rank), f"at rank {rank}", "sample in two dimensions, at rank 4", doubt)


@_checks("InstanceNormalization", "GroupNormalization")
def _normalization(step: Step) -> Iterator[Unsupported]:
    if _rank(step.input(0)) == 2:
        yield _form(step, "2", "at rank 2", "add an axis of size 1 at the end")


@_checks("ScatterND")
def _scatter(step: Step) -> Iterator[Unsupported]:
    if step.attributes.get("reduction", "none") != "none":
        yield _attribute(step, "reduction", "use ScatterElements, which takes one in the full edition")


@_checks("STFT")
def _stft(step: Step) -> Iterator[Unsupported]:
    if _rank(step.input(0)) == 3 and (step.input(0).shape or ())[-1] == 2:
        remedy = "transform the real and imaginary parts separately"
        yield _form(step, "complex", "of a complex signal", remedy, "its documentation rules this out")


@_checks("Scan")
def _scan(step: Step) -> Iterator[Unsupported]:
    if step.opset < 9 and any(step.inputs[:1]):
        yield _form(step, "`sequence_lens`", "with `sequence_lens`", "export at opset 9 or later")


@_checks("EyeLike")
def _eye(step: Step) -> Iterator[Unsupported]:
    if any(map(is_unsettled, step.input(0).shape or ())):
        yield _form(step, "dynamic", "of a dynamic shape", "compare two Ranges with Equal")


@_checks("Hardmax")
def _hardmax(step: Step) -> Iterator[Unsupported]:
    shape, axis = step.input(0).shape or (), step.attributes.get("axis", -1)
    if step.opset >= 13 and -len(shape) <= axis < len(shape) and is_unsettled(shape[axis]):
        doubt = doubt_about_size(step, shape[axis])
        yield _form(step, "dynamic", "along a dynamic axis", "compare a Range with the ArgMax", doubt)
