"""Recipes for random graphs of core operators. Unless the sketch spoils them, they are mostly valid."""

import math

import numpy as np

LARGEST = 2**63 - 1


def _thinned(g, shape):
    """A shape that broadcasts to this one."""
    return [g.choice([dim, dim, 1]) for dim in shape[g.randint(0, len(shape)) :]]


def _with(shape, axis, size):
    return [size if index == axis % len(shape) else dim for index, dim in enumerate(shape)]


def _axes(g, rank):
    return [axis - rank * g.flag() for axis in g.sample(range(rank), g.randint(1, rank))]


def _window(g, rank, dilated=True):
    mode = g.choice([None, None, None, "VALID", "SAME_UPPER", "SAME_LOWER"])
    return {
        "auto_pad": mode,
        "strides": [g.size(3) for _ in range(rank)],
        "dilations": [g.size(2) for _ in range(rank)] if dilated and g.flag() else None,
        "pads": None if mode else [g.flag() for _ in range(2 * rank)],
    }


def broadcasting(g):
    shape = g.dims(0)
    name = g.choice(["Add", "Mul", "Less", "Max", "Sum", "Mean", "Pow", "PRelu", "Where"])
    first = [g.input(_thinned(g, shape), "bool")] if name == "Where" else []
    g.node(name, *first, g.input(_thinned(g, shape)), g.input(_thinned(g, shape)))


def scalar_inputs(g):
    name, data = g.choice(["Clip", "Dropout", "CumSum", "Trilu"]), g.input(g.dims(2))
    g.node(name, data, g.constant(0, "float32" if name in ("Clip", "Dropout") else "int64"))


def matmul(g):
    batch, (m, k, n) = g.dims(0, 2), g.dims(3, 3)
    left, right = g.choice([[*_thinned(g, batch), m, k], [k]]), g.choice([[*_thinned(g, batch), k, n], [k]])
    g.node("MatMul", g.input(left), g.input(right))


def gemm(g):
    (m, k, n), a, b = g.dims(3, 3), g.flag(), g.flag()
    inputs = g.input([k, m] if a else [m, k]), g.input([n, k] if b else [k, n])
    g.node("Gemm", *inputs, g.maybe(g.input, _thinned(g, [m, n])), transA=a, transB=b, beta=float(g.flag()))


def einsum(g):
    equation = g.choice(
        ["ij,jk->ik", "bij,bjk", "...ij,...jk->...ik", "ii->i", "i...,i->...", "ij,k", "ij,ij,j->"]
    )
    sizes, batch = dict(zip("bijk", g.dims(4, 4), strict=True)), g.dims(0, 2)
    terms = equation.split("->")[0].replace("...", ".").split(",")
    shapes = [[dim for c in term for dim in (batch if c == "." else [sizes[c]])] for term in terms]
    g.node("Einsum", *map(g.input, shapes), equation=equation)


def conv(g):
    kernel, groups, width = [g.size(3) for _ in range(g.size(3))], g.size(2), g.size(2)
    data = g.input([g.size(2), groups * width, *(g.size(9) + 1 for _ in kernel)])
    attributes = _window(g, len(kernel)) | {"group": groups, "kernel_shape": kernel if g.flag() else None}
    g.node("Conv", data, g.input([2 * groups, width, *kernel]), g.maybe(g.input, [2 * groups]), **attributes)


def conv_transpose(g):
    kernel, groups, width = [g.size(4) for _ in range(g.size(2))], g.size(2), g.size(2)
    space, attributes = [g.size() for _ in kernel], _window(g, len(kernel))
    attributes["output_padding"] = [g.randrange(stride) for stride in attributes["strides"]]
    if g.random() < 0.25:
        attributes["output_shape"] = [a * b for a, b in zip(space, attributes["strides"], strict=True)]
    inputs = g.input([1, groups * width, *space]), g.input([groups * width, 2, *kernel])
    g.node("ConvTranspose", *inputs, g.maybe(g.input, [2 * groups]), group=groups, **attributes)


