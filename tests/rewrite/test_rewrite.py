"""`suture rewrite` as a user meets it: plugins, guards, old opsets and real exports."""

import numpy as np
import onnx
import pytest
import torch
from onnx.helper import get_attribute_value

import judge
from rewriting import operators


def sizes(port):
    return [dim.dim_param or dim.dim_value for dim in port.type.tensor_type.shape.dim]


def test_a_plugin_gets_attributes_of_every_kind_and_its_types(shop):
    shop.save("a = Mul(x, w) b = Add(a, c) y = Relu(b)", w=np.arange(4, dtype=np.float32), c=np.array(0.5, np.float32))
    rule = r"""Add(Mul(x, w), c) => com.my-firm::Plugin(x, None, 2.5, i=dim(x, 1), f=number(c), s="a\\b\n", flag=true,
        type=float16, ints=shape(w), reals=[w...], mixed=[1, 2.5], texts=["a", "b"], w=w, t=cast([1, 2], int32));"""
    model = shop.rewritten(rule)
    node = model.graph.node[0]
    found = {each.name: get_attribute_value(each) for each in node.attribute}
    tensors = [onnx.numpy_helper.to_array(found.pop(name)) for name in "wt"]
    assert [(each.dtype, each.tolist()) for each in tensors] == [(np.float32, [0, 1, 2, 3]), (np.int32, [1, 2])]
    assert found == {"i": 4, "f": 0.5, "s": b"a\\b\n", "flag": 1, "type": 10, "ints": [4]} | {
        "reals": [0, 1, 2, 3],
        "mixed": [1, 2.5],
        "texts": [b"a", b"b"],
    }
    assert (node.domain, node.input[1], node.output) == ("com.my-firm", "", ["b"])
    assert {each.domain: each.version for each in model.opset_import} == {"": 20, "com.my-firm": 1}
    assert {each.name: sizes(each) for each in model.graph.value_info}["b"] == ["N", 4]


def test_attributes_of_every_kind_are_read(shop):
    attributes = 'i = 1, f = 0.5, s = "on", ints = [1, 0], reals = [1.0, 2.0, 3.0, 4.0], t = float[1] {3}, to = 1'
    shop.save(f"y = my.Plugin<{attributes}>(x)")
    rule = """my::Plugin(x, i=1, f=f, s="on", ints=p, reals=r, t=t, to=to)
        => Cast(Transpose(Transpose(x * f + r + t, perm=p), perm=p), to=to);"""
    shop.rewritten(rule)
    x = np.ones((3, 4), np.float32)
    judge.compare(judge.session(shop.folder / "out.onnx"), {"x": x}, [x * np.float32([4.5, 5.5, 6.5, 7.5])], 0, 0)


def test_a_made_up_operator_serves_as_a_function(shop):
    shop.save("y = Sigmoid(x)")
    rules = "Sigmoid(x) => my::scaled(Tanh(my::scaled(x, 0.5)), 0.5) + 0.5; scale it: my::scaled(x, k) => x * k;"
    assert operators(shop.equivalent(rules).graph) == ["Mul", "Tanh", "Mul", "Add"]
    assert "scale it x2" in shop.run(rules, "--explain").stdout


def test_types_flow_on_from_an_expanded_operator(shop):
    shop.save("a = my.Twice(x) b = Neg(a) c = Abs(b) d = my.Twice(c) e = Neg(d) y = my.Twice(e)")
    shop.rewritten("my::Twice(x) if rank(x) == 2 => x * 2;")
    x = np.ones((3, 4), np.float32)
    judge.compare(judge.session(shop.folder / "out.onnx"), {"x": x}, [x * -8], 0, 0)


def test_swapped_dynamic_sizes_are_a_change_of_shape(shop):
    shop.save("(float[N,M] x) => (float[M,N] y) { y = Transpose(x) }")
    assert "from float32[M,N] to float32[N,M]" in shop.run("Transpose(x) => x;").stderr


def test_the_number_of_a_dtype_is_not_taken_for_an_int64(shop):
    shop.save("a = my.Convert<to = 10>(x) y = my.Other(a)")
    assert "`cast` needs a dtype" in shop.run("my::Convert(x, to=t) => cast(x, t);", "--explain").stdout


