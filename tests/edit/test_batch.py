"""After the batch edit, each sample gets what the original gives it alone."""

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import judge
import networks
from edited import assert_close
from graph_text import normal, parse


def shufflenet():
    from torchvision.models import ShuffleNetV2

    return networks.Network(networks.calibrated(ShuffleNetV2([2, 1, 1], [8, 8, 16, 32, 32], 10)), [networks.image()])


def attention():
    """PyTorch's own layer puts the sequence first, and merges the batch now with it and now with the heads."""
    layer = networks.Calling(nn.MultiheadAttention(8, 2, batch_first=True), lambda m, x: m(x, x, x))
    return networks.Network(layer, [networks.Input("x", ("B", "T", 8))])


def lstm():
    layer = networks.Calling(nn.LSTM(4, 5, batch_first=True, bidirectional=True), lambda m, x: m(x)[0][:, -1])
    return networks.Network(layer, [networks.Input("x", ("B", "T", 4))])


def inputs_for(network, batch):
    sizes = {"B": batch, "T": 6, "H": 64, "W": 64}
    return tuple(each.make(tuple(sizes.get(size, size) for size in each.shape)) for each in network.inputs)


def export(module, inputs, exporter, path):
    if exporter == "suture":
        torch.export.save(torch.export.export(module, inputs), path.with_suffix(".pt2"))
        judge.export(path.with_suffix(".pt2"), path, [])
    else:
        torch.onnx.export(module, inputs, path, dynamo=exporter == "dynamo", verbose=False)
    return path


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("make", "exporter", "traced"),
    [
        *[(m, e, 1) for m in (networks.resnet, shufflenet, networks.bert) for e in ("torchscript", "dynamo", "suture")],
        *[(m, e, 1) for m in (attention, lstm) for e in ("torchscript", "suture")],
        (networks.vit, "torchscript", 1),
        (networks.bert, "suture", 2),
        (networks.vit, "suture", 4),
    ],
)
def test_networks_run_at_batch_3(make, exporter, traced, edit):
    torch.manual_seed(0)
    network = make()
    module = network.module.eval()
    result = edit(export(module, inputs_for(network, traced), exporter, edit.fresh(".onnx")), "--dynamic-batch")
    assert all("[batch," in port for port in result.ports("input") + result.ports("output"))
    for batch in 3, 1:
        inputs = inputs_for(network, batch)
        expected = torch.utils._pytree.tree_leaves(module(*inputs))
        assert_close(result.run(*[each.numpy() for each in inputs]), [each.detach() for each in expected], 1e-4)


def ints(*values):
    return np.int64(values)


def assert_batched(edit, model, *flags, shape=(2, 4), traced=1, axis=0):
    """The output has the samples one after another along `axis`."""
    result = edit(model, "--dynamic-batch", *flags)
    assert "Checked at a batch size" in result.said
    groups = [normal(traced, *shape, seed=seed) for seed in range(5)]
    original = edit.original(model)
    expected = np.concatenate([original.run(group)[0] for group in groups], axis)
    assert_close(result.run(np.concatenate(groups)), [expected])
    if traced > 1:
        assert_close(result.run(groups[0][:1]), [np.split(expected, 5 * traced, axis)[0]])
    return result


