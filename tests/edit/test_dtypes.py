"""Converting floats, and narrowing int64."""

import numpy as np
import onnx
import pytest

from edited import assert_close
from graph_text import normal, parse

X = normal(3, 4)
NET = parse(
    """(float[N,4] x) => (float[N,4] y) {
        ["/a/fc"] a = MatMul(x, w)  ["/a/act"] b = Tanh(a)  ["/b/fc"] c = MatMul(b, w)  y = Softmax(c) }""",
    w=normal(4, 4),
)


def computing(result, dtype):
    """The operators whose first result has that dtype, but for casts."""
    graph = result.model.graph
    dtypes = {v.name: v.type.tensor_type.elem_type for v in [*graph.value_info, *graph.output]}
    wanted = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return [node.op_type for node in graph.node if dtypes[node.output[0]] == wanted and node.op_type != "Cast"]


def assert_as_before(edit, model, result, *inputs):
    assert_close(result.run(*inputs), edit.original(model).run(*inputs), 1e-2)


def test_to_float16_and_back(edit):
    half = edit(NET, "--dtype", "float16", "--verify")
    assert half.operators == ["MatMul", "Tanh", "MatMul", "Softmax"] and "Verified" in half.said
    expected = edit.original(NET).run(X)
    assert_close(half.run(X.astype(np.float16)), [expected[0].astype(np.float16)], 1e-2)
    assert_close(edit(half, "--dtype", "f32", "--verify").run(X), expected, 1e-2)


@pytest.mark.parametrize(
    ("exceptions", "kept", "casts"),
    [
        ([], [], 2),
        (["Softmax"], ["Softmax"], 2),
        (["/a/*"], ["MatMul", "Tanh"], 2),
        (["b", "y"], ["Tanh", "Softmax"], 4),
    ],
)
def test_exceptions(exceptions, kept, casts, edit):
    flags = [word for name in exceptions for word in ("--except", name)]
    result = edit(NET, "--dtype", "fp16", "--keep-io", *flags, "--verify")
    assert computing(result, "float32") == kept and result.operators.count("Cast") == casts
    assert_as_before(edit, NET, result, X)


def test_a_misspelt_exception_is_refused(edit):
    assert "`Softmax`" in edit.refusal(2, NET, "--dtype", "float16", "--except", "SoftMax")
    assert "float16 or float32" in edit.refusal(2, NET, "--dtype", "int8")


def test_weights_beyond_float16_keep_their_readers(edit):
    model = parse(
        "(float[N,4] x) => (float[N,4] y) { a = Mul(x, huge)  b = Mul(a, tiny)  y = Relu(b) }",
        huge=np.float32([1e8, 2e8, 3e8, 4e8]),
        tiny=np.array(1e-8, np.float32),
    )
    result = edit(model, "--dtype", "float16", "--keep-io")
    assert "overflow in float16, so they and their readers keep their dtype: huge" in result.said
    assert "vanish" in result.said and computing(result, "float16") == ["Relu"]
    assert_as_before(edit, model, result, X)


def test_a_mask_saturates_and_an_epsilon_keeps_its_dtype(edit):
    model = parse(
        """(float[N,4] x, float[N,4] hide) => (float[N,4] y, float[N,4] z) {
            m = Mul(hide, lowest)  a = Add(x, m)  y = Softmax(a)  d = Add(hide, eps)  z = Div(hide, d) }""",
        lowest=np.array(np.finfo(np.float32).min),
        eps=np.array(1e-12, np.float32),
    )
    result = edit(model, "--dtype", "float16", "--keep-io")
    assert "limit of float16: lowest" in result.said and computing(result, "float32") == ["Add", "Div"]
    assert_as_before(edit, model, result, X, np.float32(X > 0.5))


@pytest.mark.parametrize(
    ("body", "constant", "x"),
    [
        ("a = Max(x, c)  b = Log(a)", 1e-10, [0, 0.5, 2]),
        ("a = Add(x, c)  r = Sqrt(a)  m = Mul(r, r)  b = Log(m)", 1e-20, [0, 0.5, 2]),
        ("a = Add(x, c)  r = Reciprocal(a)  b = Mul(x, r)", 1e-6, [0, 0.5, 2]),
        ("b = Div(x, c)", -1e9, [6e4, -5e4]),
        ("a = Mul(x, c)  r = Abs(a)  b = Div(r, c)", -1e9, [1, -2]),
        ("a = Mul(x, c)  b = Cos(a)", 0.9, [4090.3, 4097]),
    ],
)
def test_what_float16_cannot_hold_is_computed_in_float32(body, constant, x, edit):
    model = parse(f"(float[N] x) => (float[N] y) {{ {body}  y = Neg(b) }}", c=np.array(constant, np.float32))
    result = edit(model, "--dtype", "float16", "--keep-io")
    [got], [expected] = (each.run(np.float32(x)) for each in (result, edit.original(model)))
    np.testing.assert_allclose(got, expected, rtol=1e-2)
    assert model.graph.node[-2].op_type in computing(result, "float32")


