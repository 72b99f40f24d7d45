"""One model gets one verdict, whichever command is asked."""

import numpy as np
import onnx
import pytest

from commands import call
from graph_text import parse

KERNEL = np.ones((1, 1, 3, 3), np.float32)
IMAGE = "(float[1,1,5,5] x) => (float[1,1,H,W] y)"
# Each has the words that its diagnostic must hold.
UNRUNNABLE = {
    "no axis 5": parse("(float[2,3] x) => (float[2,3] y) { y = Softmax<axis=5>(x) }"),
    "no axis -3": parse("(float[2,3] x) => (float[2,3] y) { y = CumSum(x, a) }", a=np.array(-3)),
    "index 9": parse("(float[2,3] x) => (float[3] y) { y = Gather(x, i) }", i=np.array(9)),
    "index 3": parse("(float[4,3] x) => (float[1] y) { y = GatherND(x, i) }", i=np.array([[0, 3]])),
    "index -4": parse("(float[2,3] x) => (float[1,1] y) { y = GatherElements<axis=1>(x, i) }", i=np.array([[-4]])),
    "kernel_shape is [2, 2]": parse(IMAGE + "{ y = Conv<kernel_shape=[2,2]>(x, w) }", w=KERNEL),
    "`SAME`": parse(IMAGE + '{ y = Conv<auto_pad="SAME">(x, w) }', w=KERNEL),
    "`bogus`": parse(IMAGE + '{ y = Resize<mode="bogus">(x, "", s) }', s=np.float32([1, 1, 2, 2])),
    "`replicate`": parse(IMAGE + '{ y = Pad<mode="replicate">(x, p) }', p=np.array([0, 0, 0, 1] * 2)),
    "`sum`": parse(
        '(float[3] x) => (float[3] y) { y = ScatterND<reduction="sum">(x, i, u) }', i=np.array([[1]]), u=np.float32([5])
    ),
    "`fast`": parse('(float[3] x) => (float[3] y) { y = Gelu<approximate="fast">(x) }'),
    "p is 3": parse("(float[3] x) => (float[3] y) { y = LpNormalization<p=3>(x) }"),
}
RELU = parse("(float[2,3] x) => (float[2,3] y) { y = Relu(x) }")


@pytest.fixture
def run(tmp_path):
    """Returns the finished process, having checked that there is an output just if it succeeded."""

    def run(command, model, *flags, rule=None):
        onnx.save(model, tmp_path / "in.onnx")
        out = tmp_path / f"{command}.onnx"
        if rule:
            (tmp_path / "r.rules").write_text(rule)
            flags = (*flags, "--rules", tmp_path / "r.rules")
        done = call(command, tmp_path / "in.onnx", *([] if command == "check" else ["-o", out]), *flags)
        assert out.exists() == (done.returncode == 0 and command != "check")
        return done

    return run


@pytest.mark.parametrize("words", UNRUNNABLE)
def test_check_finds_and_fix_refuses_what_no_runtime_can_run(run, words):
    checked, fixed = run("check", UNRUNNABLE[words]), run("fix", UNRUNNABLE[words])
    assert checked.returncode == fixed.returncode == 1
    assert words in checked.stdout and words in fixed.stderr


@pytest.mark.parametrize("command", ["rewrite", "fix"])
@pytest.mark.parametrize(
    "built",
    ["Softmax(x, axis=5)", 'Pad(x, [0, 0, 0, 0], mode="replicate")', 'Resize(x, None, [1.0, 1.0], mode="bilinear")'],
)
def test_a_rule_that_builds_an_invalid_node_is_named(run, command, built):
    done = run(command, RELU, rule=f"careless: Relu(x) => {built};")
    assert done.returncode == 2 and "careless" in done.stderr, done.stderr


@pytest.mark.parametrize(
    ("command", "flags", "rule"),
    [("edit", ["--rename", "y", "z"], None), ("simplify", [], None), ("rewrite", [], "Neg(x) => 0 - x;")],
)
def test_a_command_is_not_blamed_for_an_older_fault(run, command, flags, rule):
    model = parse("(float[2,3] x) => (float[2,3] y) { a = Neg(x) y = Softmax<axis=5>(a) }")
    done = run(command, model, *flags, rule=rule)
    assert done.returncode == 0 and "no axis 5" in done.stderr, done.stderr


def test_an_older_fault_does_not_excuse_a_second_one(run):
    model = parse("(float[2,3] x) => (float[2,3] y) { a = Softmax<axis=5>(x) b = Relu(a) y = Neg(b) }")
    assert run("rewrite", model, rule="Relu(x) => Softmax(x, axis=5);").returncode == 2


def test_infer_refuses_sizes_that_put_an_index_out_of_range(run):
    model = parse("(float[N,3] x) => (float[3] y) { y = Gather(x, i) }", i=np.array(4))
    assert "index 4" in run("infer", model, "--input", "x:[2,3]").stderr
    assert run("infer", model, "--input", "x:[5,3]").returncode == 0


def test_simplify_keeps_float64(run, tmp_path):
    text = "(double[1,1,5,5] x) => (double[1,1,3,3] y) { a = Neg(x) b = Neg(a) y = Conv(b, w) }"
    run("simplify", parse(text, w=KERNEL.astype(np.float64)))
    assert [node.op_type for node in onnx.load(tmp_path / "simplify.onnx").graph.node] == ["Conv"]
