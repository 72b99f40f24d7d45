"""Operators that a made-up target lacks, against ONNX Runtime's kernels for them."""

import numpy as np
import pytest

from single_nodes import Fixed, Node, by_reference, converts, integers, normal

f32 = np.float32
X = normal(2, 3, 4)
IMAGE = normal(2, 4, 5, 6)
UNIT = np.tanh(X) * f32(0.99)
SPECIAL = np.array([np.nan, np.inf, -np.inf, 0, -0.0, 0.5, 1.5, 2.5, -0.5, -2.7, 3e38], f32)
TIES = integers(3, 9, low=0, high=4, dtype=f32)
WHOLE = integers(3, 9)
DIVISORS = np.array([2, -3, 4] * 3)
TRUTHS = np.array([False, False, True, True]), np.array([False, True, False, True])
PLACES = np.array([[[-1, 0, 2, 1], [0, -3, 1, 2]]] * 2)
REPEATS = np.array([[[0, 0, -1], [1, 1, 1], [3, 2, 3]]] * 2)


def scalar(value, dtype=np.int64):
    return Fixed(np.array(value, dtype))


def recurrent(name, *optional, directions=1, **attributes):
    rows = 5 * {"LSTM": 4, "GRU": 3, "RNN": 1}[name]
    weights = [Fixed(normal(directions, *sizes) / 2) for sizes in ((rows, 4), (rows, 5), (2 * rows,))]
    return Node(name, normal(3, 2, 4), *weights, *optional, hidden_size=5, outputs=2 + (name == "LSTM"), **attributes)


def resized(mode, mapping, **attributes):
    return Node(
        "Resize", IMAGE, None, None, [2, 4, 7, 4], mode=mode, coordinate_transformation_mode=mapping, **attributes
    )


# In each of these, the target lacks the operators of all the nodes.
LACKING = {
    "activations": [
        *(Node(name, X * 30) for name in ("Sigmoid", "Softplus", "Softsign", "Elu", "Selu", "HardSigmoid", "Relu")),
        *(Node(name, X * 2) for name in ("LeakyRelu", "ThresholdedRelu", "Shrink", "Erf")),
        *(Node(name, X * 90, axis=1) for name in ("Softmax", "LogSoftmax", "Hardmax")),
        Node("PRelu", X, normal(3, 1)),
        Node("Clip", X, scalar(-0.5, f32)),
        Node("Clip", X, normal(), scalar(9, f32)),
    ],
    "arithmetic": [
        *(Node(name, SPECIAL) for name in ("Neg", "Abs", "Reciprocal", "Sign", "Ceil", "Round")),
        Node("Sign", WHOLE),
        *(Node("Mod", WHOLE, DIVISORS, fmod=fmod) for fmod in (0, 1)),
        *(Node("Pow", abs(X), scalar(power, f32)) for power in (2, 3, -1, 0.5, -0.5)),
        Node("Pow", scalar(10, f32), X),
        *(Node("Sum", *[X, UNIT, X][:count]) for count in (1, 2, 3)),
        Node("Mean", X, UNIT),
        Node("Gemm", normal(4, 3), normal(5, 4), normal(5), alpha=0.5, beta=2.0, transA=1, transB=1),
        Node("Einsum", X, normal(2, 5, 4), equation="bij,bkj->bik"),
    ],
    "trigonometry": [
        *(Node(name, UNIT) for name in ("Cos", "Tan", "Cosh", "Sinh", "Asin", "Acos", "Atanh", "Asinh")),
        Node("Acosh", abs(X) + 1),
    ],
    "logic": [
        Node("IsNaN", SPECIAL),
        *(Node("IsInf", SPECIAL, detect_negative=a, detect_positive=b) for a in (0, 1) for b in (0, 1)),
        *(Node(name, *TRUTHS) for name in ("Xor", "Or", "And")),
        Node("Not", TRUTHS[1]),
    ],
    "reductions": [
        *(Node(name, abs(X), [0, 2]) for name in ("ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum")),
        *(Node(name, X, [1], keepdims=0) for name in ("ReduceMean", "ReduceMin", "ReduceProd", "ReduceLogSumExp")),
        *(Node("ArgMax", TIES, axis=1, select_last_index=last) for last in (0, 1)),
        *(Node("ArgMin", x, axis=1, select_last_index=last) for x in (TIES, WHOLE) for last in (0, 1)),
        *(Node("TopK", TIES, [4], largest=largest, outputs=2) for largest in (0, 1)),
        *(Node("CumSum", TIES, scalar(1), exclusive=a, reverse=b) for a in (0, 1) for b in (0, 1)),
        *(Node("LpNormalization", X, p=p, axis=1) for p in (1, 2)),
    ],
    "layout": [
        Node("Unsqueeze", X, [-1, 0]),
        Node("Squeeze", normal(3, 1, 2, 1), [-1, 1]),
        Node("Flatten", X, axis=-1),
        Node("Size", X),
        Node("Tile", X, [2, 1, 3]),
        Node("Split", X, [1, 3], axis=2, outputs=2),
        Node("EyeLike", TIES, k=1),
        Node("Trilu", X),
        *(Node("Pad", X, [0, 2, -1, 0, 1, 2], mode=mode) for mode in ("constant", "edge", "reflect")),
        by_reference("Pad", X, [0, 2, 1, 0, 1, 2], mode="wrap"),
        Node("ReverseSequence", X, np.array([2, 1, 2]), time_axis=0, batch_axis=1),
        *(Node("OneHot", PLACES, scalar(4), Fixed(np.array([2, 5], f32)), axis=axis) for axis in (-1, 1)),
    ],
    "making": [
        Node("Expand", normal(3, 1), np.array([2, 1, 4])),
        *(Node("Range", *map(np.array, bounds)) for bounds in ((1, 8, 3), (9, 1, -4), (5, 2, 1))),
    ],
    "gathers and scatters": [
        Node("GatherElements", X, PLACES, axis=1),
        Node("GatherND", X, np.array([[-1, 0], [0, -2]])),
        Node("ScatterND", X, np.array([[-1, 0], [0, -2]]), normal(2, 4)),
        Node("ScatterElements", X, PLACES, normal(2, 2, 4), axis=1),
        *(Node("ScatterElements", X, REPEATS, X[..., :3], axis=-1, reduction=r) for r in ("add", "mul", "max", "min")),
        Node("ScatterElements", X, REPEATS[:1, :2], normal(1, 2, 3), axis=2, reduction="add"),
    ],
    "slices": [
        Node("Slice", X, [-1, 1], [-9, 9], [1, 2], [-1, 2]),
    ],
    "constant indices": [Node("Gather", X, scalar(-1), axis=1), Node("Gather", X, [[1, 2], [-1, 0]], axis=2)],
    "windows": [
        Node("MaxPool", IMAGE - 9, kernel_shape=[3, 2], pads=[1, 0, 1, 1], strides=[2, 2], ceil_mode=1),
        Node("AveragePool", IMAGE, kernel_shape=[3, 3], pads=[1, 1, 1, 1], count_include_pad=1),
        Node("GlobalAveragePool", IMAGE),
        Node("BatchNormalization", IMAGE, normal(4), normal(4), normal(4), abs(normal(4))),
        *(resized(mode, mapping) for mode in ("linear", "cubic") for mapping in ("half_pixel", "align_corners")),
        *(resized("nearest", "asymmetric", nearest_mode=how) for how in ("floor", "round_prefer_floor")),
    ],
    "recurrent layers": [
        recurrent("LSTM", None, normal(1, 2, 5), normal(1, 2, 5), normal(1, 15)),
        recurrent("LSTM", np.array([2, 3], np.int32), directions=2, direction="bidirectional"),
        *(recurrent("GRU", linear_before_reset=flag, direction="reverse") for flag in (0, 1)),
        recurrent("RNN", activations=["Relu"]),
    ],
}  # fmt: skip

