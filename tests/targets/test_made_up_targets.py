"""What the commands do for a target that is only a file."""

import json

import onnx
import pytest
import torch

import judge
import suture
from graph_text import feeds, parse
from judge import ROOT
from saved_models import attempt, program

ALL_BUT = 'extends "onnx"; '


class Workshop:
    def __init__(self, folder):
        self.source, self.out, self.target = folder / "in.onnx", folder / "out.onnx", folder / "my.target"

    def prepare(self, statements, nodes, inputs="float[2,4] x", outputs="float[2,4] y", opset=20, functions=""):
        self.target.write_text(f'version 1; name "Acme"; {statements}')
        self.model = parse(f"({inputs}) => ({outputs}) {{ {nodes} }} {functions}", opset)
        onnx.save(self.model, self.source)
        return self

    def run(self, command="fix", *flags):
        return judge.suture(command, self.source, "-o", self.out, "--target", self.target, *flags)

    def operators(self, command="fix", *flags):
        """Those of the result, which must compute what the source does."""
        self.run(command, *flags)
        for feed in feeds(self.model):
            judge.compare(judge.session(self.out), feed, judge.run(judge.session(self.source), feed), 1e-4, 1e-5)
        return " ".join(node.op_type for node in judge.nodes(onnx.load(self.out).graph))

    def refusal(self, command="fix", *flags):
        with pytest.raises(judge.Fault) as refused:
            self.run(command, *flags)
        assert refused.value.kind == "refused" and not self.out.exists()
        return refused.value.said


@pytest.fixture
def prepare(tmp_path):
    return Workshop(tmp_path).prepare


def test_every_statement_of_the_first_format(prepare):
    work = prepare("", "a = Sin(x) b = Neg(a) c = Tanh(b) d = Softsign(c) e = Exp(d) y = Reciprocal(e)")
    work.target = ROOT / "fixtures" / "released" / "format1.target"
    assert work.operators() == "Sin Sub Add Sigmoid Add Sub Sub Max Add Div Exp Div"
    written = onnx.load(work.out)
    assert (written.opset_import[0].version, written.ir_version) == (17, 7)


def test_the_shared_pool_serves_a_chip_that_was_never_seen(prepare):
    assert prepare("operator Mul, Tanh, Softplus;", "y = Mish(x)").operators() == "Softplus Tanh Mul"


def test_an_equivalent_that_stays_illegal_gives_way_to_the_next(prepare):
    rules = "rule Neg(x) => Sin(x) * 0 - x; rule Neg(x) => x * -1;"
    assert prepare(f"operator Mul, Sub; {rules}", "y = Neg(x)").operators() == "Mul"


def test_equivalents_that_lead_to_each_other_end(prepare):
    rules = "rule Neg(x) => 0 - x; rule Sub(a, b) => a + Neg(b);"
    assert "Acme has no Neg" in prepare(f"operator Add; {rules}", "y = Neg(x)").refusal()


def test_equivalents_that_grow_for_ever_end(prepare):
    rules = "rule Det(x) => Squeeze(Det(Unsqueeze(x, [0])) + Det(Unsqueeze(x * 0, [0])), [0]);" * 3
    work = prepare(f"operator Add, Mul, Squeeze, Unsqueeze; {rules}", "y = Det(x)", "float[3,2,2] x", "float[3] y")
    assert "Acme has no Det" in work.refusal()


def test_a_replacement_with_another_type_is_not_taken(prepare):
    work = prepare("operator Transpose; rule Det(x) => Transpose(x);", "y = Det(x)", "float[3,2,2] x", "float[3] y")
    assert "its equivalent gives float32[2,2,3] in place of float32[3]" in work.refusal()


@pytest.mark.parametrize("command", [["fix", "--simplify"], ["simplify"], ["edit", "--rename", "a", "b", "--verify"]])
def test_simplifying_does_not_bring_back_what_is_illegal(command, prepare):
    work = prepare(ALL_BUT + "remove HardSwish;", "a = HardSigmoid<alpha=0.16666667, beta=0.5>(x) y = Mul(x, a)")
    assert "HardSwish" not in work.operators(*command)


