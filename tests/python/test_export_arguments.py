"""What people pass to torch.onnx.export."""

import collections
import dataclasses
import io
import types

import pytest
import torch
from torch import nn

import suture
from exporting import Calling, assert_gives, assert_matches, export, ports

X = torch.arange(6.0).reshape(2, 3) / 7


def test_the_positional_arguments_of_old_releases(tmp_path):
    model, path = nn.Linear(3, 2), str(tmp_path / "old.onnx")
    mode, kind = torch.onnx.TrainingMode.EVAL, torch.onnx.OperatorExportTypes.ONNX
    old = {"example_outputs": None, "enable_onnx_checker": False}
    export(model, X, path, True, False, mode, ["in"], ["out"], kind, 9, True, {"in": [0]}, expect=["not 9"], **old)
    saved = suture.load(path)
    assert (saved.opset, ports(saved.inputs)) == (11, {"in": ["in_dynamic_axes_1", 3]})
    assert {weight.name for weight in saved.initializers} == {"weight", "bias"}
    assert_matches(path, model, torch.randn(5, 3))


def test_each_kind_of_destination(tmp_path, capsys):
    model, stream = nn.Linear(3, 400), io.BytesIO()
    exported = export(model, (X,), stream)
    assert "captured with torch.export, and verified" in capsys.readouterr().err
    exported.optimize()
    exported.save(tmp_path / "later.onnx")
    export(model, (X,), tmp_path / "split.onnx", external_data=True, verbose=False)
    assert capsys.readouterr().err == ""
    assert sorted(path.name for path in tmp_path.iterdir()) == ["later.onnx", "split.onnx", "split.onnx.data"]
    for each in (suture.load(stream.getvalue()), tmp_path / "later.onnx", tmp_path / "split.onnx"):
        assert_matches(each, model, X)


def test_weights_may_be_inputs():
    exported = export(nn.Linear(3, 2), X, keep_initializers_as_inputs=True)
    assert list(ports(exported.model.inputs)) == ["input", "weight", "bias"]


@pytest.mark.parametrize(
    ("options", "error", "said"),
    [
        ({"f": "no/such/folder/model.onnx"}, suture.FileError, "folder that exists"),
        ({"f": io.StringIO()}, suture.UsageError, "writing bytes"),
        ({"opset_version": 99}, suture.UsageError, "from 11 to 27"),
        ({"opset": 17}, TypeError, "'opset'"),
        ({"input_names": ["a", "a"]}, suture.UsageError, "of its own"),
        ({"output_names": ["a", "b"]}, suture.UsageError, "returns 1 tensors"),
        ({"dynamic_axes": {"input": {"batch": 0}}}, suture.UsageError, "number first"),
        ({"dynamic_shapes": {"y": {0: "n"}}}, suture.UsageError, "the arguments are input"),
        ({"args": (X, X)}, suture.UsageError, "do not fit"),
        ({"args": X.T}, suture.UsageError, "fails on the example"),
        ({"model": "model.pt"}, suture.UsageError, "suture.convert"),
        ({"capture": "guess"}, suture.UsageError, "'script'"),
    ],
)
def test_refusals(options, error, said):
    with pytest.raises(error, match=said):
        suture.export(**{"model": nn.Linear(3, 2), "args": X, **options})


class Mixed(nn.Module):
    def forward(self, x, scale=1.0, bias=None, extras=None, flip=False, mode="sum"):
        y = x * scale + (0 if bias is None else bias) + (0 if extras is None else extras["a"] - extras["b"]["c"])
        return y.flip(0) if flip and mode == "sum" else y


@pytest.mark.parametrize("capture", ["export", "trace"])
def test_scalars_none_and_nested_dicts(capture):
    args = (X, 2.5, None, {"a": X + 1, "b": {"c": X * 3}}, True, "sum")
    exported = export(Mixed(), args, input_names=["image"], capture=capture)
    assert list(ports(exported.model.inputs)) == ["image", "extras_a", "extras_b_c"]
    assert_gives(exported, [X, -X, X], Mixed()(X, 2.5, None, {"a": -X, "b": {"c": X}}, True))


def test_a_number_with_a_name_is_an_input():
    exported = export(Mixed(), (X, 2.5, X), input_names=["x", "factor", "b"])
    assert_gives(exported, [X, torch.tensor(4.0, dtype=torch.float64), -X], X * 3)


def test_keywords_take_the_names_that_match_them():
    model = Calling(lambda ids, mask=None, kinds=None: ids - 2 * mask + 5 * kinds)
    exported = export(model, ({"ids": X, "kinds": X, "mask": X},), input_names=["ids", "kinds", "mask"])
    assert list(ports(exported.model.inputs)) == ["ids", "kinds", "mask"]
    assert_gives(exported, [X, X + 1, X * X], model(X, X * X, X + 1))


