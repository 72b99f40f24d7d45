"""The `export` command: the founding cases by every route, the interface, the file and the messages."""

import json
import re

import numpy as np
import onnx
import pytest
import torch

import judge
from commands import call
from judge import ROOT

EXPORTS = ROOT / "fixtures" / "exports"
FOUNDING = sorted(EXPORTS.glob("core_*/model.pt*"))
COND = EXPORTS / "core_cond_pt2_t213" / "model.pt2"


@pytest.mark.parametrize("model", FOUNDING, ids=lambda model: model.parent.name)
def test_founding_case(model, tmp_path):
    case = json.loads((model.parent / "case.json").read_text())
    specs = [judge.input_spec(i["name"], i["dtype"], i["shape"]) for i in case["inputs"] if model.suffix == ".pt"]
    judge.export(model, tmp_path / "placeholders.onnx", specs, "--no-lower")
    judge.suture("fix", tmp_path / "placeholders.onnx", "-o", tmp_path / "fixed.onnx", "--simplify")
    written = [tmp_path / "fixed.onnx"]
    written += [judge.export(model, tmp_path / f"{n}.onnx", specs, "--opset", n) for n in (13, 14, 20, 24)]
    for opened in map(judge.session, written):
        for path in model.parent.glob("data*.npz"):
            inputs, outputs = judge.load_data(path)
            feed = dict(zip((i.name for i in opened.get_inputs()), inputs, strict=True))
            judge.compare(opened, feed, outputs, case["rtol"], case["atol"])
    fixed, direct = (sorted(n.op_type for n in judge.nodes(onnx.load(written[k]).graph)) for k in (0, 3))
    assert fixed == direct
    assert judge.export(model, tmp_path / "again.onnx", specs).read_bytes() == written[3].read_bytes()


def interface(path):
    graph = onnx.load(path).graph
    dims = [[d.dim_param or d.dim_value for d in v.type.tensor_type.shape.dim] for v in (*graph.input, *graph.output)]
    return dict(zip((v.name for v in (*graph.input, *graph.output)), dims, strict=True))


@pytest.mark.parametrize(
    ("spec", "name", "size"),
    [
        ("x:float32[batch,4]", "x", "batch"),
        (" in : F32 ( 2, 4 ) ", "in", 2),
        ("input:0:float[N,4]", "input:0", "N"),
        ("onnx::Add_3:3x4", "onnx::Add_3", 3),
        ("\ufeffx:\u00a0float32[\u20093\u200b,\u00a04]", "x", 3),
    ],
)
def test_specs_name_and_pin_inputs(spec, name, size, tmp_path):
    found = interface(judge.export(COND, tmp_path / "out.onnx", [spec], "--output", "scores"))
    assert list(found) == [name, "scores"] and found[name] == [size, 4] and found["scores"][0] == size


@pytest.mark.parametrize("word", ["?", "null", "_"])
def test_specs_of_a_free_size_do_not_name_it(word, tmp_path):
    assert interface(judge.export(COND, tmp_path / "out.onnx", [f"x[{word},4]"]))["x"][0] != word


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--input", "x:flaot32[2,4]"], "flaot32 is not a dtype"),
        (["--input", "x:float32[2,4"], "not closed"),
        (["--input", "x:float32[2,-4]"], "-4 is not a size"),
        (["--input", "x:float32[\u20131,4]"], "\u2013 is a typographic character"),
        (["--input", "x\uff1afloat32[2,4]"], "\uff1a is a typographic character"),
        (["--input", "x:float32[2x3,4]"], "2x3 is not a size"),
        (["--input", "x:float32[:,4]"], ": is not a size"),
        (["--input", "x:float32[<batch>,4]"], "put a number in place of <batch>"),
        (["--input", "x{2,4}"], "square brackets"),
        (["--input", "x:float32[2,N]"], "exported for float32"),
        (["--input", "x:float16[2,4]"], "exported for float32"),
        (["--input", "a", "--input", "b"], "the model takes 1"),
        (["--output", "x"], "a name of its own"),
        (["--opset", "7"], "from 11 to 27"),
        (["--nonsense"], "suture export --help"),
    ],
)
def test_wrong_usage(flags, message, tmp_path):
    done = call("export", COND, "-o", tmp_path / "out.onnx", *flags)
    assert (done.returncode, message in done.stderr, list(tmp_path.iterdir())) == (2, True, []), done.stderr


