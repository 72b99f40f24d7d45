"""`suture diff`: names and order are no difference, everything else is, and a change is told where it is."""

import json
import random

import numpy as np
import onnx
import pytest

from commands import call
from graph_text import parse
from saved_models import FIXTURES


@pytest.fixture
def diff(tmp_path):
    def compare(a, b):
        for name, model in (("a.onnx", a), ("b.onnx", b)):
            onnx.save(model, tmp_path / name)
        done = call("diff", tmp_path / "a.onnx", tmp_path / "b.onnx", "--json")
        found = json.loads(done.stdout)
        assert done.returncode == (0 if found["same"] else 1), done.stderr
        return found

    return compare


def regions(found):
    return [
        tuple(" ".join(node["op"] for node in each[side]) for side in ("removed", "added")) for each in found["regions"]
    ]


def vector(body, **weights):
    return parse(f"(float[N,4] x) => (float[N,4] y) {{ {body} }}", **weights)


def disguised(model, seed):
    """With other names for everything, and its nodes, attributes and weights in another order."""
    chance, names = random.Random(seed), {"": ""}

    def rename(name):
        return names.setdefault(name, f"v{len(names)}")

    def shuffle(items):
        copies = [type(item).FromString(item.SerializeToString()) for item in items]
        chance.shuffle(copies)
        del items[:]
        items.extend(copies)

    def visit(graph):
        for value in (*graph.input, *graph.output, *graph.initializer, *graph.value_info):
            value.name = rename(value.name)
        for node in graph.node:
            node.name = rename(node.name)
            node.input[:], node.output[:] = map(rename, list(node.input)), map(rename, list(node.output))
            shuffle(node.attribute)
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    visit(attribute.g)
        shuffle(graph.node)
        shuffle(graph.initializer)

    copy = onnx.ModelProto.FromString(model.SerializeToString())
    visit(copy.graph)
    return copy


def tangle(seed, count=40):
    """Few operators and no weights, so that many nodes look alike; some are dead."""
    chance, lines = random.Random(seed), ["t0 = Neg(x)"]
    for index in range(1, count):
        a, b = (f"t{chance.randrange(max(0, index - 6), index)}" for _ in range(2))
        lines.append(f"t{index} = " + chance.choice([f"Relu({a})", f"Neg({a})", f"Sub({a}, {b})"]))
    return vector(" ".join(lines) + f" y = Abs(t{count - 1})")


@pytest.mark.parametrize("case", ["core_sdxl_fallthrough", "op_script_loop", "core_cond_functions", "core_cond_aten"])
def test_names_and_order_are_ignored(diff, case):
    model = onnx.load(FIXTURES / case / "model.onnx")
    found = diff(model, disguised(model, 0))
    assert found["same"] and not found["operators"], found
    assert any("is now" in note for note in found["notes"])


@pytest.mark.parametrize("seed", range(15))
def test_nodes_that_look_alike(diff, seed):
    model = tangle(seed)
    assert diff(model, disguised(model, seed))["same"]
    changed = onnx.ModelProto.FromString(model.SerializeToString())
    changed.graph.node[-1].input[0] = "t0"
    found = diff(model, disguised(changed, seed))
    assert not found["same"] and not found["operators"]


def layers(activations):
    lines = [
        f"m{i} = MatMul({f'a{i - 1}' if i else 'x'}, w{i}) a{i} = {text.format(f'm{i}')}"
        for i, text in enumerate(activations)
    ]
    return vector(" ".join(lines) + f" y = Neg(a{len(lines) - 1})", **{f"w{i}": (4, 4) for i in range(len(lines))})


def test_changes_stay_local(diff):
    plain = ["Relu({})"] * 8
    found = diff(layers(plain), disguised(layers([*plain[:2], "Tanh({})", *plain[3:6], "Elu({})", plain[7]]), 0))
    assert regions(found) == [("Relu", "Tanh"), ("Relu", "Elu")] and not found["weights"]
    assert {"name": "Relu", "before": 8, "after": 6} in found["operators"]


def chain(operators):
    return vector(
        " ".join(f"t{i} = {op}({f't{i - 1}' if i else 'x'})" for i, op in enumerate(operators))
        + f" y = Abs(t{len(operators) - 1})"
    )


def test_changes_stay_local_without_weights(diff):
    middle = ["Relu", "Neg"] * 10
    found = diff(chain(["Exp", *middle, "Sin"]), chain(["Log", *middle, "Cos", "Tan"]))
    assert regions(found) == [("Exp", "Log"), ("Sin", "Cos Tan")]


def test_long_chain(diff):
    found = diff(chain(["Relu"] * 20_000), chain(["Relu"] * 10_000 + ["Neg"] + ["Relu"] * 10_000))
    assert regions(found) == [("", "Neg")]


