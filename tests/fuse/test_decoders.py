"""A decoder layer with rotary embedding, grouped queries and a cache, as PyTorch's exporter and suture write it."""

import io

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F

import judge
from fusing import FORMS, attentions, fuse, run
from graph_text import normal

AXES = {"x": {0: "B", 1: "S"}, "mask": {0: "B", 1: "T"}, "keys": {0: "B", 2: "P"}, "values": {0: "B", 2: "P"}}
SPECS = ["x:float32[B,S,32]", "mask:bool[B,T]", "keys:float32[B,2,P,8]", "values:float32[B,2,P,8]"]


def halves(x, angles):
    both = torch.cat([angles, angles], -1)
    return x * both.cos() + torch.cat([-x[..., 4:], x[..., :4]], -1) * both.sin()


def unequal_halves(x, angles):
    both = torch.cat([angles, angles * 2], -1)
    return x * both.cos() + torch.cat([-x[..., 4:], x[..., :4]], -1) * both.sin()


def chunks(x, angles):
    a, b = x.split(4, -1)
    return torch.cat([a * angles.cos() - b * angles.sin(), b * angles.cos() + a * angles.sin()], -1)


def neighbours(x, angles):
    both = angles.repeat_interleave(2, 1)
    return x * both.cos() + torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2) * both.sin()


def stacked(x, angles):
    a, b = x[..., ::2], x[..., 1::2]
    return torch.stack([a * angles.cos() - b * angles.sin(), a * angles.sin() + b * angles.cos()], -1).flatten(-2)


class Layer(torch.nn.Module):
    def __init__(self, rotate=halves, window=100, sdpa=True):
        super().__init__()
        torch.manual_seed(0)
        self.rotate, self.window, self.sdpa = rotate, window, sdpa
        self.q, self.k, self.v, self.out = (torch.nn.Linear(32, size) for size in (32, 16, 16, 32))
        self.weight = torch.nn.Parameter(torch.rand(32))

    def forward(self, x, mask, keys, values):
        batch, length, past = x.size(0), x.size(1), keys.size(2)
        positions = torch.arange(length) + past
        angles = positions[:, None].float() * torch.tensor([1, 0.3, 0.1, 0.03])
        q, k, v = (f(x).view(batch, length, f.out_features // 8, 8).transpose(1, 2) for f in (self.q, self.k, self.v))
        keys, values = torch.cat([keys, self.rotate(k, angles)], 2), torch.cat([values, v], 2)
        k, v = (
            each[:, :, None].expand(-1, -1, 2, -1, -1).reshape(batch, 4, past + length, 8) for each in (keys, values)
        )
        age = positions[:, None] - torch.arange(past + length)
        seen = (age >= 0) & (age < self.window) & mask[:, None, None]
        if self.sdpa:
            y = F.scaled_dot_product_attention(self.rotate(q, angles), k, v, seen)
        else:
            scores = self.rotate(q, angles) @ k.transpose(2, 3) * 0.3
            y = scores.masked_fill(~seen, torch.finfo(torch.float32).min).softmax(-1) @ v
        x = x + self.out(y.transpose(1, 2).reshape(batch, length, 32))
        return x + self.weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5)), keys, values


def feed(batch, new, past, padding=()):
    mask = np.ones((batch, past + new), bool)
    mask[-1, list(padding)] = False
    cache = {"keys": normal(batch, 2, past, 8, seed=1), "values": normal(batch, 2, past, 8, seed=2)}
    return {"x": normal(batch, new, 32), "mask": mask, **cache}


# Prompts that are unpadded, padded on the right and padded on the left; one token; several tokens after a cache.
CALLS = [(8, 0), (11, 0), (2, 0), (9, 0, [7, 8]), (9, 0, [0, 1]), (1, 0), (1, 6, [0]), (9, 4), (3, 4, [0])]
FEEDS = [feed(batch, *call) for batch in (1, 3) for call in CALLS]
EXAMPLE = tuple(map(torch.from_numpy, feed(3, 3, 4).values()))


def exported_by_pytorch(layer, opset):
    file = io.BytesIO()
    torch.onnx.export(layer, EXAMPLE, file, input_names=list(AXES), dynamic_axes=AXES, opset_version=14, dynamo=False)
    return onnx.version_converter.convert_version(onnx.load_from_string(file.getvalue()), opset)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "settings",
    [{}, {"sdpa": False, "window": 3}, {"rotate": chunks}, {"rotate": neighbours}, {"rotate": stacked}],
    ids=["sdpa", "window", "chunks", "neighbours", "stacked"],
)
def test_a_file_of_pytorchs_exporter(tmp_path, settings, form):
    flags, opset = FORMS[form]
    counts, said = fuse(tmp_path, exported_by_pytorch(Layer(**settings), opset), FEEDS, *flags)
    assert (attentions(counts), counts["RotaryEmbedding"], counts["Softmax"]) == (1, 2, 0), said
    assert "attention_cache" in said
    if form == "onnxruntime":
        assert counts["If"] == counts["SkipSimplifiedLayerNormalization"] == 1


def test_unequal_angles_are_no_rotary_embedding(tmp_path):
    counts, said = fuse(tmp_path, exported_by_pytorch(Layer(unequal_halves), 23), FEEDS)
    assert counts["RotaryEmbedding"] == 0 and "the same angle for both elements" in said


@pytest.mark.parametrize(("opset", "flags"), [(11, ["--target", "onnxruntime"]), (23, [])])
def test_an_export_gives_pytorchs_results(tmp_path, opset, flags):
    layer = Layer().eval()
    torch.jit.trace(layer, EXAMPLE).save(tmp_path / "layer.pt")
    result = judge.export(tmp_path / "layer.pt", tmp_path / "layer.onnx", SPECS, "--opset", opset, *flags)
    operators = [node.op_type for node in judge.nodes(onnx.load(result).graph)]
    assert "Softmax" not in operators and operators.count("RotaryEmbedding") == 2
    for given in FEEDS:
        for got, expected in zip(run(result, given), layer(*map(torch.from_numpy, given.values())), strict=True):
            np.testing.assert_allclose(got, expected.detach(), 1e-5, 1e-5)


def test_other_commands_take_the_fused_file(tmp_path):
    fuse(tmp_path, exported_by_pytorch(Layer(), 14), [], "--target", "onnxruntime")
    fused, other = tmp_path / "fused.onnx", tmp_path / "other.onnx"
    judge.suture("check", fused, "--target", "onnxruntime")
    assert "unknown" not in judge.suture("infer", fused, "-o", other).stdout
    for command in ["edit", "--rename", "x", "x"], ["simplify", "--target", "onnxruntime"], ["fix"]:
        judge.suture(command[0], fused, "-o", other, *command[1:])
        for given in FEEDS:
            np.testing.assert_allclose(run(other, given)[0], run(fused, given)[0], 1e-5, 1e-5)
    assert not judge.foreign_operators(onnx.load(other))
