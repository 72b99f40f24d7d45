"""`--target NAME --verify` in the real runtimes, which are installed on first use."""

import os

import onnx
import pytest

import judge
import runtimes
import targets
from commands import call
from graph_text import parse

SQUEEZE_AND_EXCITE = """(float[1,4,5,5] x) => (float[1,4,5,5] y) {
    a = Conv<kernel_shape = [1, 1]>(x, first)
    b = Tanh(a)
    pooled = GlobalAveragePool(b)
    c = Conv<kernel_shape = [1, 1]>(pooled, second)
    gate = HardSigmoid<alpha = 0.16666667, beta = 0.5>(c)
    d = Mul(gate, b)
    e = Sin(d)
    y = Add(e, x)
}"""


def having(name):
    return os.environ | {"PYTHONPATH": str(runtimes.installed(name))}


@pytest.fixture
def model(tmp_path):
    network = parse(SQUEEZE_AND_EXCITE, opset=17, first=(4, 4, 1, 1), second=(4, 4, 1, 1))
    network.ir_version = 8
    del network.opset_import[1:]
    onnx.save(network, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.mark.parametrize("name", runtimes.OPEN)
def test_exports_are_right_in_the_runtime(tmp_path, name):
    with runtimes.Runtime(name) as runtime:
        for case in targets.fixtures("core_attention_pt2|op_rms_norm|op_adaptive_avg_pool"):
            targets.measure(case, runtime, tmp_path / f"{case.folder.name}.onnx")


@pytest.mark.parametrize("name", runtimes.OPEN)
def test_verify_runs_in_the_runtime(tmp_path, model, name):
    done = call("fix", model, "-o", tmp_path / "out.onnx", "--target", name, "--verify", env=having(name))
    version = runtimes.PACKAGES[name][0].partition("==")[2][:4]
    assert done.returncode == 0 and f" {version}" in done.stderr and "was not run" not in done.stderr, done.stderr


def test_a_mismatch_in_opencv_is_cut_down(tmp_path, model):
    flags = ["--target", "opencv@5", "--save-mismatch", tmp_path / "bug"]
    done = call("verify", model, model, *flags, env=having("opencv@5"))
    assert done.returncode == 1 and "the fault lies with OpenCV 5" in done.stdout, done.stdout + done.stderr
    assert [node.op_type for node in onnx.load(tmp_path / "bug/piece.onnx").graph.node] == ["HardSigmoid", "Mul"]
    again = call(*done.stdout.splitlines()[-1].split()[1:], env=having("opencv@5"))
    assert again.returncode == 1 and "has 2 nodes" in again.stdout


@pytest.mark.parametrize(
    "text",
    [
        "(double[n,3] x) => (double[n,n] y) <double k = {2}> { t = Transpose(x) p = MatMul(x, t) y = Mul(p, k) }",
        "(double[n,3] x) => (double[3,3] y) <double k = {2}> { t = Transpose(x) h = Div(x, k) y = MatMul(t, h) }",
        """(float[n,m,4] x) => (float[n,m,4] y, int64[3] s) <float[4] w = {1, 2, 3, 4}> {
            a = LayerNormalization(x, w) s = Shape(a) y = Relu(a) }""",
    ],
)
def test_a_file_that_extends_an_old_onnx_runtime_avoids_its_fusions_and_is_run_there(tmp_path, text):
    onnx.save(parse(text, opset=17), tmp_path / "in.onnx")
    (target := tmp_path / "my.target").write_text('version 1; extends "onnxruntime@1.15";')
    flags = "-o", tmp_path / "out.onnx", "--target", target, "--verify"
    done = call("fix", tmp_path / "in.onnx", *flags, env=having("onnxruntime@1.15"))
    assert done.returncode == 0 and "ONNX Runtime 1.15.1" in done.stdout + done.stderr, done.stderr


def test_another_version_of_the_runtime_does_not_count(model):
    done = call("verify", model, model, "--target", "opencv@4", env=having("opencv@5"))
    assert done.returncode == 0 and "opencv@4 was not run" in done.stderr and "has OpenCV 5" in done.stderr


@pytest.mark.parametrize("version", ["5.1.0", "5.1.0.94", "5.1.0-dev"])
def test_a_full_version_is_run_whatever_its_build(model, version):
    done = call("verify", model, model, "--target", f"opencv@{version}", env=having("opencv@5"))
    assert "in OpenCV 5.1.0" in done.stdout and "was not run" not in done.stderr, done.stdout + done.stderr


@pytest.mark.parametrize("name", ["qnn", "tensorrt"])
def test_a_target_that_cannot_be_run_says_so(model, name):
    done = judge.suture("verify", model, model, "--target", name)
    assert f"{name} was not run, so the model was verified in ONNX Runtime" in done.stderr
