"""The targets `onnx` and `onnxruntime`, and those that follow documentation."""

import numpy as np
import onnx
import onnxruntime
import pytest

import judge
import suture
from graph_text import normal, parse, parse_model
from judge import ROOT


def written(model, tmp_path, *command):
    onnx.save(model, tmp_path / "in.onnx")
    judge.suture(command[0], tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", *command[1:])
    return onnx.load(tmp_path / "out.onnx")


def operators(model):
    return [node.op_type for node in model.graph.node]


def test_the_bare_standard_has_no_workarounds(tmp_path):
    model = parse("(double[4] x) => (double[4] y) { y = Softsign(x) }")
    assert operators(written(model, tmp_path, "fix", "--target", "onnx")) == ["Softsign"]
    assert "Softsign" not in operators(written(model, tmp_path, "fix"))


def test_an_old_runtime_gets_its_opset_its_ir_version_and_its_kernels(tmp_path):
    model = parse("(int64[4] x) => (int64[1] y) { y = ArgMax(x) }", opset=21)
    old = written(model, tmp_path, "fix", "--target", "onnxruntime@1.15")
    assert (old.opset_import[0].version, old.ir_version) == (18, 8)
    assert operators(old) != ["ArgMax"]
    judge.compare(
        judge.session(tmp_path / "out.onnx"), {"x": np.array([3, 2**40 + 1, 2**40, 1])}, [np.array([1])], 0, 0
    )


def test_an_old_runtime_multiplies_float64_numbers(tmp_path):
    model = parse("(double[3,3] x) => (double[3] y) { y = ReduceProd<axes=[1], keepdims=0>(x) }", opset=17)
    written(model, tmp_path, "fix", "--target", "onnxruntime@1.15")
    x = np.array([[-1e-200, 3.1, 1e190], [0, -2, 5], [-0.3, -7, 1e-60]])
    judge.compare(judge.session(tmp_path / "out.onnx"), {"x": x}, [x.prod(1)], 1e-12, 0)


@pytest.mark.parametrize("command", [["fix", "--simplify"], ["simplify"], ["edit", "--input", "x:float32[3,4]"]])
def test_only_onnxruntime_keeps_its_own_operators(command, tmp_path):
    text = "g (float[N,4] x) => (float[N,4] y) { a = com.microsoft.QuickGelu(x) y = Relu(a) }"
    model = parse_model(text, imports=', "com.microsoft": 1')
    assert operators(written(model, tmp_path, *command, "--target", "onnxruntime")) == ["QuickGelu", "Relu"]
    assert judge.foreign_operators(written(model, tmp_path, *command, "--target", "onnx")) == set()


def test_its_own_operators_stay_while_others_are_lowered(tmp_path):
    text = "g (float[N,4] x) => (float[N,4] y) { a = com.microsoft.QuickGelu(x) y = aten.relu(a) }"
    model = parse_model(text, imports=', "com.microsoft": 1, "aten": 1')
    assert operators(written(model, tmp_path, "fix", "--target", "onnxruntime")) == ["QuickGelu", "Relu"]


@pytest.mark.parametrize(
    ("nodes", "opset"),
    [
        ("y = LayerNormalization<epsilon=0.0>(x, scale)", 17),
        (
            """m = ReduceMean<axes=[-1]>(x) d = Sub(x, m) two = Constant<value=float {2}>() p = Pow(d, two)
            v = ReduceMean<axes=[-1]>(p) e = Constant<value=float {1e-9}>() s = Add(v, e) r = Sqrt(s) n = Div(d, r)
            w = Mul(n, scale) y = Add(w, bias)""",
            13,
        ),
    ],
    ids=["whole", "spelled_out"],
)
def test_layer_normalization_keeps_its_digits_far_from_zero(nodes, opset, tmp_path):
    weights = {"scale": np.ones(256, np.float32), "bias": np.zeros(256, np.float32)}
    model = parse(f"(float[3,256] x) => (float[3,256] y) {{ {nodes} }}", opset, **weights)
    result = written(model, tmp_path, "fix", "--target", "onnxruntime")
    x = normal(3, 256) + 1000
    exact = (x - x.mean(-1, float, keepdims=True)) / x.std(-1, float, keepdims=True)
    np.testing.assert_allclose(
        onnxruntime.InferenceSession(result.SerializeToString()).run(None, {"x": x})[0], exact, atol=1e-3
    )
    assert operators(written(result, tmp_path, "fix", "--target", "onnxruntime")) == operators(result)


@pytest.mark.parametrize("target", [each for each in suture.targets() if not each.was_run], ids=lambda each: each.name)
def test_a_documented_target_gets_a_model_that_is_still_right(target, tmp_path):
    case = ROOT / "fixtures" / "exports" / "core_attention_pt2"
    inputs, outputs = judge.load_data(case / "data0.npz")
    judge.suture("export", case / "model.pt2", "-o", tmp_path / "plain.onnx")
    names = [each.name for each in judge.session(tmp_path / "plain.onnx").get_inputs()]
    specs = [judge.input_spec(name, each.dtype, each.shape) for name, each in zip(names, inputs, strict=True)]
    out = judge.export(case / "model.pt2", tmp_path / "out.onnx", specs * target.fixed_sizes, "--target", target.name)
    judge.compare(judge.session(out), dict(zip(names, inputs, strict=True)), outputs, 1e-3, 1e-4)
    assert suture.check(out, target=target.name).faults == []
