"""Rule files as the commands take them. rules_test.cpp has the tests of the language itself."""

import onnx
import pytest

import judge
from judge import ROOT

GATE = ROOT / "fixtures" / "exports" / "op_custom_symbolic"


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("\nRelu(x) => Sigmod(x);", "my.rules:2:12: "),
        ("Relu(x) => x;".encode("utf-32"), "my.rules is UTF-32"),
        ("Relu(x) => Relu(Relu(x));", "never finish"),
        ("Relu(x) => Cast(x, to=int64);", "must keep the dtype and shape"),
    ],
    ids=["syntax", "encoding", "endless", "type"],
)
def test_a_bad_rule_has_status_2_and_writes_nothing(shop, tmp_path, rules, message):
    shop.save("y = Relu(x)")
    done = shop.run(rules)
    assert done.returncode == 2 and message in done.stderr, done.stderr
    assert not (tmp_path / "out.onnx").exists()


def test_rule_text_in_place_of_a_file_name(tmp_path):
    with pytest.raises(judge.Fault, match="--rules takes the name of a file"):
        judge.suture("rewrite", GATE / "model.onnx", "-o", tmp_path / "out.onnx", "--rules", "Relu(x) => x;")


def test_a_rule_lowers_a_custom_operator(tmp_path):
    rule = "com.example::Gate(x, alpha=a, axes=d, ...) => Mul(x, Sigmoid(Mul(x, a))), ReduceSum(x, d, keepdims=0);"
    (tmp_path / "gate.rules").write_text(rule)
    judge.suture("fix", GATE / "model.onnx", "-o", tmp_path / "out.onnx", "--rules", tmp_path / "gate.rules")
    for path in GATE.glob("data*.npz"):
        (x,), outputs = judge.load_data(path)
        judge.compare(judge.session(tmp_path / "out.onnx"), {"x": x}, outputs, 1e-4, 1e-5)


def test_a_lowering_that_never_ends_is_named(tmp_path):
    (tmp_path / "r").write_text("com.example::Gate(x, ...) => my::a(x), x; my::a(x) => my::a(x + 1);")
    with pytest.raises(judge.Fault, match=r"without end: .*my::a"):
        judge.suture("fix", GATE / "model.onnx", "-o", tmp_path / "out.onnx", "--rules", tmp_path / "r")


def test_your_rules_come_first(tmp_path):
    (tmp_path / "r").write_text("mine: aten::silu(x) => Softsign(x);")
    model = ROOT / "fixtures" / "exports" / "core_attention_pt2" / "model.pt2"
    assert "mine x" in judge.suture("export", model, "-o", tmp_path / "out.onnx", "--rules", tmp_path / "r").stdout
    assert "Sigmoid" not in {node.op_type for node in onnx.load(tmp_path / "out.onnx").graph.node}


def test_a_positional_argument_is_not_taken_for_a_keyword(tmp_path):
    (tmp_path / "r").write_text("com.example::Gate(x, ...) => x, cast(aten::arange(0, 2 * dim(x, 0), 2), x);")
    judge.suture("fix", GATE / "model.onnx", "-o", tmp_path / "out.onnx", "--rules", tmp_path / "r")
    (x,), _ = judge.load_data(GATE / "data0.npz")
    assert judge.run(judge.session(tmp_path / "out.onnx"), {"x": x})[1].tolist() == list(range(0, 2 * len(x), 2))
