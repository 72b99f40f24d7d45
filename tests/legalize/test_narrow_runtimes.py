"""What OpenCV 4 and QNN refuse or miscompute, rewritten and then run in them. QNN is run only where it is installed."""

import re

import numpy as np
import pytest

import runtimes
from graph_text import normal
from retargeting import retarget

NAMES = ["opencv@4", *(["qnn"] if (runtimes.HOME / "qnn").exists() else [])]
LISTS = {"first": [0], "second": [1], "last": [-1], "two": [2], "start": [-9], "back": [-2], "spatial": [2, 3]}
LISTS |= {"six": [6], "zero": 0, "one": 1, "three": 3, "larger": [1, 4, 7, 9], "crop": [0, 0, -1, 2, 0, 0, 2, -1]}
LISTS |= {"border": [0, 0, 1, 2, 0, 0, 2, 1], "repeats": [2, 1, 1, 2], "picks": [[2, -1], [0, 0]]}
WEIGHTS = {name: np.array(numbers) for name, numbers in LISTS.items()}
WEIGHTS |= {name: np.array(number, "f") for name, number in {"half": 0.5, "nought": 0, "hidden": -np.inf}.items()}
WEIGHTS |= {"large": np.array(300, "f"), "huge": np.array(9e4, "f"), "lowest": np.array(np.finfo("f").min)}
WEIGHTS |= {"kernel": normal(4, 4, 3, 3) / 4, "point": normal(4, 4, 1, 1), "channels": normal(4), "row": normal(6)}
WEIGHTS |= {"matrix": normal(6, 6), "column": normal(5, 1), "pattern": np.arange(6) % 2 == 0}
WEIGHTS |= {"line": normal(3, 2, 3), "batch": normal(4, 1, 6, 3)}
WEIGHTS |= {"w": normal(1, 12, 6) / 2, "r": normal(1, 12, 3) / 2, "scales": np.array([1, 1, 2, 2], "f")}
INPUTS = {"x": "float[1,4,5,6]", "z": "float[1,4,5,6]", "s": "float[4,2,6]", "v": "float[6]", "u": "float"}
INPUTS |= {"i": "int64[6]", "j": "int64[1,4,5,6]", "m": "bool[5,6]"}

