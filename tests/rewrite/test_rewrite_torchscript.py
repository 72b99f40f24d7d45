"""`suture rewrite` from TorchScript to TorchScript. The oracle is eager PyTorch."""

import json
import zipfile

import numpy as np
import pytest
import torch
from torch import Tensor, nn
from torch.nn import functional

import judge
from judge import ROOT
from rewriting import Workshop

CASES = ROOT / "fixtures" / "exports"


def rules_in_the_docs(word):
    blocks = (ROOT / "docs/guide/rewriting.md").read_text().split("```rules\n")[1:]
    return next(block.split("```")[0] for block in blocks if word in block.split("```")[0])


class Surgery(Workshop):
    def attempt(self, module, rules, *flags):
        module.save(self.folder / "in.pt")
        return self.run(rules, *flags, source="in.pt", result="out.pt")

    def result(self, done):
        assert done.returncode == 0, done.stderr
        return torch.jit.load(self.folder / "out.pt")

    def code(self):
        with zipfile.ZipFile(self.folder / "out.pt") as archive:
            return "".join(archive.read(name).decode() for name in archive.namelist() if name.endswith(".py"))


class Call(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.fixture
def surgery(tmp_path):
    torch.manual_seed(0)
    return Surgery(tmp_path)


@pytest.mark.parametrize(
    ("case", "word"), [("core_attention_pt", "scaled_dot_product_attention"), ("core_lift_fresh_pt", "lift_fresh")]
)
def test_an_operator_is_removed_from_a_real_file(surgery, case, word):
    source = CASES / case / "model.pt"
    done = surgery.run(rules_in_the_docs(word), "--verify", source=source, result="out.pt")
    module = surgery.result(done)
    assert word not in surgery.code() and "Verified" in done.stderr and " x2" in done.stdout
    torch.testing.assert_close(module.state_dict(), torch.jit.load(source).state_dict(), rtol=0, atol=0)
    for path in (CASES / case).glob("data*.npz"):
        inputs, (expected,) = judge.load_data(path)
        found = module(*map(torch.from_numpy, inputs))
        np.testing.assert_allclose(found.detach(), expected, rtol=1e-4, atol=1e-5)


class Attention(nn.Module):
    def forward(self, q, k, v, mask: Tensor | None = None, causal: bool = False, scale: float | None = None):
        y = functional.scaled_dot_product_attention(q, k, v, mask, is_causal=causal, scale=scale)
        y += q
        return y


def test_attention_whose_options_come_at_run_time(surgery):
    rules = rules_in_the_docs("scaled_dot_product_attention")
    module = surgery.result(surgery.attempt(torch.jit.script(Attention()), rules))
    assert "scaled_dot_product_attention" not in surgery.code()
    q, k, v = torch.randn(2, 3, 4, 8), torch.randn(2, 3, 5, 8), torch.randn(2, 3, 5, 8)
    allowed = torch.rand(4, 5) > 0.3
    allowed[1] = False
    for options in [{}, {"causal": True}, {"scale": 0.3}, {"mask": allowed}, {"mask": torch.randn(4, 5)}]:
        torch.testing.assert_close(module(q, k, v, **options), Attention()(q, k, v, **options))


def test_a_scripted_transformer_layer(surgery):
    layer = nn.TransformerDecoderLayer(8, 2, 16).eval()
    module = surgery.result(surgery.attempt(torch.jit.script(layer), rules_in_the_docs("scaled_dot_product_attention")))
    assert "scaled_dot_product_attention" not in surgery.code() and "self._sa_block" in module.code.replace(
        "(self)", "self"
    )
    inputs = torch.randn(3, 2, 8), torch.randn(5, 2, 8), nn.Transformer.generate_square_subsequent_mask(3)
    torch.testing.assert_close(module(*inputs), layer(*inputs))


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(4, 4)
        self.second = nn.Linear(4, 4, bias=False)
        self.second.weight = self.first.weight
        self.act = nn.SiLU(inplace=True)
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x, steps: int = 2):
        self.calls += 1
        for _ in range(steps):
            x = self.act(self.first(x)) if bool(x.sum() > 0) else functional.silu(self.second(x))
        return {"y": x + self.calls}

    @torch.jit.export
    def gate(self, x):
        return functional.silu(x)


