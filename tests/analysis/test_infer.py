import re
from functools import partial

import numpy as np
import pytest

import soundness
from graph_text import feeds, parse
from judge import ROOT, Fault, verdict_of
from soundness import check_shapes, shapes, through

NUMBERS = {
    **{name: np.array(k) for k, name in enumerate(["zero", "one", "two"])},
    **{name: np.array([k]) for name, k in {"_0": 0, "_1": 1, "_2": 2, "_4": 4, "back": -1, "end": 2**63 - 1}.items()},
    "start": np.array([-(2**63)]),
}
X = "float[n,m,4] x"
IMAGE = "float[n,3,h,w] x"
SIZES = "s = Shape(x) n = Gather(s, _0) m = Gather(s, _1)"
BODY = "body = b(int64 i, bool c, float[] a) => (bool d, float[] b)"


def inferred(model, *flags):
    """The shape of y, with ? for each size that is not over the inputs'."""
    shape = shapes(through("infer", model, *flags))["y"]
    return ",".join("?" if "unk__" in str(size) else str(size) for size in shape)


@pytest.mark.parametrize(
    ("inputs", "nodes", "expected"),
    [
        (X, f"{SIZES} p = Mul(n, m) t = Concat<axis=0>(p, back) y = Reshape(x, t)", "m*n,4"),
        (X, "t = Concat<axis=0>(_0, back, _2) y = Reshape(x, t)", "n,2*m,2"),
        (f"{X}, float[n,past,4] k", "y = Concat<axis=1>(k, x)", "n,m+past,4"),
        (
            f"{X}, float[n,past,4] k",
            "c = Concat<axis=1>(k, x) t = Concat<axis=0>(_0, back, _2) y = Reshape(c, t)",
            "n,2*m+2*past,2",
        ),
        (X, "y = Slice(x, _0, end, _1)", "n,m,4"),
        (X, "s = Shape(x) t = Slice(s, start, back) y = ConstantOfShape(t)", "n,m"),
        (X, "y = Slice(x, _1, end, _1)", "n,max(m-1,0),4"),
        (X, "y = Slice(x, back, end, _1)", "n,min(m,1),4"),
        (X, "y = Slice(x, _0, end, _1, _2)", "n,(m+1)//2,4"),
        (X, "y = Slice(x, back, start, _1, back)", "n,m,4"),
        (f"{X}, float[512,4] p", f"{SIZES} y = Slice(p, _0, m, _0)", "min(m,512),4"),
        (f"{X}, float[512,4] p", f"{SIZES} q = Slice(p, _0, m, _0) y = Add(q, x)", "n,m,4"),
        (X, f"{SIZES} k = Squeeze(m) y = Range(zero, k, one)", "m"),
        (
            X,
            f"{SIZES} t = Concat<axis=0>(n, back, _4) e = Equal(t, back) u = Where(e, _1, t) y = Expand(zero, u)",
            "n,1,4",
        ),
        (X, f"{SIZES} t = Concat<axis=0>(_0, n, _0, _0, _1, _2) y = Pad(x, t)", "n,m+n+1,6"),
        (X, f"{SIZES} y = Tile(x, s)", "n*n,m*m,16"),
        (X, "y, rest = Split<axis=1, num_outputs=2>(x)", "n,(m+1)//2,4"),
        (X, 'y = Einsum<equation="...ij,...kj->...ik">(x, x)', "n,m,m"),
        (X, "z = Unsqueeze(x, back) y = DFT<onesided=1>(z)", "n,m,3,2"),
        (IMAGE, "y = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x)", "n,3,(h+1)//2,(w+1)//2"),
        (f"{IMAGE}, float[3,5,4,4] k", "y = ConvTranspose<strides=[2,2], pads=[1,1,1,1]>(x, k)", "n,5,2*h,2*w"),
        (IMAGE, 'c = Constant<value=float[4]{1,1,2,0.5}>() y = Resize(x, "", c)', "n,3,2*h,w//2"),
        (
            IMAGE,
            "s = Shape(x) f = Cast<to=1>(s) c = Constant<value=float[4]{1,1,1.5,2}>() p = Mul(f, c) q = Floor(p)"
            't = Cast<to=7>(q) y = Resize(x, "", "", t)',
            "n,3,(3*h)//2,2*w",
        ),
        (X, "y = NonZero(x)", "3,?"),
        (f"{X}, int64[1] k", "y, i = TopK(x, k)", "n,m,?"),
        (f"{X}, int64[2] t", "y = ConstantOfShape(t)", "?,?"),
        (X, "q = SplitToSequence<axis=2, keepdims=0>(x) y = SequenceAt(q, one)", "n,m"),
        (X, "e = SequenceEmpty() q = SequenceInsert(e, x) y = ConcatFromSequence<axis=0, new_axis=1>(q)", "?,n,m,4"),
        (
            f"{X}, bool c",
            "y = If(c)<then_branch = t() => (a) {a = Relu(x)}, else_branch = e() => (b) {b = Concat<axis=1>(x, x)}>",
            "n,?,4",
        ),
        (X, f'y = Loop(two, "", x)<{BODY} {{d = Identity(c) b = Add(a, x)}}>', "n,m,4"),
        (X, f'y = Loop(two, "", x)<{BODY} {{d = Identity(c) b = Concat<axis=1>(a, x)}}>', "n,?,4"),
        (
            X,
            f'{SIZES} k = Squeeze(m) y = Loop(k, "")<body = b(int64 i, bool c) => (bool d, float[] r)'
            "{d = Identity(c) r = Gather<axis=1>(x, i)}>",
            "m,n,4",
        ),
        (X, "y = Scan<num_scan_inputs=1, scan_output_axes=[1], body = b(r) => (t) {t = Relu(r)}>(x)", "m,n,4"),
    ],
)
def test_shapes_are_exact_and_true(inputs, nodes, expected):
    model = parse(f"({inputs}) => (y) {{ {nodes} }}", **NUMBERS)
    assert inferred(model) == expected
    check_shapes(model, feeds(model))


