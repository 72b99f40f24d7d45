"""Dtypes that do not fit together, declarations that are wrong, and sizes that were baked in."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import suture
from graph_text import normal
from repairing import parse

X = normal(2, 3)
HALF = X.astype(np.float16)


def with_weights(text, **weights):
    model = parse(text)
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items())
    return model


def sizes(value):
    return [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]


def test_a_stray_float32_constant_follows_a_float16_model(repair):
    model = with_weights("g (float16[N,3] x) => (float16[N,3] y) { y = Mul(x, k) }", k=np.float32(2))
    assert [node.op_type for node in repair.fixes(model, "mixed_dtypes").graph.node] == ["Mul"]
    repair.gives([HALF], 2 * HALF)


def test_a_constant_beyond_float16_is_not_narrowed(repair):
    text = "g (float16[N,3] x) => (float16[N,3] y) { a = Mul(x, k) y = Div(a, k) }"
    repair.fixes(with_weights(text, k=np.float32(1e9)), "mixed_dtypes")
    repair.gives([HALF], HALF)


def test_integers_are_widened_and_the_interface_stays(repair):
    text = "g (int32[N] x) => (int32[N] y) { a = Mul(x, k) y = Div(a, k) }"
    repair.fixes(with_weights(text, k=np.int64(2**40)), "mixed_dtypes")
    repair.gives([np.int32([1, -5])], np.int32([1, -5]))


def test_operands_that_steer_are_cast(repair):
    text = "g (float[N,3] x, uint8[3] c) => (float[?] y) { n = Neg(x) a = Where(c, x, n) y = Reshape(a, s) }"
    repair.fixes(with_weights(text, s=np.int32([-1])), "operand_dtype")
    repair.gives([X, np.uint8([0, 7, 1])], (X * np.float32([-1, 1, 1])).ravel())


def test_mixed_dtypes_in_branches_loops_and_functions(repair):
    text = """g (float[N,3] x, float16[N,3] h, bool c) => (float[N,3] y) <int64 n = {2}> {
        a = If <then_branch = t () => (float16[N,3] p) { p = Neg(h) },
                else_branch = e () => (float[N,3] q) { q = Mul(x, h) }> (c)
        b = Loop <body = l (int64 i, bool go, float[N,3] s) => (bool on, float[N,3] next) {
                on = Identity(go)  next = Add(s, h) }> (n, , a)
        y = local.f(b, h)
    } <domain: "local", opset_import: ["": 17]> f (u, v) => (w) { w = Sub(u, v) }"""
    repair.fixes(parse(text, imports=', "local": 1'), "mixed_dtypes")
    repair.gives([X, HALF, np.array(False)], X * HALF + HALF)
    repair.gives([X, HALF, np.array(True)], np.zeros_like(X))


@pytest.mark.parametrize("declared", ["float[N,3,1]", "float[1,3]", "double[N,3]", "float[]"])
def test_an_output_is_declared_as_it_is(repair, declared):
    fixed = repair.fixes(parse(f"g (float[N,3] x) => ({declared} y) {{ y = Neg(x) }}"), "output_type")
    assert sizes(fixed.graph.output[0]) == ["N", 3]
    repair.gives([X], -X)


def test_an_output_without_a_type(repair):
    model = parse("g (float[N,3] x) => (float[N,3] y) { y = Neg(x) }")
    model.graph.output[0].ClearField("type")
    repair.fixes(model, "output_type")
    repair.gives([X], -X)


def test_sizes_that_cannot_be_inferred_stay_as_declared(repair):
    fixed = repair.fixes(parse("g (float[6] x, int64[2] s) => (float[rows,3] y) { y = Reshape(x, s) }"))
    assert sizes(fixed.graph.output[0]) == ["rows", 3]


def test_what_cannot_be_known_of_the_interface_is_refused(repair):
    model = parse("g (float[] x) => (float[] y) { y = Neg(x) }")
    assert "--skip unknown_rank" in repair.refusal(model)
    model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.UNDEFINED
    assert "input x: it has no dtype" in repair.refusal(model)
    assert (
        len(repair.fix(parse("g (float[] x) => (float[] y) { y = Neg(x) }"), "--skip", "unknown_rank").graph.node) == 1
    )


def test_shapes_that_cannot_fit_are_refused(repair):
    said = repair.refusal(parse("g (float[N,3] x, float[4,5] w) => (float[N,5] y) { y = MatMul(x, w) }"))
    assert "shape_mismatch: the MatMul that gives y" in said


def test_a_dtype_without_a_kernel(repair):
    model = parse("g (bool[N] c, bool[N] a, bool[N] b) => (bool[N] y) { y = Where(c, a, b) }")
    repair.fixes(model, "missing_kernel")
    repair.gives([np.array([True, False]), np.array([True, True]), np.array([False, False])], np.array([True, False]))
    assert [node.op_type for node in repair.fix(model, "--skip", "missing_kernel").graph.node] == ["Where"]


def test_a_batch_of_one_baked_into_several_reshapes(repair):
    text = """g (float[N,6] x) => (float[N,6] y) {
        a = Reshape(x, split)  b = Transpose <perm = [0, 2, 1]> (a)  y = Reshape(b, join) }"""
    model = with_weights(text, split=[1, 2, 3], join=[1, -1])
    repair.fixes(model, "baked_batch")
    x = normal(4, 6)
    repair.gives([x], x.reshape(4, 2, 3).transpose(0, 2, 1).reshape(4, 6))


def test_a_batch_of_one_beside_a_dynamic_length(repair):
    text = """g (float[N,L,6] x) => (float[N,L,2,3] y) {
        first = Unsqueeze(one, zero)  length = Shape <start = 1, end = 2> (x)
        target = Concat <axis = 0> (first, length, heads)  y = Reshape(x, target) }"""
    repair.fixes(with_weights(text, one=1, zero=[0], heads=[2, 3]), "baked_batch")
    x = normal(4, 5, 6)
    repair.gives([x], x.reshape(4, 5, 2, 3))


def test_a_reshape_to_one_row_may_be_meant(repair):
    repair.fixes(with_weights("g (float[N,3] x) => (float[1,?] y) { y = Reshape(x, row) }", row=[1, -1]))
    repair.gives([X], X.reshape(1, -1))


def test_a_baked_batch_that_cannot_be_freed_is_noted(repair):
    text = "g (float[N,3] x) => (float[3] y) { a = Reshape(x, row) y = Reshape(a, flat) }"
    repair.fixes(with_weights(text, row=[1, 3], flat=[3]))
    assert "only for a batch of 1" in repair.said and "runs only where" not in repair.said


def reshaped_beside_its_batch(sizes):
    text = """g (float[N,H,W,4] x) => (float[?,?,?] y) {
        batch = Shape <end = 1> (x)  target = Concat <axis = 0> (batch, sizes)
        y = Reshape(x, target)  again = Reshape(x, target) }"""
    return with_weights(text, sizes=sizes)


def test_a_size_that_is_baked_into_a_reshape_is_noted(repair):
    repair.fixes(reshaped_beside_its_batch([64, 4]))
    assert repair.said.count("runs only where H*W is 64, as the Reshape that gives y") == 1
    assert "runs only where H*W is 64" in suture.check(repair.source).notes[0]


def test_a_reshape_that_follows_the_sizes_is_not_noted(repair):
    repair.fixes(reshaped_beside_its_batch([-1, 64]))
    assert "runs only where" not in repair.said


ZEROS = "s = Shape(x)  zeros = ConstantOfShape <value = float[1] {0}> (s)"
INDICES = "rows = Unsqueeze(i, last)"


def scattering(first, second):
    text = f"""g (float[N] x, int64[K] i, float[K] v) => (float[N] y) <int64[1] last = {{-1}}> {{
        {first}  {second}  put = ScatterND(zeros, rows, v)  y = Add(x, put) }}"""
    return parse(text, opset=13, producer="pytorch")


def test_accumulating_index_put_sums_repeated_indices(repair):
    repair.fixes(scattering(INDICES, ZEROS), "index_put_accumulate")
    repair.gives([np.float32([1, 1, 1]), np.int64([2, 0, 2]), np.float32([1, 2, 4])], np.float32([3, 1, 6]))


def test_a_plain_index_put_into_zeros_does_not(repair):
    repair.fixes(scattering(ZEROS, INDICES))
    repair.gives([np.float32([1, 1, 1]), np.int64([2, 0, 2]), np.float32([1, 1, 1])], np.float32([2, 1, 2]))


def test_a_constant_that_would_lose_digits_in_float16_is_not_narrowed(repair):
    model = with_weights("g (float16[N,3] x) => (float16[N,3] y) { y = Mul(x, k) }", k=np.float32(1e-7))
    repair.fixes(model, "mixed_dtypes")
    repair.gives([np.full((1, 3), 50000, np.float16)], np.full((1, 3), 5e-3, np.float16))


POOLED = """g (float[frames,3] x) => (float[frames,3] y) {
    a = Reshape(x, clip)  y = ReduceMean <axes = [1], keepdims = 0> (a) }"""


def test_a_pooled_time_axis_is_not_taken_for_a_batch(repair):
    repair.fix(with_weights(POOLED, clip=[1, -1, 3]))
    assert "--assume independent_samples" in repair.said
    repair.gives([X], X.mean(0, keepdims=True))


def test_unless_the_user_says_that_it_is_one(repair):
    repair.fix(with_weights(POOLED, clip=[1, -1, 3]), "--assume", "independent_samples")
    repair.gives([X], X)


def test_a_baked_batch_that_only_spoils_the_shape_of_an_output(repair):
    text = "g (float[N,3] x) => (float[N,3] y) { a = Reshape(x, row)  y = Neg(a) }"
    repair.fixes(with_weights(text, row=[1, -1]), "baked_batch")
    repair.gives([X], -X)


@pytest.mark.parametrize("scales", ["none", "wide"])
def test_a_resize_whose_empty_scales_were_converted_to_float16(repair, scales):
    text = f"""g (float16[1,1,2,3] x) => (float16[1,1,4,6] y) {{
        wide = Cast <to = 1> (none)  y = Resize(x, {scales}, {scales}, sizes) }}"""
    repair.fixes(with_weights(text, none=np.zeros(0, np.float16), sizes=[1, 1, 4, 6]), "operand_dtype")
    repair.gives([HALF[None, None]], HALF[None, None].repeat(2, axis=2).repeat(2, axis=3))


def slice_of_a_scalar(inputs, condition):
    text = f"""g (float[2,3] x, float gain{inputs}) => (float[2,3] y) {{
        {condition}
        y = If(is_list) <
            then_branch = first () => (float[2,3] a) {{ head = Slice(gain, zero, one, zero) a = Mul(x, head) }},
            else_branch = whole () => (float[2,3] b) {{ b = Mul(x, gain) }}> }}"""
    return with_weights(text, zero=[0], one=[1])


def test_a_branch_that_never_runs_and_prevents_loading_is_removed(repair):
    condition = "sizes = Shape(gain)  rank = Size(sizes)  is_list = Cast <to = 9> (rank)"
    repair.fixes(slice_of_a_scalar("", condition), "dead_branch")
    repair.gives([X, np.array(2, np.float32)], 2 * X)


def test_a_branch_that_may_run_and_prevents_loading_is_a_fault(repair):
    model = slice_of_a_scalar(", bool is_list", "")
    assert repair.faults(repair.save(model)) == {"shape_mismatch": False}
    assert "shape_mismatch" in repair.refusal(model)
