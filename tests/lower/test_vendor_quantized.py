"""The operators of ONNX Runtime's quantizers, against its kernels."""

import ml_dtypes
import numpy as np
import pytest

import judge
from single_nodes import Fixed, Node, Result, converts, expected, integers, model_of, normal
from vendor_nodes import lowers, ms, weight

f32, i32, i8, u8 = np.float32, np.int32, np.int8, np.uint8


def steps(dtype, *shape):
    return integers(*shape, low=np.iinfo(dtype).min, high=np.iinfo(dtype).max + 1, dtype=dtype)


def signed_weight(*shape):
    """Of 7 bits, as without VNNI the kernels' products of larger ones saturate."""
    return Fixed(integers(*shape, low=-60, high=60, dtype=i8))


def grid(dtype, scale, offset=0):
    """A scale, and a zero point that is `offset` from the middle of the dtype."""
    return Fixed(np.array(scale, f32)), Fixed(np.array(np.iinfo(dtype).min + 128 + offset, dtype))


@pytest.mark.parametrize("dtype", [u8, i8])
def test_operators_on_8_bit_activations(dtype):
    """A result that lies near the middle between two steps may be rounded the other way."""
    image, other, rows = steps(dtype, 2, 4, 6, 6), steps(dtype, 4, 1, 1), steps(dtype, 3, 8)
    given, second, out, unit = (
        grid(dtype, 0.03, -8),
        grid(dtype, 0.01, 3),
        grid(dtype, 0.05, -28),
        grid(dtype, 1 / 256, -128),
    )
    columns = Fixed(f32([4, 5, 6, 7]) / 1000), Fixed(np.zeros(4, i8))
    bias = Fixed(integers(4, low=-5000, high=5000, dtype=i32))
    vectors = [Fixed(each.array.reshape(1)) for each in given]
    window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 1]}
    mean = ((image - given[1].array.astype(f32)).mean(1) * 0.6).round() + out[1].array
    zero = Fixed(np.zeros((), dtype))
    unshifted = expected(ms("QLinearLeakyRelu", image, given[0], zero, out[0], zero), 17)
    nodes = [
        ms("QLinearAdd", image, *given, other, *second, *out),
        # Without zero points the kernel crashes.
        ms("QLinearLeakyRelu", image, given[0], None, out[0], expect=unshifted),
        ms("QLinearMul", image, *given, Fixed(other), *second, *out),
        ms("QLinearWhere", normal(6, 6) > 0, image, *given, other, *second, *out),
        ms("QLinearSigmoid", image, *vectors, *unit),
        ms("QLinearLeakyRelu", image, *given, *out, alpha=0.2),
        ms("QLinearReduceMean", image, *given, *out, axes=[1], keepdims=0, expect=mean.astype(dtype)),
        *(ms("QLinearGlobalAveragePool", image, *given, *second, channels_last=last) for last in (0, 1)),
        *(
            ms("QLinearAveragePool", image, *given, *out, channels_last=k, count_include_pad=k, **window)
            for k in (0, 1)
        ),
        ms("QLinearAveragePool", image, *given, *out, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1),
        ms("QLinearConcat", *out, image, *given, image, *out, image, *second, axis=-3),
        *(ms("QLinearSoftmax", image, *given, *unit, axis=axis, opset=opset) for axis in (1, -1) for opset in (12, 13)),
        ms("QLinearSoftmax", rows, *given, *grid(dtype, 0.0123, -128), opset=13),
        ms("QLinearConv", image, *given, signed_weight(4, 6, 3, 2), *columns, *out, bias, channels_last=1, **window),
        ms("NhwcMaxPool", image, **window),
        ms("QGemm", rows, *given, signed_weight(4, 8), *columns, bias, *out, transB=1),
        ms("QGemm", rows, *given, signed_weight(3, 4), *grid(i8, 0.01, 2), None, *out, transA=1, alpha=0.5),
    ]
    model, feed = model_of(nodes, 17, dynamic=True)
    for opset in (None, 11):
        for node, got in zip(nodes, judge.run(Result(model, opset).session, feed), strict=True):
            [right] = expected(node, 17)
            assert (got.dtype, got.shape) == (right.dtype, right.shape), str(node)
            apart = abs(got.astype(int) - right)
            assert apart.max() <= 1 and apart.mean() < 0.15, str(node)


def test_operators_that_give_floats():
    x, given, lengths = steps(u8, 2, 5, 8), grid(u8, 0.02, 5), np.array([5, 3], i32)
    projection = signed_weight(8, 24), weight(24), given[0]
    ids, mask = integers(2, 3, low=0, high=5, dtype=i32), np.array([[1, 1, 0], [1, 1, 1]], i32)
    tables = [Fixed(steps(u8, *shape)) for shape in ((5, 8), (4, 8), (2, 8), (8,), (8,))]
    scales, zeros = zip(*(grid(u8, 0.01 * k, k) for k in range(1, 6)), strict=True)
    per_column = Fixed(abs(normal(24)) / 100), None, given[1], Fixed(integers(24, dtype=i8))
    lowers(
        [
            ms("QGemm", x[0], *given, signed_weight(8, 4), *grid(i8, 0.01), Fixed(integers(4, dtype=i32)), alpha=2.0),
            ms("QAttention", x, *projection, grid(i8, 0.01)[0], lengths, given[1], num_heads=2),
            ms(
                "QAttention",
                x,
                *projection,
                *per_column,
                normal(2, 2, 2, 3, 4),
                num_heads=2,
                unidirectional=1,
                outputs=2,
            ),
            ms("QEmbedLayerNormalization", ids, ids % 2, *tables, mask, *scales, *zeros, epsilon=1e-3, outputs=2),
        ],
        tolerance=1e-4,
    )


