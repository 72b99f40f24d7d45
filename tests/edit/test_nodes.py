"""Removing nodes, setting attributes and weights, freezing inputs, and where weights are stored."""

import numpy as np
import onnx
import pytest

from edited import assert_close
from graph_text import normal, parse

WEIGHT, BIAS, X = normal(4, 3, seed=2), normal(3, seed=3), normal(5, 4)
LAYER = parse(
    """(float[N,4] x, float scale) => (float[N,3] y) {
        [fc] a = Gemm(x, w, b)  [act] r = LeakyRelu<alpha = 0.1>(a)  s = Mul(scale, r)  [soft] y = Softmax(s) }""",
    w=WEIGHT,
    b=BIAS,
)
TWO = np.array(2, np.float32)


def logits(weight=WEIGHT, bias=BIAS, alpha=0.1):
    a = X @ weight + bias
    return 2 * np.where(a < 0, alpha * a, a)


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def test_nodes_are_bridged(edit):
    result = edit(LAYER, "--remove-node", "soft", "--remove-node", "r", "--verify")
    assert result.ports("output") == ["y: float32[N,3]"] and "results have changed" in result.said
    assert_close(result.run(X, TWO), [logits(alpha=1)])


def test_a_bridge_takes_the_input_that_is_no_constant(edit):
    model = parse("(float[N,4] x) => (float[N,4] y) { y = Mul(one, x) }", one=np.array(1, np.float32))
    result = edit(model, "--remove-node", "y", "--verify")
    assert "Verified" in result.said
    assert_close(result.run(X), [X])


def test_attributes(edit):
    result = edit(LAYER, "--set-attribute", "act", "alpha", "0.5", "--set-attribute", "soft", "axis", "-2")
    assert_close(result.run(X, TWO), [softmax(logits(alpha=0.5), 0)])


@pytest.mark.parametrize("value", ["1,0", "[1, 0]", "(1, 0)", "1 0"])
def test_a_list_attribute_changes_the_shapes(value, edit):
    model = parse("(float[5,4] x) => (float[5,4] y) { y = Transpose<perm = [0, 1]>(x) }")
    assert_close(edit(model, "--set-attribute", "y", "perm", value).run(X), [X.T])


def test_attributes_that_are_inputs_dtypes_and_strings(edit):
    model = parse("(float[5,4] x) => (float[1,1] y) { g = Gelu(x)  s = ReduceMax(g)  y = Cast<to = 1>(s) }")
    flags = ["--set-attribute", "s", "axes", "1", "--set-attribute", "y", "to", "f64"]
    result = edit(model, *flags, "--set-attribute", "g", "approximate", "tanh")
    gelu = 0.5 * X * (1 + np.tanh(np.sqrt(2 / np.pi) * (X + 0.044715 * X**3)))
    assert_close(result.run(X), [gelu.max(1, keepdims=True)])


def test_the_attributes_of_a_custom_operator_keep_their_kind(edit):
    model = parse('(float[4] x) => (float[4] y) { y = my.Plugin<limit = 0.5, version = "1">(x) }')
    flags = [
        word
        for pair in (("limit", "1"), ("version", "2"), ("sizes", "3,4"))
        for word in ("--set-attribute", "y", *pair)
    ]
    values = {a.name: onnx.helper.get_attribute_value(a) for a in edit(model, *flags).model.graph.node[0].attribute}
    assert values == {"limit": 1.0, "version": b"2", "sizes": [3, 4]} and isinstance(values["limit"], float)


def test_edits_reach_subgraphs_and_functions(edit):
    model = parse("""(float[N,4] x, bool flag) => (float[N,4] y) {
        y = If(flag) <then_branch = t () => (float[N,4] p) {
                          [minus] n = Neg(x)  k = Constant<value_float = 1.0>()  p = Mul(n, k) },
                      else_branch = e () => (float[N,4] q) { q = my.F(x) }> }
        <domain: "my", opset_import: ["": 20]> F (v) => (r) { [leak] r = LeakyRelu(v) }""")
    result = edit(model, "--remove-node", "minus", "--set-weight", "k", "3", "--set-attribute", "leak", "alpha", "1")
    assert_close(result.run(X, np.array(True)) + result.run(X, np.array(False)), [3 * X, X])


def test_weights_of_other_sizes_dtypes_and_orders(edit):
    weight = np.asfortranarray(normal(4, 7).astype(np.float64))
    result = edit(LAYER, "--set-weight", "w", weight, "--set-weight", "b", "[1,2,3,4,5,6,7]", "--verify")
    assert result.ports("output") == ["y: float32[N,7]"] and "was float32[4,3]" in result.said
    assert_close(result.run(X, TWO), [softmax(logits(normal(4, 7), np.arange(1, 8, dtype=np.float32)))])


