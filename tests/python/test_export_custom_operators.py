"""Rules for `torch.library` operators, whose arguments PyTorch does not save when they are at their defaults."""

import pytest
import torch

import suture
from exporting import Calling, assert_matches, export, refusal

X = torch.arange(1.0, 13).reshape(3, 4) / 7


@torch.library.custom_op("acme::softcap", mutates_args=())
def softcap(x: torch.Tensor, cap: float, dim: int = -1) -> torch.Tensor:
    return (cap * torch.tanh(x / cap)).softmax(dim)


@torch.library.custom_op("acme::affine", mutates_args=())
def affine(x: torch.Tensor, *, scale: float = 2.0, shift: float | None = 0.5, training: bool = True) -> torch.Tensor:
    return x * scale + (shift or 0) + training


softcap.register_fake(lambda x, *_: torch.empty_like(x))
affine.register_fake(lambda x, **_: torch.empty_like(x))

torch.library.define("acme::signs", "(Tensor x, bool[] flips=[True, False]) -> Tensor")
torch.library.impl("acme::signs", "default", lambda x, flips=(True, False): x * (-1 if flips[0] else 1))

CAPPED = "Softmax(Tanh(x / cap) * cap, axis=dim);"
WHOLE = f"acme::softcap(x, cap, dim) => {CAPPED}"
BY_NAME = f"acme::softcap(x, dim=dim, cap=cap) => {CAPPED}"
OPTIONAL = f"acme::softcap(x, cap, d?) let dim = default(d, -1) => {CAPPED}"
SHORT = f"acme::softcap(x, cap) let dim = -1 => {CAPPED}"


@suture.lowering("acme::softcap")
def whole(op, x, cap, dim):
    return op.Softmax(op.Tanh(x / cap) * cap, axis=dim)


@suture.lowering("acme::softcap")
def short(op, x, cap):
    return whole(op, x, cap, -1)


def capping(dim):
    return Calling(lambda x: softcap(x, 1.5, dim))


def saved(module, folder, suffix="pt2"):
    path = folder / f"model.{suffix}"
    if suffix == "pt2":
        torch.export.save(torch.export.export(module, (X,)), path)
    else:
        torch.jit.trace(module, X).save(path)
    return path


def conversion_error(path, rules, kind=suture.ModelError):
    with pytest.raises(kind) as caught:
        suture.convert(path, rules=rules)
    return str(caught.value)


@pytest.mark.parametrize("capture", ["export", "trace"])
@pytest.mark.parametrize("dim", [-1, 0])
def test_a_rule_with_every_argument_fits_at_any_value(capture, dim):
    for rules in (WHOLE, BY_NAME, OPTIONAL, whole):
        assert_matches(export(capping(dim), X, rules=rules, capture=capture), capping(dim), -X)


@pytest.mark.parametrize("capture", ["export", "trace"])
def test_a_rule_may_omit_only_a_default(capture):
    for rules in (SHORT, short):
        assert_matches(export(capping(-1), X, rules=rules, capture=capture), capping(-1), -X)
    assert "`dim` is 0, which is not its default" in refusal(capping(0), X, rules=SHORT, capture=capture)
    assert "takes (op, x, cap), but is called with (op, " in refusal(capping(0), X, rules=short, capture=capture)


def test_a_pattern_of_several_nodes_gets_the_defaults():
    module = Calling(lambda x: -softcap(x, 1.5))
    rules = f"aten::neg(acme::softcap(x, cap, dim)) => -{CAPPED}"
    assert_matches(export(module, X, rules=rules, capture="export"), module, -X)


def test_a_default_between_other_arguments():
    @suture.lowering("acme::affine")
    def function(op, x, shift):
        return x * 2 + (shift or 0) + 1

    text = "acme::affine(x, scale, shift?, training) if training => x * scale + default(shift, 0) + 1;"
    without_shift = Calling(lambda x: affine(x, shift=None))
    for module in (Calling(lambda x: affine(x)), without_shift):
        for rules in (text, function):
            assert_matches(export(module, X, rules=rules, capture="export"), module, -X)
    assert "`shift` is None, which is not its default" in refusal(
        without_shift, X, rules="acme::affine(x) => x * 2 + 1.5;", capture="export"
    )


def test_a_default_that_a_file_cannot_hold_is_not_taken_for_none():
    """PyTorch cannot trace a list of bools at all."""

    @suture.lowering("acme::signs")
    def function(op, x, flips=(True, False)):
        return -x if flips[0] else x

    module = Calling(lambda x: torch.ops.acme.signs(x))
    assert_matches(export(module, X, rules=function, capture="export"), module, -X)


def test_the_rule_to_start_from_names_every_parameter():
    assert "acme::softcap(x, cap, dim) => RESULT;" in refusal(capping(-1), X, capture="export")


def test_a_pt2_file_names_the_arguments_that_it_holds(tmp_path):
    path = saved(capping(0), tmp_path)
    assert suture.convert(path, rules=BY_NAME).nodes[-1].attrs["axis"] == 0
    assert "`dim` is 0, which is not its default" in conversion_error(path, SHORT)
    path = saved(capping(-1), tmp_path)
    assert "the call has no `dim`, only `x`, `cap`" in conversion_error(path, BY_NAME)


@pytest.mark.parametrize("suffix", ["pt2", "pt"])
def test_a_file_lacks_the_defaults_and_the_error_says_what_to_write(tmp_path, suffix):
    path = saved(capping(-1), tmp_path, suffix)
    said = conversion_error(path, WHOLE)
    assert "the rule has 3 arguments, but the call has 2" in said and "`dim?`" in said and "`default(dim, " in said
    assert "give that parameter the default" in conversion_error(path, whole, suture.UsageError)
    for rules in (OPTIONAL, SHORT, short):
        assert suture.convert(path, rules=rules).nodes[-1].op_type == "Softmax"


def test_a_pt_file_names_no_argument(tmp_path):
    assert "write `dim` by position" in conversion_error(saved(capping(0), tmp_path, "pt"), BY_NAME)


def test_mistakes_are_named(tmp_path):
    path = saved(capping(0), tmp_path)
    for rules, expected in [
        ("acme::soft_cap(x, ...) => x;", "rule for `acme::soft_cap` matched nothing; did you mean `acme::softcap`?"),
        ("softcap(x, ...) => x;", "rule for `softcap` matched nothing; did you mean `acme::softcap`?"),
        ("acme::softcap(x, ...) if rank(x) == 3 => x;", "the guard `rank(x) == 3` does not hold"),
        (suture.lowering("acme::softcap")(lambda op, x, cap, dim: None), "for acme::softcap returned None"),
    ]:
        assert expected in conversion_error(path, rules)
    without_op = suture.lowering("acme::softcap")(lambda x, cap, dim: x)
    assert "takes (x, cap, dim), but is called with (op, " in conversion_error(path, without_op, suture.UsageError)
    assert "gets the builder first" in conversion_error(saved(capping(-1), tmp_path), without_op, suture.UsageError)
