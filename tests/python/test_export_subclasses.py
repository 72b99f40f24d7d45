"""Weights that torchao has quantized, other subclasses of Tensor, and jagged and sparse tensors."""

import math

import pytest
import torch
from torch import nn

import suture
from exporting import assert_matches, export

ROWS = {"input": {0: "rows"}}


def quantized(model, scheme):
    ao = pytest.importorskip("torchao.quantization")
    groups = {"weight_dtype": torch.int4}
    config = {
        "int8": lambda: ao.Int8WeightOnlyConfig(),
        "int4": lambda: ao.IntxWeightOnlyConfig(**groups, granularity=ao.PerGroup(32)),
        "int8 and activations": lambda: ao.Int8DynamicActivationInt8WeightConfig(),
        "int4 and activations": lambda: ao.Int8DynamicActivationIntxWeightConfig(
            **groups, weight_granularity=ao.PerGroup(32)
        ),
    }[scheme]()
    ao.quantize_(model, config)
    return model


def stored_bytes(model, dtypes):
    return sum(math.prod(each.shape) for each in model.initializers if each.dtype in dtypes)


@pytest.mark.parametrize("scheme", ["int8", "int4", "int8 and activations", "int4 and activations"])
def test_weights_stay_as_torchao_quantized_them(scheme):
    torch.manual_seed(0)
    model = quantized(nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 8)).eval(), scheme)
    exported = export(model, (torch.randn(4, 64),), dynamic_axes=ROWS)
    assert exported.verified
    assert_matches(exported, model, torch.randn(7, 64), tolerance=5e-3 if "activations" in scheme else 1e-5)
    weights = (64 * 32 + 32 * 8) // (2 if "int4" in scheme else 1)
    assert weights <= stored_bytes(exported.model, ("int8", "uint8")) < 1.1 * weights


def test_a_saved_program_with_weights_of_torchao(tmp_path):
    model = quantized(nn.Sequential(nn.Linear(64, 32)).eval(), "int4")
    torch.export.save(torch.export.export(model, (torch.randn(4, 64),)), tmp_path / "model.pt2")
    assert_matches(suture.convert(tmp_path / "model.pt2"), model, torch.randn(4, 64))


@pytest.mark.parametrize("scheme", ["int8", "int4"])
def test_a_transformer_that_torchao_has_quantized(scheme):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=64, use_cache=False, **sizes)
    model = quantized(transformers.LlamaForCausalLM(config).eval(), scheme)
    exported = export(model, (torch.randint(64, (2, 5)),), dynamic_axes={"input_ids": {0: "batch", 1: "length"}})
    assert_matches(exported, lambda ids: model(ids).logits, torch.randint(64, (3, 9)))
    assert max(math.prod(each.shape) for each in exported.model.initializers if each.dtype == "float32") == 64 * 32
    assert stored_bytes(exported.model, ("int8", "uint8")) >= (4 * 32 * 32 + 4 * 32 * 64) // 2


class Codes(torch.Tensor):
    """Integers and a step. As is usual for such a class, it has only the operators that its layer needs."""

    @staticmethod
    def __new__(cls, codes, step):
        return torch.Tensor._make_wrapper_subclass(cls, codes.shape, dtype=step.dtype)

    def __init__(self, codes, step):
        self.codes, self.step = codes, step

    def __tensor_flatten__(self):
        return ["codes", "step"], None

    @staticmethod
    def __tensor_unflatten__(parts, context, size, stride):
        return Codes(parts["codes"], parts["step"])

    @classmethod
    def __torch_dispatch__(cls, operator, types, args, kwargs=None):
        if operator in (torch.ops.aten.detach.default, torch.ops.aten.clone.default):
            return Codes(operator(args[0].codes), operator(args[0].step))
        if operator is torch.ops.aten.t.default:
            return (args[0].codes * args[0].step).t()
        raise NotImplementedError(operator)


def test_a_weight_of_a_subclass_with_few_operators():
    model = nn.Linear(16, 8).eval()
    codes = Codes(torch.randint(-9, 9, (8, 16), dtype=torch.int8), torch.tensor(0.1))
    model.weight = weight = nn.Parameter(codes, requires_grad=False)
    exported = export(model, (torch.randn(3, 16),), dynamic_axes=ROWS)
    assert_matches(exported, model, torch.randn(5, 16))
    assert model.weight is weight and not list(model.children())
    assert stored_bytes(exported.model, ("int8",)) == 8 * 16


class Ragged(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 3)

    def forward(self, values, offsets):
        rows = self.layer(torch.nested.nested_tensor_from_jagged(values, offsets))
        return rows.relu().sum(dim=1), rows.softmax(1).values(), nn.functional.layer_norm(rows, (3,)).values()


def test_a_jagged_tensor_inside_the_model():
    model = Ragged().eval()
    exported = export(model, (torch.randn(7, 4), torch.tensor([0, 2, 3, 7])))
    assert_matches(exported, model, torch.randn(7, 4), torch.tensor([0, 4, 5, 7]))


def test_attention_within_the_rows_of_a_jagged_tensor():
    def attend(values, offsets):
        heads = torch.nested.nested_tensor_from_jagged(values, offsets).unflatten(-1, (2, 2)).transpose(1, 2)
        return nn.functional.scaled_dot_product_attention(heads, heads, heads).transpose(1, 2).values()

    exported = export(attend, (torch.randn(7, 4), torch.tensor([0, 2, 3, 7])))
    assert_matches(exported, attend, torch.randn(7, 4), torch.tensor([0, 4, 5, 7]))


class GraphLayer(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("neighbours", (torch.randn(6, 6) * (torch.rand(6, 6) < 0.4)).to_sparse())

    def forward(self, x):
        return torch.sparse.mm(self.neighbours, x)


def test_a_product_with_a_constant_sparse_matrix():
    model = GraphLayer()
    assert_matches(export(model, (torch.randn(6, 3),), dynamic_axes={"x": {1: "width"}}), model, torch.randn(6, 5))
