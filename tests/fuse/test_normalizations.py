"""Under `--target onnxruntime`, a normalization takes in its residual and a GELU its bias, in any opset."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from fusing import fuse
from graph_text import feeds, parse

NUMBERS = {"half": 0.5, "minus_half": -0.5, "one": 1, "two": 2, "root": 2**0.5, "epsilon": 1e-5}
NUMBERS |= {"cubic": 0.044715, "linear": 0.79788456}
LAYER_NORM = """mean = ReduceMean<axes=[-1]>(sum) d = Sub(sum, mean) squares = Pow(d, two)
    variance = ReduceMean<axes=[-1]>(squares) safe = Add(variance, epsilon) deviation = Sqrt(safe)
    unit = Div(d, deviation) scaled = Mul(unit, scale) y = Add(scaled, shift)"""
GELU = "a = Div(sum, root) b = Erf(a) c = Add(b, one) d = Mul(sum, c) y = Mul(d, half)"
FACTORED_GELU = """a = Mul(x, cubic) b = Mul(a, x) c = Add(b, one) d = Mul(x, linear) e = Mul(d, c) f = Tanh(e)
    g = Add(f, one) h = Mul(x, half) y = Mul(h, g)"""


def fused(folder, body, opset=11, skip="B,S,8", outputs=""):
    text = f"(float[B,S,8] x, float[{skip}] skip) => (float[B,S,8] y {outputs}) {{ {body} }}"
    numbers = {name: np.array(number, np.float32) for name, number in NUMBERS.items()}
    model = parse(text, opset, scale=(8,), shift=(8,), bias=(8,), **numbers)
    return fuse(folder, model, feeds(model), "--target", "onnxruntime")


@pytest.mark.parametrize("outputs", ["", ", float[B,S,8] sum"])
def test_a_residual_and_a_bias_join_the_normalization(tmp_path, outputs):
    counts, _ = fused(tmp_path, f"biased = Add(bias, x) sum = Add(skip, biased) {LAYER_NORM}", outputs=outputs)
    assert counts == {"SkipLayerNormalization": 1}


def test_tensorflows_spelling(tmp_path):
    body = """sum = Add(x, skip) mean = ReduceMean<axes=[2]>(sum) d = Sub(sum, mean) squares = Mul(d, d)
        variance = ReduceMean<axes=[2]>(squares) safe = Add(variance, epsilon) deviation = Sqrt(safe)
        inverse = Reciprocal(deviation) factor = Mul(inverse, scale) scaled = Mul(sum, factor)
        centre = Mul(mean, factor) offset = Sub(shift, centre) y = Add(scaled, offset)"""
    assert fused(tmp_path, body, skip="1,S,8")[0] == {"SkipLayerNormalization": 1}


def test_a_normalization_without_a_residual_is_left_for_the_session_to_fuse(tmp_path):
    body = """squares = Mul(x, x) mean = ReduceMean<axes=[-1]>(squares) safe = Add(mean, epsilon)
        inverse = Pow(safe, minus_half) unit = Mul(x, inverse) y = Mul(scale, unit)"""
    fused(tmp_path, body)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "loaded.onnx")
    ort.InferenceSession(tmp_path / "fused.onnx", options)
    assert [node.op_type for node in onnx.load(tmp_path / "loaded.onnx").graph.node] == ["SimplifiedLayerNormalization"]


def test_a_residual_that_is_broadcast_stays(tmp_path):
    counts, said = fused(tmp_path, "sum = Add(x, skip) y = LayerNormalization(sum, scale)", 17, skip="B,1,8")
    assert counts["Add"] == counts["LayerNormalization"] == 1 and "not known to have the same shape" in said


@pytest.mark.parametrize(
    ("body", "opset", "operator"),
    [
        (f"sum = Add(x, bias) {GELU}", 11, "BiasGelu"),
        (f"sum = Identity(x) {GELU}", 11, "Gelu"),
        (FACTORED_GELU, 11, "FastGelu"),
        ('sum = Add(x, bias) y = Gelu<approximate="tanh">(sum)', 20, "FastGelu"),
    ],
)
def test_gelu(tmp_path, body, opset, operator):
    assert fused(tmp_path, body, opset)[0] == {operator: 1}
