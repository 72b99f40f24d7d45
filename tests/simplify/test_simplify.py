import re

import numpy as np
import onnx
import pytest

from graph_text import feeds, parse
from judge import nodes, suture
from random_graphs import RandomGraph
from soundness import check_results, check_shapes, through

INTEGERS = {"_0": [0], "_1": [1], "_2": [2], "_4": [4], "back": [-1], "end": [2**63 - 1], "first": 0, "second": 1}
REALS = {
    "zero": 0,
    "half": 0.5,
    "one": 1,
    "two": 2,
    "three": 3,
    "six": 6,
    "eps": 1e-5,
    "root2": 2**0.5,
    "c1": 0.044715,
    "c2": 0.7978845608,
}
WEIGHTS = {
    **{name: np.array(value) for name, value in INTEGERS.items()},
    **{name: np.array(value, np.float32) for name, value in REALS.items()},
    **{"w": (4, 4), "b": (4,), "g": (4,), "mean": (4,), "var": (4,), "kernel": (4, 4, 3, 3), "channels": (4, 1, 1)},
    "pads": np.array([0, 0, 1, 2, 0, 0, 2, 1]),
    "zeros": np.zeros(4, np.float32),
    "yes": np.array(True),
}
X = "float[n,m,4] x"
ROWS = "float[n,4] x"
IMAGE = "float[n,4,h,4] x"
SIZES = "s = Shape(x) i = Gather(s, first) j = Gather(s, second) n = Unsqueeze(i, _0) m = Unsqueeze(j, _0)"
NORM = "y = BatchNormalization(c, g, b, mean, var)"
GELU = "d = Div(x, root2) e = Erf(d) a = Add(e, one) p = Mul(x, a) y = Mul(p, half)"
LAYER_NORM = """u = ReduceMean(x, back) d = Sub(x, u) p = Pow(d, two) v = ReduceMean(p, back) a = Add(v, eps)
                r = Sqrt(a) q = Div(d, r) t = Mul(q, g) y = Add(t, b)"""
RMS_NORM = (
    "p = Pow(x, two) v = ReduceMean(p, back) a = Add(v, eps) r = Sqrt(a) i = Reciprocal(r) q = Mul(x, i) y = Mul(g, q)"
)


def model_of(inputs, body, opset=20, outputs="y", functions="", **weights):
    model = parse(f"({inputs}) => ({outputs}) {{ {body} }} {functions}", opset, **(WEIGHTS | weights))
    model.graph.ClearField("value_info")
    return model


def operators(graph):
    return " ".join(node.op_type for node in nodes(graph))


def simplified(model, *flags):
    result = through("simplify", model, *flags)
    check_results(model, result, feeds(model))
    return result


