"""Agreement counts only where it shows something: noise, small outputs and state."""

import json

import numpy as np
import onnx
import pytest
import torch

import suture
from graph_text import parse
from saved_models import attempt, program


def noisy(path, activation="Tanh"):
    body = (
        f"n = RandomNormalLike(x) scaled = Mul(n, scale) z = Add(x, scaled) same = Identity(z) y = {activation}(same)"
    )
    onnx.save(parse(f"(float[N,4] x, float[1] scale) => (float[N,4] y) {{ {body} }}"), path)
    return path


def noise_data(path, scale):
    np.savez(path, x=np.linspace(-2, 2, 12, dtype=np.float32).reshape(3, 4), scale=np.float32([scale]))
    return path


def test_noise_that_the_data_scales_to_zero_can_be_verified(tmp_path):
    source, quiet = noisy(tmp_path / "in.onnx"), noise_data(tmp_path / "quiet.npz", 0)
    status, said = attempt("simplify", source, "-o", tmp_path / "out.onnx", "--verify", "--data", quiet)
    assert status == 0, said
    assert attempt("verify", source, tmp_path / "out.onnx", "--data", quiet)[0] == 0
    status, said = attempt("verify", source, tmp_path / "out.onnx", "--data", noise_data(tmp_path / "loud.npz", 1))
    assert status == 1 and "not verified" in said and "random" in said, said


def test_a_difference_is_found_beside_noise_that_is_scaled_to_zero(tmp_path):
    models = noisy(tmp_path / "a.onnx"), noisy(tmp_path / "b.onnx", "Sigmoid")
    status, said = attempt("verify", *models, "--data", noise_data(tmp_path / "quiet.npz", 0))
    assert status == 1 and "results differ" in said, said


def scaled_by(path, factor):
    text = "(float[N,4] x) => (float[N,4] y) { s = Sigmoid(x) y = Mul(s, c) }"
    onnx.save(parse(text, c=np.array(factor, np.float32)), path)
    return path


def test_small_outputs_are_compared_at_their_own_scale(tmp_path):
    right, wrong = scaled_by(tmp_path / "a.onnx", 1e-6), scaled_by(tmp_path / "b.onnx", 3e-6)
    assert attempt("verify", right, right)[0] == 0
    status, said = attempt("verify", right, wrong)
    assert status == 1 and "never exceeds" in said, said
    status, said = attempt("verify", right, wrong, "--atol", 1e-5)
    assert status == 0 and "shows little" in said, said


@pytest.mark.parametrize("factor", [0, np.inf])
def test_outputs_that_are_always_zero_or_infinite_are_not_verified(tmp_path, factor):
    path = scaled_by(tmp_path / "a.onnx", factor)
    status, said = attempt("verify", path, path)
    assert status == 1 and "not verified" in said, said


def test_export_refuses_small_outputs_that_are_three_times_too_large():
    with pytest.raises(suture.MismatchError, match="never exceeds"):
        suture.export(
            lambda x: x.cos() * 1e-6, (torch.randn(4),), rules="aten::cos(x) => Cos(x) * 3;", capture="export"
        )


def test_an_output_that_is_only_rounding_error_is_no_mismatch():
    def centered(x):
        return (y := x - x.mean(1, keepdim=True)), y.mean(1)

    assert suture.export(centered, (torch.randn(8, 100),), capture="export").verified


def test_a_small_element_beside_a_large_one_is_compared():
    scale, rule = torch.tensor([0.001, 1000.0]), "aten::mul.Tensor(a, b) => Mul(a, b) + 0.099;"
    with pytest.raises(suture.MismatchError):
        suture.export(lambda x: torch.cos(x / 1000) * scale, (torch.ones(2),), rules=rule)