def pool(g):
    g.opset = g.choice([19, 22])
    kernel = [g.size(3) + 1 for _ in range(g.size(2))]
    data = g.input([g.size(2), 2, *(g.size(9) + 2 for _ in kernel)])
    name = g.choice(["MaxPool", "AveragePool", "LpPool"])
    g.node(name, data, kernel_shape=kernel, ceil_mode=g.flag(), **_window(g, len(kernel)))


def global_pool(g):
    g.node(g.choice(["GlobalAveragePool", "GlobalMaxPool"]), g.input(g.dims(3)))


def reshape(g):
    shape = [dim * (g.random() > 0.1) for dim in g.dims(0)]
    cut = g.randint(0, len(shape))
    target = g.choice(
        [[*shape[:cut], math.prod(shape[cut:])], [0] * cut + [-1], [-1, *shape[cut:]], shape[::-1]]
    )
    g.node("Reshape", g.input(shape), g.constant(target), allowzero=int(g.random() < 0.2))


def axes(g):
    shape, name = (
        [g.choice([1, 1, 3]) for _ in g.dims()],
        g.choice(["Squeeze", "Unsqueeze", "Flatten", "Transpose"]),
    )
    data = g.input(shape)
    if name == "Flatten":
        g.node(name, data, axis=g.axis(shape))
    elif name == "Transpose":
        g.node(name, data, perm=g.sample(range(len(shape)), len(shape)))
    elif name == "Squeeze":
        g.node(name, data, g.maybe(g.constant, [axis for axis in _axes(g, len(shape)) if shape[axis] == 1]))
    else:
        g.node(name, data, g.constant(_axes(g, len(shape))))


def expand(g):
    shape = g.dims()
    g.node("Expand", g.input(_thinned(g, shape)), g.constant(_thinned(g, shape)))


def tile(g):
    shape = g.dims()
    g.node("Tile", g.input(shape), g.constant([g.size(3) for _ in shape]))


def blocks(g):
    g.node(
        g.choice(["DepthToSpace", "SpaceToDepth"]), g.input([1, 4 * g.size(), 2 * g.size(), 4]), blocksize=2
    )


def concat(g):
    shape = g.dims()
    axis = g.axis(shape)
    g.node("Concat", *(g.input(_with(shape, axis, g.randint(0, 3))) for _ in range(g.size(3))), axis=axis)


def split(g):
    shape, sizes, g.opset = g.dims(), g.dims(2, 3), g.choice([13, 18])
    axis, given = g.axis(shape), g.flag()
    data, count = g.input(_with(shape, axis, sum(sizes))), len(sizes) if g.opset >= 18 and not given else None
    g.node(
        "Split", data, g.constant(sizes) if given else "", outputs=len(sizes), axis=axis, num_outputs=count
    )


def slicing(g):
    shape = g.dims()
    cut = _axes(g, len(shape))
    starts, ends = ([g.choice([*range(-7, 8), LARGEST, -LARGEST]) for _ in cut] for _ in range(2))
    steps = [g.choice([1, 1, 2, 3, -1, -2]) for _ in cut]
    g.node("Slice", g.input(shape), *map(g.constant, (starts, ends, cut)), g.maybe(g.constant, steps))


def pad(g):
    shape = g.dims(1, 3)
    cut = _axes(g, len(shape)) if g.flag() else None
    pads = [g.choice([0, 0, 0, 1, 2, 4, -1, -2]) for _ in 2 * (cut or shape)]
    mode = g.choice(["constant", "reflect", "edge", "wrap"])
    g.node("Pad", g.input(shape), g.constant(pads), "", g.constant(cut) if cut else "", mode=mode)


def resize(g):
    data, cut = g.input([1, 2, g.size(9), g.size(9)]), g.choice([None, [2, 3], [-1, -2]])
    mode = g.choice(["nearest", "linear"])
    if g.flag():
        scales = [g.choice([0.5, 0.6, 1, 1.5, 2, 1 / 3]) for _ in range(2)]
        g.node(
            "Resize", data, "", g.constant(scales if cut else [1, 1, *scales], "float32"), axes=cut, mode=mode
        )
    else:
        policy = g.choice(["stretch", "not_larger", "not_smaller"]) if cut else None
        sizes = g.constant(g.dims(2, 2) if cut else [1, 2, *g.dims(2, 2)])
        g.node("Resize", data, "", "", sizes, axes=cut, mode=mode, keep_aspect_ratio_policy=policy)


