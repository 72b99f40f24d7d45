"""Walking and editing the bodies of local functions."""

import numpy as np
import pytest

import suture
from scripts import X, gives, layer, load, ops

HEADER = '<domain: "my", opset_import: ["": 20, "my": 1]>'


def nested():
    """y = leaky(leaky(x, 0.5), 0.25), where the inner function also gives -x"""
    return load(f"""(float[n,3] x) => (float[n,3] y) {{ a = my.Outer(x)  [call] y, unused = my.Leaky<slope=0.25>(a) }}
        {HEADER} Outer (x) => (y) {{ y, unused = my.Leaky<slope=0.5>(x) }}
        {HEADER} Leaky <slope> (x) => (y, z) {{ [leaky] y = LeakyRelu<alpha: float = @slope>(x)  z = Neg(x) }}""")


def leaky(x, slope):
    return np.where(x < 0, x * slope, x)


def test_a_body_is_a_graph():
    model = nested()
    body = model.functions["my::Leaky"]
    assert list(model.functions) == ["my::Leaky", "my::Outer"] and ops(body) == ["LeakyRelu", "Neg"]
    assert model.node("call").function == body and body.node("leaky").function is None
    assert body.owner is None and body.node("leaky").graph == body and body.value("x") != model.value("x")
    assert dict(body.node("leaky").attrs) == {"alpha": suture.AttributeReference("slope")}
    assert (body.value("y").dtype, body.value("y").shape) == (np.float32, ("n", 3))
    [found] = body.match("Neg(v) if rank(v) == 2")
    assert found["v"] == body.inputs[0] and not model.match("Neg(v)")


def test_an_edit_changes_every_call_and_the_types_after_it():
    model = nested()
    body = model.functions["my::Leaky"]
    y = body.value("y")
    y.replace_uses_with(body.add_node("Mul", [y, 3]).output)
    gives(model, leaky(leaky(X, 0.5) * 3, 0.25) * 3)

    body.outputs[0] = body.add_node("ReduceSum", [y, [1]]).output
    assert model.value("a").shape == ("n", 1) and body.value("x").shape[0] == "n"
    assert body.cleanup() == 1
    gives(model, leaky(leaky(X, 0.5).sum(1, keepdims=True), 0.25))


def test_a_value_has_the_type_that_is_true_of_every_call():
    model = load(f"""(float[2,3] x, double[2,4] w) => (float[2,3] y, double[2,4] z) {{ y = my.Flip(x)  z = my.Flip(w) }}
        {HEADER} Flip (x) => (y) {{ y = Neg(x) }}""")
    assert model.functions["my::Flip"].outputs[0].dtype is None
    model.outputs = model.outputs[:1]
    model.cleanup()
    assert model.functions["my::Flip"].outputs[0].dtype == np.float32


def test_handles_follow_a_body_through_a_command():
    model = nested()
    body = model.functions["my::Leaky"]
    kept, negation = body.nodes
    model.rewrite("Neg(v) => Sub(v, Add(v, v));")
    assert kept.graph == body and not negation.is_alive and ops(body) == ["LeakyRelu", "Add", "Sub"]
    model.fix(ir_version=7)
    assert not model.functions and not body.is_alive
    with pytest.raises(suture.StaleHandleError):
        body.add_node("Neg", [])


def test_a_function_is_built_and_called():
    model = layer()
    body = model.add_function("my::Both")
    spare, x = body.add_input("spare"), body.add_input("x")
    elu = body.add_node("LeakyRelu", [x], alpha=suture.AttributeReference("slope"))
    body.outputs = [elu.output, body.add_node("Abs", [x]).output]
    model.outputs = model.add_node("my::Both", [model.outputs[0], model.inputs[0]], slope=0.5).outputs
    gives(model, leaky(X, 0.5), abs(X))
    body.remove_input(spare)
    assert model.nodes[-1].inputs == [model.inputs[0]]
    gives(model, leaky(X, 0.5), abs(X))


def test_edits_that_would_break_a_call_are_refused():
    model = nested()
    body = model.functions["my::Leaky"]
    x = body.inputs[0]
    for edit, message in (
        (lambda: body.add_node("Add", [x, model.inputs[0]]), "cannot be read"),
        (lambda: model.add_node("Neg", [x]), "cannot be read"),
        (lambda: body.add_node("my::Outer", [x]), "never end"),
        (lambda: body.outputs.pop(), "takes 2 results"),
        (lambda: setattr(x, "values", X), "cannot hold elements"),
        (lambda: model.add_function("my::Leaky"), "already"),
        (lambda: model.add_function("Relu"), "domain of its own"),
        (lambda: model.add_node("Elu", model.inputs, alpha=suture.AttributeReference("slope")), "in a function"),
    ):
        with pytest.raises(suture.UsageError, match=message):
            edit()
    gives(model, leaky(X, 0.125))

    body.outputs[0] = body.add_node("Add", [x, body.add_input("shift")]).output
    with pytest.raises(suture.ModelError, match="lacks the input shift"):
        model.to_bytes()