# Each is several graphs in one. The results are the values whose names start with y.
CASES = {
    "fusions": """
        a = HardSigmoid<alpha=0.16666667>(x) y1 = Mul(a, z)
        b = Exp(x) c = Add(b, half) y2 = Log(c)
        d = MatMul(x, matrix) y3 = Add(d, column)
        e = Mul(x, x) f = ReduceMean(e, last) g = Sqrt(f) h = Reciprocal(g) k = Mul(x, h) y4 = Mul(k, half)""",
    "sums in place": """
        a = Slice(z, first, two, second) b = Neg(a) c = Concat<axis=1>(a, b) d = Conv(x, point) y1 = Add(d, c)
        e = Conv<pads=[1,1,1,1]>(y1, kernel, channels) f = Add(e, z) y2 = Relu(f) y3 = Concat<axis=1>(y2, x)""",
    "low ranks": """
        y1 = Add(x, v) y2 = Mul(u, v) y3 = ReduceSum<keepdims=0>(x) y4 = MatMul(x, v) y5 = Softmax(v)
        y6 = Gather(row, i) y7 = Less(u, x) y8 = Concat<axis=0>(v, row) y9 = Gather(v, one)""",
    "integers": """
        y1 = Div(i, three) y2 = Mod(i, three) y3 = Cast<to=7>(v) y4 = CumSum(i, zero) y5 = Neg(i) y6 = Max(i, one)
        a = Cast<to=9>(i) b = Not(a) y7 = Or(b, m) y8 = Where(pattern, i, y1) y9 = Round(x)
        y0 = Where(pattern, x, z)""",
    "barriers": """
        a = Slice(i, second, six) y1 = Concat<axis=0>(two, a) b = Slice(i, first, last) y2 = Concat<axis=0>(b, two)
        c = Unsqueeze(s, last) d = Neg(c) e = Squeeze(d, last) f = MatMul(e, matrix) y3 = Unsqueeze(f, last)""",
    "indices": """
        y1 = Gather<axis=2>(x, i) y2 = GatherElements<axis=3>(x, j) y3 = Gather<axis=1>(x, picks)
        y4 = ScatterElements<axis=-1, reduction="add">(x, j, z) y5 = GatherND(s, back)""",
    "order": """
        y1, y2 = TopK(j, two) y3 = ArgMax<axis=2, keepdims=0>(j) y4 = ArgMin<axis=-1, select_last_index=1>(x)
        y5, y6 = TopK<axis=1, largest=0>(x, two)""",
    "masks": """
        a = Where(m, x, hidden) b = Slice(a, first, two, last) c = ReduceMax(b, last) y1 = Equal(c, hidden)
        d = Where(m, x, lowest) y2 = Softmax(d) y3 = Exp(a) y4 = IsInf(a) y5 = IsInf(d)""",
    "large numbers": """
        a = Mul(x, large) y1 = LogSoftmax(a) y2 = ReduceL2(a, spatial) y3 = Softplus(a) y4 = Div(a, huge)
        b = Slice(x, first, second, last) y5 = ReduceL1(b, last) y6 = Elu(a)""",
    "windows": """
        y1 = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>(x)
        y2 = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], strides=[2,2]>(x)
        y3 = MaxPool<kernel_shape=[2,2], dilations=[2,2]>(x)
        y4 = MaxPool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(x)
        y5 = ConvTranspose<strides=[2,2], pads=[1,1,1,1], output_padding=[1,1]>(x, kernel)
        y6 = MaxPool<kernel_shape=[2]>(s) y7 = GlobalAveragePool(s) y8 = Conv(x, z)
        y9 = Conv<strides=[2], pads=[1,2]>(s, line)""",
    "resizing": """
        y1 = Resize<mode="linear">(x, "", "", larger)
        y2 = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, "", "", larger)
        y3 = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, "", scales)
        y4 = Resize<mode="cubic">(x, "", "", larger)""",
    "layout": """
        y1 = Slice(x, last, start, last, back) y2 = Pad(x, crop, half) y3 = Pad<mode="reflect">(x, border)
        y4 = Tile(x, repeats) y5, y6 = Split<axis=2, num_outputs=2>(x) y7 = Unsqueeze(v, first)
        y8 = DepthToSpace<blocksize=2, mode="CRD">(x) y9 = Trilu(x)""",
    "layers": """
        y1, y2, y3 = LSTM<hidden_size=3>(s, w, r) y4 = LayerNormalization(x, row, row)
        y5 = InstanceNormalization(x, channels, channels) y6 = PRelu(x, row) y7 = Gelu<approximate="tanh">(x)
        y8 = Einsum<equation="abcd,abed->ace">(x, z) y9 = Erf(x) y0 = MatMul(x, batch)""",
    "constants": "a = Add(x, row) b = Mul(a, row) y1 = Max(b, row, z) y2 = Exp(row) y3 = Clip(x, u) y4 = Identity(x)",
}


@pytest.fixture(scope="module", params=NAMES)
def runtime(request):
    with runtimes.Runtime(request.param) as started:
        yield started


@pytest.mark.parametrize("case", CASES)
def test_it_is_right_in_the_runtime(tmp_path, runtime, case):
    words = dict.fromkeys(re.findall(r"\w+", CASES[case]))
    inputs = ", ".join(f"{INPUTS[word]} {word}" for word in words if word in INPUTS)
    outputs = ", ".join(word for word in words if re.fullmatch(r"y\d", word))
    weights = {word: WEIGHTS[word] for word in words if word in WEIGHTS}
    result = retarget(tmp_path, runtime.name, f"({inputs}) => ({outputs}) {{ {CASES[case]} }}", **weights)
    result.check(runtime.run, draws=2, tolerance=runtimes.TOLERANCES.get(runtime.name, 1e-4))