def test_a_plugin_that_passes_through_keeps_its_version_and_types(shop, tmp_path):
    shop.save("(float[N,4] x) => (float[100,4] y) <float[7] p> { r = Relu(x) p = my.Pool(r) y = my.Boxes(r, p) }")
    original = onnx.load(tmp_path / "in.onnx")
    original.opset_import[1].version = 3
    onnx.save(original, tmp_path / "in.onnx")
    model = shop.rewritten("Relu(x) => my::Act(x);")
    assert sizes(model.graph.output[0]) == [100, 4] and {v.name: sizes(v) for v in model.graph.value_info}["p"] == [7]
    assert {each.domain: each.version for each in model.opset_import}["my"] == 3


def test_a_plugin_in_the_default_domain(shop, tmp_path):
    shop.save("y = Relu(x)")
    assert shop.run("Relu(x) => ::Relu_TRT(x, slope=0.0);", result="plugin.onnx").returncode == 0
    (node,) = onnx.load(tmp_path / "plugin.onnx").graph.node
    assert (node.domain, node.op_type) == ("", "Relu_TRT")
    assert shop.run("::Relu_TRT(x, slope=0) => Relu(x);", source="plugin.onnx").returncode == 0
    assert operators(onnx.load(tmp_path / "out.onnx").graph) == ["Relu"]


def test_what_no_rule_touches_stays_as_it_is(shop):
    shop.save("(double[N,1,4] x) => (double[N,1,4] y) { c = Conv(x, w) y = Neg(c) }", w=np.ones((1, 1, 1)))
    assert operators(shop.rewritten("Neg(x) => x * -1;").graph) == ["Conv", "Mul"]


@pytest.mark.parametrize(
    ("guard", "holds"),
    [
        ("dtype(x) == float32 && rank(y) == 2 && dim(y, -1) % 4 == 0", True),
        ("dim(x, 0) == dim(y, 0) && shape(w) == [4]", True),
        ("dtype(x) == float16", False),
        ('contains(name(y), "block1") && name(w) == "w"', True),
        ('name(y) == "block1"', False),
        ("ReduceMin(w, keepdims=0) > 0.4 && w[0] < 2", True),
        ("ReduceMax(Abs(w), keepdims=0) == 0", False),
    ],
)
def test_guards(shop, guard, holds):
    shop.save('["/block1/Mul"] y = Mul(x, w)', w=(4,))
    model = shop.rewritten(f"y @ Mul(x, w) if const(w) && {guard} => my::Scale(x, w);")
    assert operators(model.graph) == ["Scale" if holds else "Mul"]


def test_a_constant_is_seen_through_a_cast(shop):
    shop.save("c = Constant<value = double {0.5}>() d = Cast<to = 1>(c) e = Identity(d) y = Mul(x, e)")
    assert operators(shop.equivalent("Mul(x, 0.5) shared => x / 2;").graph) == ["Div"]


def test_an_old_opset_is_kept_where_it_can_be(shop):
    shop.save("y = Softsign(x)", opset=9)
    assert shop.equivalent("Softsign(x) => x / (1 + Abs(x));").opset_import[0].version == 9


def test_an_operator_that_the_opset_lacks_is_pointed_out(shop):
    shop.save("s = Softplus(x) t = Tanh(s) y = Mul(x, t)", opset=13)
    rule = "Mul(x, Tanh(Softplus(x))) => Mish(x);"
    assert "Opset 13 has no Mish, which the rule Mul builds. To keep it whole, pass --opset 18" in shop.run(rule).stderr
    assert operators(shop.rewritten(rule, "--opset", "18").graph) == ["Mish"]


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv1d(4, 4, 1)

    def forward(self, x):
        y = torch.nn.functional.relu6(self.conv(x))
        y = (y * torch.sigmoid(y)).softmax(-1) - y.mean(1, keepdim=True)
        return y.topk(2)[0][:, 1:].unsqueeze(1).reshape(-1, 6)