def gather(g):
    shape = g.dims()
    axis = g.axis(shape)
    picks = [g.randrange(-shape[axis], shape[axis]) for _ in range(g.randint(0, 3))]
    g.node("Gather", g.input(shape), g.constant(g.choice([picks, shape[axis] - 1])), axis=axis)


def elements(g):
    shape = g.dims(1, 3)
    axis, picked = g.axis(shape), [g.size(dim) for dim in shape]
    data, indices = g.input(shape), g.input(picked, "int64", 0) if g.flag() else g.constant(np.zeros(picked))
    if g.flag():
        g.node("GatherElements", data, indices, axis=axis)
    else:
        g.node("ScatterElements", data, indices, g.input(picked), axis=axis)


def index_tuples(g):
    shape, count = g.dims(2), g.size(3)
    depth = g.size(len(shape) - 1)
    indices = [[g.randrange(-dim, dim) for dim in shape[:depth]] for _ in range(count)]
    if g.flag():
        g.node("ScatterND", g.input(shape), g.constant(indices), g.input([count, *shape[depth:]]))
    elif g.flag():
        g.node("GatherND", g.input(shape), g.constant(indices))
    else:
        g.node("GatherND", g.input(shape), g.input([shape[0], count, depth], "int64", 0), batch_dims=1)


def top_k(g):
    shape = g.dims()
    axis = g.axis(shape)
    g.node("TopK", g.input(shape), g.constant([g.size(shape[axis])]), outputs=2, axis=axis)


def one_hot(g):
    shape = g.dims(1, 2)
    inputs = g.input(shape, "int64"), g.constant(g.size()), g.constant([0, 1], "float32")
    g.node("OneHot", *inputs, axis=g.axis([*shape, 1]))


def selection(g):
    shape, name = g.dims(), g.choice(["NonZero", "Unique", "Compress"])
    axis = g.axis(shape) if name != "NonZero" and g.flag() else None
    mask = g.input([g.size()], "bool") if name == "Compress" else ""
    g.node(name, g.input(shape), mask, outputs=4 if name == "Unique" else 1, axis=axis)


def reduction(g):
    shape, name = g.dims(), g.choice(["ReduceSum", "ReduceMax", "ReduceMean", "ReduceL2", "ReduceProd"])
    cut = g.maybe(g.constant, _axes(g, len(shape)))
    g.node(name, g.input(shape), cut, keepdims=g.flag(), noop_with_empty_axes=g.flag())


def along_axis(g):
    shape, g.opset = g.dims(), g.choice([11, 13])
    name = g.choice(["ArgMax", "Softmax", "LogSoftmax", "Hardmax", "LpNormalization"])
    g.node(name, g.input(shape), axis=g.axis(shape))


def generator(g):
    if g.flag():
        dtype = g.choice(["int64", "float32"])
        g.node(
            "Range",
            *(g.constant(n, dtype) for n in (g.randint(-4, 4), g.randint(-4, 9), g.choice([1, 2, -3]))),
        )
    else:
        g.node("EyeLike", g.node("ConstantOfShape", g.constant(g.dims(2, 2))))