def test_a_users_rule_does_not_bring_back_what_is_illegal(prepare, tmp_path):
    (tmp_path / "my.rules").write_text("Mul(x, Tanh(Softplus(x))) => Mish(x);")
    work = prepare(ALL_BUT + "remove Mish;", "a = Softplus(x) b = Tanh(a) y = Mul(x, b)")
    assert work.operators("rewrite", "--rules", tmp_path / "my.rules") == "Softplus Tanh Mul"


def test_sizes_are_folded_where_the_target_cannot_compute_them(prepare):
    nodes = "s = Shape(x) ones = ConstantOfShape<value=float[1]{1}>(s) y = Add(x, ones)"
    assert prepare("fixed_sizes; operator Add;", nodes, "float[300,400] x", "float[300,400] y").operators() == "Add"


def test_a_narrow_dtype_is_computed_in_a_wider_one(prepare):
    work = prepare("operator Cast; operator Abs dtypes=[float32];", "y = Abs(x)", "float16[4] x", "float16[4] y")
    assert work.operators() == "Cast Abs Cast"


def test_a_pattern_over_several_nodes_is_replaced(prepare):
    trap = 'miscomputes "it fuses these": Mul(Sigmoid(a), b) => b / (Exp(-a) + 1);'
    work = prepare(ALL_BUT + trap, "a = Sigmoid(x) b = Mul(x, a) y = Add(a, b)")
    assert work.operators() == "Sigmoid Neg Exp Add Div Add"


def test_what_is_only_avoided_stays_with_a_note(prepare):
    work = prepare(ALL_BUT + 'avoid "it is slow": Det(_);', "y = Det(x)", "float[3,2,2] x", "float[3] y")
    assert "Det stays, though in Acme it is slow" in work.run().stderr


def test_functions_are_inlined_unless_the_target_has_them(prepare):
    function = '<domain: "my", opset_import: ["": 20]> Twice (a) => (b) { b = Add(a, a) }'
    assert prepare("operator Add;", "y = my.Twice(x)", functions=function).operators() == "Add"
    assert prepare("operator Add; local_functions;", "y = my.Twice(x)", functions=function).operators() == "Twice"


BLOCKED = (
    """fixed_sizes; operator Add, Conv, Sin; limit Conv constant=[W]; miscomputes "it drifts": Sin(_);""",
    "a = Det(x) b = Det(x2) c = Add(a, b) y = Sin(c)",
    "float[N,2,2] x, float[1,2,2] x2",
    "float[N] y",
)


def test_all_blockers_are_refused_at_once(prepare):
    said = prepare(*(part.replace("[N", "[3") for part in BLOCKED)).refusal()
    assert "target_operator: the Det that gives a, and 1 more: Acme has no Det" in said
    assert "target_miscomputes: the Sin that gives y: Acme miscomputes this Sin: it drifts" in said


def test_dynamic_sizes_are_refused_before_the_nodes_are_judged(prepare):
    work = prepare(*BLOCKED)
    said = work.refusal()
    assert "target_sizes: input x: Acme needs fixed sizes, and x is float32[N,2,2]. Fix the sizes first" in said
    assert "Pass --input 'x:float32[<N>,2,2]'" in said and "Det" not in said
    assert [fault.name for fault in suture.check(work.source, target=work.target).faults] == ["target_sizes"]


def test_the_sizes_that_are_suggested_are_those_of_the_example(tmp_path):
    path = program(tmp_path, torch.nn.ReLU(), torch.ones(5, 7), dynamic_shapes=[{0: torch.export.Dim("n")}])
    status, said = attempt("export", path, "-o", tmp_path / "out.onnx", "--target", "tract")
    assert status == 1 and ":float32[5,7]', with your sizes" in said, said


def test_nodes_are_named_after_the_files_node_however_often_they_are_replaced(prepare):
    statements = "operator Mul, Tanh; rule Neg(x) => x * -1; rule Sin(x) => Neg(Tanh(x)); rule Cos(x) => Sin(x);"
    work = prepare(statements, "y = Cos(x)")
    work.model.graph.node[0].name = "wave"
    onnx.save(work.model, work.source)
    work.run()
    assert [node.name for node in onnx.load(work.out).graph.node] == ["wave/Tanh", "wave/Mul"]


