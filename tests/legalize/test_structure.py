"""Subgraphs, sequences, selections, dtypes and ranks that a made-up target lacks."""

import numpy as np
import onnx
import pytest

from retargeting import dtype_of, refusal, retarget

FLAT = "remove If, Loop, Scan, NonZero, Compress, SequenceEmpty, SequenceConstruct, SequenceInsert, SequenceAt;"
FLOATS = "dtypes float32; store int64, int32 as float32;"
NUMBERS = {name: np.array(value) for name, value in {"zero": 0, "one": 1, "two": 2, "five": 5, "yes": True}.items()}
NUMBERS |= {"nought": np.zeros((), "f"), "first": np.array([0]), "second": np.array([1])}


@pytest.fixture
def chip(tmp_path):
    """Takes the statements of a target, and gives the first arguments of `retarget` and `refusal`."""

    def write(statements):
        (tmp_path / "chip.target").write_text(f'version 1; extends "onnx"; {statements}')
        return tmp_path, tmp_path / "chip.target"

    return write


def branch(then, otherwise):
    return f"If<then_branch = a() => (p) {{ {then} }}, else_branch = b() => (q) {{ {otherwise} }}>"


CONTROL_FLOW = {
    "both sides": f"(float[N,3] x, bool c) => (y) {{ y = {branch('p = Sqrt(x)', 'q = Neg(x)')}(c) }}",
    "an index that is valid only on its side": f"""(float[2] x, int64 i) => (y) {{
        size = Abs(i) c = Less(size, two) y = {branch("p = Gather(x, i)", "q = ReduceSum<keepdims=0>(x)")}(c) }}""",
    "a divisor that is 0 on the other side": f"""(int64 n) => (y) {{
        c = Equal(n, zero) y = {branch("p = Identity(n)", "q = Div(five, n)")}(c) }}""",
    "a count": """(float[5,2] x) => (y, z) { start = Gather(x, zero)
        y, z = Loop<body = g(int64 i, bool go, s) => (more, t, u) {
          more = Identity(go) row = Gather(x, i) t = Add(s, row) u = Neg(t) }>(five, yes, start) }""",
    "an early exit": """(float[5] x) => (y) {
        y = Loop<body = g(int64 i, bool go, s) => (more, t) {
          item = Gather(x, i) t = Add(s, item) more = Greater(t, nought) }>(five, yes, nought) }""",
    "a counter in the condition": """(float[5] x) => (n, y) {
        n, y = Loop<body = g(int64 i, bool go, k, s) => (more, next, t) {
          item = Gather(x, k) t = Add(s, item) next = Add(k, one)
          a = Less(next, five) b = Greater(t, nought) more = And(a, b) }>("", yes, zero, nought) }""",
    "a loop in a branch": f"""(float[3] x, bool c) => (y) {{ y = {
        branch(
            "p = Loop<body = g(int64 i, bool go, s) => (more, t) { more = Identity(go) t = Mul(s, s) }>(two, yes, x)",
            "q = Neg(x)",
        )
    }(c) }}""",
    "a scan": """(float[2,4] x, float[2] start) => (y, z) {
        y, z = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1], scan_output_axes=[-1],
          scan_output_directions=[1], body = g(s, item) => (t, u) { t = Add(s, item) u = Mul(t, item) }>(start, x) }""",
    "a list that a loop fills": """(float[5,2] x, int64 k) => (y, z, n) { rows = SplitToSequence<keepdims=0>(x)
        empty = SequenceEmpty<dtype=1>()
        all = Loop<body = g(int64 i, bool go, s) => (more, t) {
          more = Identity(go) row = SequenceAt(rows, i) t = SequenceInsert(s, row, zero) }>(five, yes, empty)
        rest = SequenceErase(all) y = ConcatFromSequence<axis=1, new_axis=1>(rest) z = SequenceAt(all, k)
        pairs = SplitToSequence(x, two) n = SequenceLength(pairs) }""",
}


@pytest.mark.parametrize("case", CONTROL_FLOW)
def test_control_flow_becomes_straight_code(chip, case):
    result = retarget(*chip(FLAT), CONTROL_FLOW[case], **NUMBERS).check(draws=16)
    assert not [name for name in result.operators if name in {"If", "Loop", "Scan"} or "Sequence" in name]