def test_float16_keeps_the_angles_of_late_positions(edit):
    """float16 counts only to 2,048, and rotary embeddings take their positions as an input."""
    model = parse(
        """(int64[N,1] x) => (float[N,2] y) {
            position = Cast<to = 1>(x)  angle = MatMul(position, frequency)  c = Cos(angle)  y = MatMul(c, w) }""",
        frequency=np.float32([[0.9, 0.01]]),
        w=normal(2, 2),
    )
    result = edit(model, "--dtype", "float16", "--keep-io")
    assert computing(result, "float16") == ["MatMul"]
    assert_as_before(edit, model, result, np.arange(4090, 4100)[:, None])


def test_a_variance_is_computed_in_float32(edit):
    model = parse(
        """(float[N,4] x) => (float[N,4] y) {
            b = Add(x, bias)  a = Mul(b, k)  s = Mul(a, a)  m = ReduceMean(s, last)  e = Add(m, eps)  r = Sqrt(e)
            y = Div(a, r) }""",
        bias=np.float32([1e-9, 0, 0, 0]),
        k=np.array(1000, np.float32),
        last=np.int64([-1]),
        eps=np.array(1e-12, np.float32),
    )
    result = edit(model, "--dtype", "float16", "--keep-io", "--verify")
    assert computing(result, "float32") == ["Mul", "ReduceMean", "Add", "Sqrt"]
    assert_as_before(edit, model, result, X)


def test_sizes_and_scales_stay_exact(edit):
    model = parse(
        """(float[1,1,W] x) => (float[1,1,?] y, float[1,1,?] z) {
            s = Shape(x)  f = Cast<to = 1>(s)  m = Mul(f, scales)  sizes = Cast<to = 7>(m)  y = Resize(x, , , sizes)
            both = Concat<axis = 0>(ones, third)  z = Resize(x, , both) }""",
        scales=np.float32([1, 1, 3]),
        ones=np.float32([1, 1]),
        third=np.float32([1.3337]),
    )
    assert_as_before(edit, model, edit(model, "--dtype", "float16", "--keep-io"), normal(1, 1, 4099))


def test_subgraphs_functions_and_sequences_are_converted(edit):
    model = parse(
        """(float[N,4] x, int64 n) => (float[N,4] y, float[?,4] z) {
            s = Shape(x)  zeros = ConstantOfShape(s)  empty = SequenceEmpty()
            y, list = Loop(n, , zeros, empty) <body = b (int64 i, bool go, float[N,4] sum, seq(float[N,4]) old)
                    => (bool on, float[N,4] next, seq(float[N,4]) new) {
                on = Identity(go)  f = Cast<to = 1>(i)  a = my.Scale(x)  c = my.Plain(a, f)  next = Add(sum, c)
                new = SequenceInsert(old, next) }>
            z = ConcatFromSequence<axis = 0>(list) }
        <domain: "my", opset_import: ["": 20]> Scale (v) => (r) { k = Constant<value_float = 0.5>()  r = Mul(v, k) }
        <domain: "my", opset_import: ["": 20]> Plain (v, u) => (r) { r = Mul(v, u) }"""
    )
    result = edit(model, "--dtype", "float16")
    assert [function.name for function in result.model.functions] == ["Plain"] and result.operators.count("Cast") == 1
    expected = [each.astype(np.float16) for each in edit.original(model).run(X, np.array(3))]
    assert_close(result.run(X.astype(np.float16), np.array(3)), expected, 1e-2)
    assert_as_before(edit, model, edit(model, "--dtype", "float16", "--keep-io", "--except", "Add"), X, np.array(3))


def test_a_custom_operator_keeps_its_dtypes(edit):
    model = parse("(float[N,4] x) => (float[N,4] y) { a = Neg(x)  s = SequenceConstruct(a, x)  y = my.Sum(s) }")
    result = edit(model, "--dtype", "float16")
    assert computing(result, "float16") == ["Neg"] and "my::Sum" in result.said
    assert result.operators == ["Cast", "Neg", "Cast", "SequenceConstruct", "Sum", "Cast"]


def test_verify_finds_an_overflow_on_the_way(edit):
    model = parse(
        "(float[N,4] x) => (float[N,4] y) { a = Mul(x, k)  e = Exp(a)  y = Log(e) }", k=np.array(9, np.float32)
    )
    assert "the Exp that gives e" in edit.refusal(1, model, "--dtype", "float16", "--verify")
    result = edit(model, "--dtype", "float16", "--keep-io", "--except", "Exp", "--except", "Log", "--verify")
    assert_as_before(edit, model, result, X)


def calibrated(edit, model, x, *flags):
    np.savez(path := edit.fresh(".npz"), x=x)
    return edit(model, "--dtype", "float16", "--data", path, "--verify", *flags)