IF = """c = Constant<value = bool {{1}}>() {} y = If(c) <then_branch = t () => (float[N,4] a) {{ {} }},
    else_branch = e () => (float[N,4] b) {{ {} }}>"""


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("y = LeakyRelu<alpha = 0.1>(x)", "y = LeakyRelu<alpha = 0.2>(x)", [("LeakyRelu", "LeakyRelu")]),
        ("y = Softmax(x)", "y = Softmax<axis = -1>(x)", []),
        ("s = Sin(x) y = Sub(x, s)", "s = Sin(x) y = Sub(s, x)", [("Sub", "Sub")]),
        ("s = Sigmoid(x) y = Mul(x, s)", "y = HardSwish(x)", [("Sigmoid Mul", "HardSwish")]),
        ("y = Neg(x)", "y = Neg(x) dead = Abs(x)", [("", "Abs")]),
        ("y = Neg(x) t = Abs(x)", "t = Neg(x) y = Abs(x)", [("output", "output")]),
        ("a, y = Split<num_outputs = 2>(x)", "y, a = Split<num_outputs = 2>(x)", [("output", "output")]),
        (IF.format("", "a = Neg(x)", "b = Abs(x)"), IF.format("", "a = Exp(x)", "b = Abs(x)"), [("Neg", "Exp")]),
    ],
)
def test_regions(diff, a, b, expected):
    assert regions(diff(vector(a), vector(b))) == expected


@pytest.mark.parametrize(
    "other", [IF.format("", "a = Abs(x)", "b = Neg(x)"), IF.format("n = Neg(x)", "a = Identity(n)", "b = Abs(x)")]
)
def test_where_a_node_is_matters(diff, other):
    own = IF.format("", "n = Neg(x) a = Identity(n)" if "Identity" in other else "a = Neg(x)", "b = Abs(x)")
    found = diff(vector(own), vector(other))
    assert not found["same"] and not found["operators"]


def test_function_bodies(diff):
    text = """(float[4] x) => (float[4] y) {{ y = my.F(x) }}
        <domain: "my", opset_import: ["": 20]> F (a) => (c) {{ b = Abs(a) c = {}(b) }}"""
    assert regions(diff(parse(text.format("Neg")), parse(text.format("Exp")))) == [("Neg", "Exp")]


def test_weights(diff):
    ones, moved = np.ones((4, 4), np.float32), np.ones((4, 4), np.float32)
    moved[1, 2] = 1.25
    found = diff(vector("y = MatMul(x, w)", w=ones), vector("y = MatMul(x, v)", v=moved, spare=(2, 9)))
    assert not found["regions"]
    assert [tuple(change.values()) for change in found["weights"]] == [
        ("w", "float32[4,4]", "float32[4,4]", "1 of 16 elements differ, by at most 0.25"),
        ("spare", None, "float32[2,9]", None),
    ]
    inline = vector("w = Constant<value = float[1] {2}>() y = Mul(x, w)")
    assert diff(inline, vector("y = Mul(x, w)", w=np.float32([2])))["same"]
    assert not diff(inline, vector("y = Mul(x, w)", w=np.float32([np.nan])))["same"]


@pytest.mark.parametrize(
    ("header", "opset", "changed"),
    [
        ("(float[batch,4] a, float[batch,4] b) => (float[batch,4] y)", 20, []),
        ("(float[N,4] b, float[N,4] a) => (float[N,4] y)", 20, []),
        ("(float[N,4] a, float[M,4] b) => (float[N,4] y)", 20, ["input b"]),
        ("(float[1,4] a, float[N,4] b) => (float[N,4] y)", 20, ["input a"]),
        ("(float[N,4] a, float[N,4] b, bool c) => (float[N,4] y, float[N,4] t)", 20, ["input c", "output t"]),
        ("(float[N,4] a, float[N,4] b) => (float[N,4] y)", 17, ["opset"]),
    ],
)
def test_interface(diff, header, opset, changed):
    body = " { t = Sub(a, b) y = Neg(t) }"
    found = diff(parse("(float[N,4] a, float[N,4] b) => (float[N,4] y)" + body), parse(header + body, opset))
    assert [change["name"] for change in found["interface"]] == changed and not found["regions"]


def test_text_and_exit_statuses(tmp_path):
    a, b = tmp_path / "a.onnx", tmp_path / "b.onnx"
    onnx.save(layers(["Relu({})"] * 3), a)
    onnx.save(layers(["Tanh({})"] * 3), b)
    same, different, trouble = call("diff", a, a), call("diff", a, b), call("diff", a, tmp_path / "absent.onnx")
    assert (same.returncode, same.stdout) == (0, "")
    assert different.returncode == 1 and "Relu -> Tanh  (3 places" in different.stdout
    assert "+ a0: float32[N,4] = Tanh(m0)" in different.stdout
    assert trouble.returncode == 2 and "absent.onnx" in trouble.stderr


def test_pytorch_files():
    old, new = (FIXTURES / f"core_index_put_pt2_{release}" / "model.pt2" for release in ("t25", "t213"))
    assert call("diff", new, new).returncode == 0
    assert call("diff", old, FIXTURES / "core_cond_pt2_t213" / "model.pt2").returncode == 1


def test_another_weight_is_an_input(diff):
    def overriding(name):
        model = vector("a = Add(x, v)  y = Mul(a, w)", v=np.float32([1]), w=np.float32([2]))
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1]))
        return model

    assert diff(overriding("v"), overriding("v"))["same"]
    assert [each["name"] for each in diff(overriding("v"), overriding("w"))["interface"]] == ["weight v", "weight w"]
