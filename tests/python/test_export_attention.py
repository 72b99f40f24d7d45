"""`flex_attention`, Longformer's windows, and the ONNX operators that a model asks for by name."""

import pytest
import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

import suture
from exporting import Calling, assert_matches, export

SLOPES = torch.tensor([0.25, 0.5, 1.0, 2.0])


def by_distance(score, batch, head, row, column):
    return score - SLOPES[head] * (row - column).abs()


def causal(batch, head, row, column):
    return row >= column


def test_flex_attention_at_any_length():
    def attend(query, key, value):
        mask = create_block_mask(causal, None, None, query.size(2), key.size(2), device="cpu")
        return flex_attention(query, key, value, by_distance, mask, enable_gqa=True)

    def inputs(length):
        return torch.randn(1, 4, length, 16), *torch.randn(2, 1, 2, length, 16)

    axes = {name: {2: "length"} for name in ("query", "key", "value")}
    assert_matches(export(Calling(attend), inputs(8), dynamic_axes=axes), attend, *inputs(150))


def test_flex_attention_with_a_mask_that_was_made_before():
    mask = create_block_mask(causal, None, None, 8, 8, device="cpu")
    model = Calling(lambda x: flex_attention(x, x.cos(), x.sin(), block_mask=mask))
    assert_matches(export(model, (torch.randn(1, 2, 8, 16),)), model, torch.randn(1, 2, 8, 16))


def test_longformer():
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
    model = transformers.LongformerModel(
        transformers.LongformerConfig(vocab_size=32, attention_window=4, **sizes)
    ).eval()
    ids, axes = (
        torch.randint(3, 32, (2, 14)),
        {name: {0: "batch", 1: "length"} for name in ("input_ids", "attention_mask")},
    )
    exported = export(model, (ids, torch.ones_like(ids)), dynamic_axes=axes, capture="trace")
    # A 2 in the mask asks for global attention, which the example does not use.
    for shape, first in ((3, 21), 1), ((1, 8), 1), ((2, 11), 2):
        mask = torch.ones(shape, dtype=torch.int64)
        mask[0, -3:], mask[:, 0] = 0, first
        assert_matches(exported, lambda *inputs: model(*inputs).to_tuple(), torch.randint(3, 32, shape), mask)


@pytest.mark.parametrize("opset", [20, 23])
def test_the_operators_of_torch_onnx_ops(opset):
    cos, sin = torch.randn(2, 10, 4)

    def attend(x, positions):
        query = torch.onnx.ops.rotary_embedding(x, cos, sin, positions, interleaved=True)
        return torch.onnx.ops.attention(query, x, x.cos(), is_causal=True, scale=0.5)[0]

    exported = export(Calling(attend), (torch.randn(1, 2, 3, 8), torch.tensor([[0, 4, 2]])), opset_version=opset)
    assert_matches(exported, attend, torch.randn(1, 2, 3, 8), torch.tensor([[9, 1, 1]]))
    assert ("Attention" in {node.op_type for node in exported.model.walk()}) == (opset == 23)


def test_standard_nodes_from_torch_onnx_ops_symbolic():
    def function(x):
        if not torch.onnx.is_in_onnx_export():
            return torch.nn.functional.elu(x, 0.5).t().topk(2, largest=False)
        y = torch.onnx.ops.symbolic("Elu", (x,), {"alpha": 0.5}, dtype=x.dtype, shape=x.shape, version=20)
        y = torch.onnx.ops.symbolic("Transpose", (y,), {"perm": [1, 0]}, dtype=x.dtype, shape=x.shape[::-1])
        results = {"dtypes": (x.dtype, torch.int64), "shapes": [(y.size(0), 2)] * 2}
        return torch.onnx.ops.symbolic_multi_out("TopK", (y, torch.tensor([2])), {"largest": False}, **results)

    exported = export(Calling(function), (torch.randn(4, 3),), dynamic_axes={"x": {1: "width"}})
    assert_matches(exported, lambda x: tuple(function(x)), torch.randn(4, 5))


def test_a_symbolic_node_that_pytorch_cannot_compute_is_exported_unverified():
    model = Calling(lambda x: torch.onnx.ops.symbolic("Celu", (x,), {"alpha": 2.0}, dtype=x.dtype, shape=x.shape) + 1)
    exported = export(model, (torch.randn(4),), expect=["only zeros for Celu"])
    assert not exported.verified
    assert_matches(exported, lambda x: torch.celu(x, 2.0) + 1, torch.randn(4))


def test_a_custom_node_from_torch_onnx_ops_symbolic_is_a_placeholder():
    model = Calling(
        lambda x: torch.onnx.ops.symbolic("my::Gate", (x, None, x), {"mode": "soft"}, dtype=x.dtype, shape=x.shape)
    )
    with pytest.raises(suture.ModelError, match="keep_placeholders"):
        suture.export(model, (torch.randn(4),))
    [node] = export(model, (torch.randn(4),), keep_placeholders=True, expect=["Not verified"]).model.walk()
    assert (node.domain, node.op_type, node.attrs["mode"], node.inputs[1]) == ("my", "Gate", "soft", None)
