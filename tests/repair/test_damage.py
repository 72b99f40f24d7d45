"""Whatever mixture of damage a valid model takes, `fix` restores its results, and a second `fix` changes nothing."""

import random

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import cases
from commands import call
from graph_text import normal
from judge import ROOT, nodes, run, session
from repairing import parse

FOLDERS = sorted(path.parent for path in (ROOT / "fixtures" / "damaged").glob("*/case.json"))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_case(folder):
    cases.measure(folder)


def random_model(rng):
    """Every value named v is a float[N,4]."""
    values = ["x"]

    def steps(count, visible, depth):
        lines = []
        for _ in range(count):
            out, a, b = f"v{len(values)}", visible[-1], rng.choice(visible)
            values.append(out)
            forms = [
                f"{out} = Tanh({a})",
                f"{out} = Add({a}, {b})",
                f"{out} = Mul({a}, bias)",
                f"{out} = LeakyRelu <alpha = 0.25> ({a})",
                f"{out}s = ReduceSum({a}, one) {out} = Sub({b}, {out}s)",
                f"{out}u = Unsqueeze({a}, one) {out} = Squeeze({out}u, one)",
                f"{out}a, {out}b = Split <axis = 1> ({a}, parts) {out} = Concat <axis = 1> ({out}b, {out}a)",
            ]
            if depth < 2 and rng.random() < 0.2:
                (first, p), (second, q) = (steps(3, [*visible], depth + 1) for _ in range(2))
                branches = f"then_branch = t () => (float[N,4] {p}) {{ {first} }}"
                branches += f", else_branch = e () => (float[N,4] {q}) {{ {second} }}"
                forms = [f"{out} = If <{branches}> (c)"]
            lines.append(rng.choice(forms))
            visible.append(out)
        return "\n".join(lines), visible[-1]

    body, result = steps(12, ["x"], 0)
    weights = "float[4] bias = {0.5, -1, 2, 0.25}, int64[1] one = {1}, int64[2] parts = {1, 3}"
    return parse(f"g (float[N,4] x, bool c) => (float[N,4] {result}) <{weights}> {{ {body} }}", producer="maker")


def graphs(graph):
    return [graph, *(each.g for node in nodes(graph) for each in node.attribute if each.HasField("g"))]


def shuffle_nodes(model, rng):
    for graph in reversed(graphs(model.graph)):
        graph.node.sort(key=lambda _: rng.random())


def repeat_node_names(model, rng):
    for node in nodes(model.graph):
        node.name = rng.choice("ab")


def drop_graph_names(model, _):
    for graph in graphs(model.graph):
        graph.name = ""


def drop_attribute_types(model, _):
    for attribute in [each for node in nodes(model.graph) for each in node.attribute]:
        attribute.ClearField("type")


def use_old_attributes(model, rng):
    for node in nodes(model.graph):
        if node.input[-1] in ("one", "parts") and rng.random() < 0.5:
            attribute = ("axes", [1]) if node.input.pop() == "one" else ("split", [1, 3])
            node.attribute.append(helper.make_attribute(*attribute))


def narrow_weights(model, rng):
    weight = rng.choice(model.graph.initializer)
    array = numpy_helper.to_array(weight)
    weight.CopyFrom(
        numpy_helper.from_array(array.astype(np.int32 if array.dtype == np.int64 else np.float16), weight.name)
    )


def declare_wrongly(model, rng):
    for graph in graphs(model.graph):
        wrong = helper.make_tensor_value_info(rng.choice(graph.node).output[0], onnx.TensorProto.INT8, [7])
        graph.value_info.append(wrong)
        graph.output[0].type.tensor_type.shape.dim[1].dim_value = 9


def write_minus_one(model, _):
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1


def add_dead_custom_node(model, rng):
    rng.choice(graphs(model.graph)).node.append(helper.make_node("Probe", ["x"], ["probed"], domain="com.example"))


def spoil_header(model, rng):
    model.ir_version = rng.choice([0, 99])
    model.opset_import.append(model.opset_import[0])


DAMAGES = [
    shuffle_nodes,
    repeat_node_names,
    drop_graph_names,
    drop_attribute_types,
    use_old_attributes,
    narrow_weights,
    declare_wrongly,
    write_minus_one,
    add_dead_custom_node,
    spoil_header,
]


@pytest.mark.parametrize("seed", range(25))
def test_damage_is_undone(repair, tmp_path, seed):
    rng = random.Random(seed)
    model = random_model(rng)
    original = session(repair.save(model))
    for damage in rng.sample(DAMAGES, rng.randint(1, len(DAMAGES))):
        damage(model, rng)
    repair.fix(model)
    for feed in [{"x": normal(3, 4), "c": np.array(True)}, {"x": normal(1, 4), "c": np.array(False)}]:
        repair.gives(feed.values(), *run(original, feed))
    assert call("fix", repair.out, "-o", tmp_path / "again.onnx").returncode == 0
    assert (tmp_path / "again.onnx").read_bytes() == repair.out.read_bytes()
