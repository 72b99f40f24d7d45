"""Dynamic axes, however they are asked for."""

import pytest
import torch
from torch import nn
from torch.export import Dim

import suture
from exporting import Calling, assert_gives, assert_matches, export, ports

JOIN = Calling(lambda x, y: torch.cat([x, y], 1).softmax(1))
PAIR = torch.randn(3, 4), torch.randn(3, 5)


@pytest.mark.parametrize(
    ("shapes", "x", "y"),
    [
        ({"x": {0: Dim("n", max=64)}, "y": {0: Dim("n", max=64), 1: Dim("m")}}, ["n", 4], ["n", "m"]),
        ((["n", None], {0: "n", -1: "a b, c"}), ["n", 4], ["n", "a b, c"]),
        ((["null", None], {0: "null", 1: "\u957f"}), ["null", 4], ["null", "\u957f"]),
        ((["_", None], {0: "_", 1: "3d"}), ["_", 4], ["_", "3d"]),
        ({"x": {0: Dim.AUTO, 1: Dim.STATIC}, "y": (Dim.AUTO, 5)}, ["x_dynamic_axes_1", 4], ["y_dynamic_axes_1", 5]),
        ({"x": {1: 2 * Dim("half")}, "y": None}, [3, "2*half"], [3, 5]),
    ],
)
def test_dynamic_shapes(shapes, x, y):
    exported = export(JOIN, PAIR, dynamic_shapes=shapes)
    assert ports(exported.model.inputs) == {"x": x, "y": y}
    assert_matches(exported, JOIN, *(torch.randn([6 if isinstance(n, str) else n for n in each]) for each in (x, y)))


def test_nested_dynamic_shapes():
    model = Calling(lambda *xs, extra: xs[0] + xs[1].sum() + extra["k"][0].sum())
    shapes = {"xs": (None, {0: "a"}), "extra": {"k": [{1: "b"}]}}
    exported = export(model, PAIR, kwargs={"extra": {"k": [PAIR[0]]}}, dynamic_shapes=shapes)
    assert ports(exported.model.inputs) == {"xs_0": [3, 4], "xs_1": ["a", 5], "extra_k_0": [3, "b"]}


def test_one_name_on_unequal_sizes():
    axes = {"x": {1: "n"}, "y": {1: "n"}, "output": {1: "total"}}
    exported = export(JOIN, PAIR, dynamic_axes=axes, expect=["the second is 'n_2'"])
    session = suture.Session(exported.model)
    assert exported.report.outputs == ["output: float32[3,total]"]
    assert ports([*session.inputs, *session.outputs]) == {
        "x": [3, "n"],
        "y": [3, "n_2"],
        "output": [3, "total"],
    }
    assert_matches(exported, JOIN, torch.randn(3, 7), torch.randn(3, 2))


@pytest.mark.parametrize("capture", ["export", "script", "trace"])
def test_an_axis_that_the_model_fixes(capture):
    model = nn.Linear(4, 2)
    exported = export(model, PAIR[0], dynamic_axes={"input": {0: "n", 1: "f"}}, capture=capture, expect=["axis 1 of"])
    assert ports(exported.model.inputs) == {"input": ["n", 4]}


def test_sizes_of_0_and_1_in_the_example():
    axes = {"x": {0: "n", 1: "past"}, "y": {0: "n", 1: "new"}}
    exported = export(JOIN, (torch.zeros(1, 0), torch.zeros(1, 1)), dynamic_axes=axes)
    assert exported.capture == "export"
    assert_matches(exported, JOIN, *PAIR)


def test_a_squeezed_batch_of_1():
    model = Calling(lambda x: x.sum(1, keepdim=True).squeeze())
    exported = export(model, torch.randn(1, 3), dynamic_axes={"x": [0]}, expect=["give squeeze() an axis"])
    assert_matches(exported, model, PAIR[0][:, :3])


def test_a_sequence_length_that_only_torchscript_keeps():
    model = nn.GRU(4, 3)
    exported = export(model, torch.randn(3, 2, 4), dynamic_axes={"input": {0: "time", 1: "batch"}})
    assert_matches(exported, model, torch.randn(6, 1, 4))


def test_an_exported_program_keeps_its_axes():
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout())
    program = torch.export.export(model, PAIR[:1], dynamic_shapes=({0: Dim("n", min=2)},))
    exported = export(program, input_names=["x"], dynamic_axes={"x": {0: "rows"}}, assume="inference")
    assert ports(exported.model.inputs) == {"x": ["rows", 4]}
    assert_matches(exported, model.eval(), torch.randn(7, 4))


def test_an_exported_program_with_keywords():
    model = Calling(lambda x, a=None, k=1, b=None: x + k * a - b)
    x = PAIR[0]
    program = torch.export.export(model, (x,), {"b": x + 1, "k": 3, "a": x + 2})
    exported = export(program, (x,), kwargs={"a": x, "k": 3, "b": x})
    assert list(ports(exported.model.inputs)) == ["x", "b", "a"]
    assert_gives(exported, [x, x * x, -x], model(x, -x, 3, x * x))


@pytest.mark.parametrize("past", [0, 3])
def test_a_language_model_with_its_cache(past):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 8}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=32, **sizes)).eval()

    def inputs(batch, new, past):
        states = [torch.randn(batch, 2, past, 4) for _ in range(4)]
        cache = transformers.DynamicCache()
        for layer in range(2):
            cache.update(states[2 * layer], states[2 * layer + 1], layer)
        ids, mask = torch.randint(32, (batch, new)), torch.ones(batch, past + new, dtype=torch.int64)
        return {"input_ids": ids, "attention_mask": mask, "past_key_values": cache}, [ids, mask, *states]

    parts = [f"{layer}.{part}" for layer in range(2) for part in ("key", "value")]
    kwargs, _ = inputs(1, 1, past)
    exported = export(
        model,
        kwargs=kwargs,
        input_names=["input_ids", "attention_mask", *(f"past.{part}" for part in parts)],
        output_names=["logits", *(f"present.{part}" for part in parts)],
        dynamic_axes={"input_ids": {0: "batch", 1: "new"}, "attention_mask": {0: "batch", 1: "total"}}
        | {f"past.{part}": {0: "batch", 2: "past"} for part in parts},
    )
    assert kwargs["past_key_values"].get_seq_length() == past
    kwargs, feed = inputs(3, 4, 5)
    kwargs["attention_mask"][0, :2] = 0
    result = model(**kwargs)
    assert_gives(exported, feed, [result.logits, [(each.keys, each.values) for each in result.past_key_values.layers]])


def test_an_axis_that_no_capture_keeps_is_an_error():
    model = Calling(lambda x: x / sum(range(x.shape[0])))
    with pytest.raises(suture.MismatchError, match=r"(?s)fixes axis 0 of x.*froze a size.*range\(x.shape\[0\]\)"):
        suture.export(model, PAIR[0], dynamic_axes={"x": [0]})
