"""The rule language and the rewrite engine: graph text in, graph text out."""

import re
import subprocess

import onnx
import onnx.parser
import pytest

import judge
from judge import ROOT


@pytest.fixture
def run(tmp_path):
    def run_rewrite(rules, body, opset=20, inputs="float[N,4] x", outputs="float[N,4] y"):
        text = f'<ir_version: 10, opset_import: ["": {opset}, "my": 1]> g ({inputs}) => ({outputs}) {{ {body} }}'
        onnx.save(onnx.parser.parse_model(text), tmp_path / "in.onnx")
        (tmp_path / "my.rules").write_bytes(rules if isinstance(rules, bytes) else rules.encode())
        command = [judge.program(), "rewrite", "in.onnx", "-o", "out.onnx", "--rules", "my.rules"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)

    return run_rewrite


@pytest.fixture
def rewritten(run, tmp_path):
    """The calls in the rewritten graph, with inner values as `_`."""

    def calls(*args, **options):
        done = run(*args, **options)
        assert done.returncode == 0, done.stderr
        onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)
        text = judge.suture("show", tmp_path / "out.onnx", "--graph").stdout
        lines = [line.split(" = ", 1) for line in text.splitlines() if " = " in line]
        inner = {name for results, _ in lines for name in re.findall(r"(\S+?)(?::\s\S+)?(?:,\s|$)", results.strip())}
        return "; ".join(re.sub(r"[^\s(),]+", lambda m: "_" if m[0] in inner else m[0], call) for _, call in lines)

    return calls


def number(name, value, dims=""):
    return f"{name} = Constant<value = float{dims} {{{value}}}>() "


SWISH = "Mul(x, Sigmoid(x)) => my::Swish(x);"
GELU = "gelu: Mul(Mul(x, Add(Erf(Div(x, ~1.41421356)), 1)), 0.5) => Gelu(x);"


def gelu(root=1.4142, dims=""):
    constants = number("r", root) + number("one", 1) + number("half", 0.5, dims)
    return constants + "d = Div(x, r) e = Erf(d) a = Add(one, e) m = Mul(a, x) y = Mul(half, m)"


def test_commutative_and_approximate(rewritten):
    assert rewritten(GELU, gelu()) == "Gelu(x)"


@pytest.mark.parametrize("body", [gelu(root=1.5), gelu(dims="[1,1]")], ids=["another number", "not 0-d"])
def test_literals_are_strict(rewritten, body):
    assert "Gelu" not in rewritten(GELU, body)


def test_a_repeated_variable_is_one_value(rewritten):
    assert rewritten(SWISH, "n = Neg(x) s = Sigmoid(n) y = Mul(x, s)") == "Neg(x); Sigmoid(_); Mul(x, _)"


def test_an_inner_node_with_another_reader_needs_shared(rewritten):
    graph = {"body": "s = Sigmoid(x) y = Mul(s, x)", "outputs": "float[N,4] y, float[N,4] s"}
    assert rewritten(SWISH, **graph) == "Sigmoid(x); Mul(_, x)"
    assert rewritten(SWISH.replace("=>", "shared =>"), **graph) == "Sigmoid(x); my::Swish(x)"


def test_unmentioned_arguments_must_be_at_their_defaults(rewritten):
    assert rewritten("LeakyRelu(x) => Relu(x);", "y = LeakyRelu<alpha = 0.01>(x)") == "Relu(x)"
    assert rewritten("LeakyRelu(x) => Relu(x);", "y = LeakyRelu<alpha = 0.2>(x)") == "LeakyRelu(x, alpha=0.2)"
    assert rewritten("LeakyRelu(x, ...) => Relu(x);", "y = LeakyRelu<alpha = 0.2>(x)") == "Relu(x)"
    assert rewritten("LeakyRelu(x, alpha=a) => Max(x, x * a);", "y = LeakyRelu(x)") == "Mul(x, 0.01); Max(x, _)"


def test_one_rule_serves_an_attribute_and_an_input(rewritten):
    rule, out = "ReduceMean(x, a) => ReduceMax(x, a) / dim(x, 1);", "float[N,1] y"
    old, new = "y = ReduceMean<axes = [1]>(x)", "a = Constant<value_ints = [1]>() y = ReduceMean(x, a)"
    assert rewritten(rule, old, opset=13, outputs=out) == "ReduceMax(x, axes=[1]); Div(_, 4)"
    assert rewritten(rule, new, outputs=out) == "ReduceMax(x, [1]); Div(_, 4)"


def test_a_version_that_means_something_else_does_not_match(rewritten):
    assert rewritten("Softmax(x, ...) => Relu(x);", "y = Softmax<axis = 0>(x)", opset=11) == "Softmax(x, axis=0)"


def test_a_match_lies_in_one_graph(rewritten):
    sides = "then_branch = a () => (float[N,4] p) { p = Mul(x, s) }, "
    sides += "else_branch = b () => (float[N,4] q) { t = Sigmoid(x) q = Mul(x, t) }"
    found = rewritten(SWISH, f"s = Sigmoid(x) y = If<{sides}>(c)", inputs="float[N,4] x, bool c")
    assert found == "Sigmoid(x); If(c); Mul(x, _); my::Swish(x)"


