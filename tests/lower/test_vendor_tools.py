"""Whole models that ONNX Runtime's quantizers and optimizers wrote become standard ONNX with the same results."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnxruntime import quantization
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

import judge
from commands import call
from graph_text import feeds, normal, parse

LEVEL = ort.GraphOptimizationLevel


def network(wide=32):
    """A residual block with a gate, two pools and a classifier."""
    weights = {"first": (16, 3, 3, 3), "second": (wide, 16, 1, 1), "depthwise": (wide, 1, 3, 3), "bias": (wide,)}
    weights |= {"gate": (wide, wide, 1, 1), "last": (16, 2 * wide, 3, 3), "linear": (10, 16), "shift": (10,)}
    return parse(
        f"""(float[n,3,8,8] x) => (float[n,10] y, float[n,16,?,?] large) <float[4] twice = {{1, 1, 2, 2}}> {{
            a = Conv<pads=[1,1,1,1]>(x, first)  b = LeakyRelu<alpha=0.1>(a)  c = MaxPool<kernel_shape=[2,2]>(b)
            d = Conv(c, second, bias)  e = Conv<group={wide}, pads=[1,1,1,1]>(d, depthwise)  f = Add(d, e)  g = Relu(f)
            h = GlobalAveragePool(g)  i = Conv(h, gate)  j = Sigmoid(i)  k = Mul(g, j)  l = Concat<axis=1>(k, d)
            m = Conv(l, last)  o = AveragePool<kernel_shape=[2,2]>(m)  p = GlobalMaxPool(o)  q = Flatten(p)
            r = Gemm<transB=1>(q, linear, shift)  y = Softmax(r)
            large = Resize<mode="linear">(o, "", twice) }}""",
        17,
        **{name: normal(*shape) / np.float32(np.sqrt(np.prod(shape[1:]))) for name, shape in weights.items()},
    )


def saved(model, path):
    del model.opset_import[1:]
    onnx.save(model, path)
    return path


def opened(path, level=LEVEL.ORT_DISABLE_ALL, optimized=""):
    options = ort.SessionOptions()
    options.graph_optimization_level, options.optimized_model_filepath = level, str(optimized)
    options.log_severity_level = 3
    return ort.InferenceSession(path, options)


def operators(path):
    return {name.split("::")[1] for name in judge.foreign_operators(onnx.load(path))}


def fixed(source, *flags, atol=1e-5):
    """What `fix` writes must be valid and standard, and give what the source does."""
    result = source.with_name("fixed.onnx")
    judge.suture("fix", source, "-o", result, *flags)
    judge.session(result)
    for feed in feeds(onnx.load(source), firsts=(1, 3)):
        judge.compare(opened(result), feed, judge.run(opened(source), feed), 0, atol)


@pytest.mark.parametrize("wide", [20, 24, 32])
def test_a_network_that_was_saved_with_all_optimizations(tmp_path, wide):
    opened(saved(network(wide), tmp_path / "in.onnx"), LEVEL.ORT_ENABLE_ALL, tmp_path / "optimized.onnx")
    assert {"ReorderOutput", "Conv", "MaxPool"} <= operators(tmp_path / "optimized.onnx")
    here = "with" if "avx512f" in Path("/proc/cpuinfo").read_text() else "without"
    fixed(tmp_path / "optimized.onnx", "--verify", "--assume", f"optimized_{here}_avx512")


@pytest.mark.parametrize(("block", "claim"), [(8, "without"), (16, "with")])
def test_the_processor_of_blocked_channels_can_be_named(tmp_path, block, claim):
    w, x = normal(16, 16, 1, 1), normal(1, 16, 2, 2)
    stored = w.reshape(16 // block, block, 16 // block, block).transpose(0, 2, 3, 1).reshape(w.shape)
    model = parse(
        """(float[1,16,2,2] x) => (float[1,16,2,2] y) { a = com.microsoft.nchwc.ReorderInput(x)
        b = com.microsoft.nchwc.Conv(a, w)  y = com.microsoft.nchwc.ReorderOutput<channels=16>(b) }""",
        w=stored,
    )
    model.opset_import[1].domain = "com.microsoft.nchwc"
    onnx.save(model, tmp_path / "in.onnx")
    command = "fix", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx"
    with pytest.raises(judge.Fault, match="--assume optimized_with"):
        judge.suture(*command)
    judge.suture(*command, "--assume", f"optimized_{claim}_avx512")
    judge.compare(judge.session(tmp_path / "out.onnx"), {"x": x}, [np.einsum("oihw,nihw->nohw", w, x)], 0, 1e-5)


class Samples(quantization.CalibrationDataReader):
    def __init__(self, model):
        self.feeds = iter(feeds(model))

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("form", ["QOperator", "QDQ"])
@pytest.mark.parametrize("level", [LEVEL.ORT_DISABLE_ALL, LEVEL.ORT_ENABLE_ALL], ids=["plain", "optimized"])
def test_a_statically_quantized_network(tmp_path, form, level):
    """A step of the outputs is about 0.05, and one that is rounded the other way moves later layers too."""
    model = network()
    quantization.quantize_static(
        saved(model, tmp_path / "in.onnx"),
        tmp_path / "quantized.onnx",
        Samples(model),
        quantization.QuantFormat[form],
        activation_type=quantization.QuantType.QUInt8,
        per_channel=True,
        reduce_range=True,
        extra_options={"UseQDQContribOps": True},
    )
    opened(tmp_path / "quantized.onnx", level, tmp_path / "optimized.onnx")
    assert operators(tmp_path / "optimized.onnx")
    fixed(tmp_path / "optimized.onnx", atol=0.1)


def language_model():
    text = "(int64[n,5] ids) => (float[n,5,24] y) { e = Gather(table, ids)  h = MatMul(e, up)  y = Tanh(h) }"
    return parse(text, 21, table=normal(9, 64), up=normal(64, 24) / 8)


@pytest.mark.parametrize("is_symmetric", [False, True])
def test_weights_of_4_bits(tmp_path, is_symmetric):
    source = str(saved(language_model(), tmp_path / "in.onnx"))
    both = {"op_types_to_quantize": ("MatMul", "Gather"), "quant_axes": (("MatMul", 0), ("Gather", 1))}
    for quantizer, written in (
        (MatMulNBitsQuantizer(source, block_size=32, is_symmetric=is_symmetric, **both), "GatherBlockQuantized"),
        (MatMulBnb4Quantizer(onnx.load(source), int(is_symmetric), 32), "MatMulBnb4"),
    ):
        quantizer.process()
        onnx.save(quantizer.model.model, tmp_path / "quantized.onnx")
        assert written in operators(tmp_path / "quantized.onnx")
        fixed(tmp_path / "quantized.onnx", "--verify")


def test_activations_that_may_be_rounded_are_verified_unrounded(tmp_path):
    quantizer = MatMulNBitsQuantizer(
        str(saved(language_model(), tmp_path / "in.onnx")), block_size=32, accuracy_level=4
    )
    quantizer.process()
    onnx.save(quantizer.model.model, tmp_path / "quantized.onnx")
    done = judge.suture("fix", tmp_path / "quantized.onnx", "-o", tmp_path / "fixed.onnx", "--verify")
    assert "without accuracy_level=4" in " ".join((done.stdout + done.stderr).split())


def test_the_advice_for_a_dynamically_quantized_lstm_works(tmp_path):
    model = parse(
        "(float[5,n,6] x) => (float[5,1,n,4] y) { y = LSTM<hidden_size=4>(x, w, r) }",
        17,
        w=normal(1, 16, 6),
        r=normal(1, 16, 4),
    )
    source, result = tmp_path / "quantized.onnx", tmp_path / "fixed.onnx"
    quantization.quantize_dynamic(saved(model, tmp_path / "in.onnx"), source, reduce_range=True)
    assert "suture verify --lossy" in call("fix", source, "-o", result, "--verify").stderr
    fixed(source, atol=0.2)
    judge.suture("verify", source, result, "--lossy", "--min-cosine", 0.99)
