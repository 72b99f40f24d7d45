"""Extracting a part, and adding, dropping, renaming and retyping inputs and outputs."""

import numpy as np
import onnx
import pytest

import judge
from edited import assert_close
from graph_text import normal, parse

CHAIN = parse(
    """(float[N,4] x, float[N,4] y) => (float[N,4] out, float[N,4] other) {
        [first] a = Mul(x, w)  [second] b = Relu(a)  c = Add(b, y)  out = Neg(c)  other = Abs(y) }""",
    w=np.float32([1, 2, 3, 4]),
)
W = np.float32([1, 2, 3, 4])
X, Y = normal(3, 4), normal(3, 4, seed=1)
BRANCH = parse("""(float[N,4] x, bool flag) => (float[N,4] out) {
    a = Neg(x)  b = Exp(x)
    chosen = If(flag) <then_branch = t () => (float[N,4] p) { inner = Relu(a)  p = Neg(inner) },
                       else_branch = e () => (float[N,4] q) { q = Identity(b) }>
    out = Abs(chosen) }""")


def test_a_part_between_values(edit):
    part = edit(CHAIN, "--from", "a", "--from", "y", "--to", "c", "--to", "b")
    assert part.ports("input") == ["a: float32[N,4]", "y: float32[N,4]"] and not part.model.graph.initializer
    assert_close(part.run(X, Y), [np.maximum(X, 0) + Y, np.maximum(X, 0)])


def test_a_part_keeps_only_the_inputs_that_it_needs(edit):
    head = edit(CHAIN, "--to", "b", "--verify")
    assert "Verified" in head.said
    assert_close(head.run(X), [np.maximum(X * W, 0)])
    tail = edit(CHAIN, "--from", "b")
    assert "needs the input y" in tail.said
    assert_close(tail.run(X, Y), [-(X + Y), abs(Y)])


def test_a_part_follows_captures(edit):
    part = edit(BRANCH, "--from", "a", "--to", "chosen")
    assert [port.split(":")[0] for port in part.ports("input")] == ["a", "x", "flag"]
    assert_close(part.run(X, Y, np.array(True)), [-np.maximum(X, 0)])
    assert_close(part.run(X, Y, np.array(False)), [np.exp(Y)])


def test_cutting_off_custom_operators_and_functions(edit):
    model = parse("""(float[N,4] x) => (float[N,4] out) { a = Neg(x)  b = my.Plugin(a)  c = Relu(b)  out = my.F(c) }
        <domain: "my", opset_import: ["": 20]> F (v) => (r) { r = Abs(v) }""")
    head = edit(model, "--to", "a")
    assert not head.model.functions
    assert_close(head.run(X), [-X])
    assert "cannot be inferred" in edit.refusal(2, model, "--from", "b")
    assert_close(edit(model, "--from", "b:float32[N,4]").run(X), [np.maximum(X, 0)])


def test_outputs_are_added_and_dropped_in_order(edit):
    result = edit(CHAIN, "--drop-output", "out", "--drop-output", "other", "--add-output", "b", "--add-output", "w",
                  "--drop-input", "y", "--verify")  # fmt: skip
    assert result.operators == ["Mul", "Relu"]
    assert_close(result.run(X), [np.maximum(X * W, 0), W])


def test_an_optional_input_is_dropped(edit):
    model = parse("(float[N,4] x, float low, float high) => (float[N,4] y) { y = Clip(x, low, high) }")
    assert_close(edit(model, "--drop-input", "low").run(X, np.array(0.5, np.float32)), [np.minimum(X, 0.5)])


@pytest.mark.parametrize(
    "name", ["input:0", "onnx::Add_3", "a=b,c", "/block/0/x:out", "[1,2]", "two words", "-o", "名"]
)
def test_any_name_works(name, edit):
    renamed = edit(CHAIN, "--rename", "x", name, "--rename", "out", "x", "--verify")
    assert renamed.ports("input")[0] == f"{name}: float32[N,4]" and renamed.ports("output")[0] == "x: float32[N,4]"
    pinned = edit(renamed, "--input", f"{name}:f32[3,4]", "--to", "x", "--add-output", name)
    assert_close(pinned.run(X, Y), [-(np.maximum(X * W, 0) + Y), X])