def test_broadcasting_merges_no_symbols():
    model = parse("(float[a] p, float[b] q) => (y, z) { y = Add(p, q) z = Relu(q) }")
    assert shapes(through("infer", model))["z"] == ["b"]
    pairs = [(1, 5), (5, 1), (5, 5), (0, 1)]
    assert check_shapes(model, [{"p": np.zeros(a, "f"), "q": np.zeros(b, "f")} for a, b in pairs]) == 8


def test_a_broadcast_of_many_sizes_gets_a_name_of_its_own():
    inputs = ", ".join(f"float[n{k}] x{k}" for k in range(1000))
    nodes = " ".join(f"s{k + 1} = Add(x{k}, s{k})" for k in range(1000))
    assert inferred(parse(f"({inputs}, float s0) => (y) {{ {nodes} y = Relu(s1000) }}")) == "?"


def test_a_computed_zero_in_a_reshape_copies_the_size():
    model = parse(
        "(float[k] p, float[3,4] q) => (y) { s = Shape(p) t = Concat<axis=0>(s, back) y = Reshape(q, t) }", **NUMBERS
    )
    assert check_shapes(model, [{"p": np.zeros(k, "f"), "q": np.zeros((3, 4), "f")} for k in (0, 2, 6)]) == 12


@pytest.mark.parametrize(
    ("start", "grow", "finish"),
    [
        ("Identity(x)", "Concat<axis=0>({}, {})", "Identity({})"),
        ("SequenceEmpty()", "SequenceInsert({1}, {0})", "ConcatFromSequence<axis=0>({})"),
    ],
    ids=["tensors", "sequences"],
)
def test_nested_loops_are_not_inferred_once_for_each_path(start, grow, finish):
    """Each loop takes two rounds to find that a size grows, which for 24 levels must not make 2**24."""
    text = "f25 = Identity(x)"
    for k in range(24, 0, -1):
        grown = grow.format(f"f{k + 1}", f"s{k}")
        body = f"b (i{k}, c{k}, s{k}) => (d{k}, r{k}) {{ d{k} = Identity(c{k}) {text} r{k} = {grown} }}"
        text = f"z{k} = {start} q{k} = Loop<body = {body}>(m, , z{k}) f{k} = {finish.format(f'q{k}')}"
    assert inferred(parse(f"(float[n,4] x, int64 m) => (y) {{ {text} y = Identity(f1) }}")) == "?,4"


def test_an_operator_forces_sizes_to_be_equal():
    text = "(float[a,k] p, float[b,4] q, float[4,2] w) => (y, r, c)"
    text += " { y = Add(p, q) r = MatMul(p, w) c = Concat<axis=1>(p, q) }"
    assert inferred(parse(text)) == "a,4"


def test_what_a_branch_forces_stays_in_it():
    sides = "then_branch = t() => (a) {a = MatMul(p, w)}, else_branch = e() => (b) {b = Relu(w)}"
    assert (
        inferred(parse(f"(float[4,k] p, float[4,2] w, bool c) => (y, r) {{ r = If(c)<{sides}> y = Relu(p) }}")) == "4,k"
    )


def test_a_data_dependent_size_is_one_symbol_throughout():
    found = shapes(
        through("infer", parse("(float[n] x) => (y, z) { i = NonZero(x) y = Concat<axis=1>(i, i) z = NonZero(x) }"))
    )
    assert found["y"] == [1, f"2*{found['i'][1]}"]
    assert found["z"][1] not in (found["i"][1], "n", "")


