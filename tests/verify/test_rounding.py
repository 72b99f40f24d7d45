"""A difference that is only rounding passes, however large it has grown. A wrong rule beside it still fails."""

import copy

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import transformers
from onnxruntime.quantization import quantize_dynamic
from transformers.models.whisper.modeling_whisper import WhisperEncoder

import suture
from graph_text import parse
from saved_models import attempt, program

WRONG_GELU = "aten::gelu(x, ...) => x * Sigmoid(x * 1.702);"


def run(path, **feed):
    return onnxruntime.InferenceSession(path).run(None, feed)[0]


class SensitiveEncoder(torch.nn.Module):
    """As in a trained speech encoder, attention is sharp and activations are large, so rounding errors grow."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        sizes = {"encoder_layers": 6, "encoder_attention_heads": 4, "encoder_ffn_dim": 128, "max_source_positions": 100}
        self.inner = WhisperEncoder(transformers.WhisperConfig(d_model=64, num_mel_bins=8, init_std=0.7, **sizes))

    def forward(self, x):
        return self.inner(x).last_hidden_state


@torch.no_grad()
def assert_rounds_like_pytorch(path, model, x):
    exact = copy.deepcopy(model).double()(x.double()).numpy()
    assert np.abs(run(path, x=x.numpy()) - exact).max() < 5 * np.abs(model(x).numpy() - exact).max()


def test_export_does_not_refuse_what_rounds_as_pytorch_does(tmp_path):
    model, x = SensitiveEncoder().eval(), torch.randn(1, 8, 200)
    storage = [each.data_ptr() for each in model.parameters()]
    assert suture.export(model, (x,), tmp_path / "m.onnx", capture="export").verified
    assert [each.data_ptr() for each in model.parameters()] == storage and torch.get_default_dtype() == torch.float32
    assert_rounds_like_pytorch(tmp_path / "m.onnx", model, x)
    with pytest.raises(suture.MismatchError):
        suture.export(model, (x,), capture="export", rules=WRONG_GELU)


def test_the_command_does_not_refuse_what_rounds_as_pytorch_does(tmp_path):
    model, x = SensitiveEncoder().eval(), torch.randn(1, 8, 200)
    export = ["export", program(tmp_path, model, x), "-o", tmp_path / "m.onnx", "--verify"]
    status, said = attempt(*export)
    assert status == 0, said
    assert_rounds_like_pytorch(tmp_path / "m.onnx", model, x)
    (tmp_path / "r.rules").write_text(WRONG_GELU)
    status, said = attempt(*export, "--rules", tmp_path / "r.rules")
    assert status == 1, said


BLOCK = """
    k{0} = MatMul(h{0}, w{0})   t{0} = Transpose<perm=[0,2,1]>(k{0})   s{0} = MatMul(k{0}, t{0})
    d{0} = Div(s{0}, root)   p{0} = Softmax(d{0})   o{0} = MatMul(p{0}, h{0})   a{0} = Add(o{0}, k{0})
    h{1} = LayerNormalization(a{0}, gain)
"""


def quantized_stack(folder, seed=0):
    """ONNX Runtime's optimizations change a last bit here and there, which can move a value to the next level."""
    random = np.random.default_rng(seed)
    weights = {f"w{index}": random.normal(0, 0.2, (64, 64)).astype(np.float32) for index in range(6)}
    body = "".join(BLOCK.format(index, index + 1) for index in range(6))
    text = f"(float[N,128,64] h0) => (float[N,128,64] h6) {{ {body} }}"
    model = parse(text, root=np.array(2**0.5, np.float32), gain=np.ones(64, np.float32), **weights)
    del model.opset_import[1:]
    onnx.save(model, folder / "float.onnx")
    quantize_dynamic(folder / "float.onnx", folder / f"int{seed}.onnx")
    return folder / f"int{seed}.onnx"


def test_a_quantized_model_equals_itself(tmp_path):
    path = quantized_stack(tmp_path)
    status, said = attempt("verify", path, path)
    assert status == 0, said
    assert attempt("verify", path, quantized_stack(tmp_path, seed=1))[0] == 1


def test_a_quantized_model_passes_a_simplification_that_changes_no_number(tmp_path):
    path = quantized_stack(tmp_path)
    status, said = attempt("simplify", path, "-o", tmp_path / "out.onnx", "--verify")
    assert status == 0, said
    h0 = np.random.default_rng(0).normal(size=(2, 128, 64)).astype(np.float32)
    np.testing.assert_array_equal(run(tmp_path / "out.onnx", h0=h0), run(path, h0=h0))


@pytest.mark.parametrize(("levels", "status"), [(0.02, 0), (0.5, 1)])
def test_a_few_elements_may_be_a_level_off_but_not_half_of_them(tmp_path, levels, status):
    text = """(float[N,500] x) => (float[N,500] y) {
        s = Add(x, shift) q = QuantizeLinear(s, step, zero) y = DequantizeLinear(q, step, zero) }"""
    for name, shift in (("a.onnx", 0), ("b.onnx", 0.05 * levels)):
        numbers = {"shift": np.array(shift, np.float32), "step": np.array(0.05, np.float32)}
        onnx.save(parse(text, zero=np.array(128, np.uint8), **numbers), tmp_path / name)
    code, said = attempt("verify", tmp_path / "a.onnx", tmp_path / "b.onnx")
    assert code == status, said


@torch.no_grad()
def test_a_statically_quantized_network_is_verified():
    """A level that flips in one layer flips more in the next, and ONNX Runtime's integer kernels round the bias."""
    torch.manual_seed(0)
    ao, x = torch.ao.quantization, torch.randn(1, 8, 12, 12)
    layers = [each for _ in range(8) for each in (torch.nn.Conv2d(8, 8, 3, padding=1), torch.nn.ReLU())]
    for conv in layers[::2]:
        torch.nn.init.kaiming_normal_(conv.weight)
    model = torch.nn.Sequential(ao.QuantStub(), *layers[:-1], ao.DeQuantStub()).eval()
    model.qconfig = ao.get_default_qconfig(torch.backends.quantized.engine)
    ao.prepare(model, inplace=True)(x)
    ao.convert(model, inplace=True)
    assert suture.export(model, (x,), capture="trace").verified
    with pytest.raises(suture.MismatchError):
        suture.export(model, (x,), capture="trace", rules="Relu(x) => Abs(x);")
