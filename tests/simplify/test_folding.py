"""Folding stores only what is right, spends only what is reasonable, and drops no weight that the file names."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from graph_text import parse
from judge import nodes
from soundness import check_results, plain_session, through

f16, f32 = np.float16, np.float32


def operators(model):
    return [node.op_type for node in nodes(model.graph)]


# Over 64 elements, so that shape inference does not work the result out first.
LARGE = np.tile(np.array([2**31 + 5, 2**32 + 1, 3, -(2**31) - 9]), 50)
DEFECTIVE = {
    "Max": ("int64", "c = Max(a, b)", LARGE, np.full(200, 7)),
    "Min": ("int64", "c = Min(a, b)", LARGE, np.full(200, 7)),
    "fmod": ("int64", "c = Mod<fmod=1>(a, b)", 2**60 + np.arange(200), np.full(200, 7)),
    "unsigned fmod": ("uint64", "c = Mod<fmod=1>(a, b)", np.uint64(2**60 + np.arange(200)), np.array(7, np.uint64)),
    "Pow": ("int64", "c = Pow(a, b)", np.full(200, 3), np.full(200, 39)),
    "Clip": ("float", "c = Clip(a, b)", np.tile(f32([np.inf, -1]), 100), np.array(0, f32)),
    "Erf": ("float", "d = Div(a, b) c = Erf(d)", np.zeros(200, f32), np.array(0, f32)),
    "ReduceMax": ("float", "c = ReduceMax(a, b)", np.tile(f32([1, np.nan, 2, 0]), (200, 1)).T.copy(), np.array([0])),
}


@pytest.mark.parametrize("kind", DEFECTIVE)
def test_what_a_defective_kernel_computes_is_not_stored(kind):
    dtype, body, a, b = DEFECTIVE[kind]
    model = parse(f"({dtype}[200] x) => (y) {{ {body} y = Add(x, c) }}", a=a, b=b)
    feed = {"x": np.zeros(200, a.dtype)}
    with np.errstate(invalid="ignore"):
        got, right = (ReferenceEvaluator(each).run(None, feed) for each in (through("simplify", model), model))
    np.testing.assert_array_equal(got, right)


def test_those_kernels_still_fold_ordinary_numbers():
    body = "m = Max(a, b) p = Pow(m, b) f = Cast<to=1>(p) e = Erf(f) c = Clip(e, zero) y = Add(x, c)"
    model = parse(f"(float[200] x) => (y) {{ {body} }}", a=np.arange(200), b=np.full(200, 2), zero=np.array(0, f32))
    assert operators(through("simplify", model)) == ["Add"]


@pytest.mark.parametrize("after", ["Mul(c, s)", "BatchNormalization(c, s, zero, zero, one)"], ids=["scale", "norm"])
@pytest.mark.parametrize(
    ("dtype", "weight", "scale", "x", "folds"),
    [
        (f16, 2000, 50, 0.01, False),
        (f16, 2e-6, 0.012, 1000, False),
        (f32, 1e30, 1e10, 1e-20, False),
        (f16, 2, 0.3, 1, True),
    ],
)
def test_scaled_weights_neither_overflow_nor_flush(after, dtype, weight, scale, x, folds):
    weights = {"w": np.full((1, 64, 1), weight, dtype), "s": dtype([scale]), "zero": dtype([0]), "one": dtype([1])}
    name = "float16" if dtype == f16 else "float"
    model = parse(f"({name}[1,64,2] x) => ({name}[1,1,2] y) {{ c = Conv(x, w) y = {after} }}", **weights)
    result = through("simplify", model)
    check_results(model, result, [{"x": np.full((1, 64, 2), x / 64, dtype)}], rtol=1e-2, atol=0)
    assert (operators(result) == ["Conv"]) == folds


COSTLY = {
    "MaxPool": ("MaxPool<kernel_shape=[1000,1000]>(a)", [1, 1, 3000, 3000]),
    "Einsum": ('Einsum<equation="i,j,i,j->">(a, a, a, a)', [50000]),
    "MatMul": ("MatMul(a, a)", [5000, 5000]),
    "Conv": ("Conv<pads=[500,500,500,500]>(a, a)", [1, 1, 1000, 1000]),
    "Det": ("Det(a)", [6000, 6000]),
}


@pytest.mark.parametrize("kind", COSTLY)
def test_a_constant_that_is_costly_to_compute_is_left_alone(kind):
    node, shape = COSTLY[kind]
    body = f"a = ConstantOfShape(s) c = {node} total = ReduceSum<keepdims=0>(c) y = Add(x, total)"
    assert kind in operators(through("simplify", parse(f"(float[4] x) => (y) {{ {body} }}", s=np.array(shape))))


def test_a_branch_keeps_its_sparse_initializer():
    """The first If brings a value of the same name into the main graph."""
    text = """(float[4] x) => (float[4] y) {
        z = If(always) <then_branch = a () => (float[4] w) { w = Exp(x) },
                        else_branch = b () => (float[4] n) { n = Neg(x) }>
        y = If(always) <then_branch = c () => (float[4] t) { t = Add(z, w) },
                        else_branch = d () => (float[4] e) { e = Neg(z) }> }"""
    model = parse(text, always=np.array(True))
    values, places = numpy_helper.from_array(f32([5, 7]), "w"), numpy_helper.from_array(np.array([1, 3]))
    model.graph.node[1].attribute[0].g.sparse_initializer.append(helper.make_sparse_tensor(values, places, [4]))
    feed = {"x": f32([1, 2, 3, 4])}
    [got] = plain_session(through("simplify", model)).run(None, feed)
    np.testing.assert_allclose(got, np.exp(feed["x"]) + f32([0, 5, 0, 7]), rtol=1e-6)


@pytest.mark.parametrize("command", ["simplify", "fix"])
def test_weights_that_training_or_an_annotation_names_are_kept(command):
    """`w` is trained, so it is no constant to fold or to drop as a factor of 1."""
    weights = {"w": np.ones(2, f32), "decay": np.array(0.9, f32), "y_scale": np.array(0.9, f32)}
    model = parse("(float[2] x) => (float[2] y) { dead = Neg(x) y = Mul(x, w) }", **weights, unused=np.ones(3, f32))
    step = onnx.parser.parse_graph("step () => (float[2] next) { next = Mul(w, decay) }")
    model.training_info.append(helper.make_training_info(step, [("w", "next")], None, None))
    annotation = model.graph.quantization_annotation.add(tensor_name="y")
    annotation.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="y_scale")
    result = through(command, model)
    assert result.graph.initializer[:3] == model.graph.initializer[:3]
    assert result.training_info == model.training_info
    assert result.graph.quantization_annotation == model.graph.quantization_annotation
    assert result.graph.node[-1].input == ["x", "w"]