def test_a_new_name_is_taken_from_an_inner_value(edit):
    renamed = edit(BRANCH, "--rename", "x", "inner", "--rename", "out", "a")
    assert renamed.ports("input")[0].startswith("inner:") and renamed.ports("output")[0].startswith("a:")
    assert_close(renamed.run(X, np.array(True)), [np.maximum(-X, 0)])


IMAGE = parse('(float[N,3,H,W] "input:0") => (float[N,3,H,W] y) { y = Relu("input:0") }')


@pytest.mark.parametrize(
    "spec",
    [
        *[f"input:0:{dtype}[2,3,8,5]" for dtype in ("float32", "f32", "float", "FLOAT", "np.float32")],
        "input:0:2x3x8x5", "input:0:2X3X8X5", "input:0:2\u00d73\u00d78\u00d75", "input:0:2,3,8,5",
        "input:0=2,3,8,5", "input:0[2,3,8,5]", "input:0:torch.float32[2,3,8,5]",
        "input:0:[2, 3, 8, 5]", " input:0 : float32 [ 2, 3, 8, 5 ] ", "input:0:(2, 3, 8, 5)", "input:0 2 3 8 5",
        "input:0:f32:2x3x8x5", "input:0: float32 2 x 3 x 8 x 5", "input:0:tensor(float)[2,3,8,5]",
        "input:0[2,3,8,5]:f32", "input:0:float32[2,3,8,5,]\r", "2x3x8x5", "f32[2, 3, 8, 5]",
    ],
)  # fmt: skip
def test_spellings_of_a_spec(spec, edit):
    assert edit(IMAGE, "--input", spec).ports("output") == ["y: float32[2,3,8,5]"]


@pytest.mark.parametrize(
    ("sizes", "meant"),
    [("Nx3xHxW", "N,3,H,W"), ("batchx3x8x5", "batch,3,8,5"), ("-1x3x8x5", "?,3,8,5"), ("?x3x8x5", "?,3,8,5"),
     ("[None, 3, 'max_h', idx2]", "?,3,max_h,idx2")],
)  # fmt: skip
def test_spellings_of_dynamic_sizes(sizes, meant, edit):
    assert edit(IMAGE, "--input", f"input:0:{sizes}").ports("input") == [f"input:0: float32[{meant}]"]


def test_an_input_gets_another_dtype(edit):
    result = edit(CHAIN, "--input", "x:uint8", "--verify")
    pixels = np.uint8([[0, 7, 200, 255]])
    assert_close(result.run(pixels, Y[:1]), [-(pixels * W + Y[:1]), abs(Y[:1])])


def test_a_named_size_is_pinned_everywhere(edit):
    result = edit(CHAIN, "--pin", "N", 3, "--verify")
    assert all(port.endswith("[3,4]") for port in result.ports("input") + result.ports("output"))
    assert_close(result.run(X, Y), edit.original(CHAIN).run(X, Y))


def test_declared_sizes_follow_the_input(edit):
    model = parse("(float[N,4] x) => (float[N,7] y) { y = my.Plugin(x) }")
    assert edit(model, "--pin", "N", 2).ports("output") == ["y: float32[2,7]"]
    assert edit(model, "--input", "x:[N,9]").ports("output") == ["y: float32[?,?]"]


def test_fixed_sizes_change_only_where_the_graph_allows(edit):
    pool = parse("(float[1,2,4,4] x) => (float[1,2] y) { p = GlobalMaxPool(x)  y = Reshape(p, s) }", s=np.int64([1, 2]))
    image = normal(3, 2, 5, 7)
    assert_close(edit(pool, "--input", "x:[n,2,h,w]").run(image), [image.max((2, 3))])
    flat = parse("(float[1,2,4] x) => (float[1,8] y) { [flat] y = Reshape(x, s) }", s=np.int64([1, 8]))
    assert "node flat reshapes to [1,8]" in edit.refusal(1, flat, "--input", "x:[1,2,w]")
    assert "node flat" in edit.refusal(1, flat, "--input", "x:[1,2,5]")


