"""Order, names and links."""

import numpy as np
import onnx
from onnx import helper

from graph_text import normal
from repairing import parse

X = normal(2, 3)
BRANCHES = """g (float[N,3] x, bool c) => (float[N,3] y) {
    y = If <then_branch = a () => (float[N,3] t) { t = Neg(r) },
            else_branch = b () => (float[N,3] e) { e = Abs(x) }> (c)
    r = Relu(x)
}"""


def test_a_branch_captures_what_is_computed_later(repair):
    repair.fixes(parse(BRANCHES), "unsorted_nodes")
    repair.gives([X, np.array(True)], -np.maximum(X, 0))


def test_a_function_is_sorted_and_kept(repair):
    text = """g (float[N,3] x) => (float[N,3] y) { y = local.f(x) }
        <domain: "local", opset_import: ["": 17]> f (a) => (b) { b = Neg(r) r = Relu(a) }"""
    assert len(repair.fixes(parse(text, imports=', "local": 1'), "unsorted_nodes").functions) == 1
    repair.gives([X], -np.maximum(X, 0))


def test_a_name_assigned_again_means_the_latest_value(repair):
    text = "g (float[N,3] x) => (float[N,3] y) { y = Neg(x) before = Abs(y) y = Relu(y) y = Add(y, before) }"
    assert repair.fixes(parse(text), "value_assigned_twice").graph.output[0].name == "y"
    repair.gives([X], np.maximum(-X, 0) + abs(X))


def test_twin_definitions_are_one_value(repair):
    repair.fixes(
        parse("g (float[N,3] x) => (float[N,3] y) { a = Neg(x) a = Neg(x) y = Abs(a) }"), "value_assigned_twice"
    )
    repair.gives([X], abs(X))


def test_two_readings_of_a_name_are_declined(repair):
    text = "g (float[N,3] x) => (float[N,3] y) { a = Neg(x) a = Relu(x) y = Add(a, a) }"
    assert "value a: it is defined twice" in repair.refusal(parse(text))


def test_a_branch_assigns_an_outer_name(repair):
    text = BRANCHES.replace("r = Relu(x)", "").replace("y = If", "r = Relu(x) y = If")
    repair.fixes(parse(text.replace("t = Neg(r)", "r = Neg(r) t = Abs(r)")), "value_assigned_twice")
    repair.gives([X, np.array(True)], np.maximum(X, 0))


def test_a_cycle_through_a_branch_names_its_nodes(repair):
    said = repair.refusal(parse(BRANCHES.replace("Relu(x)", "Relu(y)")))
    assert "cycle: the If that gives y" in said
    assert "the Relu that gives r" in said


def test_every_fault_is_listed_at_once(repair):
    model = parse("g (float[N,3] x) => (float[N,9] y) { a = Add(b, lost) b = Neg(a) c = Relu(gone) y = Neg(x) }")
    model.graph.name = ""
    mendable = {"unnamed_graph": True, "output_type": True}
    assert repair.faults(repair.save(model)) == {"cycle": False, "dangling_input": False, **mendable}
    said = repair.refusal(model)
    assert "lost" in said
    assert "gone" in said


def test_a_dead_chain_with_an_unknown_operator_goes(repair):
    text = "g (float[N,3] x) => (float[N,3] y) { a = com.example.Probe(x) b = Relu(a) y = Neg(x) }"
    fixed = repair.fixes(parse(text, imports=', "com.example": 1'), "dead_unknown_node")
    assert [node.op_type for node in fixed.graph.node] == ["Neg"]
    assert [each.domain for each in fixed.opset_import] == [""]


def test_attributes_get_the_types_their_operator_asks_for(repair):
    model = parse("g (float[N,3] x) => (double[N,3] y) { a = LeakyRelu(x) b = Softmax(a) y = Cast(b) }")
    leaky, softmax, cast = model.graph.node
    leaky.attribute.append(helper.make_attribute("alpha", 2))
    softmax.attribute.add(name="axis")  # As proto3 writes a zero
    cast.attribute.append(helper.make_attribute("to", "DOUBLE"))
    repair.fixes(model, "attribute_type")
    powers = np.exp(np.where(X < 0, 2 * X, X))
    repair.gives([X], (powers / powers.sum(0)).astype(np.float64))


def test_a_fraction_is_no_axis(repair):
    model = parse("g (float[N,3] x) => (float[N,3] y) { y = Softmax(x) }")
    model.graph.node[0].attribute.append(helper.make_attribute("axis", 0.5))
    assert "attribute axis is of the wrong type" in repair.refusal(model)


def weighted(**header):
    return parse("g (float[N,3] x) => (float[N,3] y) <float[3] w = {1, 2, 3}> { y = Mul(x, w) }", **header)


def test_ir_3_lists_its_initializers(repair):
    model = weighted(opset=8, ir_version=3)
    fixed = repair.fixes(model, "initializer_not_listed")
    assert (fixed.ir_version, [each.name for each in fixed.graph.input]) == (3, ["x", "w"])
    repair.gives([X], X * np.float32([1, 2, 3]))


def test_a_skipped_repair_leaves_a_valid_model_as_it_is(repair):
    model = weighted()
    model.graph.input.append(helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, [3]))
    assert len(repair.fixes(model, "initializer_as_input").graph.input) == 1
    assert len(repair.fix(model, "--skip", "initializer_as_input").graph.input) == 2


def test_skipping_never_writes_an_invalid_model(repair):
    assert "--skip unsorted_nodes" in repair.refusal(parse(BRANCHES), "--skip", "unsorted_nodes")


def test_functions_that_call_each_other_without_end_are_refused(repair):
    text = """g (float[N] x) => (float[N] y) { y = pkg.torch.f.f(x) }
        <domain: "pkg.torch.f", opset_import: ["": 17]> f (a) => (b) { b = pkg.torch.f.f(a) }"""
    assert "calls itself" in repair.refusal(parse(text, imports=', "pkg.torch.f": 1'))


def test_functions_that_double_at_each_level_are_refused(repair):
    header = '<domain: "pkg.torch.f", opset_import: ["": 17]>'
    levels = [
        f"{header} f{k} (a) => (b) {{ c = pkg.torch.f.f{k + 1}(a) b = pkg.torch.f.f{k + 1}(c) }}" for k in range(40)
    ]
    text = "g (float[N] x) => (float[N] y) { y = pkg.torch.f.f0(x) }" + "".join(levels)
    model = parse(f"{text} {header} f40 (a) => (b) {{ b = Neg(a) }}", imports=', "pkg.torch.f": 1')
    assert "more than 5000000 nodes" in repair.refusal(model)


def test_an_input_with_a_default_stays_an_input(repair):
    text = """g (float[N,3] x, float[1] temperature) => (float[N,3] y)
        <float[3] w = {1, 2, 3}, float[1] temperature = {1}> { a = Mul(x, w)  y = Div(a, temperature) }"""
    assert [each.name for each in repair.fixes(parse(text)).graph.input] == ["x", "temperature"]