def test_several_roots(rewritten):
    rule = "Relu(x), Add(x, b) => my::Both(x, b);"
    assert rewritten(rule, "r = Relu(x) e = Exp(r) n = Neg(x) a = Add(x, n) y = Mul(e, a)") == (
        "Neg(x); my::Both(x, _); Exp(_); Mul(_, _)"
    )
    would_be_a_cycle = "r = Relu(x) n = Neg(r) y = Add(x, n)"
    assert rewritten(rule, would_be_a_cycle) == "Relu(x); Neg(_); Add(x, _)"


def test_alternatives_variadics_and_guards(rewritten):
    rule = "Sum(first @ (Relu(_) | Tanh(_)), rest...) if len(rest) == 2 && dtype(first) == float32 => Max(rest...);"
    assert rewritten(rule, "t = Tanh(x) y = Sum(t, x, x)") == "Max(x, x)"
    assert rewritten(rule, "t = Tanh(x) y = Sum(t, x)") == "Tanh(x); Sum(_, x)"
    assert rewritten("Relu(x) if dim(x, 0) == 4 => x;", "y = Relu(x)") == "Relu(x)"


def test_an_input_that_has_a_default_is_no_constant(rewritten):
    assert rewritten("Mul(x, 1) => x;", "y = Mul(x, k)", inputs="float[N,4] x, float k = {1}") == "Mul(x, k)"


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("a: Relu(x) => Abs(x);\nb: Abs(x) => Relu(x);", r"never finish: a \(my.rules:1\) and b \(my.rules:2\)"),
        ("Relu(x) => Relu(Relu(x));", "never finish"),
        ("Relu(x) => Cast(x, to=int64);", r"my.rules:1: .* float32\[N,4\], with a int64\[N,4\]"),
        ("\nRelu(x) => Sigmod(x);", r"my.rules:2:12: .*did you mean `Sigmoid`\?\n  Relu.*\n {13}\^"),
        ("Relu(input) => Abs(inptu);", "does not define `inptu`; did you mean `input`"),
        ("Elu(x, alpah=a) => x;", "no argument `alpah`; did you mean `alpha`"),
        ("aten::rellu(x) => x;", "did you mean `aten::relu`"),
        ("aten::add.Tensr(x, y) => x;", "did you mean `Tensor`"),
        ("Relu(x, y) => x;", "at most 1 by position"),
        ("Relu(x) if rnk(x) == 1 => x;", "did you mean `rank`"),
        ("Relu(x) => x\nAbs(x) => x;", "1:13: expected `;`"),
        ("Relu(x), Abs(y) => x, y;", "must share a variable"),
        ("Relu(x) \u21d2 x;", "typographic"),
        ("Relu(x) => " + "(" * 9999, "nested too deeply"),
        ("Relu(x) if " + "(" * 190 + "1" + ("+1" * 190 + ")") * 190 + " > 0 => x;", "nested too deeply"),
        ("Relu(x) => x;".encode("utf-32"), "UTF-32"),
        ('Relu(x) if name(x) == "caf\u00e9" => x;'.encode("cp1252"), "1:27: this is not UTF-8"),
        ("Relu(x) shred => x;", "1:9: .*did you mean `shared`"),
        ("Relu(x) if const(x) and const(x) => x;", "write `&&`"),
        ("// why\nRelu(x) => x;", "a comment starts with `#`"),
        ("Cast(x, to=FLOAT) => x;", "`FLOAT` would be a variable; did you mean `float32`"),
        ("Relu(x) => Cast(x, to=fp16);", "did you mean `float16`"),
        ("Relu(x) => my.firm.Act(x);", "did you mean `my.firm::Act`"),
        ("my.firm.Act(x) => x;", "did you mean `my.firm::Act`"),
        ('Relu(x) if dtype(x) == "float32" => x;', "1:24: a dtype is written without quotes"),
        ("Relu(x) => ReduceSum(x, [0]);", r"my.rules:1: .* from float32\[N,4\] to float32\[1,4\]"),
        ("Relu(x) => Concat(x, x, axis=0);", "must keep the dtype and shape"),
        ("Relu(x) => Add(x);", "1:12: Add needs its input `B`"),
        ("Concat(x, y) => x;", "Concat needs its attribute `axis`; mention it"),
        ("Relu(x) => x, x;", "1:15: the pattern has only 1 result"),
        ("Relu(x) => outline Block(x);", "a domain of your own"),
        ("Relu(x) => outline my::Block(x * 2);", "are variables of the pattern"),
    ],
    ids=lambda value: str(value)[:24].encode("ascii", "replace").decode(),
)
def test_a_bad_rule_is_named(run, tmp_path, rules, message):
    done = run(rules, "y = Relu(x)")
    assert done.returncode == 2 and re.search(message, done.stderr), done.stderr
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_files_as_people_save_them(rewritten, encoding):
    text = "# r\u00e8gle \u898f\u5247\r\nplus-petit:\tRelu(\u03be)\u00a0=>\r\n  Abs(\u03be)"
    assert rewritten(text.encode(encoding), "y = Relu(x)") == "Abs(x)"


GATE = ROOT / "fixtures" / "exports" / "op_custom_symbolic"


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