class Tied(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = torch.nn.Embedding(50, 16), torch.nn.Linear(16, 50)
        self.head.weight = self.embed.weight

    def forward(self, ids, unused):
        return self.head(self.embed(ids))


@pytest.mark.parametrize("route", ["pt", "pt2"])
def test_weights_keep_their_names_and_stay_tied(route, tmp_path):
    example = (torch.ones(2, 3, dtype=torch.int64), torch.ones(1))
    if route == "pt":
        torch.jit.trace(Tied(), example).save(model := tmp_path / "model")
    else:
        torch.export.save(torch.export.export(Tied(), example), model := tmp_path / "model.pt2")
    graph = onnx.load(judge.export(model, tmp_path / "out.onnx", [])).graph
    assert [i.name for i in graph.input] == ["ids", "unused"]
    weights = {w.name: np.prod(w.dims) for w in graph.initializer if np.prod(w.dims) > 8}
    assert weights in ({name: 800, "head.bias": 50} for name in ("embed.weight", "head.weight"))


def test_bfloat16_exports_and_widens(tmp_path):
    module, x = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.GELU()).bfloat16(), torch.ones(2, 4)
    torch.export.save(torch.export.export(module, (x.bfloat16(),)), model := tmp_path / "model.pt2")
    onnx.checker.check_model(judge.export(model, tmp_path / "narrow.onnx", []), full_check=True)
    assert {w.data_type for w in onnx.load(tmp_path / "narrow.onnx").graph.initializer} == {onnx.TensorProto.BFLOAT16}
    opened = judge.session(judge.export(model, tmp_path / "wide.onnx", ["x"], "--dtype", "float32"))
    judge.compare(opened, {"x": x.numpy()}, [module.float()(x).detach().numpy()], 1e-5, 1e-6)


def test_a_failure_lists_every_cause_and_its_rules_work(tmp_path):
    def model(x):
        y = torch._foobar(x * 1) + torch._foobar(x + 1)  # PyTorch has these two for its own tests.
        return y.relu(), torch._C._nn._test_warn_in_autograd(x)

    torch.jit.trace(model, torch.ones(2, 3), check_trace=False).save(str(path := tmp_path / "model.pt"))
    done = call("export", path, "-o", tmp_path / "out.onnx", "--input", "x:float32[N,3]")
    assert done.returncode == 1 and not (tmp_path / "out.onnx").exists()
    assert re.search(r"aten::_foobar x2 at test_export.py:\d+\n +no rule lowers it", done.stderr)
    assert re.search(r"Blocked only by those.*aten::add x1, aten::relu x1", done.stderr)

    judge.export(path, tmp_path / "kept.onnx", ["x:float32[N,3]"], "--keep-placeholders")
    assert re.search(r"placeholders\n(.*\n)* +2  aten::_foobar", call("show", tmp_path / "kept.onnx").stdout)
    rules = re.findall(r"a rule to start from: +(.*)", done.stderr)
    (tmp_path / "my.rules").write_text("\n".join(rules).replace("RESULT", "self * 2"))
    judge.suture("fix", tmp_path / "kept.onnx", "-o", tmp_path / "out.onnx", "--rules", tmp_path / "my.rules")
    x = np.ones((2, 3), np.float32)
    judge.compare(judge.session(tmp_path / "out.onnx"), {"x": x}, [6 * x, 2 * x], 0, 0)


def test_text_from_a_model_cannot_steer_the_terminal(tmp_path):
    judge.export(COND, tmp_path / "out.onnx", ["\x1bc"])
    shown = call("show", tmp_path / "out.onnx").stdout
    assert "\\x1bc" in shown and "\x1b" not in shown


def test_help_version_and_ops():
    assert re.fullmatch(r"suture \d+\.\d+\.\d+\n", call("--version").stdout)
    assert "Examples:" in call("export", "--help").stdout
    assert "did you mean `export`" in call("exprot").stderr
    listed = call("ops")
    assert listed.returncode == 0 and re.search(r"^aten::relu +from opset 11$", listed.stdout, re.MULTILINE)
    assert "aten::add.Tensor(self, other, alpha)" in call("ops", "aten.add_.Tensor").stdout
    assert call("ops", "no_such_operator").returncode == 1