# In these, the weights hold the batch size as B.
BAKED = {
    "flatten": ("y = Reshape(x, s)", lambda B: {"s": ints(B, -1)}),
    "rest in the middle": ("y = Reshape(x, s)", lambda B: {"s": ints(B, -1, 1, 2)}),
    "heads": (
        "h = Reshape(x, s)  t = Transpose<perm = [0, 2, 1]>(h)  m = MatMul(h, t)  y = Reshape(m, u)",
        lambda B: {"s": ints(2 * B, 2, 2), "u": ints(B, 2, 2, 2)},
    ),
    "a target shared with a weight": (
        "a = Reshape(x, s)  b = Reshape(w, s)  y = Add(a, b)",
        lambda B: {"s": ints(B, 8), "w": np.tile(normal(8), B)},
    ),
    "a target shared with another use": (
        "a = Reshape(x, s)  m = Cast<to = 1>(s)  k = Gather(m, one)  y = Mul(a, k)",
        lambda B: {"s": ints(B, 8), "one": np.array(1)},
    ),
    "a computed target": (
        "d = Shape<start = 1, end = 2>(x)  s = Concat<axis = 0>(b, rest, d)  y = Reshape(x, s)",
        lambda B: {"b": ints(B), "rest": ints(-1)},
    ),
    "a class token": (
        "e = Expand(w, s)  y = Concat<axis = 1>(e, x)",
        lambda B: {"w": normal(1, 1, 4), "s": ints(B, 1, 4)},
    ),
    "tiled queries": (
        "q = Tile(w, s)  y = Concat<axis = 2>(x, q)",
        lambda B: {"w": normal(1, 2, 1), "s": ints(B, 1, 3)},
    ),
    "expand": ("u = Unsqueeze(x, one)  y = Expand(u, s)", lambda B: {"one": ints(1), "s": ints(B, 3, 2, 4)}),
    "a bias for each head": (
        "h = Reshape(x, s)  a = Add(h, w)  p = Softmax(a)  y = Reshape(p, u)",
        lambda B: {"s": ints(2 * B, 4), "w": np.tile(normal(2, 4), (B, 1)), "u": ints(B, 8)},
    ),
    "resize": ("y = Resize(x, , , s)", lambda B: {"s": ints(B, 2, 8)}),
    "slice": ("y = Slice(x, from, to)", lambda B: {"from": ints(0, 0, 1), "to": ints(B, 2, 3)}),
    "twins stacked and split": (
        "n = Neg(x)  c = Concat<axis = 0>(x, n)  e = Exp(c)  a, b = Split(e, s)"
        "  d = Slice(e, b1, b2)  y = Sum(a, b, d)",
        lambda B: {"s": ints(B, B), "b1": ints(B), "b2": ints(2 * B)},
    ),
    "gather elements": (
        "y = GatherElements<axis = 2>(x, i)",
        lambda B: {"i": np.tile(ints(3, 0, 1, 1).reshape(1, 2, 2), (B, 1, 1))},
    ),
    "gather from the flattened": (
        "f = Reshape(x, s)  y = Gather(f, i)",
        lambda B: {"s": ints(-1), "i": ints(5, 0, 7) + 8 * np.arange(B)[:, None]},
    ),
    "gather nd": ("y = GatherND(x, i)", lambda B: {"i": ints(*[[[b, 1], [b, 0]] for b in range(B)])}),
    "scatter nd": (
        "y = ScatterND(x, i, w)",
        lambda B: {"i": ints(*[[[b, 1]] for b in range(B)]), "w": np.tile(normal(1, 1, 4), (B, 1, 1))},
    ),
    "scatter into zeros": (
        "y = ScatterND(w, i, x)",
        lambda B: {"i": ints(*[[[b, 2], [b, 0]] for b in range(B)]), "w": np.zeros((B, 3, 4), np.float32)},
    ),
    "a branch": (
        """y = If(flag) <then_branch = t () => (float[?,?] p) { p = Reshape(x, s) },
                         else_branch = e () => (float[?,?] q) { q = Identity(w) }>""",
        lambda B: {"flag": np.array(True), "s": ints(B, 8), "w": np.zeros((B, 8), np.float32)},
    ),
    "a loop": (
        """y = Loop(n, , w) <body = b (int64 i, bool go, float[?,?] h) => (bool on, float[?,?] next) {
            on = Identity(go)  f = Reshape(x, s)  a = Add(h, f)  t = Tanh(a)  next = Reshape(t, s) }>""",
        lambda B: {"n": np.array(2), "s": ints(B, 8), "w": np.zeros((B, 8), np.float32)},
    ),
    "a scan": (
        """last, y = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [1],
            body = b (float[?,?] h, float[?,?] row) => (float[?,?] next, float[?,?] out) {
                next = Add(h, row)  out = Reshape(next, s) }>(w, x)""",
        lambda B: {"s": ints(B, 4), "w": np.zeros((B, 4), np.float32)},
    ),
    "a function": ("y = my.F(x, s)", lambda B: {"s": ints(B, 8)}),
}
FUNCTION = '<domain: "my", opset_import: ["": 20]> F (v, to) => (r) { r = Reshape(v, to) }'


def model_of(body, traced=1, opset=20, **weights):
    model = parse(f"(float[{traced},2,4] x) => (y) {{ {body} }} {FUNCTION * ('my.F' in body)}", opset, **weights)
    output = onnx.shape_inference.infer_shapes(model, data_prop=True).graph.output[0].type.tensor_type
    rank = len(output.shape.dim) or 2
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [None] * rank))
    return model


@pytest.mark.parametrize("traced", [1, 2])
@pytest.mark.parametrize("case", BAKED)
def test_each_place_where_the_batch_is_baked_in(case, traced, edit):
    body, weights = BAKED[case]
    assert_batched(edit, model_of(body, traced, **weights(traced)), traced=traced)