def test_one_number_fills_a_weight(edit):
    assert_close(edit(LAYER, "--set-weight", "b", "0").run(X, TWO), [softmax(logits(bias=0))])


def test_inputs_become_constants(edit):
    assert_close(edit(LAYER, "--constant", "scale", "2", "--verify").run(X), [softmax(logits())])
    assert_close(edit(LAYER, "--constant", "x", X).run(TWO), [softmax(logits())])


def test_weights_move_out_and_in(edit):
    weight = normal(4, 500)
    model = parse("(float[N,4] x) => (float[N,500] y) { y = MatMul(x, w) }", w=weight)
    outside = edit(model, "--weights", "outside", "--verify")
    data = outside.path.with_name(outside.path.name + ".data")
    assert outside.path.stat().st_size < 500 and data.stat().st_size == weight.nbytes
    assert_close(outside.run(X), [X @ weight])
    inside = edit(outside, "--weights", "inside")
    data.unlink()
    assert not list(edit.folder.glob("*.data"))
    assert_close(inside.run(X), [X @ weight])


@pytest.mark.parametrize(
    ("status", "flags", "message"),
    [
        (2, ["--remove-node", "sof"], "The nearest: `soft`"),
        (1, ["--set-attribute", "soft", "axis", "5"], "node soft cannot have axis = 5"),
        (2, ["--set-attribute", "act", "alfa", "1"], "`alpha`"),
        (2, ["--set-attribute", "soft", "axis", "1.5"], "takes one integer"),
        (1, ["--set-attribute", "fc", "transB", "1"], "node fc"),
        (1, ["--set-weight", "w", WEIGHT.T], "node fc"),
        (2, ["--set-weight", "W", "1"], "`w`"),
        (2, ["--set-weight", "b", "1e60"], "cannot hold"),
        (2, ["--set-weight", "b", "[[1,2],[3]]"], "equally long"),
        (2, ["--set-weight", "b", "[1,two]"], "not a number"),
        (3, ["--set-weight", "b", "absent.npy"], "absent.npy"),
        (3, ["--set-weight", "b", np.array([{}], object)], "no array of numbers"),
        (2, ["--constant", "x", "[1,2,3]"], "its value is float32[3]"),
        (2, ["--weights", "out"], "inside or outside"),
    ],
)
def test_refusals(status, flags, message, edit):
    assert message in edit.refusal(status, LAYER, *flags)


@pytest.mark.parametrize("number", ["1.5", str(2**63)])
def test_what_an_integer_cannot_hold_is_refused(edit, number):
    model = parse("(int64 k) => (int64 y) { y = Neg(k) }")
    assert "cannot hold" in edit.refusal(2, model, "--constant", "k", number)


def test_a_second_result_cannot_be_bridged(edit):
    model = parse("(float[4] x) => (float[2] a, float[2] b) { a, b = Split<num_outputs = 2>(x) }")
    assert "its result `b`" in edit.refusal(1, model, "--remove-node", "a")


WINDOW = parse(
    """(float[1,1,4] x, float[3] scales) => (float[1,1,?] y) {
        c = Conv<kernel_shape = [2]>(x, w)  s = Softmax(c)  g = Gather<axis = 2>(s, i)  y = Resize(g, "", scales) }""",
    w=normal(1, 1, 2),
    i=np.int64([2]),
)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--set-attribute", "c", "strides", "1,1"], "strides is [1, 1]"),
        (["--set-attribute", "c", "pads", "2,-1"], "pads is [2, -1]"),
        (["--set-weight", "w", "[[[1]]]"], "kernel_shape is [2]"),
        (["--input", "x:[1,1,1]"], "kernel is larger"),
        (["--input", "x:[1,1,3]"], "the index 2"),
        (["--drop-input", "scales"], "neither scales nor sizes"),
    ],
)
def test_arguments_with_which_a_node_cannot_run(edit, flags, cause):
    assert cause in edit.refusal(1, WINDOW, *flags)


def test_a_kernel_changes_with_its_attribute(edit):
    result = edit(WINDOW, "--set-weight", "w", "[[[0]]]", "--set-attribute", "c", "kernel_shape", "1")
    assert_close(result.run(normal(1, 1, 4), np.float32([1, 1, 1])), [np.float32([[[0.25]]])])


def test_a_frozen_size_that_other_inputs_share_is_told(edit):
    model = parse("(float[N] x, float[N] z) => (float[N] y) { y = Add(x, z) }")
    assert "--pin N 2" in edit(model, "--constant", "z", "[1,2]").said
