import onnx
import pytest
import torch
import torch.ao.quantization.fx._decomposed  # registers quantized_decomposed
import torch.nn.functional as F
from torch import nn
from torch.ao import quantization
from torch.ao.nn import intrinsic

import suture
from oracle import check, floats, ints, refuses
from saved_models import Converted, attempt, traced

aten, quantized, decomposed = torch.ops.aten, torch.ops.quantized, torch.ops.quantized_decomposed
IMAGE = ("B", 4, 6, 6)
SCALES, ZEROS = floats((4,), 0.01, 0.05), ints((4,), 0, 9, torch.int32)
STEP = 0.02
# A result that lies halfway between two levels may be rounded to either.
ONE_LEVEL = {"atol": 1.01 * STEP}


def quantize(x):
    return torch.quantize_per_tensor(x, STEP, 120, torch.quint8)


def test_fake_quantization():
    model = check(
        [
            (lambda x: torch.fake_quantize_per_tensor_affine(x, 0.01, 3, -128, 127), IMAGE),
            (lambda x: torch.fake_quantize_per_tensor_affine(x, 0.1, 8, 0, 15), IMAGE),
            (lambda x: torch.fake_quantize_per_tensor_affine(x, 1 / 512, 0, -1000, 1000), IMAGE),
            (lambda x, s, z: torch.fake_quantize_per_tensor_affine(x, s[:1], z[:1], 0, 255), IMAGE, SCALES, ZEROS),
            (lambda x, s, z: torch.fake_quantize_per_channel_affine(x, s, z, 1, -127, 127), IMAGE, SCALES, ZEROS),
        ],
    )
    assert model.op_types["QuantizeLinear"] == model.op_types["DequantizeLinear"] == 4


def test_the_kernels_behind_fake_quantization():
    def kernels(x, s, z):
        return (
            aten.fake_quantize_per_tensor_affine_cachemask(x, 0.01, 3, -128, 127)[0],
            aten.fake_quantize_per_channel_affine_cachemask(x, s, z, 1, 0, 255)[0],
            aten._fake_quantize_per_tensor_affine_cachemask_tensor_qparams(x, s[:1], z[:1], torch.tensor(1), 0, 255)[0],
        )

    check((kernels, IMAGE, SCALES, ZEROS))


def test_decomposed_operators():
    def per_tensor(x):
        scale, zero = decomposed.choose_qparams.tensor(x, -128, 127, 1e-7, torch.int8)
        q = decomposed.quantize_per_tensor.tensor(x, scale, zero, -128, 127, torch.int8)
        return q, decomposed.dequantize_per_tensor.tensor(q, scale, zero, -128, 127, torch.int8)

    def per_channel(x, s, z):
        q = decomposed.quantize_per_channel(x, s, z, 1, 0, 127, torch.uint8)
        return q, decomposed.dequantize_per_channel(q, s, None, 1, 0, 127, torch.uint8)

    def per_token(x, s, z):
        q = decomposed.quantize_per_token(x, s[:, None], z[:, None], -128, 127, torch.int8)
        return q, decomposed.dequantize_per_token(q, s[:, None], z[:, None], -128, 127, torch.int8, torch.float32)

    def per_group(x, s, z):
        q = decomposed.quantize_per_channel_group(x, s.view(2, 2), z.view(2, 2), -8, 7, torch.int8, 3)
        return q, decomposed.dequantize_per_channel_group(q, s.view(2, 2), None, -8, 7, torch.int8, 3, torch.float32)

    check(
        [
            (per_tensor, IMAGE),
            (per_channel, IMAGE, SCALES, ZEROS),
            (per_token, (4, 5), SCALES, ZEROS),
            (per_group, floats((2, 6), -0.3, 0.3), SCALES, ZEROS),
        ],
        route="pt2",
    )


def test_quantized_tensors():
    check(
        [
            (lambda x: quantize(x).int_repr(), IMAGE),
            (lambda x: torch.quantize_per_tensor(x, 1 / 512, 5, torch.qint32).dequantize(), IMAGE),
            (lambda x, s, z: torch.quantize_per_channel(x, s, z, 1, torch.qint8).dequantize(), IMAGE, SCALES, ZEROS),
            (lambda x: quantize(x).relu().permute(0, 2, 3, 1).flatten(1).dequantize(), IMAGE),
            (lambda x: F.max_pool2d(quantize(x), 2).chunk(2, 1)[1].dequantize(), IMAGE),
        ]
    )