@pytest.mark.parametrize(
    ("node", "sizes", "kept"),
    [
        ("Resize(x, , , s)", [1, 2, 8, 8], (1, 2, 8, 8)),
        ("Reshape(x, s)", [1, -1, 4, 4], (1, 8, 4, 4)),
        ("Slice(x, zeros, s)", [1, 2, 4, 4], (1, 2, 4, 4)),
        ("AveragePool<kernel_shape = [4, 4]>(x)", [], (1, 2, 5, 5)),
    ],
)
def test_constants_that_may_come_from_the_old_sizes_need_an_assumption(node, sizes, kept, edit):
    text = f"(float[1,2,4,4] x) => (float[?,?,?,?] y) {{ [baked] y = {node} }}"
    model = parse(text, s=np.int64(sizes), zeros=np.zeros(4, np.int64))
    message = edit.refusal(1, model, "--input", "x:[1,2,8,8]")
    assert "node baked" in message and "--assume constant_sizes" in message
    result = edit(model, "--input", "x:[1,2,8,8]", "--assume", "constant_sizes")
    assert result.run(normal(1, 2, 8, 8))[0].shape == kept


def test_a_first_axis_that_is_no_batch_is_only_resized(edit):
    result = edit(parse("(float[4] x) => (float[1] y) { y = ReduceSum(x) }"), "--input", "x:[n]")
    assert "only resized" in result.said
    assert_close(result.run(np.float32([1, 2, 3])), [np.float32([6])])


def test_the_report_lists_the_edits(edit):
    report = edit.folder / "report.json"
    edit(CHAIN, "--pin", "N", "2", "--drop-output", "other", "--report", report)
    assert "pin_size" in report.read_text() and "drop_output" in report.read_text()


def test_the_input_file_may_be_the_output(edit):
    path = edit.saved(CHAIN)
    done = judge.suture("edit", path, "-o", path, "--rename", "x", "z", "--quiet")
    assert done.stdout + done.stderr == "" and onnx.load(path).graph.input[0].name == "z"


@pytest.mark.parametrize(
    ("status", "flags", "message"),
    [
        (2, [], "at least one edit"),
        (2, ["--to", "oter"], "The nearest: `other`"),
        (2, ["--to", "second"], "is a node, not a value. It gives `b`"),
        (2, ["--to", "a", "--from", "c"], "no output depends on `c`"),
        (2, ["--from", "a:int64[N,4]"], "`a` is float32[N,4]"),
        (2, ["--drop-output", "out", "--drop-output", "other"], "no output left"),
        (2, ["--drop-input", "z"], "`x`, `y`"),
        (1, ["--drop-input", "x"], "node first needs it"),
        (2, ["--rename", "x", "out"], "Rename that first"),
        (2, ["--rename", "x", ""], "empty"),
        (2, ["--rename", "x"], "--rename"),
        (2, ["--input", "x"], "give a dtype or sizes"),
        (2, ["--input", "x:[4]"], "has 2 axes"),
        (2, ["--input", "x:flaot[3,4]"], "flaot is not a dtype"),
        (1, ["--input", "x:[3,5]"], "node first"),
        (2, ["--pin", "n", "2"], "`N`"),
        (2, ["--pin", "N", "two"], "not an integer"),
        (2, ["--pin", "N", "-1"], "not a size"),
        (2, ["--except", "Relu"], "must follow --dtype"),
    ],
)
def test_refusals(status, flags, message, edit):
    assert message in edit.refusal(status, CHAIN, *flags)


def test_a_value_in_a_subgraph_is_out_of_reach(edit):
    assert "only inside the then_branch" in edit.refusal(2, BRANCH, "--add-output", "inner")