@pytest.mark.parametrize("case", ["both sides", "a count", "a scan"])
def test_control_flow_of_another_version_is_inlined_too(chip, case):
    result = retarget(*chip("operator If, Loop, Scan versions=[1];"), CONTROL_FLOW[case], **NUMBERS).check()
    assert not {"If", "Loop", "Scan"} & set(result.operators)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (
            f"(float[3] x, bool c) => (y) {{ y = {branch('p = Concat<axis=0>(x, x)', 'q = Neg(x)')}(c) }}",
            "depending on the data",
        ),
        (
            """(float x) => (y) { y = Loop<body = g(int64 i, bool go, s) => (more, t) {
                t = Sin(s) more = Greater(t, nought) }>("", yes, x) }""",
            "within 1024 iterations",
        ),
        (
            """(float x) => (y) { y = Loop<body = g(int64 i, bool go) => (more, t) {
                t = Sin(x) more = Greater(t, nought) }>(five, yes) }""",
            "the length of its result depends on the data",
        ),
        ("(float[4] x) => (y) { y = NonZero(x) }", "has no NonZero"),
        (
            """(float[4] x, bool[4] m) => (y) {
                some = Compress(x, m) sums = CumSum(some, zero) y = ReduceSum(sums) }""",
            "has no Compress",
        ),
    ],
)
def test_what_depends_on_the_data_is_refused(chip, text, reason):
    assert reason in refusal(*chip(FLAT), text, **NUMBERS)


PLACES = "found = NonZero(m) places = Transpose(found)"
TOKENS = "found = NonZero(m) token = Gather(found, one) rows = Gather(x, token) out = MatMul(rows, w)"
SELECTIONS = {
    "read and written back": f"""(float[2,3,4] x, bool[2,3] m) => (y) {{
        {PLACES} some = GatherND(x, places) new = Softmax(some) y = ScatterND(x, places, new) }}""",
    "an expert": f"""(float[3,4] x, bool[2,3] m) => (y) {{ {TOKENS}
        column = Unsqueeze(token, second) sizes = Shape(out) index = Expand(column, sizes)
        y = ScatterElements<reduction="add">(x, index, out) }}""",
    "rows that are overwritten": f"""(float[3,4] x, bool[2,3] m) => (y) {{ {TOKENS}
        column = Unsqueeze(token, second) y = ScatterND(x, column, out) }}""",
    "a count and a sum": """(float[6] x, bool[6] m) => (y, n) {
        some = Compress(x, m) y = ReduceSum(some) n = Size(some) }""",
    "indices that are valid only where selected": """(float[2] x, int64[6] i) => (y) {
        size = Abs(i) m = Less(size, two) valid = Compress(i, m) some = Gather(x, valid) y = ReduceMax(some) }""",
}


@pytest.mark.parametrize("case", SELECTIONS)
def test_a_selection_becomes_a_mask(chip, case):
    result = retarget(*chip(f"{FLAT} fixed_sizes;"), SELECTIONS[case], w=(4, 4), **NUMBERS).check(draws=16)
    assert not {"NonZero", "Compress"} & set(result.operators)


def test_a_masked_update_is_one_where(chip):
    result = retarget(*chip(FLAT), SELECTIONS["read and written back"])
    assert [name for name in result.operators if name != "Reshape"] == ["Softmax", "Where"]


DTYPES = {
    "logic": "(bool[8] a, bool[8] b) => (p, q, r, s) { p = And(a, b) q = Or(a, b) r = Xor(a, b) s = Not(a) }",
    "division": """(int64[9] a) => (p, q, r) {
        negative = Neg(two) p = Div(a, two) q = Mod(a, negative) r = Mod<fmod=1>(a, two) }""",
    "casts": """(float[9] x) => (p, q, r) {
        i = Cast<to=7>(x) p = Add(i, one) b = Cast<to=9>(i) q = Cast<to=1>(b) r = Cast<to=2>(i) }""",
    "wrapping": "(uint8[9] a, int8[9] b) => (p, q) { p = Mul(a, a) c = Cast<to=3>(p) d = Mul(c, b) q = Mul(d, d) }",
    "indices": """(float[4,3] x, int64[5] i) => (p, q) {
        rows = Gather(x, i) k = ArgMax<axis=1>(rows) q = Add(k, one) m = Less(k, one) p = Where(m, rows, nought) }""",
}


