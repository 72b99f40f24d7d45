"""The single operators that are tried in a runtime.

An array is a graph input, and a list, a number or a `Fixed` array is a constant. A keyword is an input or an attribute,
whichever the operator's version has of that name. An operator's usual form comes first.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper, parser

from judge import Array

random = np.random.default_rng(0)


@dataclass
class Fixed:
    array: Array


class Case:
    def __init__(self, op: str, *inputs: Any, **keywords: Any):
        """`outputs` is their number. A tuple lists the choices of an attribute, of which the first is the usual one."""
        self.op, self.inputs, self.outputs = op, inputs, keywords.pop("outputs", 1)
        self.choices = {name: value for name, value in keywords.items() if isinstance(value, tuple)}
        self.keywords = keywords | {name: values[0] for name, values in self.choices.items()}


def positive(*shape: int) -> Array:
    """From 1 to 4, so that no element becomes 0 in an integer dtype, and exact in float16."""
    return np.asarray(random.uniform(1, 4, shape), np.float16).astype(np.float32)


def x(*shape: int) -> Array:
    return np.asarray(positive(*shape) * random.choice([-1, 1], shape), np.float32)


def unit(*shape: int) -> Array:
    return np.asarray(random.uniform(-0.9, 0.9, shape), np.float32)


def distinct(*shape: int) -> Array:
    return random.permutation(np.prod(shape)).reshape(shape).astype(np.float32)


def flags(*shape: int) -> Array:
    return np.asarray(x(*shape) > 0)


def whole(*shape: int, dtype: Any = np.int32) -> Array:
    return np.asarray(x(*shape) if np.issubdtype(dtype, np.signedinteger) else positive(*shape) * 20).astype(dtype)


def weights(*shape: int) -> Fixed:
    return Fixed(unit(*shape))


def at(indices: Any) -> Array:
    return np.array(indices, np.int64)


def u8(*shape: int) -> Array:
    return whole(*shape, dtype=np.uint8)


S = (2, 3, 4)
IMAGE = (1, 4, 6, 7)
ZERO_POINT = Fixed(np.array(3, np.uint8))
SPECIAL = np.array([[1, np.nan, np.inf], [-np.inf, 0, -2]], np.float32)
LAST = 2**63 - 1

UNARY = """Abs Neg Relu Sigmoid Tanh Exp Floor Ceil Round Sign Sin Cos Sinh Cosh Atan Asinh Erf Reciprocal Softplus
    Softsign Elu Selu Celu LeakyRelu HardSigmoid HardSwish Mish Swish ThresholdedRelu Shrink Identity Dropout"""
REDUCTIONS = "Sum Mean Max Min Prod L1 L2 LogSum LogSumExp SumSquare"


def broadcasts(op: str, make: Any = x) -> list[Case]:
    pairs = [(S, S), (S, ()), ((), S), (S, (4,)), ((2, 1, 4), (3, 1)), ((), ()), ((2, 3, 2, 2, 3), (3, 1, 1, 3))]
    return [Case(op, make(*a), make(*b)) for a, b in pairs] + [Case(op, Fixed(make(4)), make(*S))]


def elementwise() -> list[Case]:
    cases = [Case(op, x(*S)) for op in UNARY.split()]
    cases += [Case(op, positive(*S)) for op in ("Sqrt", "Log", "Acosh")]
    cases += [Case(op, unit(*S)) for op in ("Asin", "Acos", "Atanh", "Tan")]
    for op in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Less", "Greater"):
        cases += broadcasts(op)
    for op in ("Equal", "LessOrEqual", "GreaterOrEqual"):
        cases += broadcasts(op, lambda *shape: np.asarray(np.trunc(x(*shape))))
    for op in ("And", "Or", "Xor"):
        cases += broadcasts(op, flags)
    cases += [Case(op, whole(*S), whole(*S)) for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor")]
    cases += [Case(op, x(*S), x(*S), x(*S)) for op in ("Sum", "Mean", "Max", "Min")]
    cases += [Case(op, SPECIAL, Fixed(np.array(-np.inf, np.float32))) for op in ("Equal", "Greater", "Max")]
    return [
        *cases,
        Case("Gelu", x(*S), approximate=("none", "tanh")),
        Case("Round", np.array([[0.5, 1.5, 2.5], [-0.5, -1.5, -2.5]], np.float32)),
        Case("Sign", np.array([[0, 1, -1]], np.float32)),
        Case("HardSigmoid", x(*S), alpha=1 / 6, beta=0.5),
        Case("Elu", x(*S), alpha=0.5),
        Case("Softplus", x(*S) * 40),
        Case("Not", flags(*S)),
        Case("BitwiseNot", whole(*S)),
        Case("BitShift", u8(*S), np.ones(S, np.uint8), direction=("RIGHT", "LEFT")),
        Case("Pow", positive(*S), Fixed(np.array(2, np.float32))),
        Case("Pow", x(*S), Fixed(np.array(3, np.float32))),
        Case("Pow", positive(*S), Fixed(np.array(-0.5, np.float32))),
        Case("Pow", Fixed(np.array(2, np.float32)), x(*S)),
        Case("Div", whole(*S) * 5, whole(*S)),
        Case("Mod", whole(*S) * 5, whole(*S), fmod=(0, 1)),
        Case("Mod", x(*S) * 5, x(*S), fmod=1),
        Case("Equal", SPECIAL, SPECIAL),
        Case("IsNaN", SPECIAL),
        Case("IsInf", SPECIAL, detect_negative=(1, 0), detect_positive=(1, 0)),
        Case("Clip", x(*S), min=1.0, max=3.0),
        Case("Clip", x(*S), min=1.0),
        Case("Clip", x(*S), max=1.0),
        Case("PRelu", x(*IMAGE), Fixed(x(4, 1, 1))),
        Case("PRelu", x(*S), weights(4)),
        Case("Where", flags(*S), x(*S), x(*S)),
        Case("Where", flags(3, 1), x(*S), Fixed(x())),
        Case("Where", flags(*S), Fixed(x()), Fixed(x())),
        Case("Where", flags(), x(*S), x(4)),
        Case("Where", flags(2, 3), SPECIAL, x(2, 3)),
        Case("Cast", np.floor(positive(*S)) * 1.25 - 1.25, to=TensorProto.FLOAT),
        Case("Cast", x(*S), to=TensorProto.INT32),
        Case("CastLike", x(*S), Fixed(x(1))),
    ]


def reductions() -> list[Case]:
    cases = []
    for op in (f"Reduce{each}" for each in REDUCTIONS.split()):
        make = positive if op == "ReduceLogSum" else x
        cases += [Case(op, make(*S), axes=[1], keepdims=(1, 0)), Case(op, make(*S), axes=[0, -1], keepdims=0)]
        cases += [Case(op, make(*S), keepdims=0)]
    for op in ("ArgMax", "ArgMin"):
        cases += [Case(op, distinct(*S), axis=1, keepdims=(1, 0)), Case(op, distinct(*S), axis=-1, keepdims=0)]
        cases += [Case(op, np.ones(S, np.float32), axis=1, select_last_index=last) for last in (0, 1)]
    for op in ("Softmax", "LogSoftmax", "Hardmax"):
        cases += [Case(op, distinct(*S) / 8, axis=axis) for axis in (-1, 1, 0)]
    return [
        *cases,
        Case("Softmax", np.array([[1, -np.inf, 2]], np.float32), axis=-1),
        Case("CumSum", x(*S), 1, exclusive=(0, 1), reverse=(0, 1)),
        Case("CumSum", x(*S), -1),
        Case("TopK", distinct(*S), [2], outputs=2, axis=-1, largest=(1, 0)),
        Case("TopK", distinct(*S), [2], outputs=2, axis=1),
        Case("TopK", distinct(*S), [4], outputs=2, axis=-1),
        Case("TopK", np.ones(S, np.float32), [2], outputs=2, axis=-1),
    ]


def layout() -> list[Case]:
    return [
        Case("Reshape", x(*S), [4, 6], allowzero=(0, 1)),
        Case("Reshape", x(*S), [4, 6]),
        Case("Reshape", x(*S), [0, -1]),
        Case("Reshape", x(1), Fixed(at([]))),
        Case("Flatten", x(*S), axis=1),
        *(Case("Flatten", x(*S), axis=axis) for axis in (0, -1)),
        *(Case("Squeeze", x(1, 3, 1, 4), axes=axes) for axes in ([2], [-2], [0, 2])),
        *(Case("Unsqueeze", x(3, 4), axes=axes) for axes in ([1], [-1], [0, 2])),
        Case("Unsqueeze", x(), axes=[0]),
        Case("Transpose", x(*S), perm=[2, 0, 1]),
        Case("Transpose", x(*S)),
        *(Case("Concat", x(*S), x(*S), axis=axis) for axis in (1, 0, -1)),
        Case("Concat", x(*S), Fixed(x(*S)), x(*S), axis=1),
        Case("Concat", x(*S), x(2, 0, 4), axis=1),
        *(Case("Split", x(*S), outputs=2, split=[1, 3], axis=axis) for axis in (2, -1)),
        *(Case("Split", x(*S), outputs=2, num_outputs=2, axis=axis) for axis in (2, 1)),
        Case("Slice", x(*S), [1], [3], [2], [1]),
        Case("Slice", x(*S), [-2], [LAST], [-1]),
        Case("Slice", x(*S), [1, 0], [3, 2], [2, 1]),
        Case("Slice", x(*S), [1], [LAST], [2], [2]),
        Case("Slice", x(*S), [-1], [-LAST], [2], [-1]),
        Case("Slice", x(*S), [1], [1], [2]),
        *(Case("Expand", x(2, 1, 4), shape) for shape in ([2, 3, 4], [1, 3, 1], [5, 2, 3, 4])),
        Case("Expand", x(), [2, 3]),
        *(Case("Tile", x(*S), repeats) for repeats in ([1, 2, 1], [2, 2, 3])),
        Case("Pad", x(*IMAGE), [0, 0, 1, 2, 0, 0, 2, 1], 2.0, mode=("constant", "reflect", "edge", "wrap")),
        Case("Pad", x(*S), [1, 1, 0, 0, 2, 1]),
        Case("Pad", x(*IMAGE), [0, 0, -1, 2, 0, 0, 2, -1]),
        Case("Pad", x(*S), [1, 2], axes=[-1]),
        Case("Pad", x(*S), [0, 0, 2, 0, 0, 1], mode="reflect"),
        Case("DepthToSpace", x(1, 8, 2, 3), blocksize=2, mode=("DCR", "CRD")),
        Case("SpaceToDepth", x(1, 2, 4, 6), blocksize=2),
        Case("Trilu", x(*S), 1, upper=(1, 0)),
        Case("Trilu", x(4, 4)),
        Case("ReverseSequence", x(*S), [3, 2], batch_axis=0, time_axis=1),
        Case("CenterCropPad", x(*S), [2, 5, 2]),
        Case("Col2Im", x(1, 4, 9), [4, 4], [2, 2]),
        Case("Shape", x(*S)),
        Case("Shape", x(*S), start=1, end=-1),
        Case("Size", x(*S)),
        Case("ConstantOfShape", [2, 3], value=numpy_helper.from_array(x(1))),
        Case("Range", 1.0, 9.0, 2.0),
        Case("Range", 9, 1, -3),
        Case("EyeLike", x(3, 4), k=(0, 1)),
    ]


def indexing() -> list[Case]:
    modes = ("none", "add", "mul", "max", "min")
    picks = at([[2, 0], [1, 2]])
    corners = np.array([[[0, 0, 2, 2], [0, 0, 2, 2.1], [3, 3, 4, 4]]], np.float32)
    return [
        *(Case("Gather", x(*S), indices, axis=1) for indices in (at([2, 0]), picks, at(1), at([-1, 0]), -1, [-1, 0])),
        *(Case("Gather", Fixed(x(3, 4)), picks, axis=axis) for axis in (0, -1)),
        *(Case("GatherElements", x(2, 3), indices, axis=1) for indices in (picks, -picks, picks[:1])),
        *(Case("GatherND", x(3, 3, 4), indices) for indices in (picks, -picks, picks[..., None])),
        Case("GatherND", x(*S), at([[2], [0]]), batch_dims=1),
        Case("ScatterND", x(3, 4), at([[2], [0]]), x(2, 4), reduction=modes),
        Case("ScatterND", x(3, 3), picks, x(2)),
        *(Case("ScatterND", x(3, 3, 4), indices, x(2, 4)) for indices in (picks, -picks)),
        Case("ScatterND", x(3, 4), at([[1], [1]]), x(2, 4), reduction="add"),
        Case("ScatterElements", x(2, 3), picks, x(2, 2), axis=1, reduction=modes),
        *(Case("ScatterElements", x(2, 3), indices, x(2, 2), axis=1) for indices in (picks, -picks)),
        Case("ScatterElements", x(2, 3), at([[1, 1], [0, 0]]), x(2, 2), axis=-1, reduction="add"),
        Case("TensorScatter", x(2, 2, 4, 3), x(2, 2, 1, 3), at([1, 2])),
        Case("OneHot", picks, 3, [0.0, 1.0]),
        Case("OneHot", -picks, 3, [2.0, 5.0], axis=1),
        Case("NonZero", flags(*S).astype(np.float32)),
        Case("Compress", x(*S), np.array([True, False, True]), axis=1),
        Case("Unique", np.trunc(x(9)), outputs=4, sorted=(1, 0)),
        Case("NonMaxSuppression", corners, distinct(1, 1, 3) + 1, [3], [0.5], [0.0], center_point_box=(0, 1)),
    ]


def spelled_out(rank: int) -> dict[str, Any]:
    return {"strides": [1] * rank, "pads": [0, 0] * rank}


def windows() -> list[Case]:
    paddings = ("NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID")
    cases = []
    for op in ("MaxPool", "AveragePool", "LpPool"):
        edges = {"count_include_pad": (0, 1)} if op == "AveragePool" else {}
        usual = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}
        cases += [Case(op, x(*IMAGE), **usual, ceil_mode=(0, 1), **edges), Case(op, x(*IMAGE), **usual)]
        cases += [Case(op, x(*IMAGE), kernel_shape=[2, 2], dilations=[2, 2])]
        cases += [Case(op, x(1, 2, *[5] * n), kernel_shape=[2] * n, **spelled_out(n)) for n in (1, 3)]
        cases += [Case(op, x(1, 2, 5), kernel_shape=[2])]
        cases += [Case(f"Global{op}", x(*shape)) for shape in (IMAGE, S)]
    for op in ("Conv", "ConvTranspose"):
        square = x(*IMAGE), weights(4, 4, 3, 3), weights(4)
        cases += [Case(op, *square, kernel_shape=[3, 3], strides=[2, 2], auto_pad=paddings), Case(op, *square)]
        cases += [
            Case(op, *square, kernel_shape=[3, 3], **form) for form in ({"pads": [1, 0, 2, 1]}, {"dilations": [2, 2]})
        ]
        cases += [Case(op, x(*IMAGE), weights(4, 4 // n, 3, 3), kernel_shape=[3, 3], group=n) for n in (2, 4)]
        cases += [
            Case(
                op,
                x(1, 2, *[5] * n),
                weights(2, 2, *[3] * n),
                kernel_shape=[3] * n,
                dilations=[1] * n,
                **spelled_out(n),
            )
            for n in (1, 3)
        ]
        cases += [Case(op, x(1, 2, 5), weights(2, 2, 3), kernel_shape=[3])]
    transforms = ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
    roundings = ("floor", "round_prefer_floor", "round_prefer_ceil", "ceil")
    larger, none = [1, 4, 9, 11], Fixed(np.zeros(0, np.float32))
    mapping = "coordinate_transformation_mode"
    return [
        *cases,
        Case(
            "ConvTranspose", x(*IMAGE), weights(4, 2, 3, 3), kernel_shape=[3, 3], strides=[2, 2], output_padding=[1, 1]
        ),
        Case("MaxPool", distinct(*IMAGE), outputs=2, kernel_shape=[2, 2]),
        Case("MaxUnpool", x(1, 1, 2, 2), at([[[[0, 3], [9, 14]]]]), kernel_shape=[2, 2], strides=[2, 2]),
        Case("DeformConv", x(1, 2, 4, 4), weights(2, 2, 2, 2), unit(1, 8, 3, 3)),
        Case(
            "Resize",
            x(*IMAGE),
            none,
            [1.0, 1.0, 2.0, 2.0],
            mode=("linear", "nearest", "cubic"),
            **{mapping: transforms},
        ),
        *(Case("Resize", x(*IMAGE), sizes=larger, mode="linear", **{mapping: each}) for each in transforms),
        *(Case("Resize", x(*IMAGE), sizes=larger, nearest_mode=each, **{mapping: "asymmetric"}) for each in roundings),
        Case("Resize", x(*IMAGE), sizes=[1, 4, 3, 3], mode="linear", antialias=1),
        Case("Resize", x(*IMAGE), sizes=[9, 11], axes=[2, 3], mode="linear"),
        *(Case("Resize", x(1, 2, *[3] * n), sizes=[1, 2, *[5] * n], mode="linear") for n in (1, 3)),
        *(
            Case(
                "GridSample",
                x(*IMAGE),
                unit(1, 3, 5, 2) * 1.3,
                mode=modes,
                align_corners=(0, 1),
                padding_mode=("zeros", "border", "reflection"),
            )
            for modes in (("linear", "nearest", "cubic"), ("bilinear", "nearest", "bicubic"))
        ),
        Case("GridSample", x(1, 2, 3, 4, 5), unit(1, 2, 2, 2, 3)),
        Case("AffineGrid", unit(1, 2, 3), [1, 1, 4, 5], align_corners=(0, 1)),
        Case(
            "RoiAlign",
            x(*IMAGE),
            np.array([[1, 1, 5, 4]], np.float32),
            at([0]),
            output_height=2,
            output_width=2,
            sampling_ratio=(2, 0),
            mode=("avg", "max"),
        ),
    ]


def layers() -> list[Case]:
    pairs = [(S, (2, 4, 5)), ((3, 4), (4, 5)), (S, (4, 5)), ((2, 1, 3, 4), (3, 4, 5)), (S, (4,)), ((4,), (4, 5))]
    scale_and_bias, heads = (weights(4), weights(4)), [unit(2, 2, 3, 4) for _ in range(3)]
    cases = [Case("MatMul", x(*a), x(*b)) for a, b in pairs]
    for op, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        one, two = ((weights(n, gates * 5, 4), weights(n, gates * 5, 5), weights(n, gates * 10)) for n in (1, 2))
        states = [unit(1, 3, 5) for _ in range(2 if op == "LSTM" else 1)]
        resets = {"linear_before_reset": (1, 0)} if op == "GRU" else {}
        form = {"outputs": 1 + len(states), "hidden_size": 5, **resets}
        cases += [Case(op, unit(*S), *one, None, *states, **form, direction=("forward", "reverse"))]
        cases += [Case(op, unit(*S), *one, **form), Case(op, unit(*S), *two, **form, direction="bidirectional")]
        cases += [Case(op, unit(*S), *one, np.array([2, 1, 2], np.int32), **form)]
    return [
        *cases,
        Case("MatMul", Fixed(x(5, 3)), x(*S)),
        Case("Gemm", x(4, 4), Fixed(x(4, 4)), Fixed(x(4)), transA=(0, 1), transB=(1, 0)),
        Case("Gemm", x(3, 4), weights(4, 5)),
        Case("Gemm", x(3, 4), weights(4, 5), weights(3, 5), alpha=0.5, beta=2.0),
        *(Case("Einsum", x(*S), x(*S), equation=each) for each in ("bij,bkj->bik", "...j,...j->...", "abc,abd->dc")),
        Case("Einsum", x(3, 3), equation="ii->i"),
        Case("Det", x(2, 3, 3)),
        *(
            Case("BatchNormalization", x(*shape), *scale_and_bias, weights(4), Fixed(positive(4)))
            for shape in (IMAGE, (3, 4))
        ),
        *(Case("InstanceNormalization", x(*shape), *scale_and_bias) for shape in (IMAGE, (2, 4, 5))),
        Case("LayerNormalization", x(*S), *scale_and_bias),
        Case("LayerNormalization", x(*S), weights(4)),
        Case("LayerNormalization", x(*S), weights(3, 4), weights(3, 4), axis=1),
        Case("LayerNormalization", x(*S), *scale_and_bias, outputs=3),
        Case("GroupNormalization", x(*IMAGE), *scale_and_bias, num_groups=2),
        Case("RMSNormalization", x(*S), weights(4)),
        Case("LpNormalization", x(*S), p=(2, 1)),
        Case("MeanVarianceNormalization", x(*IMAGE)),
        Case("LRN", x(*IMAGE), size=3, alpha=0.5),
        Case("Attention", *heads, is_causal=(0, 1)),
        *(Case("Attention", *heads, mask) for mask in (x(3, 3), np.tri(3, dtype=bool))),
        Case("Attention", unit(2, 4, 3, 4), *heads[1:]),
        Case("RotaryEmbedding", heads[0], unit(2, 3, 2), unit(2, 3, 2), interleaved=(0, 1)),
        Case("NegativeLogLikelihoodLoss", x(3, 4), at([1, 0, 3]), reduction=("mean", "sum", "none")),
        Case("SoftmaxCrossEntropyLoss", x(3, 4), at([1, 0, 3]), reduction=("mean", "sum", "none")),
        Case("DFT", x(2, 6, 2), axis=1, inverse=(0, 1)),
        Case("DFT", x(2, 6, 1), axis=1, onesided=1),
        Case("STFT", x(1, 16, 1), 4, weights(8), 8, onesided=(1, 0)),
        *(Case(op, 8) for op in ("HannWindow", "HammingWindow", "BlackmanWindow")),
    ]


def quantized() -> list[Case]:
    levels = (0.05, ZERO_POINT)
    return [
        Case("QuantizeLinear", positive(*S), *levels),
        Case("QuantizeLinear", positive(*S), [0.1, 0.2, 0.3], Fixed(u8(3)), axis=1),
        Case("DequantizeLinear", u8(*S), *levels),
        Case("DequantizeLinear", u8(*S), [0.1, 0.2, 0.3], Fixed(u8(3)), axis=1),
        Case("DequantizeLinear", u8(4, 8), Fixed(positive(4, 2)), axis=1, block_size=4),
        Case("DynamicQuantizeLinear", x(*S), outputs=3),
        Case("MatMulInteger", u8(3, 4), Fixed(u8(4, 5)), ZERO_POINT, ZERO_POINT),
        Case("ConvInteger", u8(*IMAGE), Fixed(u8(2, 4, 3, 3)), ZERO_POINT, kernel_shape=[3, 3]),
        Case("QLinearMatMul", u8(3, 4), *levels, Fixed(u8(4, 5)), *levels, 0.5, ZERO_POINT),
        Case(
            "QLinearConv", u8(1, 1, 3, 3), *levels, Fixed(u8(2, 1, 2, 2)), *levels, 0.5, ZERO_POINT, kernel_shape=[2, 2]
        ),
    ]


def extremes() -> list[Case]:
    """High ranks, and integers that a narrower dtype cannot hold."""
    cases = []
    for shape in ((2, 3, 2, 2, 3), (2, 3, 2, 2, 2, 3), (2, 3, 2, 2, 2, 2, 3)):
        cases += [Case("Transpose", x(*shape), perm=[*range(len(shape))][::-1]), Case("Reshape", x(*shape), [6, -1])]
        cases += [Case("Mul", x(*shape), x(3)), Case("MatMul", x(*shape), x(*shape[:-2], 3, 2))]
        cases += [Case("Concat", x(*shape), x(*shape), axis=1), Case("Slice", x(*shape), [1], [3], [1])]
        cases += [Case("ReduceSum", x(*shape), axes=[1]), Case("Softmax", x(*shape), axis=-1)]
    for large in (np.array([[2049, 70001]], np.int32), np.array([[2**24 + 1, 1]], np.int32), at([[2**40, 1]])):
        ones = np.ones_like(large)
        cases += [Case(op, large, ones) for op in ("Add", "Mul", "Div", "Max")]
        cases += [Case(op, large, large - 1) for op in ("Equal", "Greater")]
    return cases


def control_flow() -> list[Case]:
    """The bodies read `extra`, which is one more graph input."""
    graph = parser.parse_graph
    sides = {
        "then_branch": graph("a () => (float[2,3] p) { p = Add(extra, extra) }"),
        "else_branch": graph("b () => (float[2,3] q) { q = Mul(extra, extra) }"),
    }
    start = "body (int64 i, bool c, float[2,3] v) => (bool d, float[2,3] w"
    carrying = graph(start + ") { d = Identity(c)  w = Add(v, extra) }")
    stacking = graph(start + ", float[2,3] s) { d = Identity(c)  w = Add(v, extra)  s = Mul(v, v) }")
    scanning = graph("body (float[3] v, float[3] e) => (float[3] w, float[3] s) { w = Add(v, e)  s = Mul(v, e) }")
    return [
        *(Case("If", np.array(condition), **sides) for condition in (True, False)),
        Case("Loop", 3, True, x(2, 3), body=carrying),
        Case("Loop", 3, True, x(2, 3), outputs=2, body=stacking),
        Case("Scan", x(3), x(4, 3), outputs=2, body=scanning, num_scan_inputs=1),
    ]


# Only the shapes of their results are compared.
RANDOM = [
    *(Case(op, unit(*S) ** 2) for op in ("RandomUniformLike", "RandomNormalLike", "Bernoulli")),
    *(Case(op, shape=[2, 3]) for op in ("RandomUniform", "RandomNormal")),
    Case("Multinomial", x(2, 4), sample_size=3),
]
CASES = [*elementwise(), *reductions(), *layout(), *indexing(), *windows(), *layers(), *quantized()]
CASES += [*extremes(), *control_flow(), *RANDOM]

# A runtime may take these only inside a graph, so they are also tried between other nodes, from `extra` to `y`.
_ROUND_TRIP = """k = Constant<value = float {0.015625}>()  z = Constant<value = uint8 {128}>()  a = Sin(extra)
    q = QuantizeLinear(a, k, z)  d = DequantizeLinear(q, k, z)  y = Cos(d)"""
_PAIR = "n = Neg(extra)  s = SequenceConstruct(extra, n)  k = Constant<value = int64 {1}>()  "
INSIDE = {
    "QuantizeLinear": _ROUND_TRIP,
    "DequantizeLinear": _ROUND_TRIP,
    "SequenceConstruct": _PAIR + "y = SequenceAt(s, k)",
    "SequenceAt": _PAIR + "y = SequenceAt(s, k)",
    "SequenceLength": _PAIR + "y = SequenceLength(s)",
    "SequenceErase": _PAIR + "t = SequenceErase(s, k)  y = ConcatFromSequence<axis = 0>(t)",
    "SequenceInsert": _PAIR + "t = SequenceInsert(s, n)  y = SequenceAt(t, k)",
    "SequenceEmpty": "s = SequenceEmpty()  t = SequenceInsert(s, extra)  y = ConcatFromSequence<axis = 0>(t)",
    "ConcatFromSequence": _PAIR + "y = ConcatFromSequence<axis = 0, new_axis = 1>(s)",
    "SplitToSequence": "s = SplitToSequence<axis = 1>(extra)  k = Constant<value = int64 {1}>()  y = SequenceAt(s, k)",
}
