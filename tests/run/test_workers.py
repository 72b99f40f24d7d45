"""What goes wrong in a helper process, or on the machine, ends in a right result or a clear refusal."""

import os
import resource
import signal
import subprocess

import numpy as np
import onnx
import onnx.reference
import onnxruntime
import pytest
import torch

import judge
from graph_text import parse
from saved_models import attempt, traced

ONES = np.ones((1, 4), np.float32)


def limited(name, limit):
    return {"preexec_fn": lambda: resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (limit, limit))}


FOLDS = {
    "crashes": ("c, i = TopK(e, k)", {"e": np.zeros((0, 3), np.float32), "k": np.array([1])}),
    "takes hours": (
        "a = ConstantOfShape(s) c = MaxPool<kernel_shape=[1000,1000]>(a)",
        {"s": np.array([1, 1, 3000, 3000])},
    ),
    "takes gigabytes": (
        'a = ConstantOfShape(s) c = Einsum<equation="i,j,i,j->">(a, a, a, a)',
        {"s": np.array([50000])},
    ),
}


@pytest.mark.parametrize("kind", FOLDS)
def test_a_constant_that_cannot_be_computed_is_left_alone(tmp_path, kind):
    """The model runs, since it never takes that side."""
    text, weights = FOLDS[kind]
    rare = f"t () => (float[1,4] u) {{ {text} total = ReduceSum<keepdims=0>(c) u = Add(x, total) }}"
    node = f"y = If<then_branch = {rare}, else_branch = f () => (float[1,4] v) {{ v = Neg(x) }}>(flag)"
    onnx.save(parse(f"(float[1,4] x, bool flag) => (float[1,4] y) {{ {node} }}", **weights), tmp_path / "in.onnx")
    status, said = attempt("simplify", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", **limited("DATA", 1 << 30))
    assert status == 0, said
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    [got] = onnxruntime.InferenceSession(tmp_path / "out.onnx", options).run(None, {"x": ONES, "flag": np.array(False)})
    np.testing.assert_array_equal(got, -ONES)


def test_a_constant_that_needs_a_worker_is_still_folded(tmp_path):
    text = "(float[2,2] x) => (float[2,2] y) { c = MatMul(a, b) y = Add(x, c) }"
    onnx.save(parse(text, a=np.ones((2, 3), np.float32), b=np.ones((3, 2), np.float32)), tmp_path / "in.onnx")
    assert attempt("simplify", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx")[0] == 0
    [weight] = onnx.load(tmp_path / "out.onnx").graph.initializer
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(weight), np.full((2, 2), 3))


def test_a_folded_int2_constant_is_still_int2(tmp_path):
    """The dtype numbers of ONNX Runtime's C interface are not those of onnx.proto for the newest dtypes."""
    text = "(float[4] x) => (float[4] y) { q = Cast<to=26>(w) y = DequantizeLinear<axis=0>(q, x) }"
    model = parse(text, 25, w=np.array([-2, -1, 0, 1], np.int8))
    model.ir_version = 13
    onnx.save(model, tmp_path / "in.onnx")
    assert attempt("simplify", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx")[0] == 0
    [got] = onnx.reference.ReferenceEvaluator(str(tmp_path / "out.onnx")).run(None, {"x": ONES[0]})
    np.testing.assert_array_equal(got, [-2, -1, 0, 1])


def test_the_run_at_a_new_batch_size_gives_up_on_an_endless_loop(tmp_path):
    body = "b (int64 i, bool c, float[1,4] s) => (bool d, float[1,4] r) { d = Identity(c) r = Sin(s) }"
    text = f"(float[1,4] x) => (float[1,4] y) {{ y = Loop<body = {body}>(m, , x) }}"
    onnx.save(parse(text, m=np.array(2**62)), tmp_path / "in.onnx")
    status, said = attempt("edit", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", "--dynamic-batch")
    assert status in (0, 1) and "does not finish" in said, said


def test_a_full_disk_is_not_blamed_on_a_sound_torchscript_file(tmp_path):
    source = traced(tmp_path, torch.nn.Sequential(torch.nn.Linear(400, 400), torch.nn.ReLU()), torch.ones(2, 400))
    (tmp_path / "r.rules").write_text("aten::relu(x) => aten::tanh(x);")
    flags = ["-o", tmp_path / "out.pt", "--rules", tmp_path / "r.rules"]
    status, said = attempt("rewrite", source, *flags, **limited("FSIZE", 100_000))
    assert status == 3 and "cannot write" in said and "damaged" not in said, said


def test_too_long_a_chain_of_cases_is_not_blamed_on_a_temporary_file(tmp_path):
    cases = "".join(f"    if k == {case}:\n        return x * {case + 2}\n" for case in range(40))
    function = torch.jit.CompilationUnit(f"def forward(x: Tensor, k: int):\n{cases}    return -x\n").forward
    function.save(str(tmp_path / "m.pt"))
    status, said = attempt("export", tmp_path / "m.pt", "-o", tmp_path / "m.onnx", "--input", "x:float32[1,4]")
    assert status == 1 and "m.pt: its branches and loops nest" in said and "result.onnx" not in said, said


def interrupt_at_first_new_file(folder, *arguments):
    names = set(os.listdir(folder))
    options = {
        "env": os.environ | {"TMPDIR": str(folder)},
        "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    }
    with subprocess.Popen([judge.program(), *arguments], **options) as process:
        while process.poll() is None and set(os.listdir(folder)) == names:
            continue
        process.send_signal(signal.SIGINT)
    return set(os.listdir(folder)) - names


@pytest.mark.parametrize("flags", [[], ["--verify"]], ids=["beside_the_output", "in_tmpdir"])
def test_ctrl_c_leaves_no_temporary_files(tmp_path, flags):
    for name in ("in.onnx", "out.onnx"):
        model = parse("(int64[1] i) => (float[1] y) { y = Gather(w, i) }", w=np.ones(5_000_000, np.float32))
        onnx.save(model, tmp_path / name, save_as_external_data=True, location=f"{name}.data")
    for _ in range(5):
        command = ["fix", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", "--quiet", *flags]
        assert interrupt_at_first_new_file(tmp_path, *command) == set()
        assert onnxruntime.InferenceSession(tmp_path / "out.onnx").run(None, {"i": np.array([7])})[0] == 1
