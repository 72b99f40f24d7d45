"""Reading .pt files."""

import enum
import os
import zipfile
from typing import NamedTuple

import pytest
import torch
from torch import Tensor, nn

from saved_models import FIXTURES, Converted, SharedWeights, altered, attempt, refusal, replacing, scripted, traced

COND = FIXTURES / "core_cond_pt" / "model.pt"


@pytest.mark.parametrize("how", ["as saved", "from a gpu", "compressed"])
def test_tied_and_strided_weights(tmp_path, how):
    module, x = SharedWeights(), torch.randn(2, 40)
    path = traced(tmp_path, module, x)
    if how == "from a gpu":
        path = altered(path, tmp_path / "gpu.pt", {"/data.pkl": replacing(b"\x03\0\0\0cpu", b"\x06\0\0\0cuda:0")})
    if how == "compressed":
        path = altered(path, tmp_path / "small.pt", {}, zipfile.ZIP_DEFLATED)
    converted = Converted(path, tmp_path)
    assert "first.weight" in converted.weights and "second.weight" not in converted.weights
    converted.gives(module(x), x)


def test_nodes_know_their_module_and_line(tmp_path):
    line = SharedWeights.forward.__code__.co_firstlineno + 1
    for path in (lambda m: traced(tmp_path, m, torch.randn(2, 40)), lambda m: scripted(tmp_path, m)):
        graph = Converted(path(SharedWeights()), tmp_path, "x:float32[2,40]", flags=["--no-lower"]).graph
        linear = next(node for node in graph.node if node.op_type == "linear")
        assert linear.name == "/first"
        assert {p.key: p.value for p in linear.metadata_props}["suture.source"] == f"saved_models.py:{line}"


def test_traced_nested_inputs(tmp_path):
    class Nested(nn.Module):
        def forward(self, named, items, pair):
            return {"sum": named["b"] * named["a"] + items[1] - items[0], "half": pair[1] * 0.5 + pair[0]}

    a, b, c, d, e = torch.randn(5, 3)
    i = torch.tensor([1, 2, 3], dtype=torch.int32)
    args = ({"b": b, "a": a}, [c, d], (e, i))
    converted = Converted(traced(tmp_path, Nested(), *args), tmp_path, flags=["--verify"])
    assert converted.inputs == ["named_b", "named_a", "items_0", "items_1", "pair_0", "pair_1"]
    assert converted.outputs == ["sum", "half"]
    converted.gives(Nested()(*args), b, a, c, d, e, i)


class Range(NamedTuple):
    low: Tensor
    high: Tensor


class Parameters(nn.Module):
    def forward(
        self,
        limits: Range,
        named: dict[str, Tensor],
        steps: int,
        bias: Tensor | None = None,
        gain: float = 2.0,
        mode: str = "up",
    ):
        x = named["x"] * gain
        for _ in range(steps):
            x = x + limits.high if mode == "up" else x - limits.low
        return x if bias is None else x + bias


def test_scripted_parameters(tmp_path):
    path = scripted(tmp_path, Parameters())
    low, high, x, bias = torch.randn(4, 3)
    specs = ["limits_low:float32[n]", "limits_high:float32[n]", "named_x:float32[n]", "steps:int64[]"]
    fewest = Converted(path, tmp_path, *specs, flags=["--verify"])
    fewest.gives(x * 2 + high * 3, low, high, x, 3)
    assert "mode" in fewest.said
    every = Converted(path, tmp_path, *specs, "bias:float32[n]", "gain:float64[]", flags=["--verify"])
    every.gives(x * 0.5 + high * 2 + bias, low, high, x, 2, bias, 0.5)


def test_parameter_that_is_no_tensor(tmp_path):
    def function(x: Tensor, mode: str):
        return x if mode == "same" else -x

    assert "mode is a str" in refusal(scripted(tmp_path, function), tmp_path, status=1)


class Mode(enum.Enum):
    add = 3
    subtract = 5


@torch.jit.script
class Scaler:
    def __init__(self, factor: float):
        self.factor = factor

    def apply(self, x: Tensor):
        return x * self.factor


@torch.jit.interface
class Layer(nn.Module):
    def forward(self, input: Tensor) -> Tensor:
        pass


def halved(x: Tensor):
    return x / 2


class Language(nn.Module):
    def __init__(self):
        super().__init__()
        self.mode = Mode.subtract
        self.scalers = [Scaler(2.0), Scaler(-3.0)]
        self.table = {"shift": torch.randn(3)}
        self.layers = nn.ModuleList([nn.Linear(3, 3), nn.Dropout(), nn.Tanh()])
        self.named = nn.ModuleDict({"squash": nn.Sigmoid(), "cut": nn.ReLU()})

    def pick(self, key: str, x: Tensor):
        layer: Layer = self.named[key]
        return layer.forward(x)

    def forward(self, x: Tensor):
        with torch.no_grad():
            y = x + self.mode.value if self.mode == Mode.add else x - self.mode.value
        for layer in self.layers:
            y = layer(y)
        for scaler in self.scalers:
            y = scaler.apply(y) + self.table["shift"]
        y = Scaler(0.25).apply(torch.jit.wait(torch.jit.fork(halved, y)))
        while y.abs().sum() < 100:
            y = y * 2
        return (x, y, self.pick("squash", y / 50))[1:]


