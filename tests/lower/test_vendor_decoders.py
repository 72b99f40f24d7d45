"""The operators of onnxruntime-genai's builder, against ONNX Runtime's kernels where the linked release has them."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from single_nodes import Fixed, expected, integers, normal, refusal
from vendor_nodes import lowers, ms, weight

f32, i32, u8 = np.float32, np.int32, np.uint8
TOKENS = normal(2, 3, 16)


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


def cached(q, k, v, past, total, *rest, **attributes):
    lengths = np.array([total - 1], i32), np.array(total, i32)
    return ms(
        "GroupQueryAttention", q, k, v, *past, *lengths, *rest, num_heads=2, kv_num_heads=1, outputs=3, **attributes
    )


def test_queries_and_keys_are_normalized_before_they_are_rotated():
    q, k, v, scales = normal(1, 3, 32), normal(1, 3, 16), normal(1, 3, 16), (normal(16), normal(16))
    rest = [None, None], 3, weight(9, 8), weight(9, 8)
    normalized = [
        F.rms_norm(torch.tensor(x).view(1, 3, -1, 16), [16], torch.tensor(scale), 0.1).flatten(2).numpy()
        for x, scale in zip((q, k), scales, strict=True)
    ]
    right = expected(cached(*normalized, v, *rest, do_rotary=1), 17)
    lowers([cached(q, k, v, *rest, *[None] * 5, *scales, do_rotary=1, qk_norm_epsilon=0.1, expect=right)])


@pytest.mark.parametrize("capacity", [3, 5])
def test_a_sliding_cache_gives_what_a_whole_one_does(capacity):
    """The cache starts with the newest tokens, and when it overflows drops all that the window has left."""
    window, nodes = 3, []
    q, k, v, tables = normal(1, 16, 32), normal(1, 16, 16), normal(1, 16, 16), (weight(16, 8), weight(16, 8))
    options = {"do_rotary": 1, "local_window_size": window}
    y, *whole = expected(cached(q, k, v, [None, None], 16, *tables, **options), 17)

    def held(count):
        first = 0
        while count - first > capacity:
            first += capacity - window + 1
        return [np.pad(x[:, :, first:count], [(0, 0), (0, 0), (0, capacity + first - count), (0, 0)]) for x in whole]

    for start, end in ((0, 2), (0, 9), (2, 3), (5, 6), (6, 7), (4, 16), (8, 10)):
        new = (x[:, start:end] for x in (q, k, v))
        right = [y[:, start:end], *held(end)]
        nodes.append(cached(*new, held(start), end, *tables, sliding_window_cache=1, expect=right, **options))
    lowers(nodes)


def test_sparse_attention():
    """The kernel needs one buffer for past and present, so PyTorch is the judge."""
    layouts = np.array([np.tri(3), [[1, 0, 0], [0, 1, 0], [1, 0, 1]]], bool)
    starts = np.pad(layouts.sum(2).cumsum(1), [(0, 0), (1, 0)]).astype(i32)
    columns = np.array([np.pad(each.nonzero()[1], (0, 6 - each.sum())) for each in layouts], i32)
    q, k, v = (torch.randn(1, heads, 6, 8) for heads in (4, 2, 2))
    mask = np.tile(layouts, (2, 1, 1)).repeat(2, 1).repeat(2, 2) & np.tri(6, dtype=bool)
    y = F.scaled_dot_product_attention(q, k, v, torch.tensor(mask), enable_gqa=True)

    def case(start):
        *new, right = (x[:, :, start:].transpose(1, 2).flatten(2).numpy() for x in (q, k, v, y))
        past = (F.pad(x[:, :, :start], (0, 0, 0, 6 - start)).numpy() for x in (k, v))
        layout = Fixed(starts), Fixed(columns), np.array(6, i32), np.array([6], i32)
        sizes = {"num_heads": 4, "kv_num_heads": 2, "sparse_block_size": 2}
        return ms("SparseAttention", *new, *past, *layout, outputs=3, expect=[right, k, v], **sizes)

    lowers([case(0), case(5)])


def test_multimodal_rotary_embedding():
    """Each pair of channels gets what RotaryEmbedding gives it at the positions of its stream."""
    positions, tables = integers(3, 2, 3, low=0, high=9), (weight(9, 4), weight(9, 4))
    by_stream = [expected(ms("RotaryEmbedding", TOKENS, each, *tables), 17)[0] for each in positions]
    lowers(
        [
            ms(
                "MRotaryEmbedding",
                *(TOKENS, positions, *tables),
                num_heads=2,
                mrope_section=[1, 1, 2],
                mrope_layout=layout,
                expect=np.choose(np.tile(streams, 4), by_stream),
            )
            for layout, streams in enumerate([[0, 1, 2, 2], [0, 1, 2, 0]])
        ]
    )


def test_gates():
    x, y, scale = torch.randn(2, 3, 16), torch.randn(2, 3, 16), torch.randn(16)
    a, b, s = x.numpy(), y.numpy(), scale.numpy()
    normalized = F.rms_norm(x.view(2, 3, 4, 4), [4], scale[:4], 0.1).flatten(2)
    lowers(
        [
            ms("GatedAdd", a, b, b[..., :1], expect=x + y * y[..., :1]),
            ms("GatedRMSNorm", a, s[:4], b, epsilon=0.1, expect=normalized * F.silu(y)),
            ms("LinearAttentionGate", a, s, -s, b, outputs=2, expect=[F.softplus(x + scale) * -scale, y.sigmoid()]),
        ]
    )


def test_operators_with_a_state():
    def attention(queries, keys, values):
        inputs = normal(2, 3, queries * 4), normal(2, 3, keys * 4) / 2, normal(2, 3, values * 5)
        gates = normal(2, values, 4, 5), -abs(normal(2, 3, values)), abs(normal(2, 3, values)) / 2
        return ms("LinearAttention", *inputs, *gates, q_num_heads=queries, kv_num_heads=values, outputs=2)

    convolution = normal(2, 3, 5), weight(3, 1, 4), weight(3), normal(2, 3, 3)
    lowers(
        [
            *(attention(*heads) for heads in ((2, 2, 2), (4, 2, 2), (2, 2, 4), (4, 2, 4))),
            ms("CausalConvWithState", *convolution, activation="silu", ndim=1, outputs=2),
        ]
    )


SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1, "swiglu_limit": 1.5, "activation_alpha": 1.7}


def test_mixtures_of_experts():
    x, router, up, down = TOKENS, normal(6, 4), weight(4, 8, 16), weight(4, 16, 8)
    gate = weight(4, 8, 16)
    paired = Fixed(np.stack([gate.array, up.array], 2).reshape(4, 16, 16))
    halves = Fixed(np.concatenate([gate.array, up.array], 1))
    gated = expected(ms("MoE", x, router, paired, None, down, k=2, activation_type="swiglu", swiglu_fusion=1), 17)
    lowers(
        [
            *(
                ms("MoE", x, router, up, weight(4, 8), down, weight(4, 16), k=2, activation_type=name)
                for name in ("relu", "gelu", "silu", "identity")
            ),
            ms("MoE", x[0], np.zeros((3, 4), f32), up, None, down, k=3, normalize_routing_weights=1),
            ms("MoE", x, router, paired, weight(4, 16), down, activation_beta=1.0, **SWIGLU),
            # The CPU kernel has no other way to give a gate.
            ms("MoE", x, router, halves, None, down, k=2, activation_type="swiglu", swiglu_fusion=2, expect=gated),
            *(
                ms("MoE", x, router, gate, None, down, None, up, k=2, activation_type=name, expect=gated)
                for name in ("swiglu", "silu")
            ),
        ],
        tolerance=1e-4,
    )


def test_quantized_mixtures_of_experts():
    def case(bits, block=None, zeros=False, shares=None, **attributes):
        def layer(rows, depth):
            packed = Fixed(integers(3, rows, depth * bits // 8, low=0, high=256, dtype=u8))
            scales = Fixed(abs(normal(3, rows, *([depth // block] if block else []))) / 2 ** (bits + 1))
            shape = (rows, depth // block * bits // 8) if block else (rows * bits // 8,)
            return packed, scales, weight(3, rows), Fixed(integers(3, *shape, low=0, high=256, dtype=u8))

        up, down = layer(64, 64), layer(64, 32)
        rest = [None] * 3 + ([up[3], down[3]] if zeros else [None, None]) + [None, shares]
        attributes |= SWIGLU | {"k": 2, "expert_weight_bits": bits} | ({"block_size": block} if block else {})
        return ms("QMoE", normal(5, 64), normal(5, 3), *up[:3], *down[:3], *rest, **attributes)

    forms = [case(bits, block, zeros) for bits in (4, 8) for block in (None, 16) for zeros in (False, True)]
    shares = [case(8, shares=abs(normal(5, 3)), normalize_routing_weights=flag) for flag in (0, 1)]
    lowers([*forms, *shares], tolerance=1e-4)


def test_experts_that_are_packed_for_cuda_are_refused():
    up, down = (Fixed(np.zeros(shape, u8)) for shape in ((2, 16, 32), (2, 64, 8)))
    node = ms("QMoE", normal(3, 16), normal(3, 2), up, weight(2, 64), None, down, weight(2, 16))
    assert "packed for CUDA" in refusal([node], 17)
