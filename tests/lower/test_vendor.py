"""Vendor operators, against ONNX Runtime's own kernels, or else against the PyTorch that their makers describe."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision
from onnx.reference import ReferenceEvaluator

from single_nodes import Fixed, Node, Result, converts, expected, integers, model_of, normal, refusal

f32, i32 = np.float32, np.int32
TOKENS = normal(2, 3, 16)


def ms(name, *inputs, **attributes):
    return Node("com.microsoft::" + name, *inputs, **attributes)


def weight(*shape):
    return Fixed(normal(*shape) / 2)


def lowers(nodes, **options):
    return converts(nodes, source=17, to=[None, 24], dynamic=True, **options)


def test_formulas():
    x, bias = TOKENS, normal(16)
    value, gate = torch.tensor(x + bias).chunk(2, -1)
    bytes_, signed = (
        integers(3, 16, low=0, high=255, dtype=np.uint8),
        Fixed(integers(16, 4, low=-60, high=60, dtype=np.int8)),
    )
    scale, zero = np.array(0.02, f32), np.array(9, np.uint8)
    lowers(
        [
            ms("Gelu", x),
            ms("BiasGelu", x, bias),
            ms("FastGelu", x),
            ms("FastGelu", x, bias),
            ms("QuickGelu", x),
            ms("QuickGelu", x, alpha=1.0),
            ms("BiasAdd", x, bias, x, expect=x + bias + x),
            ms("BiasSplitGelu", x, bias, expect=value * F.gelu(gate)),
            ms("Trilu", x, np.array(1), upper=0),
            ms("QuantizeLinear", x, scale, zero),
            ms("DequantizeLinear", bytes_, abs(normal(16)), bytes_[0], axis=1),
            ms("MatMulIntegerToFloat", bytes_, signed, scale, abs(normal(4)), zero, None, normal(4)),
            ms("DynamicQuantizeMatMul", x, signed, scale),
        ]
    )


def test_inverse():
    lowers([ms("Inverse", normal(2, 4, 4) + 3 * np.eye(4, dtype=f32))])


def test_fused_products():
    image, kernel = normal(2, 4, 5, 5), weight(6, 2, 3, 3)
    activations = {"Relu": [], "Sigmoid": [], "LeakyRelu": [0.1], "Clip": [-0.5, 1.0], "HardSigmoid": [0.3, 0.4]}
    convolutions = [
        ms(
            "FusedConv",
            image,
            kernel,
            weight(6),
            activation=name,
            group=2,
            pads=[1, 0, 1, 0],
            **({"activation_params": numbers} if numbers else {}),
        )
        for name, numbers in activations.items()
    ]
    lowers(
        [
            *convolutions,
            ms("FusedConv", image, kernel, weight(6), normal(2, 6, 2, 2), activation="Tanh", group=2, strides=[2, 2]),
            ms("FusedGemm", normal(2, 3), weight(4, 3), weight(4), transB=1, beta=2.0, activation="Relu"),
            ms("FusedGemm", normal(2, 3), weight(3, 4), activation="LeakyRelu", activation_alpha=0.2),
            ms("FusedMatMul", TOKENS, TOKENS, transB=1, alpha=0.25),
            ms("FusedMatMul", normal(4, 2, 3, 5), normal(4, 2, 3, 6), transBatchA=1, transA=1, transBatchB=1),
        ]
    )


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


def test_normalizations():
    x, scale, shift = TOKENS, weight(16), weight(16)
    with_sum = [True, False, False, True]
    ids = integers(2, 3, low=0, high=5, dtype=i32)
    mask = np.array([[1, 1, 0], [1, 1, 1]], i32)
    image, gamma, beta = normal(2, 6, 3, 4), normal(6), normal(6)
    grouped = F.group_norm(torch.tensor(image), 3, torch.tensor(gamma), torch.tensor(beta), 1e-3)
    lowers(
        [
            ms("SkipLayerNormalization", x, normal(2, 3, 16), scale),
            ms("SkipLayerNormalization", x, weight(3, 16), scale, shift, weight(16), epsilon=0.1, outputs=with_sum),
            ms("SkipSimplifiedLayerNormalization", x, x, scale, shift, epsilon=0.1, outputs=with_sum),
            Node("SimplifiedLayerNormalization", x, scale, epsilon=0.1, outputs=2),
            ms(
                "EmbedLayerNormalization",
                ids,
                ids % 2,
                weight(5, 16),
                weight(8, 16),
                weight(2, 16),
                scale,
                shift,
                mask,
                outputs=3,
            ),
            ms(
                "EmbedLayerNormalization",
                ids,
                None,
                weight(5, 16),
                weight(8, 16),
                None,
                scale,
                shift,
                None,
                ids[::-1],
                outputs=2,
            ),
            ms("GroupNorm", image, gamma, beta, groups=3, activation=0, channels_last=0, epsilon=1e-3, expect=grouped),
            ms(
                "GroupNorm",
                np.moveaxis(image, 1, 3),
                gamma,
                beta,
                groups=3,
                activation=1,
                epsilon=1e-3,
                expect=F.silu(grouped).movedim(1, 3),
            ),
        ]
    )


def test_float16_is_widened_where_the_kernels_widen_it():
    """The sums pass 65504. Unlike ONNX Runtime on a CPU, the reference evaluator rounds every value to float16."""
    x, w = np.full((2, 64), 100, np.uint8), np.full((64, 3), 100, np.int8)
    large = np.linspace(-40000, 40000, 16).astype(np.float16).reshape(1, 2, 8)
    scales = np.float16([2**-6]), np.float16([2**-7])
    product = ms("MatMulIntegerToFloat", x, Fixed(w), *scales, expect=np.full((2, 3), 640000 * 2**-13))
    for node in (product, ms("SkipLayerNormalization", large, large, Fixed(np.ones(8, np.float16)), epsilon=1e-5)):
        model, feed = model_of([node], 20)
        [got] = ReferenceEvaluator(Result(model).model).run(None, feed)
        assert got.dtype == np.float16
        np.testing.assert_allclose(got, expected(node, 20)[0], rtol=1e-2)


MASKS = [
    None,
    np.array([2, 3], i32),
    np.array([3, 2, 1, 0], i32),
    np.array([[1, 1, 0], [0, 1, 1]], i32),
    np.array([[[1, 0, 1]] * 3, np.eye(3)], i32),
]


def test_attention():
    projection = weight(16, 48), weight(48)
    lowers(
        [
            *(ms("Attention", TOKENS, *projection, mask, num_heads=2) for mask in MASKS),
            ms("Attention", TOKENS, *projection, None, None, normal(2, 2, 3, 3), num_heads=2, scale=0.1),
            ms("Attention", TOKENS, *projection, MASKS[3], num_heads=2, mask_filter_value=-2.0),
            ms(
                "Attention",
                TOKENS,
                *projection,
                np.ones((2, 7), i32),
                normal(2, 2, 4, 4, 4),
                num_heads=4,
                unidirectional=1,
                outputs=2,
            ),
            ms("Attention", TOKENS, weight(16, 20), weight(20), num_heads=2, qkv_hidden_sizes=[4, 4, 12]),
        ]
    )


def test_multi_head_attention():
    q, k, v = TOKENS, normal(2, 3, 16), normal(2, 3, 16)
    past = normal(2, 2, 4, 8), normal(2, 2, 4, 8)
    apart = [torch.tensor(x).view(2, 3, 2, 8) for x in (q, k, v)]
    plain = F.scaled_dot_product_attention(*(x.transpose(1, 2) for x in apart)).transpose(1, 2).flatten(2)
    lowers(
        [
            *(ms("MultiHeadAttention", q, k, v, weight(48), mask, num_heads=2) for mask in (None, MASKS[1], MASKS[3])),
            ms("MultiHeadAttention", q, normal(2, 5, 16), normal(2, 5, 6), None, None, weight(1, 2, 3, 5), num_heads=2),
            ms("MultiHeadAttention", q, *past, weight(48), num_heads=2),
            ms("MultiHeadAttention", q, k, v, None, None, None, *past, num_heads=2, unidirectional=1, outputs=3),
            # The last query sees every key.
            *(
                ms(
                    "MultiHeadAttention",
                    q[:, :count],
                    normal(2, 5, 16),
                    normal(2, 5, 16),
                    num_heads=2,
                    unidirectional=1,
                )
                for count in (1, 2)
            ),
            # The CPU kernel takes no packed inputs.
            ms("MultiHeadAttention", torch.stack(apart, 3).numpy(), num_heads=2, expect=plain),
            ms("MultiHeadAttention", q, torch.stack(apart[1:], 3).numpy(), num_heads=2, expect=plain),
        ]
    )


def test_rotary_embedding():
    positions = integers(2, 3, low=0, high=9)
    whole, part = (weight(9, 4), weight(9, 4)), (weight(9, 2), weight(9, 2))
    lowers(
        [
            ms("RotaryEmbedding", TOKENS, positions, *whole),
            ms("RotaryEmbedding", TOKENS, np.array([4]), *whole, interleaved=1),
            ms("RotaryEmbedding", normal(2, 2, 3, 8), positions, *whole),
            ms("RotaryEmbedding", TOKENS, positions, *part, num_heads=2, rotary_embedding_dim=4),
        ]
    )


def test_group_query_attention():
    def case(length, cached, totals, *rest, packed=False, **attributes):
        batch = len(totals)
        q, k, v = (normal(batch, length, heads * 16) for heads in (4, 2, 2))
        inputs = (np.concatenate([q, k, v], 2), None, None) if packed else (q, k, v)
        past = [None if cached is None else normal(batch, 2, cached, 16) for _ in range(2)]
        lengths = np.array(totals, i32) - 1, np.array(max(totals), i32)
        return ms(
            "GroupQueryAttention", *inputs, *past, *lengths, *rest, num_heads=4, kv_num_heads=2, outputs=3, **attributes
        )

    tables = weight(12, 8), weight(12, 8)
    lowers(
        [
            case(3, None, [3, 3]),
            case(3, 0, [3, 3], *tables, do_rotary=1, packed=True),
            case(1, 4, [5, 3], *tables, do_rotary=1, rotary_interleaved=1),
            case(1, 9, [5, 7], scale=0.1, softcap=1.5),
            case(3, 4, [7], *tables, do_rotary=1, local_window_size=2),
            case(1, 4, [5, 5], *tables, np.array([[2], [7]]), normal(2, 1, 1, 5), do_rotary=1, softcap=1.5),
            case(3, None, [3], smooth_softmax=1),
            case(3, None, [3], None, None, None, None, weight(4)),
        ],
        tolerance=1e-4,
    )


@pytest.mark.parametrize("domain", ["mmcv", "mmdeploy"])
def test_openmmlab(domain):
    x, kernel, bias = torch.randn(2, 4, 6, 7), torch.randn(6, 2, 3, 3), torch.randn(6)
    offset, mask, grid = torch.randn(2, 36, 3, 3), torch.rand(2, 18, 3, 3), torch.randn(2, 3, 4, 2)
    geometry = {"stride": [2, 1], "padding": [1, 0], "dilation": [1, 2]}
    doubled = geometry | {"padding": [1, 1, 0, 0] if domain == "mmdeploy" else [1, 0]}
    rois = torch.tensor([[1, 1.5, 2, 9, 8], [0, 3, 3, 3.5, 3.4]])
    pooling = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}

    def node(name, *tensors, **attributes):
        return Node(f"{domain}::{name}", *(t.numpy() for t in tensors), **attributes)

    def pooled(size, samples, aligned):
        return torchvision.ops.roi_align(x, rois, size, 0.5, samples, bool(aligned))

    result = converts(
        [
            node(
                "grid_sampler",
                x,
                grid,
                interpolation_mode=0,
                padding_mode=1,
                align_corners=1,
                expect=F.grid_sample(x, grid, "bilinear", "border", True),
            ),
            node(
                "grid_sampler",
                x,
                grid,
                interpolation_mode=1,
                padding_mode=0,
                align_corners=0,
                expect=F.grid_sample(x, grid, "nearest", "zeros", False),
            ),
            node(
                "MMCVDeformConv2d",
                x,
                offset,
                kernel,
                groups=2,
                deform_groups=2,
                **doubled,
                expect=torchvision.ops.deform_conv2d(x, offset, kernel, **geometry),
            ),
            node(
                "MMCVModulatedDeformConv2d",
                x,
                offset,
                mask,
                kernel,
                bias,
                groups=2,
                deform_groups=2,
                **geometry,
                expect=torchvision.ops.deform_conv2d(x, offset, kernel, bias, mask=mask, **geometry),
            ),
            *(
                node(
                    "MMCVRoiAlign",
                    x,
                    rois,
                    mode="avg",
                    aligned=k,
                    sampling_ratio=0,
                    **pooling,
                    expect=pooled((2, 3), 0, k),
                )
                for k in (0, 1)
            ),
            node(
                "MMCVRoiAlign",
                x,
                rois,
                mode="max",
                aligned=1,
                sampling_ratio=2,
                **pooling,
                expect=F.max_pool2d(pooled((4, 6), 1, 1), 2),
            ),
        ],
        source=11,
        to=[19, None],
        dynamic=True,
    )
    assert result.opset == 16
    assert "raised from 11 to 16 for RoiAlign" in result.said


def test_what_is_not_understood_is_refused():
    projection = weight(16, 48), weight(48)
    said = refusal(
        [
            ms("Attention", TOKENS, *projection, num_heads=2, do_rotary=1),
            ms("FusedMatMul", TOKENS, weight(16, 2), shiny=1),
        ],
        17,
    )
    assert "do_rotary=1 is not supported" in said
    assert "shiny is not supported" in said
