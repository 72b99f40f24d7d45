"""A rule file that uses the whole language of release 0.1.0 still opens, and each of its rules does what it did."""

import re

import numpy as np
import onnx
import pytest
import torch

import judge

RULES = judge.ROOT / "fixtures" / "released" / "language.rules"
X = np.linspace(0.5, 4, 12, dtype=np.float32)[[3, 9, 0, 5, 11, 2, 7, 1, 4, 6, 10, 8]].reshape(3, 4)
W = np.arange(8, dtype=np.float32).reshape(4, 2)
CONSTANTS = """float two = {2}, float power = {-0.5}, float ln2 = {0.693147}, bool yes = {1}, int64[1] one = {1},
               int64 first = {0}, int64[4] zeros = {0, 0, 0, 0}, float[4,2] w = {0, 1, 2, 3, 4, 5, 6, 7},
               float[4,1] v = {1, 1, 1, 1}, float[4] slopes = {1, 2, 3, 4}"""
PLACE = X.argmax(1)
INTEGERS = "i = Cast<to=7>(x) b = Greater(x, two)"

# The rules that must fire, then the nodes from `x` to `y`, then `y`.
REWRITTEN = {
    "Softsign": ("y = Softsign(x)", X / (1 + X)),
    "swish-by-division": ("s = Sigmoid(x) y = Mul(s, x)", X / (1 + np.exp(-X))),
    "optional bounds": ('y = Clip(x, "", two)', np.minimum(X, 2)),
    "wildcard": ("b = Less(x, two) y = Where(b, x, x)", X),
    "rest": ("n = Neg(x) y = Mean(x, n, x)", X / 3),
    "integer": ("y = Pow(x, two)", X**2),
    "real": ("y = Pow(x, power)", X**-0.5),
    "boolean": ("n = Neg(x) y = Where(yes, n, x)", -X),
    "list_none_string": ('y = Pad<mode="edge">(x, zeros)', X),
    "dtype": ("d = Cast<to=11>(x) y = Cast<to=1>(d)", X),
    "approximate": ("l = Log(x) y = Div(l, ln2)", np.log2(X)),
    "second_result": ("t, i = TopK(x, one) y = Squeeze(i, one)", PLACE),
    "named": ('["/first/Reciprocal"] r = Reciprocal(x) y = Reciprocal(r)', X),
    "alternatives": ("r = Round(x) f = Floor(r) c = Ceil(r) y = Sum(f, c, r)", 3 * X.round()),
    "open": ("y = Dropout<seed=3>(x)", X),
    "input_by_name": ("y = ReduceL1<keepdims=0>(x, one)", X.sum(1)),
    "several_roots": ("p = MatMul(x, w) q = MatMul(x, v) y = Sub(p, q)", X @ (W - 1)),
    "let": ("y = stored.largest(x)", (X.max(1) + PLACE.astype(np.float32))[:, None]),
    "require": ("y = stored.rows(x)", -X),
    "arithmetic": ("y = stored.arithmetic(x)", -X * np.pi + (7 // 2 - -7 % 4) / 4 + np.minimum(X, 1) - 3),
    "logic": ("y = stored.logic(x)", np.where((X > 1) & (X < 3) | (X < 0.6), X, 0)),
    "choice": ('y = stored.choice<mode="negate", axes=[1]>(x)', -X),
    "lists": ("n = Neg(x) y = stored.lists(x, n, two)", (X + 2) * -X - 2),
    "result": ("y = stored.second_place(x)", PLACE[:, None]),
    "sizes": ("y = stored.sizes(x)", X * (3 + 1 + 2)),
    "kinds": (f"{INTEGERS} y = stored.kinds(x, i, b)", X + np.floor(X) + (X > 2)),
    "limits": ("y = stored.limits(x)", X * (65504 * 2**-14) + 2**-10),
    "two_results": (
        "g, s = firm.Gate<alpha=2.0, axes=[0], unused=1>(x) y = Add(g, s)",
        X / (1 + np.exp(-2 * X)) + X.sum(0),
    ),
    "no_result": ("= stored.trace(x) y = Neg(x)", -X),
    "caller, made_up": ("y = stored.thrice(x)", 3 * X),
    "default_domain": ("y = Twice_TRT(x)", 2 * X),
    "outline": ("s = Softplus(x) t = Tanh(s) y = Mul(x, t)", X * np.tanh(np.log1p(np.exp(X)))),
}
LOWERED = {
    "promote": (f"{INTEGERS} y = stored.promoted(x, i)", X + np.floor(X)),
    "floating": (f"{INTEGERS} y = stored.root(i)", np.sqrt(np.floor(X))),
    "precise": ("h = Cast<to=10>(x) y = stored.there_and_back(h)", X.astype(np.float16)),
    "summing": (f"{INTEGERS} y = stored.count(b)", (X > 2).sum(1)),
    "complex": ("z = aten.complex(x, x) d = stored.doubled(z) y = aten.imag(d)", 2 * X),
    "overload": ("e = Exp(x) y = aten.sub(x, e, two)", X - 2 * np.exp(X)),
}


def applied(folder, verb, rules, nodes, like=X):
    """The file that `verb` writes, once `rules` are seen to have fired. Its output has the dtype and rank of `like`."""
    imports = '"": 20, "stored": 1, "aten": 1, "python": 1, "com.my-firm": 1'
    text = f"<ir_version: 10, opset_import: [{imports}]> g (float[N,4] x) => (y) <{CONSTANTS}> {{ {nodes} }}"
    model = onnx.parser.parse_model(text)
    dtype = onnx.helper.np_dtype_to_tensor_dtype(like.dtype)
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", dtype, [None] * like.ndim))
    # ONNX's text form cannot spell this domain.
    for node in model.graph.node:
        node.domain = node.domain.replace("firm", "com.my-firm")
    onnx.save(model, folder / "in.onnx")
    said = judge.suture(verb, folder / "in.onnx", "-o", folder / "out.onnx", "--rules", RULES).stdout
    assert [rule for rule in rules.split(", ") if not re.search(rf"(?<![\w:]){rule} x\d", said)] == [], said
    return folder / "out.onnx"


@pytest.mark.parametrize("rules", REWRITTEN | LOWERED)
def test_a_rule_gives_its_result(tmp_path, rules):
    nodes, expected = (REWRITTEN | LOWERED)[rules]
    result = applied(tmp_path, "rewrite" if rules in REWRITTEN else "fix", rules, nodes, expected)
    judge.compare(judge.session(result), {"x": X}, [expected], 1e-5, 1e-6)


def test_a_rule_for_python_numbers_comes_before_the_built_in_one(tmp_path):
    result = applied(tmp_path, "fix", "aten::add", "n = aten.size(x, first) s = python.mul(n, n) y = aten.add(x, s)")
    judge.compare(judge.session(result), {"x": X}, [X + (3 * 3 + 100)], 1e-6, 0)


def test_a_plugin_gets_each_kind_of_attribute(tmp_path):
    plugin, *_ = onnx.load(applied(tmp_path, "rewrite", "plugin", "a = Add(x, two) y = PRelu(a, slopes)")).graph.node
    found = {each.name: onnx.helper.get_attribute_value(each) for each in plugin.attribute}
    tensors = [onnx.numpy_helper.to_array(found.pop(name)) for name in ("weights", "pair")]
    assert (plugin.domain, plugin.op_type, plugin.input) == ("vendor", "Plugin", ["x"])
    assert [(each.dtype, each.tolist()) for each in tensors] == [(np.float32, [1, 2, 3, 4]), (np.int32, [1, 2])]
    scalars = {"i": 2, "f": 2.0, "s": b"two", "flag": 1, "type": 10, "bias": 2.0}
    lists = {"ints": [4], "reals": [1.0, 2.0], "texts": [b"a", b"b"], "slopes": [1.0, 2.0, 3.0, 4.0]}
    assert {name: repr(each) for name, each in found.items()} == {k: repr(v) for k, v in (scalars | lists).items()}


def leaky(x: torch.Tensor, slope: float):
    return torch.nn.functional.leaky_relu(x, slope)


def test_a_choice_becomes_an_if_in_torchscript(tmp_path):
    torch.jit.script(leaky).save(str(tmp_path / "in.pt"))
    said = judge.suture("rewrite", tmp_path / "in.pt", "-o", tmp_path / "out.pt", "--rules", RULES).stdout
    rewritten, x = torch.jit.load(tmp_path / "out.pt"), torch.from_numpy(X - 2)
    assert "torchscript x" in said and "aten::leaky_relu" not in str(rewritten.inlined_graph)
    for slope in (0.0, 0.25):
        torch.testing.assert_close(rewritten(x, slope), leaky(x, slope))


def test_every_rule_of_the_file_is_tested():
    names = re.findall(r"^([\w -]+?)(?:: |\()", RULES.read_text(), re.MULTILINE)
    tested = {*", ".join(REWRITTEN | LOWERED).split(", "), "python", "plugin", "torchscript"}
    assert {name for name in names if not name.startswith(" ")} == tested