def test_a_function_is_inferred_at_each_call():
    function = '<domain: "my", opset_import: ["": 20]> Twice<axis>(a) => (b) { b = Concat<axis: int = @axis>(a, a) }'
    model = parse(f"({X}) => (y) {{ t = my.Twice<axis=0>(x) y = my.Twice<axis=1>(t) }} {function}")
    assert inferred(model) == "2*n,2*m,4"


@pytest.mark.parametrize(("declared", "expected"), [("n,8", "2*n,8"), ("1,8", "?,?")])
def test_a_custom_operator_has_its_declared_type_unless_that_is_a_samples(declared, expected):
    model = parse(f"({X}) => (y) <float[{declared}] t> {{ t = my.Thing(x) y = Concat<axis=0>(t, t) }}")
    assert inferred(model) == expected


def test_a_placeholder_has_the_type_that_its_rule_gives(tmp_path):
    model = parse(f"({X}) => (y) {{ t = my.Twice(x) u = aten.silu(t) y = Relu(u) }}")
    (tmp_path / "twice.rules").write_text("my::Twice(x) => Concat(x, x, axis=0);")
    assert inferred(model, "--rules", tmp_path / "twice.rules") == "2*n,m,4"
    assert [node.op_type for node in through("infer", model).graph.node] == ["Twice", "silu", "Relu"]


def test_a_complex_placeholder_has_no_axis_for_its_parts():
    assert inferred(parse(f"({X}) => (y) {{ z = aten.complex(x, x) y = aten.abs(z) }}")) == "n,m,4"


def test_stale_shapes_are_replaced():
    assert inferred(parse(f"({X}) => (float[1,2] y) <float[7] t> {{ t = Relu(x) y = Relu(t) }}")) == "n,m,4"


@pytest.mark.parametrize(("spec", "expected"), [("x:float32[2,3,4]", "2,12"), ("x:float32[n,5,k]", "n,5*k")])
def test_input_pins_and_frees_sizes(spec, expected):
    assert inferred(parse(f"({X}) => (y) {{ y = Flatten(x) }}"), "--input", spec) == expected


@pytest.mark.parametrize(
    ("spec", "message"), [("q:float32[1]", "no input.*q.*x"), ("x:int64[1,2,4]", "float32"), ("x:float32[1]", "3 axes")]
)
def test_input_must_fit_the_model(spec, message):
    with pytest.raises(Fault, match=message):
        inferred(parse(f"({X}) => (y) {{ y = Relu(x) }}"), "--input", spec)


def test_a_contradiction_names_the_node_both_shapes_and_their_sources():
    model = parse(f"({X}, float[5] b) => (y) {{ [first] r = Relu(x) [second] y = Add(r, b) }}")
    with pytest.raises(Fault) as fault:
        through("infer", model)
    assert re.search(r"second.*\[n,m,4\].*\[5\].*from Relu 'first'.*an input", str(fault.value))


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Transpose<perm=[0,1,7]>(x)",
        "y = Gather<axis=9>(x, zero)",
        "y = Squeeze(x, _2)",
        "y = Slice(x, _0, _1, _0, _0)",
        "y = Conv(x, zero)",
        "y = Concat(x, x)",
        "y = MaxPool<kernel_shape=[2], strides=[0]>(x)",
        'y = Einsum<equation="ij->k">(x)',
        'y = Einsum<equation="...ijk,...jk->...i">(x, x)',
        'y = Einsum<equation=".k">(x)',
        'y = Einsum<equation="ijk,ijk">(x)',
        "y = Pad(x, _1)",
    ],
)
def test_a_node_that_cannot_run_is_refused(nodes):
    with pytest.raises(Fault) as fault:
        through("infer", parse(f"({X}) => (y) {{ {nodes} }}", **NUMBERS))
    assert fault.value.kind == "refused"


@pytest.mark.parametrize("case", ["core_attention_pt2", "core_sdxl_pt2", "core_cond_pt2_t213"])
def test_the_shapes_of_an_export_are_true(case):
    soundness.check_export(ROOT / "fixtures" / "exports" / case)


@pytest.mark.parametrize("first", range(4))
def test_a_slice_of_the_onnx_test_models(first):
    folders = soundness.onnx_test_models()[25 * first :: 100]
    verdicts = {folder.name: verdict_of(partial(soundness.check_test_model, folder)) for folder in folders}
    assert {name: note for name, (kind, note) in verdicts.items() if kind not in ("pass", "unrunnable")} == {}
    assert sum(kind == "pass" for kind, _ in verdicts.values()) >= 8