# In each of these, the target has the operators, but not in these forms.
LIMITED = {
    """refuses "": Unsqueeze(_, axes) | Squeeze(_, axes) | Slice(_, axes, ...) if numel(axes) > 1;
       refuses "": ReduceSum(_, axes, ...) | ReduceMean(_, axes, ...) if numel(axes) > 1;
       refuses "": ReduceMax(_, axes, ...) | ReduceMin(_, axes, ...)
         if numel(axes) > 1;
       refuses "": Max(_, _, rest...) | Min(_, _, rest...) if len(rest) > 0;
       refuses "": MatMul(a, b) if rank(a) == 1 || rank(b) == 1;
       refuses "": Gather(_, indices, ...) if rank(indices) > 1;
       refuses "": Equal(a, _) if is_bool(a);
       refuses "": Cast(_, to=bool);""": [
        Node("Unsqueeze", X, [-1, 0]),
        Node("Squeeze", normal(3, 1, 2, 1), [-1, 1]),
        Node("Slice", X, [1, 0], [3, -1], [2, 1]),
        *(Node(name, X, [0, -1], keepdims=0) for name in ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin")),
        *(Node(name, X, UNIT, normal(4)) for name in ("Max", "Min")),
        Node("MatMul", X, normal(4)),
        Node("MatMul", normal(3), X),
        Node("Gather", X, PLACES, axis=1),
        Node("Equal", *TRUTHS),
        Node("Cast", SPECIAL, to=9),
    ],
    """limit Conv, ConvTranspose, MaxPool, AveragePool ranks=[4]; limit AveragePool count_include_pad=[0];
       limit LSTM, GRU, RNN direction=["forward"]; limit TopK largest=[1]; limit DFT onesided=[0];
       remove ScatterElements;""": [
        Node("Conv", X, normal(5, 3, 2), pads=[1, 0], strides=[2]),
        Node("ConvTranspose", X, normal(3, 5, 2), normal(5), strides=[2], output_padding=[1]),
        Node("MaxPool", X, kernel_shape=[2]),
        Node("AveragePool", X, kernel_shape=[3], pads=[1, 1], count_include_pad=1),
        *(recurrent(name, directions=2, direction="bidirectional") for name in ("LSTM", "GRU", "RNN")),
        Node("TopK", X, [2], largest=0, outputs=2),
        Node("DFT", normal(2, 8, 1), onesided=1),
        Node("ScatterElements", X, PLACES, normal(2, 2, 4), axis=1),
    ],
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("family", LACKING)
def test_lacking_operators(family, dynamic):
    lacking = {node.op_type for node in LACKING[family]}
    result = converts(LACKING[family], source=20, target=f"remove {', '.join(lacking)};", dynamic=dynamic)
    assert not lacking & set(result.op_types)


@pytest.mark.parametrize("target", LIMITED, ids=["patterns", "limits"])
def test_limited_forms(target):
    converts(LIMITED[target], source=20, target=target)