@pytest.mark.parametrize(
    ("nodes", "k", "kept", "risk"),
    [
        ("b = Mul(a, k)  c = Mul(b, b)  d = Sqrt(c)  e = Div(d, k)", 500, ["Mul", "Sqrt"], "overflow"),
        ("b = Mul(a, k)  c = Mul(b, b)  d = Sqrt(c)  e = Div(d, k)", 5, [], ""),
        ("b = Mul(a, k)  c = Mul(b, b)  d = Sqrt(c)  e = Div(d, k)", 1e-3, ["Mul", "Sqrt"], "vanish"),
        ("b = Add(a, k)  c = Abs(b)  e = Sub(c, k)", 3000, ["Add", "Abs", "Sub"], "lose too many digits"),
        ("b = Mul(a, k)  c = Softmax(b)  d = Log(c)  e = Div(d, k)", 6, ["Softmax", "Log"], "lose too many digits"),
    ],
)
def test_data_shows_what_must_stay_float32(edit, nodes, k, kept, risk):
    text = f"(float[N,4] x) => (float[N,4] y) {{ a = MatMul(x, w)  {nodes}  y = MatMul(e, w) }}"
    result = calibrated(edit, parse(text, w=normal(4, 4, seed=2), k=np.array(k, np.float32)), X)
    assert computing(result, np.float32) == kept
    assert (f"these {risk}" in result.said) == bool(kept) and "cosine similarity" in result.said


def test_inputs_and_outputs_that_overflow_on_the_data_stay_float32(edit):
    result = calibrated(
        edit, parse("(float[N,4] x) => (float[N,4] y, float[N,4] z) { y = Neg(x)  z = Tanh(x) }"), X * 1e6
    )
    assert result.ports("input") + result.ports("output") == ["x: float32[N,4]", "y: float32[N,4]", "z: float16[N,4]"]


EMBEDDING = parse(
    "(int64[N,4] ids) => (float[N,4,2] y, bool[N,4] pad) { y = Gather(table, ids)  pad = Equal(ids, zero) }",
    table=(10, 2),
    zero=np.array(0),
)


def test_an_int64_input_is_narrowed_only_when_asked(edit):
    ids = np.int64([[0, 3, 9, 1]])
    kept = edit(EMBEDDING, "--narrow-int64")
    assert "int64 stays in 2" in kept.said
    assert_as_before(edit, EMBEDDING, kept, ids)
    narrow = edit(EMBEDDING, "--input", "ids:int32", "--narrow-int64", "--verify")
    assert narrow.operators == ["Gather", "Equal"]
    assert_close(narrow.run(ids.astype(np.int32)), edit.original(EMBEDDING).run(ids))


def test_only_what_provably_fits_is_narrowed(edit):
    model = parse(
        """(float[N,4] x, int32[N] k) => (int64[N] small, int64[N] large, int64[N] edge, float[N] real) {
            best = ArgMax<axis = 1, keepdims = 0>(x)  small = Add(best, ten)  large = Mul(small, billion)
            wide = Cast<to = 7>(k)  edge = Add(wide, ten)  real = Cast<to = 1>(large) }""",
        ten=np.array(10),
        billion=np.array(10**9),
    )
    k = np.int32([2**31 - 1, -(2**31), 0])
    small, *others = edit.original(model).run(X, k)
    assert_close(edit(model, "--narrow-int64", "--verify").run(X, k), [small.astype(np.int32), *others])
    kept = edit(model, "--narrow-int64", "--keep-io")
    assert_close(kept.run(X, k), [small, *others])


def test_a_range_as_long_as_an_axis_still_loads(edit):
    model = parse(
        """(float[3,100] x) => (int64[100] y) {
            s = Shape(x)  n = Gather(s, one)  r = Range(zero, n, one)  y = Add(r, one) }""",
        zero=np.array(0),
        one=np.array(1),
    )
    assert_close(edit(model, "--narrow-int64").run(normal(3, 100)), [np.arange(1, 101, dtype=np.int32)])


def test_arithmetic_on_shapes_stays_as_it_is(edit):
    model = parse(
        """(float[3,4] x) => (float[?,?] y) {
            s = Shape(x)  n = Gather(s, first)  t = Concat<axis = 0>(rest, n)  y = Reshape(x, t) }""",
        first=np.int64([0]),
        rest=np.int64([-1]),
    )
    result = edit(model, "--narrow-int64")
    assert "Cast" not in result.operators
    assert_as_before(edit, model, result, X)


@pytest.mark.parametrize("factor", [1e300, 1e-300])
def test_weights_beyond_float32_keep_their_dtype(edit, factor):
    model = parse("(double[N,4] x) => (double[N,4] y) { a = Mul(x, w)  y = Div(a, w) }", w=np.float64([factor]))
    result = edit(model, "--dtype", "float32")
    assert "in float32, so they and their readers keep" in result.said
    assert_close(result.run(X), [X])