@pytest.mark.parametrize("opset", [9, 11, 13])
def test_old_opsets(opset, edit):
    model = model_of("c = Concat<axis = 1>(w, x)  y = Reshape(c, s)", 1, opset, w=normal(1, 1, 4), s=ints(1, -1))
    assert assert_batched(edit, model).model.opset_import[0].version == max(opset, 11)


def test_transposes_that_were_simplified_to_reshapes(edit):
    body = "a = Reshape(x, s)  b = Softmax<axis = 0>(a)  c = Transpose<perm = [2, 1, 0]>(b)  y = Reshape(c, u)"
    assert_batched(edit, model_of(body, s=ints(2, 1, 4), u=ints(1, 4, 2)))


def test_the_number_of_the_sample_indexes_a_fixed_table(edit):
    body = "s = Shape(x)  n = Gather(s, zero)  i = Range(zero, n, one)  row = Gather(w, i)  y = Add(x, row)"
    assert_batched(edit, model_of(body, zero=np.array(0), one=np.array(1), w=(1, 2, 4)))


COUNTS = {
    "a divisor": "n = Max(steps, floor)  f = Cast<to = 1>(n)  y = Div(x, f)",
    "the number of elements": "n = Size(x)  f = Cast<to = 1>(n)  r = Sqrt(f)  y = Div(x, r)",
    "positions": "n = Squeeze(steps)  i = Range(zero, n, one)  p = Gather(w, i)  y = Add(x, p)",
    "a slice of a table": "p = Slice(w, first, steps)  y = Add(x, p)",
    "an offset into a table": "end = Add(steps, second)  p = Slice(w, steps, end)  y = Add(x, p)",
    "a condition": """long = Greater(steps, floor)
        y = If(long) <then_branch = t () => (p) { p = Neg(x) }, else_branch = e () => (q) { q = Relu(x) }>""",
    "the result of a branch": """f = If(yes) <then_branch = t () => (p) { p = Cast<to = 1>(steps) },
                                          else_branch = e () => (q) { q = Cast<to = 1>(floor) }>  y = Div(x, f)""",
}


@pytest.mark.parametrize("case", COUNTS)
def test_a_count_of_time_steps_does_not_grow_with_the_batch(case, edit):
    """`steps` is read from an axis that the samples now share."""
    model = parse(
        f"""(float[1,time,4] x) => (float[1,time,4] y) {{
            rows = Reshape(x, flat)  steps = Shape<end = 1>(rows)  {COUNTS[case]} }}""",
        **{"flat": ints(-1, 4), "floor": ints(32), "first": ints(0), "second": ints(1), "w": (512, 4)},
        **{"zero": np.array(0), "one": np.array(1), "yes": np.array(True)},
    )
    assert_batched(edit, model, shape=(20, 4))


def test_a_time_axis_that_comes_first_is_not_taken_for_the_batch(edit):
    model = parse(
        """(float[time,1,4] x) => (float[time,1,4] y) {
            rows = Reshape(x, batch_first)  keys = Transpose<perm = [0, 2, 1]>(rows)  scores = MatMul(rows, keys)
            weights = Softmax(scores)  mixed = MatMul(weights, rows)  y = Reshape(mixed, time_first) }""",
        batch_first=ints(1, -1, 4),
        time_first=ints(-1, 1, 4),
    )
    assert "--batch-axis" in edit.refusal(1, model, "--dynamic-batch")
    x = normal(5, 3, 4)
    alone = [edit.original(model).run(x[:, [sample]])[0] for sample in range(3)]
    assert_close(edit(model, "--dynamic-batch", "--batch-axis", "x", "1").run(x), [np.concatenate(alone, 1)])


def test_a_dynamic_batch_that_works_is_only_renamed(edit):
    model = parse(
        "(float[N,2,4] x) => (float[N,8] y) { a = Reshape(x, s)  b = Relu(a)  y = Reshape(b, t) }",
        s=ints(1, -1),
        t=ints(-1, 8),
    )
    assert assert_batched(edit, model).ports("output") == ["y: float32[batch,8]"]


def test_a_squeezed_batch_is_told(edit):
    result = assert_batched(edit, model_of("y = Squeeze(x)"))
    assert "take turns along axis 0, 2 at a time" in result.said


def test_other_dynamic_sizes_stay(edit):
    model = parse(
        """(float[1,T,4] x) => (float[1,T,4] y) {
            t = Shape<start = 1, end = 2>(x)  s = Concat<axis = 0>(one, t, heads)  h = Reshape(x, s)  p = Softmax(h)
            y = Reshape(p, back) }""",
        one=ints(1),
        heads=ints(2, 2),
        back=ints(1, -1, 4),
    )
    assert assert_batched(edit, model, shape=(7, 4)).ports("output") == ["y: float32[batch,T,4]"]