def size_arithmetic(g):
    """Sizes are computed from shapes, as exporters do, and then used."""
    data = g.input([g.size(9), g.size(9)])
    shape = g.node("Shape", data)
    pool = [g.node("Gather", shape, g.exactly([axis])) for axis in (0, 1)]
    for _ in range(g.size(6)):
        a, b = g.choice(pool), g.choice([g.choice(pool), g.exactly([g.choice([-3, -1, 1, 2, 3, 4])])])
        name = g.choice(
            ["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Where", "Floor", "Ceil", "Neg", "Abs"]
        )
        if name == "Where":
            pool.append(g.node(name, g.node(g.choice(["Equal", "Less"]), a, b), g.choice(pool), b))
        elif name in ("Floor", "Ceil"):
            factor = g.exactly(np.float32(g.choice([0.5, 2, 3, 0.1, 7])))
            scaled = g.node(g.choice(["Mul", "Div", "Add"]), g.node("Cast", a, to=1), factor)
            pool.append(g.node("Cast", g.node(name, scaled) if g.flag() else scaled, to=7))
        else:
            pool.append(g.node(name, a) if name in ("Neg", "Abs") else g.node(name, a, b))
    a, b = pool[-1], g.choice(pool)
    match g.randrange(7):
        case 0:
            g.node("Slice", data, b, a, g.exactly([1]), g.exactly([g.choice([1, 2, -1])]))
        case 1:
            g.node("Reshape", data, g.node("Concat", a, g.choice([b, g.exactly([-1])]), axis=0))
        case 2:
            g.node("Expand", data, g.node("Concat", a, b, axis=0))
        case 3:
            positions = g.node(
                "Range", *(g.node("Squeeze", end) for end in (b, a)), g.exactly(g.choice([1, 2, -1]))
            )
            offset = g.node(g.choice(["Add", "Sub", "Mul", "Div", "Min"]), positions, g.choice(pool))
            g.node("Gather", data, g.choice([positions, offset]))
        case 4:
            g.node("Pad", data, g.node("Concat", a, b, b, a, axis=0))
        case 5:
            g.node("TopK", data, a, outputs=2)
        case 6:
            g.node("Add", data, g.node("ConstantOfShape", g.node("Concat", a, b, axis=0)))


def sequence(g):
    shape = g.dims()
    axis = g.axis(shape)
    if g.flag():
        items = g.node(
            "SequenceConstruct", *(g.input(_with(shape, axis, g.size())) for _ in range(g.size(3)))
        )
    else:
        cut = g.choice([2, [shape[axis] - 1, 1]])
        items = g.node("SplitToSequence", g.input(shape), g.maybe(g.constant, cut), axis=axis)
    if g.flag():
        items = g.node("SequenceInsert", items, g.input(shape), g.maybe(g.constant, g.randint(-1, 1)))
    if g.flag():
        items = g.node("SequenceErase", items, g.maybe(g.constant, g.randint(-1, 0)))
    g.node("SequenceLength", items)
    if g.flag():
        g.node("SequenceAt", items, g.constant(g.randint(-2, 1)))
    g.node("ConcatFromSequence", items, axis=axis, new_axis=int(g.random() < 0.3))


def older_opset(g):
    """Operators whose attributes later became inputs."""
    shape, g.opset = [1, 2, g.size(), g.size()], g.randint(7, 12)
    data, axis = g.input(shape), g.axis(shape) if g.opset >= 11 else g.randrange(4)
    match g.randrange(7):
        case 0:
            g.opset = min(g.opset, 9)
            g.node("Slice", data, starts=[g.randint(-3, 3)], ends=[g.randint(-3, 9)], axes=[axis % 4])
        case 1:
            g.opset = min(g.opset, 10)
            g.node("Pad", data, pads=[g.flag() for _ in range(8)], mode=g.choice(["constant", "reflect"]))
        case 2:
            g.node(g.choice(["Squeeze", "Unsqueeze", "ReduceSum", "ReduceMin"]), data, axes=[axis])
        case 3:
            g.node("Split", data, outputs=2, axis=axis, split=g.choice([None, [1, shape[axis] - 1]]))
        case 4:
            g.opset = min(g.opset, 9)
            g.node("TopK", data, outputs=2, axis=axis % 4, k=g.size(3))
        case 5 if g.opset < 9:
            g.node("Upsample", data, scales=[1.0, 1.0, 2.0, 1.5])
        case 5:
            region = [g.exactly(np.float32([]))] if g.opset >= 11 else []
            scales = g.constant([1, 1, 2, 1.5], "float32")
            g.node("Upsample" if g.opset == 9 else "Resize", data, *region, scales)
        case 6:
            g.node("Dropout", data, outputs=2)