EVERY_OPSET = """
conv: Clip(Conv(x, w, b), 0, 6) => Min(Relu(MatMul(Squeeze(w, [2]), x) + Unsqueeze(b, [1])), 6);
swish: Mul(x, Sigmoid(x)) => x / (1 + Exp(-x));
softmax: Softmax(x) let e = Exp(x) => e / ReduceSum(e, [-1]);
mean: ReduceMean(x, [1]) => ReduceSum(x, [1]) / dim(x, 1);
top: TopK(x, [2], axis=-1) => outline my::Top(x);
"""


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("opset", "dynamo"), [(9, False), (10, False), (12, False), (17, False), (20, True)])
def test_one_file_of_rules_serves_both_exporters_and_every_opset(shop, tmp_path, opset, dynamo):
    torch.manual_seed(0)
    sizes = {"dynamic_shapes": [{0: "N"}]} if dynamo else {"input_names": ["x"], "dynamic_axes": {"x": {0: "N"}}}
    example = (torch.randn(2, 4, 5),)
    torch.onnx.export(Network().eval(), example, tmp_path / "in.onnx", opset_version=opset, dynamo=dynamo, **sizes)
    assert "did not fire" not in (explained := shop.run(EVERY_OPSET, "--explain")).stdout, explained.stdout
    model = shop.equivalent(EVERY_OPSET)
    assert model.opset_import[0].version == max(opset, 11)
    assert not {"Conv", "Sigmoid", "Softmax", "ReduceMean", "TopK"} & set(operators(model.graph))


def test_each_of_many_rules_with_one_root_finds_its_own_match(shop):
    """Beyond a few rules, the driver picks among them by the operators and numbers above a node."""
    shop.save(
        """h = Cast<to=10>(x) n = Shape(x) s = Size(n) f = Cast<to=1>(s)
           a = Mul(third, h) b = Cast<to=1>(a)
           r = Relu(b) c = Mul(r, seven)
           t = Tanh(c) e = Exp(t) g = Neg(e) k = Abs(g) d = Mul(k, x)
           w = Mul(s, s) v = Cast<to=1>(w) u = Add(f, v) y = Mul(d, u)""",
        third=np.array(1 / 3, np.float16),
        seven=np.array(7, np.float32),
    )
    wanted = """Mul(x, ~0.33333) => my::Rounded(x);
                Mul(7, r @ Relu(x)) => my::Swapped(x);
                Mul(Abs(Neg(Exp(Tanh(x) | Sin(x)))), y) => my::Deep(x, y);
                Mul(x, 2) => my::Inferred(x);"""
    others = "".join(f"Mul(Relu(x), {k}) => my::Wrong(x); Mul(Cos(x), {k}) => my::Wrong(x);" for k in range(8, 20))
    made = [node.op_type for node in shop.rewritten(others + wanted).graph.node if node.domain == "my"]
    assert sorted(made) == ["Deep", "Inferred", "Rounded", "Swapped"]


def test_replacement_that_could_not_run(shop):
    shop.save("y = Relu(x)")
    done = shop.run("careless: Relu(x) => Softmax(x, axis=5);")
    assert done.returncode == 2 and "careless" in done.stderr and "no axis 5" in done.stderr, done.stderr


@pytest.mark.parametrize("verb", ["fix", "rewrite"])
@pytest.mark.parametrize("text", ["", "# Relu(x) => Abs(x);\n"], ids=["empty", "comment"])
def test_a_rule_file_without_rules_is_named(shop, tmp_path, verb, text):
    """It is a slip, such as a file that was not saved, and another file's rules must not hide it."""
    shop.save("t = Relu(x) y = Neg(t)")
    (tmp_path / "blank.rules").write_text(text)
    (tmp_path / "other.rules").write_text("Neg(x) => x * -1;")
    rules = ["--rules", tmp_path / "other.rules", "--rules", tmp_path / "blank.rules"]
    said = judge.suture(verb, tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", *rules).stderr
    assert "blank.rules holds no rule" in said and "other.rules holds" not in said


def test_simplify_computes_the_weights_that_a_rule_builds(shop):
    shop.save("t = MatMul(x, w) y = Neg(t)", w=np.eye(4, dtype=np.float32))
    rule = "Neg(MatMul(x, w)) if const(w) => MatMul(x, w * -1);"
    assert operators(shop.rewritten(rule).graph) == ["Mul", "MatMul"]
    assert len(operators(shop.rewritten(rule, "--simplify").graph)) == 1
