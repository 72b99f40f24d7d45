"""Vendor operators, against ONNX Runtime's own kernels, or else against the PyTorch that their makers describe."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision
from onnx.reference import ReferenceEvaluator

from single_nodes import Fixed, Node, Result, converts, expected, integers, model_of, normal, refusal
from vendor_nodes import lowers, ms, weight

f32, i32 = np.float32, np.int32
TOKENS = normal(2, 3, 16)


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
            ms(
                "GemmFastGelu",
                x,
                x[0].T,
                bias[:3],
                expect=F.gelu(torch.tensor(x @ x[0].T + bias[:3]), approximate="tanh"),
            ),
            ms("BiasSoftmax", x, bias, axis=2, is_inner_broadcast=0, expect=torch.tensor(x + bias).softmax(2)),
            *(
                ms("GridSample", normal(1, 2, 4, 4), normal(1, 3, 3, 2), **options)
                for options in (
                    {},
                    {"mode": "nearest", "align_corners": 1},
                    {"mode": "bicubic", "padding_mode": "border"},
                )
            ),
            Node("MemcpyFromHost", x, expect=x),
            Node("MemcpyToHost", x, expect=x),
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
            ms(
                "NhwcConv",
                np.moveaxis(image, 1, 3),
                np.moveaxis(kernel.array, 1, 3),
                group=2,
                expect=F.conv2d(torch.tensor(image), torch.tensor(kernel.array), groups=2).movedim(1, 3),
            ),
            ms("TransposeMatMul", TOKENS, TOKENS, transA=1, alpha=0.5),
            ms("FusedMatMul", TOKENS, TOKENS, transB=1, alpha=0.25),
            ms("FusedMatMul", normal(4, 2, 3, 5), normal(4, 2, 3, 6), transBatchA=1, transA=1, transBatchB=1),
        ]
    )


def test_normalizations():
    x, scale, shift = TOKENS, weight(16), weight(16)
    with_sum = [True, False, False, True]
    ids = integers(2, 3, low=0, high=5, dtype=i32)
    mask = np.array([[1, 1, 0], [1, 1, 1]], i32)
    image, gamma, beta, skip = normal(2, 6, 3, 4), normal(6), normal(6), normal(2, 6)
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
            ms(
                "SkipGroupNorm",
                np.moveaxis(image, 1, 3) - skip[:, None, None] - beta,
                *(gamma, beta, skip, beta),
                groups=3,
                activation=0,
                epsilon=1e-3,
                outputs=2,
                expect=[grouped.movedim(1, 3), np.moveaxis(image, 1, 3)],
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


def test_relative_position_bias():
    from transformers.models.t5.modeling_t5 import T5Attention

    def case(both):
        table, places = normal(32, 3), torch.arange(150)
        buckets = T5Attention._relative_position_bucket(places - places[:, None], both, 32, 100)
        stored, length = Fixed(table.T.reshape(32, 3)), np.array([150])
        bias = table[buckets].transpose(2, 0, 1)[None]
        return ms("RelativePositionBias", stored, length, length, max_distance=100, is_bidirectional=both, expect=bias)

    lowers([case(0), case(1)])


def test_packing_mode():
    """The kernels exist only for CUDA. Each token gets what it gets in the padded batch."""
    lengths, offsets, totals = np.array([2, 3], i32), np.array([[0, 1, 3], [4, 5, 2]], i32), np.array([0, 2, 5], i32)
    real = np.arange(3) < lengths[:, None]
    q, k, v, projection = TOKENS, normal(2, 3, 16), normal(2, 3, 16), (weight(16, 48), weight(48))
    [own] = expected(ms("Attention", q, *projection, lengths, num_heads=2), 17)
    [mixed] = expected(ms("MultiHeadAttention", q, k, v, None, lengths, num_heads=2), 17)
    stacked = np.stack([x[real].reshape(5, 2, 8) for x in (q, k, v)], 2)
    lowers(
        [
            ms("RemovePadding", q, lengths, outputs=4, expect=[q[real], offsets, totals, np.array([3], i32)]),
            ms("RestorePadding", q[real], offsets, expect=q * real[..., None]),
            ms("PackedAttention", q[real], *projection, offsets, totals, num_heads=2, expect=own[real]),
            *(
                ms("PackedMultiHeadAttention", *inputs, None, offsets, totals, num_heads=2, expect=mixed[real])
                for inputs in ((q[real], k[real], v[real]), (stacked, None, None))
            ),
        ]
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