def test_scripted_language(tmp_path):
    module, x = Language(), torch.randn(4, 3)
    converted = Converted(scripted(tmp_path, module), tmp_path, "x:float32[n,3]")
    assert "training mode" in converted.said
    converted.gives(module.eval()(x), x)


def test_overloaded_forward(tmp_path):
    module, x = nn.GRU(3, 4), torch.randn(5, 2, 3)
    Converted(scripted(tmp_path, module), tmp_path, "x:float32[steps,batch,3]").gives(module(x), x)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("hidden", torch.ones(3))
        self.last = torch.zeros(1)

    def forward(self, x: Tensor):
        before = self.hidden
        self.hidden = before * 0.5 + x
        self.last = x * 3
        return before, self.last


def test_assigned_buffer_becomes_state(tmp_path):
    x, hidden = torch.randn(2, 3)
    converted = Converted(scripted(tmp_path, Recurrent()), tmp_path, "x:float32[3]", flags=["--verify"])
    assert converted.inputs == ["x", "hidden"]
    converted.gives([hidden, x * 3, hidden * 0.5 + x], x, hidden)


@torch.library.custom_op("script_tests::halves", mutates_args=())
def halves(x: Tensor, gain: float) -> tuple[Tensor, Tensor]:
    return x * gain, x - gain


def test_operator_library_is_not_needed(tmp_path):
    def function(x: Tensor):
        a, b = torch.ops.script_tests.halves(x, 3.0)
        return a / b

    path, x = scripted(tmp_path, function), torch.randn(3)
    status, said = attempt("export", path, "--input", "x:float32[3]", "-o", tmp_path / "out.onnx")
    assert status == 1 and "script_tests::halves" in said
    (tmp_path / "my.rules").write_text("script_tests::halves(x, g) => aten::mul(x, g), aten::sub(x, g);")
    Converted(path, tmp_path, "x:float32[3]", flags=["--rules", tmp_path / "my.rules"]).gives(function(x), x)


def test_missing_class_library_is_named(tmp_path):
    foreign = replacing(b"  training : bool", b"  training : bool\n  codec : __torch__.torch.classes.audio.Codec")
    said = refusal(altered(COND, tmp_path / "foreign.pt", {"cases.py": foreign}), tmp_path)
    assert "operator library" in said and "audio.Codec" in said


@pytest.mark.parametrize(
    "changes",
    [
        {"cases.py": replacing(b"torch.cat", b"torch.from_the_future")},
        {"cases.py": lambda data: data[:-40]},
        {"data.pkl": lambda data: data[:200]},
        {"data/0": lambda _: None},
        {"data/0": lambda data: data[:-8]},
    ],
)
def test_damage_gets_a_short_message(tmp_path, changes):
    said = refusal(altered(COND, tmp_path / "damaged.pt", changes), tmp_path)
    assert "again" in said and len(said) < 700


@pytest.mark.parametrize(("script", "cause"), [("kill -SEGV $$", "crashed"), (None, "SUTURE_TORCH_HELPER")])
def test_helper_that_fails(tmp_path, script, cause):
    helper, scratch = tmp_path / "helper", tmp_path / "scratch"
    scratch.mkdir()
    if script:
        helper.write_text(f"#!/bin/sh\n{script}\n")
        helper.chmod(0o755)
    environment = os.environ | {"SUTURE_TORCH_HELPER": str(helper), "TMPDIR": str(scratch)}
    status, said = attempt("export", COND, "-o", tmp_path / "out.onnx", env=environment)
    assert status == 3 and cause in said
    assert not list(scratch.iterdir())


def test_a_mobile_file_in_flatbuffer_form(tmp_path):
    model, x, path = nn.Sequential(nn.Linear(3, 4), nn.Tanh()).eval(), torch.randn(2, 3), tmp_path / "model.ptl"
    torch.jit.trace(model, x)._save_for_lite_interpreter(str(path), _use_flatbuffer=True)
    Converted(path, tmp_path, "x:float32[2,3]", flags=["--verify"]).gives(model(x), x)
    (tmp_path / "out.onnx").unlink()
    path.write_bytes(path.read_bytes()[:200])
    assert "damaged" in refusal(path, tmp_path)


def test_the_casts_of_early_versions(tmp_path):
    """These wrote `x.long()` as `aten::_cast_Long`, and likewise for each dtype."""

    class Casts(nn.Module):
        def forward(self, x):
            names = "Byte", "Char", "Short", "Int", "Long", "Half", "Float", "Double"
            return tuple(getattr(torch, f"_cast_{name}")(x) for name in names)

    x = torch.tensor([0.25, 1.75, 100.5], dtype=torch.float64)
    Converted(traced(tmp_path, Casts(), x), tmp_path).gives(Casts()(x), x)


class Region(nn.Module):
    __constants__ = ("is_on",)

    def __init__(self, is_on):
        super().__init__()
        self.is_on = is_on

    def forward(self, x):
        with torch.autocast("cpu", dtype=torch.float16, enabled=self.is_on):
            return x @ x


def test_a_scripted_autocast_region_is_refused_unless_it_is_off(tmp_path):
    x, spec = torch.randn(3, 3), "x:float32[3,3]"
    code, said = attempt("export", scripted(tmp_path, Region(True)), "-o", tmp_path / "out.onnx", "--input", spec)
    assert code == 1 and "autocast" in said, said
    Converted(scripted(tmp_path, Region(False)), tmp_path, spec).gives(x @ x, x)