@pytest.mark.parametrize("case", DTYPES)
@pytest.mark.parametrize(
    ("statements", "kept"), [(FLOATS, "f"), ("dtypes float32, int32; store int64 as int32;", "fi")]
)
def test_a_dtype_is_held_in_another(chip, case, statements, kept):
    graph = retarget(*chip(statements), DTYPES[case], **NUMBERS).check().graph
    others = {
        value.name
        for value in [*graph.input, *graph.value_info, *graph.output]
        if dtype_of(value) not in [np.dtype(each) for each in kept]
    }
    assert not others & {port.name for port in [*graph.input, *graph.output]}
    assert {node.op_type for node in graph.node if others & set(node.input)} <= {"Cast", "Gather", "Where"}


def test_integers_are_narrowed_only_as_the_target_states(chip):
    text = "(int64[4] i) => (y) { y = Mul(i, big) }"
    assert "has no int64" in refusal(*chip("dtypes float32, int32;"), text, big=np.array(3))
    assert "cannot hold the constant 16777217" in refusal(*chip(FLOATS), text, big=np.array(2**24 + 1))
    assert "must stay below 2^24" in retarget(*chip(FLOATS), text, big=np.array(3)).said
    known = "(float[4,99] x) => (y) { k = ArgMax(x) y = Mul(k, five) }"
    result = retarget(*chip("dtypes float32, int32;"), known, **NUMBERS).check()
    assert result.graph.output[0].type.tensor_type.elem_type == onnx.TensorProto.INT32


RANKS = {
    "Transpose": "Transpose<perm=[0,1,3,2,4,5]>(a)",
    "every axis moves": "Transpose<perm=[5,3,1,4,0,2]>(a)",
    "broadcast": "Add(a, w)",
    "Softmax": "Softmax<axis=3>(a)",
    "reduction": "ReduceMax<keepdims=0>(a, second)",
    "to a scalar": "ReduceSum<keepdims=0>(a)",
    "Concat": "Concat<axis=2>(a, a)",
    "Slice": "Slice(a, first, second, second)",
    "Gather": "Gather<axis=-2>(a, one)",
    "MatMul": "MatMul(a, v)",
    "Tile": "Tile(a, repeats)",
    "Pad": "Pad(a, pads)",
    "Expand": "Expand(a, wider)",
}


@pytest.mark.parametrize("case", RANKS)
def test_axes_are_merged_and_added(chip, case):
    text = f"(float[144] x) => (y) {{ a = Reshape(x, sizes) b = {RANKS[case]} c = Reshape(b, flat) y = Neg(c) }}"
    lists = {"sizes": [2, 3, 2, 2, 3, 2], "flat": [-1], "repeats": [1, 1, 2, 1, 1, 1], "pads": [0, 1, *[0] * 10]}
    weights = {name: np.array(numbers) for name, numbers in lists.items()} | {"wider": np.array([2, *[1] * 6])}
    graph = retarget(*chip("min_rank 2; max_rank 4;"), text, w=(2, 1, 1), v=(2,), **weights, **NUMBERS).check().graph
    ranks = {len(value.type.tensor_type.shape.dim) for value in graph.value_info if value.name != "y"}
    assert ranks <= {2, 3, 4}


def test_constants_are_private(chip):
    text = "(float[2,2] x) => (y, z) { a = Add(x, w) b = Where(m, a, w) y = Mul(b, w) z = Exp(w) }"
    graph = retarget(*chip(f"{FLOATS} private_constants;"), text, w=(2, 2), m=np.eye(2, dtype=bool)).check().graph
    read = [name for node in graph.node for name in node.input]
    assert all(read.count(weight.name) == 1 for weight in graph.initializer)
    assert onnx.TensorProto.BOOL not in {weight.data_type for weight in graph.initializer}


def test_large_constants_are_saturated(chip):
    result = retarget(
        *chip("largest_float 1024;"), "(float[3] x) => (y) { y = Max(x, w) }", w=np.array([-np.inf, -1e30, 1], "f")
    )
    assert onnx.numpy_helper.to_array(result.check().graph.initializer[0]).tolist() == [-1024, -960, 1]


def test_an_empty_tensor_is_refused(chip):
    text = "(float[3] x) => (y) { none = Slice(x, first, first) y = Neg(none) }"
    assert "no empty tensors" in refusal(*chip("empty_tensors false;"), text, **NUMBERS)