def test_a_batch_that_is_only_declared_dynamic(edit):
    model = parse("(float[N,2,4] x) => (float[N,8] y) { y = Reshape(x, s) }", s=ints(1, 8))
    assert assert_batched(edit, model, "--batch-name", "N").ports("output") == ["y: float32[N,8]"]


def test_inputs_with_the_batch_elsewhere_or_nowhere(edit):
    model = parse(
        """(float[2,1,4] x, float[1] k) => (float[1,8] y) {
            t = Transpose<perm = [1, 0, 2]>(x)  r = Reshape(t, s)  y = Mul(r, k) }""",
        s=ints(1, 8),
    )
    result = edit(model, "--dynamic-batch", "--batch-axis", "x", "1", "--verify")
    x = normal(2, 3, 4)
    assert_close(result.run(x, np.float32([2])), [2 * x.transpose(1, 0, 2).reshape(3, 8)])
    assert "no axis 3" in edit.refusal(2, model, "--dynamic-batch", "--batch-axis", "x", "3")


def test_a_spec_with_another_first_size_changes_the_batch(edit):
    model = model_of("y = Reshape(x, s)", s=ints(1, -1))
    x = normal(3, 2, 4)
    for result in edit(model, "--input", "x:3x2x4"), edit(model, "--dynamic-batch", "--pin", "batch", "3"):
        assert result.ports("output") == ["y: float32[3,8]"]
        assert_close(result.run(x), [x.reshape(3, 8)])


@pytest.mark.parametrize(
    ("body", "traced", "weights", "reason"),
    [
        ("[bad] y = Softmax<axis = 0>(x)", 1, {}, "would mix the samples"),
        ("[bad] y = ReduceMean(x)", 1, {}, "one result for all"),
        ("[bad] y = CumSum(x, k)", 1, {"k": np.array(0)}, "would mix the samples"),
        ("[bad] y = Gather(x, k)", 1, {"k": np.array(0)}, "picks out single samples"),
        ("[bad] y = Concat<axis = 0>(x, w)", 1, {"w": (1, 2, 4)}, "treats some positions"),
        ("[bad] y = Add(x, w)", 1, {"w": (5, 2, 4)}, "cannot be repeated"),
        ("[bad] y = Add(x, w)", 2, {"w": (2, 2, 4)}, "cannot be repeated"),
        ("[bad] y = Slice(x, a, b)", 2, {"a": ints(0), "b": ints(1)}, "some samples and not others"),
        ("t = Transpose<perm = [1, 0, 2]>(x)  [bad] y = Mul(x, t)", 1, {}, "would fail"),
        ("[bad] y = my.Plugin(x)", 1, {}, "--rules"),
        ("[bad] r = RandomNormal<shape = [1, 2, 4]>()  y = Add(x, r)", 1, {}, "random"),
        # Only a run shows this one.
        ("[bad] g = Gather(x, i)  y = Neg(g)", 2, {"i": ints(1, 0)}, "other results for a sample"),
    ],
)
def test_what_cannot_be_batched_is_refused_by_name(body, traced, weights, reason, edit):
    message = edit.refusal(1, model_of(body, traced, **weights), "--dynamic-batch")
    assert "node bad" in message and reason in message


def test_placeholders_must_be_lowered_first(edit):
    assert "suture fix" in edit.refusal(1, model_of("y = aten.relu(x)"), "--dynamic-batch")


def test_rules_let_the_batch_pass_a_custom_operator(edit):
    rules = edit.folder / "plugin.rules"
    rules.write_text("my::Plugin(x) => Relu(x);")
    model = model_of("a = my.Plugin(x)  y = Reshape(a, s)", s=ints(1, 8))
    result = edit(model, "--dynamic-batch", "--rules", rules)
    assert "not checked by a run" in result.said and "Plugin" in result.operators
    judge.suture("rewrite", result.path, "-o", result.path, "--rules", rules)
    x = normal(3, 2, 4)
    assert_close(result.run(x), [np.maximum(x, 0).reshape(3, 8)])


def test_a_custom_operator_that_mixes_samples_is_refused(edit):
    rules = edit.folder / "plugin.rules"
    rules.write_text("my::Plugin(x) => Softmax(x, axis=0);")
    model = model_of("a = my.Plugin(x)  y = Reshape(a, s)", s=ints(1, 8))
    assert "would mix the samples" in edit.refusal(1, model, "--dynamic-batch", "--rules", rules)