def test_all_else_is_kept(surgery, tmp_path):
    eager = Stateful()
    torch.jit.script(eager).save(tmp_path / "in.pt", _extra_files={"labels.txt": "cat"})
    rules = """aten::silu(x) => x * aten::sigmoid(x);
               aten::linear(x, w, b?) let y = aten::matmul(x, aten::t(w)) => present(b) ? y + b : y;"""
    assert surgery.run(rules, source="in.pt", result="out.pt").returncode == 0
    extra = {"labels.txt": ""}
    module = torch.jit.load(tmp_path / "out.pt", _extra_files=extra)
    assert (
        "torch.silu" not in surgery.code() and "torch.linear" not in surgery.code() and extra == {"labels.txt": b"cat"}
    )
    assert module.training and module.second.weight.data_ptr() == module.first.weight.data_ptr()
    assert [name for name, _ in module.named_buffers()] == ["calls"] and module.first.bias.requires_grad
    assert str(module.forward.schema) == str(torch.jit.load(tmp_path / "in.pt").forward.schema)
    with torch.no_grad():
        for x, steps in [(torch.rand(3, 4), {}), (-torch.rand(5, 4), {"steps": 3})]:
            torch.testing.assert_close(module(x, **steps), eager(x, **steps))
            torch.testing.assert_close(module.gate(x), eager.gate(x))


def test_a_pattern_spans_modules_and_the_trace_still_exports(surgery, tmp_path):
    eager = nn.Sequential(nn.Linear(4, 4), nn.ReLU(inplace=True), Call(lambda x: x * 0.5))
    rules = """aten::relu_(aten::linear(x, w, b)) => aten::clamp_min(aten::addmm(b, x, aten::t(w)), 0);
               aten::mul(x, 0.5) => x / 2;"""
    module = surgery.result(surgery.attempt(torch.jit.trace(eager, torch.randn(2, 4)), rules))
    assert not any(word in module.code for word in ["relu", "linear(", "copy_", "mul("])
    x = torch.randn(5, 4)
    torch.testing.assert_close(module(x), eager(x))
    judge.suture("export", tmp_path / "out.pt", "-o", tmp_path / "out.onnx")


def test_a_pattern_reaches_into_a_list(surgery):
    eager = Call(lambda x: torch.cat([x.exp(), (x + 1).exp()], 1))
    rule = "aten::cat([aten::exp(a), aten::exp(b)], d) => aten::exp(aten::cat([a, b], d));"
    module = surgery.result(surgery.attempt(torch.jit.trace(eager, torch.randn(2, 4)), rule))
    x = torch.randn(3, 5)
    torch.testing.assert_close(module(x), eager(x))
    assert module.code.count("exp") == 1


def test_a_constant_that_is_written_gets_a_copy(surgery):
    eager = Call(lambda x: torch.from_numpy(np.ones(4, np.float32)).add_(x))
    x = torch.randn(4)
    traced = torch.jit.trace(eager, torch.zeros(4), check_trace=False)
    module = surgery.result(surgery.attempt(traced, "aten::lift_fresh(x) => x; aten::clone(x) => x;"))
    assert "lift_fresh" not in surgery.code()
    for _ in range(3):
        torch.testing.assert_close(module(x), x + 1)


class Hazards(nn.Module):
    """Each method is one way for a rule that is true of values to go wrong."""

    def __init__(self):
        super().__init__()
        self.register_buffer("table", torch.arange(4.0))

    def forward(self, x):
        return x.clone().exp()

    @torch.jit.export
    def copy_is_written(self, x):
        y = self.table.clone()
        y[1:].add_(x[1:])
        return y + self.table

    @torch.jit.export
    def source_is_written(self, x):
        y = x + 2
        old = y.clone()
        for _ in range(2):
            y.add_(old)
        return y

    @torch.jit.export
    def copy_is_returned(self, x):
        return self.table.clone()

    @torch.jit.export
    def written_through_a_list(self, x):
        copies = [x.clone(), x.positive().abs()]
        for each in copies:
            each.zero_()
        return x

    @torch.jit.export
    def write_between_the_nodes(self, x):
        y = x + 2
        negated = y.neg()
        y.add_(5)
        return negated.neg() + y

    @torch.jit.export
    def view_becomes_a_copy(self, x):
        y = x + 2
        y.flatten().add_(1)
        return y

    @torch.jit.export
    def write_is_dropped(self, x):
        y = x + 2
        y[:2].tanh_()
        return y

    @torch.jit.export
    def write_is_added(self, x):
        return x.sigmoid() + x

    @torch.jit.export
    def results_are_merged(self, x):
        a, b = x.sin(), x.sin()
        a.add_(1)
        return a * b

    @torch.jit.export
    def list_is_changed(self, x):
        items = [x]
        items.append(x + 2)
        return torch.cat(items)


