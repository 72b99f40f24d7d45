"""Matched regions become ONNX functions, which ONNX Runtime runs."""

import shutil

import pytest

from rewriting import operators

SWISH = "Mul(x, Sigmoid(Mul(x, _))) => outline my::Swish(x);"


def swish(x, y, beta=1.5):
    return (
        f"b{y} = Constant<value = float {{{beta}}}>() m{y} = Mul({x}, b{y}) s{y} = Sigmoid(m{y}) {y} = Mul({x}, s{y}) "
    )


@pytest.mark.parametrize("opset", [9, 13, 24])
def test_only_equal_regions_share_a_function(shop, opset):
    shop.save(swish("x", "p") + swish("p", "q", 1.5000001) + swish("q", "y"), opset)
    model = shop.equivalent(SWISH)
    assert [node.op_type for node in model.graph.node] == ["Swish", "Swish_2", "Swish"]
    assert [operators(function) for function in model.functions] == [["Mul", "Sigmoid", "Mul"]] * 2


def test_attributes_tell_regions_apart(shop):
    shop.save("a = Elu(x) b = Neg(a) c = Elu<alpha = 2.0>(b) y = Neg(c)")
    assert operators(shop.equivalent("Neg(Elu(x, ...)) => outline my::F(x);").graph) == ["F", "F_2"]


def test_weights_and_unnamed_values_become_inputs(shop):
    layers = "m = MatMul(x, w) a = Add(m, b) n = MatMul(a, v) y = Add(n, a)"
    shop.save(f"(float[N,9] x) => (float[N,9] y) {{ {layers} }}", w=(9, 9), v=(9, 9), b=(9,))
    model = shop.equivalent("Add(MatMul(x, _), b) => outline my::Linear(b, x);")
    assert [list(node.input) for node in model.graph.node] == [["b", "x", "w"], ["a", "a", "v"]]


def test_several_roots_give_several_results(shop):
    shop.save("r = Relu(x) e = Exp(r) n = Neg(x) y = Mul(e, n)")
    model = shop.equivalent("Relu(x), Neg(x) => outline my::Both(x);")
    assert operators(model.graph) == ["Both", "Exp", "Mul"]


def test_a_refused_match_leaves_no_function(shop):
    shop.save("r = Relu(x) n = Neg(r) y = Add(x, n)")
    assert not shop.equivalent("Relu(x), Add(x, b) => outline my::Both(x, b);").functions


def test_in_a_branch(shop):
    sides = f"then_branch = a () => (float[N,4] p) {{ {swish('x', 'p')} }}, "
    sides += "else_branch = b () => (float[N,4] q) { q = Neg(x) }"
    shop.save(f"(float[N,4] x, bool c) => (float[N,4] y) {{ y = If<{sides}>(c) }}")
    assert operators(shop.equivalent(SWISH).graph.node[0].attribute[0].g) == ["Swish"]


def test_what_other_rules_build_is_outlined_in_the_opset_of_the_file(shop):
    shop.save("(float[N,4] x) => (float[N,1] y) { s = ReduceSumSquare<axes = [1]>(x) y = Sqrt(s) }", opset=11)
    rules = "Sqrt(ReduceSum(Mul(x, x), a)) => outline my::Norm(x, a); ReduceSumSquare(x, a) => ReduceSum(x * x, a);"
    model = shop.equivalent(rules)
    assert (operators(model.graph), operators(model.functions[0])) == (["Norm"], ["Mul", "ReduceSum", "Sqrt"])


def test_a_second_run_changes_nothing(shop, tmp_path):
    shop.save(swish("x", "y"))
    once = shop.equivalent(SWISH)
    shutil.copy(tmp_path / "out.onnx", tmp_path / "in.onnx")
    assert shop.equivalent(SWISH) == once


def test_the_name_of_a_custom_operator_is_not_taken(shop):
    shop.save(swish("x", "p") + "y = my.Swish(p)")
    assert operators(shop.rewritten(SWISH).graph) == ["Swish_2", "Swish"]
