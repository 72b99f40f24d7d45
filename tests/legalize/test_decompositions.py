"""Operators that an opset lacks, against ONNX Runtime's kernels for them."""

from itertools import product

import numpy as np
import onnx
import torch
import torch.nn.functional as F

from single_nodes import Fixed, Node, by_reference, converts, integers, normal

f32 = np.float32
IMAGE = normal(2, 4, 5, 6)


def scalar(value, dtype=np.int64):
    return Fixed(np.array(value, dtype))


def test_formulas():
    x = np.append(normal(20) * 3, f32(0))
    ties = np.array([1, 2, np.nan, 3], f32), np.array([1, 3, 0, 2], f32)
    converts(
        [
            *(Node(name, x) for name in ("Gelu", "Mish", "HardSwish", "Swish")),
            Node("Gelu", x, approximate="tanh"),
            Node("Gelu", x.astype(np.float16)),
            Node("Swish", x, alpha=1.5),
            Node("Celu", x, alpha=2.0),
            by_reference("Celu", x, alpha=-2.0),
            Node("GreaterOrEqual", *ties),
            Node("LessOrEqual", *ties),
            Node("CastLike", x, integers(1)),
            Node("Bernoulli", np.array([0, 1, 1, 0], f32), expect=np.array([0, 1, 1, 0], f32)),
            Node("Clip", integers(9), scalar(-2), scalar(3)),
            Node("Max", integers(9, dtype=np.int32), integers(9, dtype=np.int32), integers(1, dtype=np.int32)),
        ],
        source=24,
        to=[11, 14],
    )


def test_normalizations():
    large = (normal(3, 8) * 900).astype(np.float16)
    channels = [normal(4), normal(4), normal(4), abs(normal(4))]
    converts(
        [
            Node("LayerNormalization", IMAGE, normal(6), normal(6)),
            Node("LayerNormalization", IMAGE, normal(5, 6), axis=2, epsilon=0.1, outputs=3),
            Node("LayerNormalization", large, normal(8, dtype=np.float16)),
            Node("RMSNormalization", IMAGE, normal(5, 6), axis=-2),
            Node("RMSNormalization", large, normal(8, dtype=np.float16)),
            Node("GroupNormalization", IMAGE, normal(4), normal(4), num_groups=2),
            Node("BatchNormalization", IMAGE, *channels, training_mode=1, outputs=3),
        ],
        source=23,
        to=[11, 16],
        dynamic=True,
    )