@pytest.mark.parametrize(("columns", "shift"), [((), 3), ((16,), 0)])
def test_dynamic_quantize_lstm(columns, shift):
    """It becomes the LSTM of the same weights, from which the kernel differs by rounding activations to 8 bits."""
    x, w, r = normal(5, 2, 6), signed_weight(2, 6, 16), signed_weight(2, 4, 16)
    rest = weight(2, 32), np.array([5, 3], i32), normal(2, 2, 4) / 2, normal(2, 2, 4), None
    scale, zero = np.abs(normal(2, *columns)) / 200, np.full((2, *columns), shift, i8)
    options = {"hidden_size": 4, "direction": "bidirectional", "outputs": 3}
    node = ms("DynamicQuantizeLSTM", x, w, r, *rest, *[Fixed(scale), Fixed(zero)] * 2, **options)
    assert "does not round its activations" in lowers([node], tolerance=2e-2).said
    floats = ((each.array.swapaxes(1, 2) - f32(shift)) * scale.reshape(2, -1, 1) for each in (w, r))
    node.expect = expected(Node("LSTM", x, *floats, *rest, **options), 17)
    lowers([node])


def test_packed_weights():
    def case(bits, depth, zeros=None, *rest):
        blocks = -(-depth // 16)
        packed = Fixed(integers(5, blocks, 2 * bits, low=0, high=256, dtype=np.uint8))
        if zeros == "packed":
            zeros = Fixed(integers(5 * -(-blocks * bits // 8), low=0, high=256, dtype=np.uint8))
        scales = Fixed(normal(5 * blocks) / 2**bits)
        return ms(
            "MatMulNBits", normal(2, 3, depth), packed, scales, zeros, *rest, K=depth, N=5, bits=bits, block_size=16
        )

    # The CPU kernel misreads `g_idx`, which gives the block of each row of the weight.
    regrouped = case(4, 32, None, Fixed(np.arange(32, dtype=i32) % 2))
    x, packed, scales = regrouped.inputs[:3]
    steps = np.stack([packed.array % 16, packed.array // 16], -1).reshape(5, 32).astype(f32)
    regrouped.expect = [x @ ((steps - 8) * np.tile(scales.array.reshape(5, 2), 16)).T]
    nodes = [case(bits, depth, zeros) for bits in (2, 4, 8) for depth, zeros in ((32, None), (40, "packed"))]
    result = lowers([*nodes, case(4, 32, weight(10), None, weight(5)), regrouped], tolerance=1e-4)
    assert max(len(w.raw_data) for w in result.model.graph.initializer) <= 5 * 48


def test_gather_block_quantized():
    indices = np.array([[9, 0, 4], [-1, 4, 17]])

    def packed(bits, has_zeros):
        zeros = Fixed(steps(u8, 20, 4 * bits // 8)) if has_zeros else None
        table = Fixed(steps(u8, 20, 56 * bits // 8))
        return ms("GatherBlockQuantized", table, indices, weight(20, 4), zeros, bits=bits, block_size=16)

    def narrow(dtype, axis, blocked, has_zeros):
        def numbers(*shape):
            return Fixed(integers(*shape, low=0, high=16).astype(dtype))

        blocks = (2, 33) if blocked == 0 else (20, 3)
        rest = Fixed(normal(*blocks, dtype=np.float16)), numbers(*blocks) if has_zeros else None
        axes = {"gather_axis": axis, "quantize_axis": blocked}
        return ms("GatherBlockQuantized", numbers(20, 33), indices.astype(i32), *rest, block_size=16, **axes)

    # Each row of zero points starts in a byte of its own. Release 1.26 overlooks that, and later ones do not.
    table, zeros = Fixed(np.full((2, 8), 0x55, u8)), Fixed(u8([[0x01], [0x02]]))
    odd = ms("GatherBlockQuantized", table, np.array([1]), np.ones((2, 1), f32), zeros, block_size=16)
    odd.expect = [np.full((1, 16), 3, f32)]
    lowers([odd, *(packed(bits, has_zeros) for bits in (4, 8) for has_zeros in (False, True))])
    forms = [(axis, blocked, has_zeros) for axis in (0, 1) for blocked in (0, -1) for has_zeros in (False, True)]
    converts([narrow(dtype, *form) for dtype in (ml_dtypes.int4, ml_dtypes.uint4) for form in forms], 21, dynamic=True)


def test_matmul_bnb4():
    def case(depth, width, x, **attributes):
        packed, scales = Fixed(steps(u8, -(-depth * width // 2))), Fixed(abs(normal(-(-depth * width // 16))))
        return ms("MatMulBnb4", x, packed, scales, K=depth, N=width, block_size=16, **attributes)

    lowers(
        [
            *(case(32, 4, normal(2, 3, 32), quant_type=kind) for kind in (0, 1)),
            case(11, 5, normal(2, 11), quant_type=1),
        ]
    )