CASES = {
    "identities": (X, "a = Identity(x) c = Cast<to=1>(a) d = Dropout(c) e = Mul(d, one) y = Relu(e)", "Relu"),
    "dead and duplicate": (X, "d = Exp(x) a = Add(x, b) c = Add(b, x) y = Mul(a, c)", "Add Mul"),
    "undoing": (X, "a = Neg(x) c = Neg(a) d = Relu(c) y = Relu(d)", "Relu"),
    "constants": (X, "a = Exp(b) c = Mul(a, g) y = Add(x, c)", "Add"),
    "constant casts": (X, "a = Cast<to=6>(b) c = Cast<to=9>(a) y = Where(c, x, one)", "Where"),
    "weight views": (X, "t = Transpose(w) h = Cast<to=10>(t) f = Cast<to=1>(h) y = MatMul(x, f)", "MatMul"),
    "sizes": (X, f"{SIZES} t = Concat<axis=0>(n, m, _2, _2) y = Reshape(x, t)", "Reshape"),
    "one open size": (X, f"{SIZES} p = Mul(n, m) t = Concat<axis=0>(p, _4) y = Reshape(x, t)", "Reshape"),
    "sizes read directly": (X, f"{SIZES} t = Concat<axis=0>(n, m) y = ConstantOfShape(t)", "Shape ConstantOfShape"),
    "reshapes": (X, "a = Unsqueeze(x, _1) c = Transpose<perm=[1,0,2,3]>(a) d = Squeeze(c, _0) y = Relu(d)", "Relu"),
    "transposes": (X, "a = Transpose<perm=[1,2,0]>(x) y = Transpose<perm=[0,2,1]>(a)", "Transpose"),
    "transpose between reshapes": (
        "float[n,2,m,4] x",
        "s = Shape<start=2>(x) t = Concat<axis=0>(back, s) a = Reshape(x, t) c = Transpose<perm=[0,2,1]>(a) "
        "n = Shape<end=2>(x) m = Slice(s, _0, _1) u = Concat<axis=0>(n, _4, m) y = Reshape(c, u)",
        "Transpose",
    ),
    "transpose in place": (X, "a = Transpose<perm=[0,1,2]>(x) y = Relu(a)", "Relu"),
    "widening cast": (X, "a = Cast<to=11>(x) c = Cast<to=1>(a) d = Relu(c) y = CastLike(d, first)", "Relu Cast"),
    "narrowing cast": (X, "a = Cast<to=6>(x) y = Cast<to=1>(a)", "Cast Cast"),
    "slices": (X, "a = Slice(x, _1, end, _0) c = Slice(a, _1, _4, _0, _2) y = Slice(c, _0, back, _1)", "Slice"),
    "slices from the end": (X, "a = Slice(x, _0, back, _0) y = Slice(a, back, end, _0)", "Slice Slice"),
    "reversal": (X, "a = Slice(x, _0, end, _0) e = Neg(end) y = Slice(a, back, e, _0, back)", "Slice"),
    "concats": (X, "a = Concat<axis=-1>(x, x) e = Slice(x, _0, _0, _2) y = Concat<axis=2>(a, e, x)", "Concat"),
    "whole selections": (
        ROWS,
        "t = Concat<axis=0>(_1, _1) a = Tile(x, t) z = Concat<axis=0>(_0, _0, _0, _0) c = Pad(a, z)"
        " d = Split<num_outputs=1>(c)"
        "i = Constant<value_ints=[0,1,2,3]>() e = Gather<axis=1>(d, i) f = Expand(e, _4)"
        " h = Where(yes, f, one) y = Relu(h)",
        "Relu",
    ),
    "neutral operands": (
        X,
        "a = Sub(x, zero) c = Div(a, one) d = Pow(c, one) e = MatMul(d, w) y = Add(e, zeros)",
        "MatMul",
    ),
    "neutral logic": (
        X,
        "a = Less(x, b) c = And(a, yes) no = Not(yes) d = Or(c, no) e = Not(d)"
        " f = Not(e) h = Not(f) y = Where(h, x, one)",
        "Less Where",
    ),
    "signed zero": (X, "z = Mul(x, zero) a = Add(z, zero) y = Reciprocal(a)", "Mul Add Reciprocal"),
    "broadcasting one": (X, "o = Constant<value=float[1,1,1,1]{1}>() y = Mul(x, o)", "Mul"),
    "sequence item": (X, "a = Relu(x) q = SequenceConstruct(x, a) y = SequenceAt(q, second)", "Relu"),
    "sequence joined": (X, "q = SequenceConstruct(x, x) y = ConcatFromSequence<axis=1>(q)", "Concat"),
    "known branch": (
        X,
        "s = Shape<start=2>(x) c = Equal(s, _4) y = If(c)<then_branch = t() => (a) {i = Identity(x) a = Relu(i)},"
        "else_branch = e() => (r) {r = Exp(x)}>",
        "Relu",
    ),
    "equal branches": (
        f"{X}, bool c",
        "r = Relu(x) y = If(c)<then_branch = t() => (a) {a = Identity(r)}, else_branch = e() => (d) {d = Relu(x)}>",
        "Relu",
    ),
    "inside branches": (
        f"{X}, bool c",
        f"z, unused = If(c)<then_branch = t() => (y, k) {{{GELU} k = Exp(x)}},"
        " else_branch = e() => (r, l) {r = Abs(x) l = Sin(x)}> out = Neg(z)",
        "If Gelu Abs Neg",
    ),
    "conv, pad and norm": (IMAGE, f"p = Pad(x, pads) c = Conv<pads=[1,0,0,1]>(p, kernel) {NORM}", "Conv"),
    "conv, scale and bias": (IMAGE, "c = Conv(x, kernel, b) d = Mul(c, channels) y = Add(channels, d)", "Conv"),
    "transposed conv": (IMAGE, f"c = ConvTranspose(x, kernel) {NORM}", "ConvTranspose"),
    "bias along the width": (IMAGE, "c = Conv<pads=[1,1,1,1]>(x, kernel) y = Add(c, b)", "Conv Add"),
    "pad of ones": (IMAGE, "p = Pad(x, pads, one) y = Conv(p, kernel)", "Pad Conv"),
    "shared kernel": (
        IMAGE,
        f"d = Conv<pads=[1,1,1,1]>(x, kernel) c = Conv(d, kernel) {NORM}",
        "Conv Conv BatchNormalization",
    ),
    "gemm": (ROWS, f"p = MatMul(x, w) c = Add(p, b) {NORM}", "Gemm"),
    "gemm of transposes": (
        f"{ROWS}, float[4,n] z",
        "s = Transpose<perm=[1,0]>(x) t = Transpose<perm=[1,0]>(z) y = Gemm(s, t)",
        "Gemm",
    ),
    "gelu": (X, GELU, "Gelu"),
    "tanh gelu": (
        X,
        "p = Pow(x, three) q = Mul(p, c1) a = Add(x, q) s = Mul(a, c2) t = Tanh(s)"
        " u = Add(t, one) h = Mul(x, half) y = Mul(h, u)",
        "Gelu",
    ),
    "hard swish": (X, "a = Add(x, three) c = Clip(a, zero, six) p = Mul(x, c) y = Div(p, six)", "HardSwish"),
    "layer norm": (X, LAYER_NORM, "LayerNormalization"),
    "layer norm by a reciprocal": (
        X,
        LAYER_NORM.replace("q = Div(d, r)", "i = Reciprocal(r) q = Mul(d, i)"),
        "LayerNormalization",
    ),
    "norm of another axis": (X, LAYER_NORM.replace("back", "_1"), "ReduceMean Sub Pow ReduceMean Add Sqrt Div Mul Add"),
    "quantization pair": (
        X,
        "q = QuantizeLinear(w, half) d = DequantizeLinear(q, half) y = MatMul(x, d)",
        "QuantizeLinear DequantizeLinear MatMul",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_leaves(name):
    inputs, body, expected = CASES[name]
    assert operators(simplified(model_of(inputs, body, outputs="out" if "out =" in body else "y")).graph) == expected


@pytest.mark.parametrize(
    "operator",
    ["Add", "Sub", "Mul", "Div", "And", "Or", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Where"],
)
def test_an_operator_that_broadcasts_needs_no_expand(operator):
    kind, value = ("bool", "c") if operator in ("And", "Or") else ("float", "b")
    operands = "c, x, e" if operator == "Where" else "x, e"
    model = model_of(f"{kind}[n,4] x, bool[4] c", f"s = Shape(x) e = Expand({value}, s) y = {operator}({operands})")
    assert operators(simplified(model).graph) == operator


@pytest.mark.parametrize(("body", "fused", "opset"), [(GELU, "Gelu", 20), (RMS_NORM, "RMSNormalization", 23)])
def test_fuses_only_into_what_the_opset_has(body, fused, opset):
    assert operators(simplified(model_of(X, body, opset)).graph) == fused
    older = simplified(model_of(X, body, opset - 1))
    assert fused not in operators(older.graph)
    assert {each.domain: each.version for each in older.opset_import}[""] == opset - 1


def test_a_pattern_finds_axes_that_are_an_attribute():
    body = re.sub(r"ReduceMean\((\w), back\)", r"ReduceMean<axes=[2]>(\1)", LAYER_NORM)
    assert operators(simplified(model_of(X, body, 17)).graph) == "LayerNormalization"


def test_an_old_opset_stays():
    body = "a = Slice<starts=[1], ends=[5], axes=[0]>(x) c = Slice<starts=[1], ends=[3], axes=[1]>(a)"
    body += " d = Unsqueeze<axes=[0]>(c) y = Unsqueeze<axes=[0]>(d)"
    assert operators(simplified(model_of(X, body, 9)).graph) == "Slice Unsqueeze"


def test_an_output_in_the_middle_of_a_pattern_stays():
    assert "Erf" in operators(simplified(model_of(X, GELU, outputs="y, e")).graph)


def test_an_empty_batch_still_runs():
    model = model_of(X, f"{SIZES} p = Mul(m, _4) t = Concat<axis=0>(n, p) y = Reshape(x, t)")
    check_results(model, through("simplify", model), feeds(model, [0, 3]))


def test_skip_leaves_a_rule_out():
    assert "Erf" in operators(simplified(model_of(X, GELU), "--skip", "gelu").graph)


def test_random_operators_are_neither_folded_nor_merged():
    model = model_of(X, "a = RandomNormalLike(b) c = RandomNormalLike(b) y = Sub(a, c)")
    assert operators(through("simplify", model).graph) == "RandomNormalLike RandomNormalLike Sub"


def test_an_input_with_a_default_is_no_constant():
    assert (
        operators(simplified(model_of(f"{X}, float one", "a = Exp(one) c = Mul(x, one) y = Add(c, a)")).graph)
        == "Exp Mul Add"
    )


def test_a_large_fill_is_not_folded():
    model = model_of(X, "a = ConstantOfShape(big) c = Exp(a) y = Concat<axis=1>(c, c)", big=np.array([500, 500]))
    assert simplified(model).ByteSize() < 1000


def test_equal_weights_become_one_and_stay_tied():
    table = np.random.default_rng(0).random((50, 4), np.float32)
    body = "e = Gather(table, ids) t = Transpose(twin) y = MatMul(e, t)"
    result = simplified(model_of("int64[n] ids", body, table=table, twin=table))
    assert [weight.name for weight in result.graph.initializer] == ["table"]


def test_a_transposed_weight_keeps_its_name():
    result = simplified(model_of(X, "t = Transpose(w) y = MatMul(x, t)"))
    assert [weight.name for weight in result.graph.initializer] == ["w"]


def test_a_function_is_simplified_in_place():
    function = """<domain: "my", opset_import: ["": 20]> Shift(a) => (r)
                  { k = Constant<value=float{2}>() e = Exp(k) i = Identity(a) r = Add(i, e) }"""
    result = simplified(model_of(X, "y = my.Shift(x)", functions=function))
    assert operators(result.functions[0]) == "Constant Add"


def test_an_if_loses_its_unused_outputs():
    sides = [
        f"{name}() => (a, d, k) {{ a = {op}(x) d = Add(a, b) k = Sin(a) }}" for name, op in [("t", "Exp"), ("e", "Abs")]
    ]
    body = f"u, y, v = If(c)<then_branch = {sides[0]}, else_branch = {sides[1]}>"
    assert operators(simplified(model_of(f"{X}, bool c", body)).graph) == "If Exp Add Abs Add"


def test_a_custom_operator_passes_through():
    model = model_of(X, "i = Identity(x) a = my.Noise(i) c = my.Noise(i) y = Add(a, c)")
    assert operators(through("simplify", model).graph) == "Noise Noise Add"


def test_prints_nodes_and_size(tmp_path):
    onnx.save(model_of(X, GELU), tmp_path / "in.onnx")
    done = suture("simplify", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx")
    assert "nodes: 5 -> 1" in done.stdout + done.stderr


@pytest.mark.parametrize("seed", range(40))
def test_a_random_graph_keeps_its_results_and_has_true_shapes(seed):
    graph = RandomGraph(seed)
    model = graph.model()
    assert check_shapes(model, graph.feeds) > 0
    check_results(model, through("simplify", model), graph.feeds, rtol=0, atol=0)
