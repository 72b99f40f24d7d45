"""Writes in place and through views give what eager PyTorch gives, or are refused."""

import numpy as np
import pytest
import torch

import judge
from oracle import check, floats, ints, refuses


def to_input(x):
    x.mul_(2)
    return x + 1


def sibling_view(x):
    y = x.clone()
    row, column = y[0], y[:, 1]
    row.add_(10)
    return y, column


def four_views_deep(x):
    y = x.clone()
    y.t()[1:].unsqueeze(0)[:, :, ::2].neg_()
    return y


def read_before_and_after(x):
    y = x + 1
    before = y * 2
    y[1:, 0] = 7
    return before, y * 2


def chunks(x):
    y = x.clone()
    first, second = y.chunk(2, 1)
    first += second
    second.zero_()
    return y


def diagonal_and_permute(x):
    y = x.clone()
    y.diagonal().fill_(3)
    y.view(-1, 2, 2).permute(2, 0, 1)[0].mul_(5)
    return y


def keeps_dtype(x, wide):
    return x.clone().add_(wide)


def clone_is_a_copy(x):
    y = x + 1
    z = y.clone()
    z.relu_()
    return y, z


def idle_operators_alias(x):
    y = x + 1
    torch.nn.functional.dropout(y, 0.5, False).add_(1)
    y.to(torch.float32).contiguous().reshape(-1).mul_(3)
    y.to(torch.float64).zero_()
    return y


def changes_its_shape(x):
    y = x + 1
    row = y[0]
    y.unsqueeze_(0).transpose_(1, 2)
    row.zero_()
    return y


def out_argument(x):
    y = torch.zeros_like(x)
    torch.add(x[0], x[1], out=y[1])
    return y


def indexed_view(x, indices):
    y = x.clone()
    y[1:][:, indices] = -1.0
    return y


WRITES = [
    *((f, ("B", 4)) for f in (to_input, sibling_view, four_views_deep, read_before_and_after, chunks)),
    *((f, ("B", 4)) for f in (diagonal_and_permute, clone_is_a_copy, idle_operators_alias, out_argument)),
    (changes_its_shape, ("B", 4)),
    (keeps_dtype, ("B", 4), floats((4,), dtype=torch.float64)),
    (indexed_view, ("B", 4), ints((2,), -4, 4)),
]


@pytest.mark.parametrize("route", ["script", "pt2"])
def test_writes(route):
    check(WRITES, route=route)


def in_a_branch(x):
    y = x.clone()
    row = y[1]
    if x.sum() > 0:
        y[:, 0] += 1
    else:
        row.zero_()
    return y, row


def in_a_loop(x):
    y = torch.zeros_like(x)
    total = torch.zeros(4)
    for i in range(x.size(0)):
        total += x[i]
        if total[0] > 0:
            y[i] = total
    return y, total


def test_writes_in_branches_and_loops():
    check([(in_a_branch, ("B", 4)), (in_a_branch, floats(("B", 4), -2, -1)), (in_a_loop, ("B", 4))], route="script")


def perhaps_a_copy(x):
    y = x + 1
    y.t().reshape(-1).zero_()
    return y


def perhaps_the_same(x):
    y = x + 1
    z = y if x.sum() > 0 else y * 2
    z.add_(1)
    return y


def overlapping(x):
    y = x + 1
    y.unfold(0, 2, 1).fill_(0)
    return y


def test_what_cannot_be_decided_is_refused():
    refuses((perhaps_a_copy, ("B", 4)), "may or may not share storage", r"test_writes_in_place\.py:\d+")
    refuses((perhaps_the_same, ("B", 4)), "may or may not share storage", route="script")
    refuses((overlapping, ("B", 4)), "overlap")


def rotated(x):
    result = torch.rot90(x)
    result.reshape(-1).add_(1)
    return result


def quantiles(x):
    result = torch.quantile(x, torch.tensor([0.0, 1.0]), dim=1)
    result.contiguous().zero_()
    return result


def strided(x):
    result = torch.empty_strided([3, 4], [1, 3]).fill_(1)
    result.flatten().add_(x.sum())
    return result


@pytest.mark.parametrize("function", [rotated, quantiles, strided])
def test_a_result_that_is_not_contiguous_is_not_taken_for_its_reshape(function):
    refuses((function, ("B", 4)), "may or may not share storage", route="script")


def test_dequantize_of_a_float_tensor_is_that_tensor():
    def function(x):
        y = x + 1
        # TorchScript itself would drop the write as dead code if its result were not returned.
        return y, y.dequantize().add_(1)

    check((function, ("B", 4)), route="script")


def test_a_right_rule_respects_a_write_through_any_view(tmp_path):
    """The rule may not move the read of `t` past the write through `atleast_2d(t)`."""

    def function(x):
        t = x + 0.5
        view = torch.atleast_2d(t)
        gate = torch.sigmoid(t)
        view.add_(10)
        return torch.neg(gate) * view

    (tmp_path / "r.rules").write_text("aten::neg(aten::sigmoid(x)) => -Sigmoid(x);")
    check((function, (3,)), flags=["--rules", tmp_path / "r.rules"])


def test_writes_along_a_long_chain_of_views_reach_the_base():
    def function(x):
        base = y = x.clone()
        for step in range(40):
            y = y.t() if step % 2 else y.t()[:, 1:].t().t()
            y += 1
        return base, y

    check((function, (24, "N")))


def test_an_undecidable_write_that_nothing_sees_is_fine():
    check((lambda x: (x + 1).t().reshape(-1).add_(1), ("B", 4)))


class Smoothing(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.ones(3))
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.mean.mul_(0.5).add_(x.mean(0))
        self.calls.add_(1)
        return x - self.mean


class Reassigning(Smoothing):
    def forward(self, x):
        self.mean = self.mean * 0.5 + x.mean(0)
        return x - self.mean


@pytest.mark.parametrize(("kind", "route"), [(Smoothing, "script"), (Smoothing, "pt2"), (Reassigning, "script")])
def test_a_buffer_that_keeps_state_becomes_an_input_and_an_output(kind, route, tmp_path):
    if route == "script":
        torch.jit.script(kind()).save(model := tmp_path / "model.pt")
    else:
        torch.export.save(torch.export.export(kind(), (torch.ones(2, 3),)), model := tmp_path / "model.pt2")
    done = judge.suture("export", model, "-o", tmp_path / "out.onnx", "--input", "x:float32[2,3]")
    assert "mean.next" in done.stderr
    opened = judge.session(tmp_path / "out.onnx")
    assert [i.name for i in opened.get_inputs()] == ["x", "mean"]
    eager, state = kind(), np.ones(3, np.float32)
    for x in torch.arange(18.0).view(3, 2, 3):
        y, state = judge.run(opened, {"x": x.numpy(), "mean": state})
        np.testing.assert_allclose(y, eager(x), rtol=1e-6)
