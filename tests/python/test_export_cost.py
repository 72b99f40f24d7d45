"""The work that verification leaves out, and the faults that it must find all the same."""

import re

import pytest
import torch
from torch import nn

import judge
import suture
from exporting import Calling, assert_matches, export

WRONG_BELOW_ZERO = "cost::negate(x) => Abs(x) * -1;"


@torch.library.custom_op("cost::negate", mutates_args=())
def negate(x: torch.Tensor) -> torch.Tensor:
    return -x


negate.register_fake(torch.empty_like)


def count_of_samples(capsys, function, *example, **arguments):
    exported = export(function, example, **arguments)
    count = int(re.search(r"verified on (\d+) set", capsys.readouterr().err)[1])
    return count, any(node.op_type == "If" for node in exported.model.walk())


def test_token_ids_are_not_verified_twice(capsys):
    assert count_of_samples(capsys, nn.Embedding(9, 2), torch.tensor([[1, 2, 3]])) == (1, False)


def test_floats_are_not_scaled_for_a_branch_on_integers(capsys):
    def by_flag(x, flag):
        return torch.cond(flag.sum() > 0, torch.sin, torch.cos, (x,))

    def by_value(x, flag):
        return torch.cond(x.sum() > flag.sum(), torch.sin, torch.cos, (x,))

    example = torch.rand(2, 3), torch.tensor([1, 0])
    assert count_of_samples(capsys, by_flag, *example) == (2, True)
    assert count_of_samples(capsys, by_value, *example) == (7, True)


@pytest.mark.parametrize(
    "condition",
    [lambda x: x.sum() > 0, lambda x: x.sign().long().sum() > 0, lambda x: (x > 0).nonzero().shape[0] > 0],
    ids=["value", "integer_from_floats", "size_from_floats"],
)
def test_a_fault_behind_a_branch_on_floats_is_found(condition):
    model = Calling(lambda x: torch.cond(condition(x), torch.sin, lambda x: negate(x), (x,)))
    with pytest.raises(suture.MismatchError, match="other inputs"):
        suture.export(model, (torch.rand(2, 3) + 1,), rules=WRONG_BELOW_ZERO, capture="export")


class Large(nn.Module):
    """Its 72 MB are enough to be verified as external data."""

    def __init__(self, finish):
        super().__init__()
        self.table, self.finish = nn.Embedding(60_000, 300), finish

    def forward(self, ids):
        return self.finish(self.table(ids))


IDS = torch.tensor([0, 59_999])


def test_a_large_model_is_verified_and_written_as_one_file(tmp_path):
    model = Large(torch.tanh)
    assert export(model, (IDS,), tmp_path / "m.onnx").verified
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]
    assert_matches(tmp_path / "m.onnx", model, IDS)


def test_a_fault_in_a_large_model_is_found():
    with pytest.raises(suture.MismatchError, match="differs"):
        suture.export(Large(negate), (IDS,), rules=WRONG_BELOW_ZERO, capture="export")


def test_a_long_list_that_onnx_runtime_reads_only_inline_stays_out_of_the_external_data(tmp_path):
    exported = export(Large(lambda x: x.split([1, 2] * 100, 1)), (IDS,))
    exported.save(tmp_path / "model.onnx", external_data=True)
    assert len(judge.session(tmp_path / "model.onnx").get_outputs()) == 200
    assert exported.verified and exported.given_up == []
    assert [node.op_type for node in exported.model.walk()].count("Split") == 1