def test_a_dtype_that_is_held_in_another_is_counted_under_its_fault(prepare):
    done = prepare(ALL_BUT + "dtypes float32;", "y = Relu(x)", "float16[2] x", "float16[2] y").run()
    assert "rewrote  target_dtype x" in done.stdout


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        ("operator Det versions=[11];", "target_operator: the Det that gives y: Acme lacks version 22 of Det"),
        ("operator Det dtypes=[float16];", "target_dtype: the Det that gives y: Acme has no Det on float32"),
        ("operator Det; limit Det ranks=[2];", "Acme takes Det only with an input of rank 2"),
        ("operator Det; limit Det constant=[X];", "Acme takes Det only with a constant as its input X"),
        ("operator Det; max_rank 2;", "target_rank: the Det that gives y: Acme stops at rank 2"),
        (
            'operator Det; refuses "why": Det(x) require rank(x) == 2 else "it is a batch" => x;',
            "why, and it is a batch",
        ),
    ],
)
def test_each_kind_of_limit(statements, message, prepare):
    assert message in prepare(statements, "y = Det(x)", "float[3,2,2] x", "float[3] y", opset=22).refusal()


def test_an_attribute_is_judged_at_its_default_too(prepare):
    work = prepare("operator Det; limit LeakyRelu alpha=[0.1]; operator LeakyRelu;", "y = LeakyRelu(x)")
    assert "Acme takes LeakyRelu only with alpha 0.1" in work.refusal()
    work = prepare("limit LeakyRelu alpha=[0.01]; operator LeakyRelu;", "y = LeakyRelu(x)")
    assert work.operators() == "LeakyRelu"


def test_an_opset_that_the_target_lacks_is_wrong_usage(prepare):
    assert "Acme takes opsets 11 to 13" in prepare("opsets 11 to 13; operator Relu;", "y = Relu(x)").refusal(
        "fix", "--opset", 17
    )


def test_check_tells_what_fix_mends_from_what_it_cannot(prepare):
    statements = "opsets 11 to 18; operator Mul, Tanh, Softplus;"
    work = prepare(statements, "a = Mish(x) y = Det(a)", "float[3,2,2] x", "float[3] y")
    faults = suture.check(work.source, target=work.target).faults
    assert [(each.name, each.mendable, each.message.split(".")[0]) for each in faults] == [
        ("target_opset", True, "Acme takes opsets 11 to 18, and not 20"),
        ("target_operator", True, "Acme has no Mish"),
        ("target_operator", False, "Acme has no Det"),
    ]
    with pytest.raises(judge.Fault, match="Acme has no Det"):
        judge.suture("check", work.source, "--target", work.target)


def test_a_result_has_no_fault_for_its_target(prepare):
    work = prepare("opsets 11 to 18; ir_version 8; operator Mul, Tanh, Softplus;", "y = Mish(x)")
    work.run()
    assert json.loads(judge.suture("check", work.out, "--target", work.target, "--json").stdout)["faults"] == []


def test_python_takes_a_path(prepare):
    work = prepare("operator Mul, Tanh, Softplus;", "y = Mish(x)")
    for command in (suture.Model.fix, suture.Model.simplify):
        model = suture.load(work.source)
        command(model, target=work.target)
        assert [node.op_type for node in model.to_proto().graph.node] == ["Softplus", "Tanh", "Mul"]


def test_a_live_model_is_exported_for_a_target_or_refused_with_its_line(prepare):
    torch = pytest.importorskip("torch")

    class Gated(torch.nn.Module):
        def forward(self, x):
            return torch.nn.functional.mish(x)

    work = prepare("opsets 11 to 13; operator Mul, Tanh, Softplus;", "y = Relu(x)")
    exported = suture.export(Gated(), (torch.randn(2, 4),), target=work.target)
    assert exported.verified and exported.model.opset == 13
    work = prepare("operator Concat;", "y = Relu(x)")
    with pytest.raises(suture.ModelError, match=r"test_made_up_targets.py:\d+: Acme has no Mish"):
        suture.export(Gated(), (torch.randn(2, 4),), target=work.target, capture="export")
