from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from oracle import check, export, floats, made

aten = torch.ops.aten
attend = F.scaled_dot_product_attention
QKV = (("B", 4, "L", 8), ("B", 4, "S", 8), ("B", 4, "S", 8))


def with_dead_row(sizes):
    return (torch.rand(sizes) < 0.7).index_fill(-2, torch.tensor(1), False)


def additive(visible):
    return torch.randn(visible.shape).masked_fill(~visible, -torch.inf)


def padding(sizes):
    """True past the end of each sequence; none is as long as the batch."""
    return torch.arange(sizes[1]) >= torch.randint(1, sizes[1], (sizes[0], 1))


@pytest.mark.parametrize(
    ("mask_of", "is_guarded"),
    [
        (lambda rows, columns, padded: columns <= rows, False),
        (lambda rows, columns, padded: torch.ones_like(rows + columns).tril().bool(), False),
        (lambda rows, columns, padded: padded.float() * torch.finfo().min, False),
        (lambda rows, columns, padded: columns < rows, True),
        (lambda rows, columns, padded: columns > rows, True),
        (lambda rows, columns, padded: (columns <= rows) & ~padded, True),
    ],
)
def test_rows_are_guarded_only_if_the_mask_can_hide_one(mask_of, is_guarded):
    def masked(query, key, value, padded):
        return attend(
            query, key, value, mask_of(torch.arange(query.size(2))[:, None], torch.arange(key.size(2)), padded)
        )

    model = check({"masked": (masked, *QKV, made((1, "S"), lambda sizes: torch.arange(sizes[1])[None] == 0))})
    assert ("ReduceMax" in model.op_types) == is_guarded


@pytest.mark.parametrize("route", ["pt", "pt2"])
def test_attention(route):
    check(
        {
            "plain": (attend, *QKV),
            "scale": (partial(attend, scale=-0.3), *QKV),
            "causal": (partial(attend, is_causal=True), *QKV),
            "bool mask": (attend, *QKV, made(("B", 1, "L", "S"), with_dead_row)),
            "float mask": (attend, *QKV, made(("L", "S"), lambda sizes: additive(with_dead_row(sizes)))),
            "grouped": (partial(attend, enable_gqa=True), ("B", 6, "L", 8), ("B", 2, "S", 8), ("B", 2, "S", 3)),
            "no heads, dynamic depth": (attend, ("L", "E"), ("S", "E"), ("S", 2)),
        },
        route=route,
    )


def test_float16_does_not_overflow():
    large = floats((1, 2, "L", 64), -300, 300, torch.float16)
    lowest = made(("L", "L"), lambda sizes: torch.full(sizes, -1e9).triu(1))
    check([(attend, large, large, large), (attend, large, large, large, lowest)])


def test_backends(on_cpu):
    def ends_aligned(q, k, v, *_):
        result = attend(q, k, v, torch.ones(q.size(2), k.size(2), dtype=torch.bool).tril(k.size(2) - q.size(2)))
        return result, *unused(3), 0, 0, *unused(3)

    def unused(count):
        return [torch.empty(0) for _ in range(count)]

    def flash(q, k, v):
        return torch._scaled_dot_product_flash_attention(q, k, v, 0.0, True)[0]

    def cudnn(q, k, v, mask):
        return torch._scaled_dot_product_cudnn_attention(q, k, v, mask, False)[0]

    on_cpu("_scaled_dot_product_flash_attention", ends_aligned)
    efficient = on_cpu("_scaled_dot_product_efficient_attention", lambda *args: (attend(*args[:4]), *unused(3)))
    on_cpu("_scaled_dot_product_cudnn_attention", lambda *a: (attend(*a[:4]), *unused(3), 0, 0, *unused(3)))
    mask = ("B", 4, "L", "S")
    check(
        [
            (aten._scaled_dot_product_attention_math, *QKV, mask),
            (lambda *qkv: aten._scaled_dot_product_flash_attention_for_cpu(*qkv, 0.0, True)[0], *QKV),
            (lambda *inputs: efficient(*inputs, False)[0], *QKV, mask),
        ]
    )
    check([(flash, *QKV), (cudnn, *QKV, mask)], route="script")


def test_dropout_is_off_for_inference():
    model = export((partial(attend, dropout_p=0.5), *[(1, 9, 4)] * 3))
    x = torch.randn(1, 9, 4)
    assert model(x, x, x)[0] == pytest.approx(attend(x, x, x).numpy(), abs=1e-5)


def test_fused_multi_head_attention():
    def fused(mask_type, average):
        def run(x, qkv_w, qkv_b, w, b, mask=None):
            return torch._native_multi_head_attention(x, x, x, 8, 2, qkv_w, qkv_b, w, b, mask, True, average, mask_type)

        return run

    inputs = (("B", "L", 8), floats((24, 8), -0.5, 0.5), (24,), (8, 8), (8,))
    causal = made(("L", "L"), lambda sizes: torch.ones(sizes, dtype=torch.bool).triu(1))
    check(
        [
            (fused(None, True), *inputs),
            (fused(0, False), *inputs, causal),
            (fused(1, True), *inputs, made(("B", "L"), padding)),
        ]
    )


class Padded(nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, **options), 2)
        self.eval()

    def forward(self, x, mask):
        return self.encoder(x, src_key_padding_mask=mask)


@torch.no_grad()
def test_transformer_encoder():
    holes = made(("B", "L"), lambda sizes: (torch.arange(sizes[1]) == 1).expand(sizes).clone())
    check(
        [
            (Padded(), ("B", "L", 8), made(("B", "L"), padding)),
            (Padded(), ("B", "L", 8), holes),
            (Padded(norm_first=True, activation="gelu"), ("B", "L", 8), made(("B", "L"), padding)),
        ]
    )


@torch.no_grad()
def test_scripted_transformer_encoder():
    check((Padded(), ("B", "L", 8), made(("B", "L"), padding)), route="script")