def test_operators_on_quantized_tensors():
    output = (STEP, 110)
    weight, bias = torch.full((4,), 0.7), torch.linspace(-1, 1, 4)
    operators = [
        lambda q: F.adaptive_avg_pool2d(q, 2),
        lambda q: q.view(q.size(0), -1).sigmoid(),
        torch.tanh,
        quantized.relu6,
        lambda q: quantized.add(q, q.transpose(2, 3), *output),
        lambda q: quantized.add_relu(q, q.transpose(2, 3), *output),
        lambda q: quantized.mul(q, q, *output),
        lambda q: quantized.matmul(q, q, *output),
        lambda q: quantized.cat([q, q.relu()], 1, *output),
        lambda q: quantized.batch_norm2d(q, weight, bias, bias, weight, 1e-5, *output),
        lambda q: quantized.batch_norm2d_relu(q, weight, bias, bias, weight, 1e-5, *output),
        lambda q: quantized.instance_norm(q, weight, bias, 1e-5, *output),
        lambda q: quantized.group_norm(q, 2, weight, bias, 1e-5, *output),
        lambda q: quantized.layer_norm(q, [6], torch.ones(6), torch.zeros(6), 1e-5, *output),
        lambda q: quantized.softmax(q, 1, *output),
        lambda q: quantized.sigmoid(q, *output),
        lambda q: quantized.hardswish(q, *output),
        lambda q: quantized.leaky_relu(q, 0.2, False, *output),
        lambda q: quantized.elu(q, *output, 0.5),
    ]
    check((lambda x: [operator(quantize(x)).dequantize() for operator in operators], IMAGE), **ONE_LEVEL)


def converted(layer):
    """The layer in int8, with scales that do not depend on calibration."""
    activation = quantization.FixedQParamsObserver.with_args(scale=STEP, zero_point=120)
    # Seven bits, so that no integer kernel saturates.
    weight = quantization.PerChannelMinMaxObserver.with_args(
        dtype=torch.qint8, qscheme=torch.per_channel_symmetric, quant_min=-64, quant_max=63
    )
    if isinstance(layer, nn.modules.conv._ConvTransposeNd):
        weight = quantization.MinMaxObserver.with_args(dtype=torch.qint8, quant_min=-64, quant_max=63)
    model = nn.Sequential(quantization.QuantStub(), layer, quantization.DeQuantStub()).eval()
    model.qconfig = quantization.QConfig(activation, weight)
    return quantization.convert(quantization.prepare(model))


def test_converted_layers():
    line, volume = ("B", 4, 6), ("B", 4, 3, 3, 3)
    layers = [
        (nn.Linear(6, 3), IMAGE),
        (intrinsic.LinearReLU(nn.Linear(6, 3), nn.ReLU()), ("B", 6)),
        (nn.Conv1d(4, 3, 3, stride=2, padding=1), line),
        (intrinsic.ConvReLU1d(nn.Conv1d(4, 3, 3), nn.ReLU()), line),
        (nn.Conv2d(4, 6, 3, (1, 2), (1, 0), groups=2), IMAGE),
        (intrinsic.ConvReLU2d(nn.Conv2d(4, 3, 2, dilation=2, bias=False), nn.ReLU()), IMAGE),
        (nn.Conv3d(4, 3, 2), volume),
        (intrinsic.ConvReLU3d(nn.Conv3d(4, 3, 2), nn.ReLU()), volume),
        (nn.ConvTranspose1d(4, 3, 3, 2), line),
        (nn.ConvTranspose2d(4, 3, 3, 2, 1, 1), IMAGE),
    ]
    model = check([(converted(layer), shape) for layer, shape in layers], **ONE_LEVEL)
    assert model.op_types["DequantizeLinear"] == 3 * len(layers)


def test_quantization_aware_training():
    model = nn.Sequential(quantization.QuantStub(), nn.Conv2d(4, 3, 2))
    model.qconfig = quantization.get_default_qat_qconfig("x86")
    model = quantization.prepare_qat(model)
    model(torch.randn(2, 4, 6, 6))
    refuses((model, IMAGE), "disable_observer")
    assert check((model.apply(quantization.disable_observer), IMAGE)).op_types["QuantizeLinear"] == 3


def test_dynamic_quantization():
    layers = nn.Sequential(nn.Linear(6, 3)), nn.Sequential(intrinsic.LinearReLU(nn.Linear(6, 3), nn.ReLU()))
    models = [quantization.quantize_dynamic(layer, {type(layer[0])}) for layer in layers]
    models.append(quantization.quantize_dynamic(layers[0], dtype=torch.float16))
    check([(model, IMAGE) for model in models])


def test_arithmetic_with_a_number():
    def function(x):
        q = quantize(x)
        sums = [quantized.add_scalar(q, number) for number in (0.51, 3.0, -3.0)]
        return [
            each.dequantize() for each in (*sums, *(quantized.mul_scalar(q, number) for number in (1 / 6, 0, -0.5)))
        ]

    check((function, IMAGE), atol=1.2 * STEP)


def test_learned_fake_quantization():
    def function(x, s, z):
        return (
            aten._fake_quantize_learnable_per_tensor_affine(x, s[:1], z[:1], 0, 255, 1.0),
            aten._fake_quantize_learnable_per_channel_affine(x, s, z, 1, 0, 15, 1.0),
        )

    check((function, IMAGE, SCALES, floats((4,), -2, 20)))


