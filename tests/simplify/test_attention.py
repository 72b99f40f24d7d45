"""ONNX Runtime's transformer optimizer fuses as many attentions after `simplify` as before."""

import math

import onnx
import pytest
import torch
import torch.nn.functional as F
from onnxruntime.transformers.optimizer import optimize_model

from judge import suture


class EncoderLayer(torch.nn.Module):
    def __init__(self, form):
        super().__init__()
        self.form = form
        self.q, self.k, self.v, self.out, self.up, self.down = (torch.nn.Linear(16, 16) for _ in range(6))
        self.norms = torch.nn.ModuleList(torch.nn.LayerNorm(16) for _ in range(2))
        torch.nn.init.zeros_(self.k.bias)

    def forward(self, x, mask):
        q, k, v = (f(x).view(x.size(0), x.size(1), 2, 8).permute(0, 2, 1, 3) for f in (self.q, self.k, self.v))
        if self.form == "sdpa":
            mixed = F.scaled_dot_product_attention(q, k, v, mask)
        else:
            mixed = (q @ k.transpose(-1, -2) / math.sqrt(8) + mask).softmax(-1) @ v
        mixed = mixed.permute(0, 2, 1, 3)
        x = self.norms[0](self.out(mixed.reshape(mixed.size(0), mixed.size(1), 16)) + x)
        return self.norms[1](self.down(F.gelu(self.up(x))) + x)


class Encoder(torch.nn.Module):
    """BERT, in the forms in which published ONNX files hold it."""

    def __init__(self, form):
        super().__init__()
        self.form, self.words, self.norm = form, torch.nn.Embedding(32, 16), torch.nn.LayerNorm(16)
        self.layers = torch.nn.ModuleList(EncoderLayer(form) for _ in range(2))

    def forward(self, ids, mask):
        if self.form == "sdpa":
            hidden = 1.0 - mask[:, None, None, :].expand(ids.size(0), 1, ids.size(1), ids.size(1)).float()
            mask = hidden.masked_fill(hidden.bool(), -10000.0)
        else:
            mask = (1.0 - mask[:, None, None, :].float()) * -10000.0
        x = self.norm(self.words(ids))
        for layer in self.layers:
            x = layer(x, mask)
        return x


def fused_attentions(path):
    optimized = optimize_model(str(path), "bert", opt_level=0, num_heads=2, hidden_size=16)
    return optimized.get_fused_operator_statistics()["Attention"]


@pytest.mark.parametrize(("form", "opset"), [("plain", 14), ("plain", 17), ("sdpa", 14)])
def test_attention_stays_as_the_transformer_optimizer_knows_it(tmp_path, form, opset):
    torch.manual_seed(0)
    ids, source, result = torch.randint(32, (2, 5)), tmp_path / "in.onnx", tmp_path / "out.onnx"
    axes = {name: {0: "batch", 1: "length"} for name in ("ids", "mask")}
    options = {"input_names": list(axes), "dynamic_axes": axes, "opset_version": opset, "dynamo": False}
    torch.onnx.export(Encoder(form).eval(), (ids, torch.ones_like(ids)), source, **options)
    suture("simplify", source, "-o", result, "--verify")
    assert fused_attentions(source) == fused_attentions(result) == 2
    suture("simplify", source, "-o", tmp_path / "least.onnx", "--skip", "keep_attention")
    assert not any(node.attribute for node in onnx.load(result).graph.node if node.op_type == "Shape")
    least, kept, before = (len(onnx.load(path).graph.node) for path in (tmp_path / "least.onnx", result, source))
    assert least < kept < before