def test_writes_in_place_keep_their_meaning(surgery):
    rules = """aten::clone(x) => x;  aten::abs(aten::positive(x)) => x;  aten::neg(aten::neg(x)) => x;
               aten::flatten(x) => aten::repeat(x, [1]);  aten::tanh_(x) => aten::sinh(x) / aten::cosh(x);
               aten::sigmoid(x) => aten::sigmoid_(x);  aten::sin(x), aten::sin(x) let y = aten::cos(x - pi / 2) => y, y;
               aten::cat([x]) => x;"""
    module = surgery.result(surgery.attempt(torch.jit.script(Hazards()), rules))
    assert "clone" not in module.code and "tanh" not in surgery.code() and "torch.sin(" not in surgery.code()
    for name in [name for name in vars(Hazards) if not name.startswith("_")]:
        for _ in range(2):
            x = torch.rand(4)
            given = x.clone()
            found = getattr(module, name)(given)
            torch.testing.assert_close((found, given), (getattr(Hazards(), name)(x.clone()), x), msg=name)
            found.zero_()


class WritesThroughItsChild(nn.Module):
    def __init__(self):
        super().__init__()
        self.flatten = nn.Flatten(0)

    def forward(self, x):
        y = x + 1
        self.flatten(y).mul_(2)
        return y


def test_a_write_in_the_caller_is_seen(surgery):
    traced = torch.jit.trace(WritesThroughItsChild(), torch.randn(4, 1))
    module = surgery.result(surgery.attempt(traced, "aten::flatten(x) => aten::repeat(aten::squeeze(x, 1), [1]);"))
    x = torch.randn(3, 1)
    torch.testing.assert_close(module(x), (x + 1) * 2)


@pytest.mark.parametrize(
    ("rules", "flags", "status", "message"),
    [
        ("\naten::relu(x) => Relu(x);", [], 2, "my.rules:2: the rule builds ONNX's Relu"),
        ("mine: aten::relu(x) => aten::numel(x);", [], 2, "mine gives int where the model needs Tensor"),
        ("mine: aten::relu(x) => absent::relu(x);", [], 2, "cannot compile what the rule mine builds"),
        ("aten::relu(x) => aten::abs(x);", ["--verify"], 1, "The results differ"),
    ],
    ids=["onnx", "type", "operator", "numbers"],
)
def test_a_wrong_rule_writes_nothing(surgery, tmp_path, rules, flags, status, message):
    done = surgery.attempt(torch.jit.trace(nn.ReLU(), torch.randn(2, 4)), rules, *flags)
    assert done.returncode == status and message in done.stderr, done.stderr
    assert not (tmp_path / "out.pt").exists()


def test_the_report_tells_of_both_files(surgery, tmp_path):
    traced = torch.jit.trace(nn.Sequential(nn.Linear(4, 4), nn.ReLU()), torch.randn(4))
    surgery.result(surgery.attempt(traced, "aten::relu(x) => aten::clamp_min(x, 0);", "--report", "report.json"))
    after = json.loads((tmp_path / "report.json").read_text())["after"]
    assert (after["operators"], after["weight_bytes"]) == ({"aten::linear": 1, "aten::clamp_min": 1}, 80)


def test_dry_run_and_explain(surgery, tmp_path):
    traced = torch.jit.trace(Call(lambda x: x.clone().add_(1).relu()), torch.randn(4))
    done = surgery.attempt(
        traced, "aten::relu(x) => aten::clamp_min(x, 0); aten::clone(x) => x;", "--dry-run", "--explain"
    )
    assert "aten::relu matches at aten::relu in forward" in done.stdout and "the copy is needed" in done.stdout
    assert not (tmp_path / "out.pt").exists()
