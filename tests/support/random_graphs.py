"""Seeded random graphs, rich in what shape inference follows and the simplifier looks for.

A step is kept only if ONNX Runtime runs it at every set of sizes, so the steps themselves need not be careful.
"""

import random

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from soundness import plain_session

SIZES = [{"n": 2, "m": 3}, {"n": 5, "m": 1}, {"n": 1, "m": 4}, {"n": 0, "m": 2}]
INPUTS = {"x": ["n", "m", 4], "y": ["n", 1, 4], "z": ["m"], "s": [], "e": [0, 4], "image": [1, 2, "m", 4]}
DTYPES = [TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.INT64, TensorProto.INT32, TensorProto.BOOL]
END = 2**63 - 1


class Unfit(Exception):
    pass


class RandomGraph:
    def __init__(self, seed, steps=40):
        self.random = random.Random(seed)
        self.opset = self.random.choice([13, 15, 20])
        self.nodes, self.count = [], 0
        self.feeds = [
            {name: self.numbers([at.get(d, d) for d in dims]) for name, dims in INPUTS.items()} for at in SIZES
        ]
        self.values = {name: [feed[name] for feed in self.feeds] for name in INPUTS}
        self.pool = list(INPUTS)
        moves = [getattr(self, name) for name in dir(self) if name.startswith("move_")]
        for _ in range(steps):
            try:
                self.pool.append(self.random.choice(moves)(self.pick()))
            except Unfit:
                continue

    def model(self):
        """Some outputs lie in the middle of patterns, and some nodes are dead."""
        made = [name for node in self.nodes for name in node.output]
        outputs = dict.fromkeys([*self.pool[len(INPUTS) :: 2], *self.random.sample(made, len(made) // 12)])
        ports = [self.port(name, [None] * self.rank(name)) for name in outputs]
        return self.wrapped(self.nodes, [self.port(name, dims) for name, dims in INPUTS.items()], ports)

    def wrapped(self, nodes, inputs, outputs):
        graph = helper.make_graph(nodes, "random", inputs, outputs)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)

    def port(self, name, dims=None):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(self.dtype(name)), dims)

    def numbers(self, shape):
        """Small multiples of a quarter, so that sums and products are exact in any order."""
        return np.array([self.random.randint(-8, 8) / 4 for _ in range(int(np.prod(shape)))], np.float32).reshape(shape)

    def dtype(self, name):
        return self.values[name][0].dtype

    def rank(self, name):
        return self.values[name][0].ndim

    def pick(self):
        return self.random.choice(self.pool[-3:] if self.random.random() < 0.6 else self.pool)

    def axis(self, name, extra=0):
        if (rank := self.rank(name) + extra) == 0:
            raise Unfit
        return self.random.randrange(-rank, rank)

    def new_name(self):
        self.count += 1
        return f"v{self.count}"

    def constant(self, value, dtype=np.int64):
        name, array = self.new_name(), np.array(value, dtype)
        self.nodes.append(helper.make_node("Constant", [], [name], value=numpy_helper.from_array(array)))
        self.values[name] = [array] * len(SIZES)
        return name

    def op(self, op_type, *inputs, captures=(), **attributes):
        inputs = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        node = helper.make_node(op_type, inputs, [name := self.new_name()], **attributes)
        read = dict.fromkeys([*inputs, *captures])
        try:
            opened = plain_session(
                self.wrapped([node], map(self.port, read), [helper.make_empty_tensor_value_info(name)])
            )
            results = [opened.run(None, {each: self.values[each][k] for each in read})[0] for k in range(len(SIZES))]
        except Exception:
            raise Unfit from None
        is_tame = all(r.size < 2000 and r.ndim == results[0].ndim < 6 and np.all(np.abs(r * 1) < 500) for r in results)
        if not is_tame:
            raise Unfit
        self.nodes.append(node)
        self.values[name] = results
        return name

    def size(self, name=None):
        """A size, as a trace reads it, perhaps with some arithmetic."""
        name = name or self.random.choice(["x", "x", "z", self.pick()])
        size = self.op("Gather", self.op("Shape", name), self.axis(name))
        while self.random.random() < 0.3:
            operator = self.random.choice(["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max"])
            size = self.op(operator, size, self.random.choice([1, 2, 3, -2]))
        return self.op("Unsqueeze", size, [0])

    def subgraph(self, fill, inputs=()):
        """`fill` builds the body and gives its outputs."""
        outer, self.nodes = self.nodes, []
        try:
            outputs = [self.port(self.op("Identity", name)) for name in fill()]
            return helper.make_graph(self.nodes, self.new_name(), inputs, outputs)
        finally:
            self.nodes = outer

    def move_unary(self, x):
        operator = self.random.choice(["Identity", "Neg", "Relu", "Abs", "Not", "Floor"])
        return self.op(operator, self.op(operator, x) if self.random.random() < 0.5 else x)

    def move_binary(self, x):
        neutral = self.constant(np.full([1] * self.random.randrange(3), self.random.randrange(2)), self.dtype(x))
        operands = self.random.sample([x, self.random.choice([self.pick(), self.pick(), neutral])], 2)
        return self.op(self.random.choice(["Add", "Sub", "Mul", "Less", "Equal", "And"]), *operands)

    def move_where(self, x):
        condition = self.op("Less", self.pick(), x)
        return self.op("Where", self.op("Not", condition), x, self.pick())

    def move_cast(self, x):
        for _ in range(self.random.randint(1, 3)):
            x = self.op("Cast", x, to=self.random.choice(DTYPES))
        return x

    def move_transpose(self, x):
        for _ in range(self.random.randint(1, 2) if self.rank(x) else 0):
            x = self.op("Transpose", x, perm=self.random.sample(range(self.rank(x)), self.rank(x)))
        return x

    def move_squeeze(self, x):
        x = self.op("Unsqueeze", x, [self.axis(x, 1)])
        return self.op("Squeeze", x, [self.axis(x)]) if self.random.random() < 0.5 else x

    def move_flatten(self, x):
        return self.op("Flatten", x, axis=self.axis(x))

    def move_reshape(self, x):
        return self.op("Reshape", x, self.random.choice([[-1], [0, -1], [-1, 2], [0, 0, 2, 2], [1, -1, 4], []]))

    def move_view(self, x):
        """As PyTorch means it: a size of 0 is 0."""
        if self.opset < 14:
            raise Unfit
        shape = self.op("Shape", x)
        axes = (
            self.random.sample(range(self.rank(x)), self.rank(x)) if self.random.random() < 0.4 else range(self.rank(x))
        )
        pieces = [self.op("Unsqueeze", self.op("Gather", shape, axis), [0]) for axis in axes]
        if len(pieces) > 1 and self.random.random() < 0.5:
            pieces[-2:] = [self.op("Mul", *pieces[-2:])]
        pieces.insert(self.random.randint(0, len(pieces)), self.constant([1]))
        return self.op("Reshape", x, self.op("Concat", *pieces, axis=0), allowzero=1)

    def move_slice(self, x):
        def bound(*usual):
            return self.size() if self.random.random() < 0.2 else [self.random.choice([*usual, 1, 2, -1, -2, 9, -9])]

        for _ in range(self.random.randint(1, 2)):
            step = self.random.choice([1, 1, 1, 2, -1, -2])
            start, end = (bound(0, 0, 0), bound(END, END, END)) if step > 0 else (bound(-1, -1), bound(-END, -END))
            x = self.op("Slice", x, start, end, [self.axis(x)], [step])
        return x

    def move_concat(self, x):
        axis = self.axis(x)
        for other in (x, self.pick()):
            # ONNX Runtime lets the sizes of an empty input disagree, and ONNX does not.
            pairs = zip(self.values[x], self.values[other], strict=True)
            if self.rank(other) == self.rank(x) and all(a.sum(axis).shape == b.sum(axis).shape for a, b in pairs):
                x = self.op("Concat", x, other, axis=axis)
        return x

    def move_expand(self, x):
        other = self.pick()
        if any(0 in array.shape for array in (*self.values[x][:-1], *self.values[other][:-1])):
            raise Unfit
        return self.op("Add", self.op("Expand", x, self.op("Shape", other)), other)

    def move_tile(self, x):
        return self.op("Tile", x, [self.random.randint(1, 2) for _ in range(self.rank(x))] or [1])

    def move_pad(self, x):
        return self.op("Pad", x, [self.random.choice([0, 0, 0, 1]) for _ in range(2 * self.rank(x))] or [0])

    def move_reduce(self, x):
        return self.op("ReduceSum", x, [self.axis(x) % self.rank(x)], keepdims=self.random.randrange(2))

    def move_range(self, _):
        start, limit = self.random.sample([self.op("Squeeze", self.size(), [0]), self.random.randint(-1, 3)], 2)
        return self.op("Range", start, limit, self.random.choice([1, 2, -1]))

    def move_fill(self, x):
        return self.op("Mul", x, self.op("ConstantOfShape", self.op("Shape", x), value=self.tensor([1])))

    def move_weight(self, _):
        return self.constant(self.numbers(self.random.choice([[4], [1, 4], [2, 1, 4], []])), np.float32)

    def move_linear(self, x):
        weight, bias = (self.constant(self.numbers(shape), np.float32) for shape in ([2, 4], [2]))
        return self.op("Add", self.op("MatMul", x, self.op("Transpose", weight)), bias)

    def move_convolution(self, _):
        padded = self.op("Pad", "image", [0, 0, 1, self.random.randrange(2), 0, 0, 1, 0])
        weight = self.constant(self.numbers([2, 2, 3, 2]), np.float32)
        x = self.op("Conv", padded, weight, strides=[self.random.randint(1, 2), 1])
        factor = self.constant(self.numbers(self.random.choice([[2, 1, 1], [1, 2, 1, 1], [], [1]])), np.float32)
        return self.op(self.random.choice(["Mul", "Add"]), x, factor)

    def move_if(self, x):
        size = self.op("Squeeze", self.size(), [0])
        condition = self.op("Less", size, self.random.choice([0, 2, 3]))
        visible = list(self.values)
        moves = [self.move_unary, self.move_slice, self.move_tile, lambda same: same]
        sides = {side: self.subgraph(lambda: [self.random.choice(moves)(x)]) for side in ("then_branch", "else_branch")}
        return self.op("If", condition, captures=self.captured(visible, sides.values()), **sides)

    def move_loop(self, x):
        visible, step, going, carried = list(self.values), self.new_name(), self.new_name(), self.new_name()
        self.values |= {step: [np.array(0)] * len(SIZES), going: [np.array(True)] * len(SIZES), carried: self.values[x]}
        move = self.random.choice([self.move_unary, self.move_slice, self.move_tile, self.move_transpose])
        body = self.subgraph(
            lambda: [going, move(carried)], [self.port(step, []), self.port(going, []), self.port(carried)]
        )
        trips = self.op("Gather", self.op("Shape", "x"), self.random.randrange(2))
        return self.op("Loop", trips, self.constant(True, bool), x, captures=self.captured(visible, [body]), body=body)

    @staticmethod
    def captured(visible, graphs):
        return [name for graph in graphs for node in graph.node for name in node.input if name in visible]

    @staticmethod
    def tensor(values):
        return numpy_helper.from_array(np.array(values, np.float32))
