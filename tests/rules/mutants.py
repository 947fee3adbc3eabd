"""Small valid models, and seeded ways to damage them as editing scripts do."""

import random

import numpy as np
import onnx
from onnx import TensorProto, helper

from onnxlint.engine.examples import build_model

_TEXTS = [
    """<ir_version: 8, opset_import: ["": 13]>
    cnn (float[n, 2, 4, 4] x) => (float[n, 3] y)
    <float[2, 2, 1, 1] k = {1, 2, 3, 4}, float[2] b = {1, 2}, float[2, 3] w = {1, 2, 3, 4, 5, 6}> {
        [conv] c = Conv<strides = [1, 1]>(x, k, b)
        [act] a = LeakyRelu<alpha = 0.1>(c)
        [pool] p = MaxPool<kernel_shape = [2, 2]>(a)
        [mean] m = ReduceMean<axes = [2, 3], keepdims = 0>(p)
        [fc] f = MatMul(m, w)
        [soft] y = Softmax<axis = 1>(f)
    }""",
    """<ir_version: 9, opset_import: ["": 18, "com.microsoft": 1]>
    text (int64[n, 2] ids) => (float[n, 4] y, int64[n, 1] best) <float[3, 2] table = {1, 2, 3, 4, 5, 6}> {
        [embed] e = Gather(table, ids)
        [gelu] g = com.microsoft.Gelu(e)
        [size] s = Shape<end = 1>(g)
        rest = Constant<value = int64[1] {4}>()
        [join] target = Concat<axis = 0>(s, rest)
        [flat] r = Reshape(g, target)
        half = Constant<value = float16 {14336}>()
        [widen] scale = Cast<to = 1>(half)
        [mul] y = Mul(r, scale)
        [arg] best = ArgMax<axis = 1>(y)
    }""",
    """<ir_version: 8, opset_import: ["": 16]>
    branches (float[2] x, bool flag) => (float[2] y) <float[2] w = {1, 2}> {
        [pre] h = Relu(x)
        [if] z = If(flag) <
            then_branch = then () => (float[2] t) <float[2] own = {3, 4}> {
                [t1] u = Add(h, own)
                [t2] t = Elu<alpha = 0.5>(u)
            },
            else_branch = else () => (float[2] e) {
                two = Constant<value = float {2}>()
                [e1] v = Mul(w, two)
                [e2] e = Sub(v, x)
            }
        >
        [post] y = Neg(z)
    }""",
    """<ir_version: 8, opset_import: ["": 17]>
    loops (float[2] x, float[3, 2] xs) => (float[2] y, float[?, 2] all) <int64 trips = {2}, bool go = {1}> {
        [loop] last, all = Loop(trips, go, x) <
            body = body (int64 i, bool on, float[2] s) => (bool more, float[2] next, float[2] each) {
                [keep] more = Identity(on)
                [step] next = Add(s, x)
                [copy] each = Tanh(next)
            }
        >
        [scan] y = Scan(last, xs) <
            num_scan_inputs = 1,
            body = sum (float[2] total, float[2] row) => (float[2] grown) { [add] grown = Add(total, row) }
        >
    }""",
    """<ir_version: 10, opset_import: ["": 18, "local": 1]>
    calls (float[2] x) => (float[2] y) <float[2] w = {1, 2}> {
        [first] h = local.Block<slope = 0.2>(x, w)
        [second] y = local.Twice(h)
    }
    <domain: "local", opset_import: ["": 18, "local": 1]>
    Block <slope> (a, bias) => (b) {
        [sum] s = Add(a, bias)
        [leak] l = LeakyRelu<alpha: float = @slope>(s)
        [call] b = local.Twice(l)
    }
    <domain: "local", opset_import: ["": 18]>
    Twice (p) => (q) {
        factor = Constant<value_float = 2.0>()
        [scale] q = Mul(p, factor)
    }""",
]
_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.INT64, TensorProto.BOOL, 0)
_OPERATORS = ("Relu", "Add", "Gelu", "relu", "Upsample", "Concat", "Identity", "ATen", "Not", "Twice", "")
_PLAIN = [build_model(text) for text in _TEXTS]
ORIGINALS = _PLAIN + [onnx.shape_inference.infer_shapes(model) for model in _PLAIN]