def test_grid_sample():
    nodes = []
    for rank, mode, padding, corners in product(
        (2, 3), ("linear", "nearest", "cubic"), ("zeros", "border", "reflection"), (0, 1)
    ):
        if (rank, mode) != (3, "cubic"):
            x, grid = (
                normal(2, 3, *(4, 1, 5)[-rank:]) if corners else normal(2, 3, *(3, 4, 5)[-rank:]),
                normal(2, *(2, 3, 4)[-rank:], rank) * 2,
            )
            torch_mode = mode if mode == "nearest" else "bi" + mode
            right = F.grid_sample(torch.tensor(x), torch.tensor(grid), torch_mode, padding, bool(corners))
            nodes.append(
                Node("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=corners, expect=right)
            )
    converts(nodes, source=20, to=[11], dynamic=True)


def test_other_sampling():
    weight = normal(6, 2, 2, 3)
    geometry = {"strides": [2, 1], "pads": [1, 0, 0, 2], "dilations": [1, 2]}
    pool = {"kernel_shape": [2, 2], "dilations": [2, 3], "strides": [2, 2], "pads": [1, 0, 1, 0]}
    converts(
        [
            *(Node("AffineGrid", normal(2, 2, 3), [2, 1, 4, 5], align_corners=k) for k in (0, 1)),
            Node("AffineGrid", normal(2, 3, 4), np.array([2, 1, 3, 4, 5])),
            Node("DeformConv", IMAGE, Fixed(weight), normal(2, 12, 4, 4), group=2),
            Node(
                "DeformConv",
                IMAGE,
                Fixed(weight),
                normal(2, 24, 3, 4),
                normal(6),
                normal(2, 12, 3, 4),
                group=2,
                offset_group=2,
                **geometry,
            ),
            *(Node("AveragePool", IMAGE, ceil_mode=c, count_include_pad=k, **pool) for c in (0, 1) for k in (0, 1)),
            Node("LpPool", IMAGE, ceil_mode=1, **pool),
        ],
        source=20,
        to=[11, 18],
        dynamic=True,
    )


def test_scatters_with_repeated_indices():
    reductions = ("add", "mul", "max", "min")
    data, places = normal(4, 5), integers(3, 9, low=-5, high=5)
    rows = np.array([[[0, 1], [3, -1]], [[0, 1], [-4, 1]]])
    converts(
        [
            *(Node("ScatterElements", data, places, normal(3, 9), axis=-1, reduction=each) for each in reductions),
            *(Node("ScatterND", normal(4, 5, 3), rows, normal(2, 2, 3), reduction=each) for each in reductions),
            Node("ScatterElements", integers(6), integers(20, low=0, high=3), integers(20), reduction="add"),
            Node("ScatterElements", normal(6), integers(0), normal(0), reduction="add"),
        ],
        source=18,
        to=[11, 16],
        dynamic=True,
    )


def test_rearrangements():
    cache, update = normal(2, 3, 6, 4), normal(2, 3, 2, 4)
    converts(
        [
            Node("Trilu", IMAGE),
            Node("Trilu", integers(4, 3), np.array(-1), upper=0),
            Node("Trilu", normal(3, 3) > 0, scalar(1)),
            Node("Col2Im", normal(2, 12, 20), np.array([5, 6]), [2, 3], pads=[0, 1, 0, 0]),
            by_reference("Col2Im", normal(1, 8, 4), [4, 3, 5], [2, 2, 2], strides=[2, 1, 3], dilations=[1, 2, 1]),
            Node("CenterCropPad", IMAGE, np.array([8, 3]), axes=[-2, 3]),
            Node("GatherND", IMAGE, integers(2, 3, 2, low=-4, high=4), batch_dims=1),
            Node("Split", IMAGE, np.array([1, 3, 2]), axis=3, outputs=3),
            Node("TensorScatter", cache, update),
            Node("TensorScatter", cache, update, np.array([5, 1]), mode="circular"),
        ],
        source=24,
        to=[11, 17],
        dynamic=True,
    )


def test_signals():
    real, both = normal(2, 7, 3, 1), normal(2, 6, 2)
    converts(
        [
            Node("DFT", real, None, scalar(1), onesided=1),
            Node("DFT", both, np.array(9)),
            Node("DFT", both, scalar(4), inverse=1),
            by_reference("DFT", both, inverse=1, onesided=1),
            by_reference("DFT", both, scalar(7), inverse=1, onesided=1),
            Node("STFT", normal(2, 30, 1), scalar(4), normal(8)),
            Node("STFT", normal(1, 30, 1), np.array(5), None, scalar(6), onesided=0),
            *(
                Node(f"{name}Window", np.array(7), periodic=k)
                for name in ("Hann", "Hamming", "Blackman")
                for k in (0, 1)
            ),
        ],
        source=20,
        to=[13],
        dynamic=True,
    )


def test_attention():
    q, k, v = normal(2, 4, 3, 8), normal(2, 2, 5, 8), normal(2, 2, 5, 6)
    past = normal(2, 2, 4, 8), normal(2, 2, 4, 6)
    seen = np.array([[1, 0, 1, 1, 0], [0, 0, 0, 0, 0], [1, 1, 1, 1, 1]], bool)
    tables = normal(9, 4), normal(9, 4)
    converts(
        [
            Node("Attention", q, k, v),
            Node("Attention", q, k, v, is_causal=1, scale=0.2),
            Node(
                "Attention",
                q,
                k,
                v,
                seen,
                expect=F.scaled_dot_product_attention(*map(torch.tensor, (q, k, v, seen)), enable_gqa=True),
            ),
            Node("Attention", q, k, v, normal(3, 9), *past, is_causal=1, outputs=4, qk_matmul_output_mode=3),
            Node("Attention", q, k, v, None, None, None, np.array([2, 4])),
            by_reference("Attention", q, k, v, normal(3, 5), softcap=1.5),
            Node("Attention", normal(2, 3, 12), normal(2, 5, 4), normal(2, 5, 4), q_num_heads=3, kv_num_heads=1),
            Node("RotaryEmbedding", q, *tables, integers(2, 3, low=0, high=9)),
            Node("RotaryEmbedding", q, normal(2, 3, 2), normal(2, 3, 2), interleaved=1, rotary_embedding_dim=4),
            Node("RotaryEmbedding", normal(2, 3, 16), *tables, integers(2, 3, low=0, high=9), num_heads=2),
        ],
        source=24,
        to=[11, 20],
        dynamic=True,
    )


def test_bits_and_quantization():
    def whole_range(dtype):
        return integers(3, 5, low=-(2**63), high=2**63, dtype=dtype)

    dtypes = (np.int8, np.uint8, np.int32, np.int64, np.uint64)
    scales, zeros = abs(normal(4)) / 50, integers(4, dtype=np.int8)
    converts(
        [
            *(
                Node("Bitwise" + name, whole_range(d), whole_range(d)[0])
                for name in ("And", "Or", "Xor")
                for d in dtypes
            ),
            *(Node("BitwiseNot", whole_range(d)) for d in dtypes),
            Node("QuantizeLinear", IMAGE, scales, zeros),
            Node("QuantizeLinear", IMAGE, np.array(1e-4, f32), output_dtype=onnx.TensorProto.INT16),
            Node("DequantizeLinear", integers(3, 4, dtype=np.int8), scales, zeros),
            Node("DequantizeLinear", integers(3, 7, dtype=np.int8), normal(3, 2), block_size=4),
        ],
        source=21,
        to=[11, 17],
    )


def test_cumulative_product():
    nodes = [Node("CumProd", normal(7, 2), scalar(0), exclusive=e, reverse=r) for e in (0, 1) for r in (0, 1)]
    # Every running product is finite, though the product of two neighbours is not.
    extremes = f32([[0, 1e25, 1e25, 1], [1e-30, 1e25, 1e25, 1e-20]])
    nodes.append(Node("CumProd", extremes, scalar(1), expect=extremes.cumprod(1)))
    nodes.append(Node("CumProd", normal(0, 2), scalar(0), expect=normal(0, 2)))
    converts([*nodes, Node("CumProd", integers(2, 5), scalar(-1))], source=26, to=[13], dynamic=True)


def test_einsum():
    equations = {
        "ij,jk": [(2, 3), (3, 4)],
        "bhid,bhjd->bhij": [(2, 3, 4, 5), (2, 3, 6, 5)],
        "...ij, jk -> ...ki": [(2, 3, 4, 5), (5, 2)],
        "i,j->ji": [(3,), (4,)],
        "ab,bc,cd->d": [(2, 3), (3, 4), (4, 5)],
        "ji": [(2, 3)],
        "i,i": [(3,), (3,)],
        "ij,ij->": [(1, 3), (3, 1)],
    }
    nodes = [Node("Einsum", *(normal(*s) for s in shapes), equation=text) for text, shapes in equations.items()]
    converts(nodes, source=12, to=[11])