@pytest.mark.parametrize("args", [(X, {"a": X}), (X, {"a": X}, {}), (X, {"d": {"a": X}}), [X, {"a": X}]])
def test_a_last_dict_is_whatever_fits(args):
    assert_gives(export(Calling(lambda x, d: x - d["a"]), args, capture="trace"), [X, -X], 2 * X)


@dataclasses.dataclass
class Prediction:
    scores: torch.Tensor
    missing: None
    more: dict


@pytest.mark.parametrize("capture", ["export", "trace"])
def test_objects_in_and_out(capture):
    pair = collections.namedtuple("Pair", "low high")
    model = Calling(lambda box, p: Prediction(box.t + p.low, None, {"rows": p.high.shape[0], "all": [p.high * 2]}))
    args = (types.SimpleNamespace(t=X, label="a"), pair(X, X))
    exported = export(model, args, dynamic_axes={"p_high": {0: "n"}}, capture=capture)
    assert list(ports(exported.model.inputs)) == ["box_t", "p_low", "p_high"]
    assert ports(exported.model.outputs) == {"scores": [2, 3], "more_rows": [], "more_all_0": ["n", 3]}
    assert_gives(exported, [X, -X, X.repeat(2, 1)], [X * 0, torch.tensor(4), X.repeat(2, 1) * 2])


def test_names_that_fit_nothing_are_reported():
    exported = export(
        nn.ReLU(),
        X,
        input_names=["h", "learned_0"],
        output_names=["h"],
        dynamic_axes={"typo": [0], "h": [5]},
        expect=["name nothing: learned_0", "is h_out", "'typo'", "axis 5"],
    )
    assert ports([*exported.model.inputs, *exported.model.outputs]) == {"h": [2, 3], "h_out": [2, 3]}


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.drop = nn.BatchNorm1d(3), nn.Dropout()
        self.register_buffer("total", torch.ones(3))
        self.seen = []

    def forward(self, x):
        self.seen.append(x)
        self.total += x.sum(0)
        return self.drop(self.norm(x.mul_(2))) + self.total


@pytest.mark.parametrize("capture", ["export", "trace"])
def test_the_module_and_the_inputs_are_left_as_they_were(capture):
    model, x = Stateful(), X.clone()
    model.drop.eval()
    state, random = {k: v.clone() for k, v in model.state_dict().items()}, torch.get_rng_state()
    exported = export(model, x, capture=capture)
    assert (model.training, model.norm.training, model.drop.training, model.seen) == (True, True, False, [])
    torch.testing.assert_close((model.state_dict(), x, torch.get_rng_state()), (state, X, random), rtol=0, atol=0)
    assert list(ports(exported.model.outputs)) == ["output", "total.next"]
    assert_gives(exported, [X, torch.ones(3)], [model.eval()(x), model.total])


def test_training_mode_uses_the_statistics_of_the_batch():
    model = nn.BatchNorm1d(3).eval()
    exported = export(model, X, training=torch.onnx.TrainingMode.TRAINING)
    assert not model.training
    assert not model.running_mean.any()
    assert_matches(exported, model.train(), torch.randn(2, 3))


def test_a_wrapped_module_and_a_method():
    model = nn.Sequential(nn.Linear(3, 2), nn.Tanh())
    for given in (nn.DataParallel(model), model.forward):
        exported = export(given, X)
        assert {weight.name for weight in exported.model.initializers} == {"0.weight", "0.bias"}
        assert_matches(exported, model, -X)


def test_complex_and_bfloat16():
    z = torch.complex(X, 1 - X)
    assert_gives(export(Calling(lambda z: z * z), z), [torch.view_as_real(z)], torch.view_as_real(z * z))
    exported = export(nn.Linear(3, 2).bfloat16(), X.bfloat16(), expect=["float32 copy"])
    assert (exported.verified, exported.model.outputs[0].dtype) == (False, "bfloat16")


def test_weights_as_inputs_without_their_values():
    model, other = (torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.LayerNorm(4)) for _ in range(2))
    x = torch.randn(2, 4)
    exported = export(model, x, input_names=["x[0], first"], export_params=False)
    assert [each.name for each in exported.model.inputs] == ["x[0], first", *model.state_dict()]
    assert_gives(exported, [x, *other.state_dict().values()], other(x))


def test_none_stands_for_no_rules_and_no_assumptions():
    assert export(nn.Linear(3, 2), (torch.ones(1, 3),), rules=None, assume=None).verified