class Mutant(random.Random):
    """One of the originals with one fault, or now and then with a change that does no harm."""

    def __init__(self, seed):
        super().__init__(seed)
        self.original = seed % len(ORIGINALS)
        self.model = onnx.ModelProto.FromString(ORIGINALS[self.original].SerializeToString())
        self.bodies = [self.model.graph, *self.model.functions]
        for body in self.bodies:
            self.bodies += [item.g for node in body.node for item in node.attribute if item.HasField("g")]
        self.graphs = [body for body in self.bodies if isinstance(body, onnx.GraphProto)]
        self.body, self.graph = self.choice(self.bodies), self.choice(self.graphs)
        self.node = self.choice(self.body.node)
        changes = [getattr(self, name) for name in dir(self) if name.startswith("change_")]
        change = self.choice(changes)
        self.description = f"seed {seed}: {change.__name__}"
        change()

    def feed(self):
        """Inputs for the model as it now declares them."""
        weights = {tensor.name for tensor in self.model.graph.initializer}
        return {
            info.name: np.ones(
                [max(dim.dim_value, 0) or 2 for dim in info.type.tensor_type.shape.dim],
                helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type or TensorProto.FLOAT),
            )
            for info in self.model.graph.input
            if info.name not in weights
        }

    def name(self):
        names = [name for body in self.bodies for node in body.node for name in (*node.input, *node.output)]
        return self.choice([*names, "ghost", "ghost", ""])

    def one_of(self, *actions):
        self.choice(actions)()

    def change_a_read(self):
        if self.node.input:
            self.node.input[self.randrange(len(self.node.input))] = self.name()

    def change_a_written_name(self):
        self.node.output[0] = self.name()

    def change_a_name_throughout_one_graph(self):
        old, new = self.node.output[0], self.name() or "ghost"
        for names in (names for node in self.body.node for names in (node.input, node.output)):
            names[:] = [new if name == old else name for name in names]

    def change_the_arity(self):
        names = self.choice([self.node.input, self.node.output])
        self.one_of(lambda: names and names.pop(), lambda: names.append(self.choice(["", "extra", "x"])))

    def change_the_order(self):
        nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in self.body.node]
        self.shuffle(nodes)
        del self.body.node[:]
        self.body.node.extend(nodes)

    def change_the_nodes(self):
        self.one_of(
            lambda: self.body.node.remove(self.node),
            lambda: self.body.node.append(self.node),
            lambda: self.body.node.append(helper.make_node("Identity", [self.name()], ["spare"])),
            lambda: setattr(self.node, "name", self.choice(self.body.node).name),
        )

    def change_the_operator(self):
        self.one_of(
            lambda: setattr(self.node, "op_type", self.choice(_OPERATORS)),
            lambda: setattr(
                self.node, "domain", self.choice(["", "ai.onnx", "com.microsoft", "my", "local"])
            ),
        )

    def change_an_attribute(self):
        attributes = self.choice([n for body in self.bodies for n in body.node if n.attribute]).attribute
        old = self.choice(attributes)
        self.one_of(
            lambda: attributes.remove(old),
            lambda: attributes.append(old),
            lambda: attributes.append(helper.make_attribute(self.choice(["axis", "axes", "other"]), 0)),
            lambda: old.CopyFrom(helper.make_attribute(old.name, self.choice([1, 7, 1.0, [1], "one"]))),
            lambda: old.ClearField(self.choice(["type", "name"])),
            lambda: setattr(old, "i", 1),
        )

    def change_a_tensor(self):
        tensors = [tensor for graph in self.graphs for tensor in graph.initializer]
        tensors += [
            a.t for body in self.bodies for node in body.node for a in node.attribute if a.HasField("t")
        ]
        tensor = self.choice(tensors)
        array = onnx.numpy_helper.to_array(tensor)
        self.one_of(
            lambda: setattr(tensor, "data_type", self.choice(_TYPES)),
            lambda: tensor.CopyFrom(
                onnx.numpy_helper.from_array(array.astype(self.choice("efdil")), tensor.name)
            ),
            lambda: tensor.dims.append(self.choice([-1, 0, 2])),
            lambda: setattr(tensor, "raw_data", self.choice([array.tobytes(), b"123"])),
            lambda: setattr(tensor, "name", self.name()),
            lambda: self.graph.initializer.append(tensor),
            lambda: self.graph.input.append(
                helper.make_tensor_value_info(tensor.name, 1, self.choice([[2], [5]]))
            ),
        )

    def change_a_declaration(self):
        info = self.choice([*self.graph.input, *self.graph.output, *self.graph.value_info])
        declared = info.type.tensor_type
        self.one_of(
            lambda: setattr(declared, "elem_type", self.choice(_TYPES)),
            lambda: declared.ClearField("shape"),
            lambda: info.ClearField("type"),
            lambda: declared.shape.dim.add(dim_value=1),
            lambda: [setattr(dim, "dim_value", self.choice([-1, 1, 5])) for dim in declared.shape.dim[-1:]],
            lambda: setattr(info, "name", self.name()),
        )

    def change_the_interface(self):
        entries = self.choice([self.body.input, self.body.output])
        if entries:
            self.one_of(entries.pop, lambda: entries.append(self.choice(entries)))

    def change_the_opsets(self):
        imports = self.choice([self.model, *self.model.functions]).opset_import
        entry = self.choice(imports)
        self.one_of(
            lambda: imports.remove(entry),
            lambda: setattr(entry, "version", self.choice([0, 1, 7, 9, 11, 12, 13, 17, 18, 21, 99])),
            lambda: setattr(imports[0], "version", self.randint(7, 23)),
            lambda: imports.add(
                domain=self.choice(["", "ai.onnx.ml", "my"]), version=self.choice([1, 11, 18])
            ),
        )

    def change_the_header(self):
        self.one_of(
            lambda: setattr(self.model, "ir_version", self.choice([0, 2, 3, 4, 99])),
            lambda: self.model.ClearField("ir_version"),
            lambda: self.body.ClearField("name"),
            lambda: [self.model.metadata_props.add(key="key", value=value) for value in "ab"],
            lambda: self.model.functions.extend(self.model.functions[:1]),
        )