class Smoother(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("level", torch.ones(3))

    def forward(self, x):
        y = x + self.level
        self.level.copy_(torch.tanh(y))
        return y


def test_a_wrong_next_state_is_a_mismatch(tmp_path):
    """The rule spoils only `level.next`, and so every call but the first."""
    (tmp_path / "r.rules").write_text(rule := "aten::tanh(x) => Sigmoid(x);")
    export = ["export", program(tmp_path, Smoother(), torch.ones(3)), "-o", tmp_path / "m.onnx", "--verify"]
    status, said = attempt(*export, "--rules", tmp_path / "r.rules")
    assert status == 1 and "in call 2" in said, said
    assert attempt(*export)[0] == 0
    with pytest.raises(suture.MismatchError, match=r"level\.next"):
        suture.export(Smoother(), torch.ones(3), rules=rule, capture="export")


@pytest.mark.parametrize("flags", [[], ["--keep-io"]], ids=["plain", "keep_io"])
def test_an_overflow_in_float16_is_blamed_on_the_node_that_overflows(tmp_path, flags):
    """`tame` is below 1 and `wide` below 1,000. Only `huge` passes 65,504."""
    body = "tame = Tanh(x) wide = Mul(tame, c) huge = Mul(wide, c) y = LayerNormalization(huge, gain)"
    weights = {"c": np.array(1000, np.float32), "gain": np.ones(8, np.float32)}
    onnx.save(parse(f"(float[N,8] x) => (float[N,8] y) {{ {body} }}", **weights), tmp_path / "in.onnx")
    edit = ["edit", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", "--verify", "--dtype", "float16", *flags]
    assert attempt(*edit, "--except", "huge", "--except", "y")[0] == 0
    status, said = attempt(*edit)
    assert status == 1 and "huge" in said and "tame" not in said, said


def gaps_of(folder, inputs, nodes, **weights):
    weights = {name: np.asarray(value) for name, value in weights.items()}
    onnx.save(
        parse(f"({inputs}) => (float y) {{ {nodes} y = ReduceSum <keepdims = 0> (z) }}", **weights), folder / "m.onnx"
    )
    status, said = attempt("verify", folder / "m.onnx", folder / "m.onnx", "--report", folder / "report.json")
    gaps = json.loads((folder / "report.json").read_text())["verification"]["gaps"]
    assert status == 0 and all(gap in said for gap in gaps), said
    return gaps


def test_sizes_that_the_original_hardly_lets_vary_are_a_gap(tmp_path):
    nodes = "p = MaxPool <kernel_shape = [1, 1], strides = [2, 2]> (x) [tokens] z = Reshape(p, to)"
    (gap,) = gaps_of(tmp_path, "float[N,1,H,W] x", nodes, to=[0, 64])
    assert gap.startswith("The runs covered only H = 15 or 16, and W = 15 or 16: the original itself fails")
    assert "At N = 2, H = 17, W = 16: " in gap and "Reshape" in gap and "tokens" in gap


def test_a_size_that_only_broadcasts_is_a_gap(tmp_path):
    (gap,) = gaps_of(tmp_path, "float[N] x", "z = Add(x, four)", four=np.ones(4, np.float32))
    assert "only N = 1 or 4:" in gap


@pytest.mark.parametrize(
    ("inputs", "nodes", "weights"),
    [
        ("float[2,A] x, float[B,2] w", "z = MatMul(x, w)", {}),
        ("float[N,L] x", "z, i = TopK(x, k)", {"k": [16]}),
        ("float[N,1,H,W] x", "z = SpaceToDepth <blocksize = 32> (x)", {}),
        ("float[L] x", "n = Shape(x) p = Slice(t, s, n) z = Add(x, p)", {"t": np.ones(4, np.float32), "s": [0]}),
    ],
    ids=["equal", "minimum", "multiple", "maximum"],
)
def test_ordinary_constraints_on_sizes_are_no_gap(inputs, nodes, weights, tmp_path):
    assert gaps_of(tmp_path, inputs, nodes, **weights) == []