def test_layers_of_volumes():
    torch.manual_seed(0)
    layers = (
        nn.BatchNorm3d(2),
        intrinsic.BNReLU3d(nn.BatchNorm3d(2), nn.ReLU()),
        nn.ConvTranspose3d(2, 2, 2),
    )
    for layer in layers:
        model = nn.Sequential(quantization.QuantStub(), layer, quantization.DeQuantStub()).eval()
        model.qconfig = quantization.default_qconfig
        quantization.prepare(model, inplace=True)(torch.randn(8, 2, 3, 3, 3))
        model = quantization.convert(model)
        check((model, ("B", 2, 3, 3, 3)), atol=1.01 * float(model[1].scale))


def test_weights_alone():
    def converted(layer):
        layer.qconfig = quantization.float_qparams_weight_only_qconfig
        return quantization.convert(quantization.prepare(nn.Sequential(layer).eval()))[0]

    torch.manual_seed(0)
    bag = converted(nn.EmbeddingBag(10, 8, mode="sum", include_last_offset=True))
    model = check(
        [
            (converted(nn.Embedding(10, 8)), ints(("B", 3), 0, 10)),
            (bag, ints((5,), 0, 10), torch.tensor([0, 2, 2, 5])),
            (converted(nn.EmbeddingBag(10, 8, mode="sum")), ints(("B", 3), 0, 10)),
            (aten._weight_int8pack_mm, ("B", 16), ints((4, 16), dtype=torch.int8), SCALES),
        ]
    )
    assert {each.data_type for each in model.model.graph.initializer if each.dims == [10, 8]} == {
        onnx.TensorProto.UINT8
    }


class Recurrent(nn.Module):
    def __init__(self, layer, lengths=None):
        super().__init__()
        self.layer, self.lengths = layer, lengths

    def forward(self, x):
        if self.lengths is None:
            return self.layer(x)
        packed, state = self.layer(nn.utils.rnn.pack_padded_sequence(x, self.lengths))
        return packed.data, state


@pytest.mark.parametrize("dtype", [torch.qint8, torch.float16])
def test_dynamically_quantized_recurrent_layers(dtype):
    torch.manual_seed(0)
    layers = [nn.LSTM(8, 6, 2, batch_first=True), nn.GRU(8, 6, bidirectional=True)]
    cases = [(Recurrent(layer), ("T", "B", 8)) for layer in layers]
    cases.append((Recurrent(nn.LSTM(8, 6, 2, bidirectional=True), torch.tensor([5, 3, 1])), (5, 3, 8)))
    cells = nn.LSTMCell(8, 6), nn.GRUCell(8, 6), nn.RNNCell(8, 6), nn.RNNCell(8, 6, nonlinearity="relu")
    cases += [(Recurrent(cell), ("B", 8)) for cell in cells]
    check([(quantization.quantize_dynamic(model, dtype=dtype), shape) for model, shape in cases], atol=5e-3)


def test_a_model_that_rounds_to_the_next_level_verifies(tmp_path):
    def network():
        layers = [nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 16, 3), nn.ReLU(), nn.Conv2d(16, 16, 3)]
        model = nn.Sequential(quantization.QuantStub(), *layers, quantization.DeQuantStub()).eval()
        model.qconfig = quantization.get_default_qconfig("x86")
        quantization.prepare(model, inplace=True)(torch.randn(8, 3, 24, 24))
        return quantization.convert(model)

    torch.manual_seed(0)
    model, x = network(), torch.randn(2, 3, 24, 24)
    assert suture.export(model, (x,)).verified
    converted = Converted(traced(tmp_path, model, x), tmp_path, flags=["--verify"])
    assert attempt("verify", traced(tmp_path, network(), x), converted.path)[0] == 1


def test_an_unknown_quantized_operator_is_refused():
    refuses((lambda x: quantize(x).sort()[0].dequantize(), IMAGE), "aten::sort", "quantized")


def test_a_default_session_does_not_round_the_input_of_quantized_weights():
    """ONNX Runtime fuses a MatMul of dequantized weights into a coarser MatMulNBits."""
    torch.manual_seed(0)
    dynamic = quantization.quantize_dynamic(nn.Sequential(nn.Linear(64, 32)).eval())
    weight = torch.quantize_per_tensor(torch.randn(32, 64), STEP, 0, torch.qint8).int_repr()

    def weight_only(x):
        return F.linear(x, decomposed.dequantize_per_tensor(weight, STEP, 0, -128, 127, torch.int8))

    check((dynamic, (2, 5, 64)), atol=1e-3)
    check((weight_only, (2, 5, 64)), route="pt2", atol=1e-3)


def clipped_in_place(x):
    q = torch.quantize_per_tensor(x * 9, 0.1, 100, torch.quint8)
    return torch.ops.quantized.relu6(q, True).dequantize(), q.dequantize()


def test_a_quantized_relu6_in_place_changes_its_argument():
    check((clipped_in_place, IMAGE), route="script", atol=0.11)
