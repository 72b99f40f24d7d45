"""The `symbolic` functions with which users of torch.onnx.export say what a part of the model is to become."""

import pytest
import torch

from exporting import Calling, advised, assert_gives, assert_matches, export, refusal

X = torch.tensor([[1.0, -2.0, 3.0], [4.0, 5.0, 6.0]])


class RunningTotal(torch.autograd.Function):
    """As in many deployment scripts, `forward` has only the right shape, and `symbolic` has the meaning."""

    @staticmethod
    def forward(ctx, x):
        return torch.zeros_like(x)

    @staticmethod
    def symbolic(g, x):
        return g.op("CumSum", x, g.op("Constant", value_t=torch.tensor(1)))


@pytest.mark.parametrize("apply", [lambda x: RunningTotal.apply(x), RunningTotal.apply], ids=["looked_up", "bound"])
def test_a_stand_in_forward_is_not_exported_in_place_of_its_symbolic(apply):
    model = Calling(lambda x: apply(x.relu()) + x)
    message = refusal(model, X)
    assert "RunningTotal has a `symbolic` method" in message
    assert_gives(export(model, X, assume=advised(message)), [X], X)


class SoftGate(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, slope):
        return x * torch.sigmoid(slope * x)

    @staticmethod
    def symbolic(g, x, slope):
        return g.op("com.microsoft::QuickGelu", x, alpha_f=slope).setType(x.type())


def test_a_forward_that_agrees_with_its_symbolic_is_exported():
    model = Calling(lambda x: SoftGate.apply(x, 1.5))
    assert_matches(export(model, X, expect=["`symbolic` method of SoftGate"]), model, -X)


def test_a_registered_symbolic_is_reported():
    torch.onnx.register_custom_op_symbolic("aten::silu", lambda g, x: g.op("com.microsoft::QuickGelu", x), 20)
    try:
        assert_matches(export(torch.nn.SiLU(), X, expect=["registered for aten::silu"]), torch.nn.SiLU(), -X)
        export(torch.nn.ReLU(), X)
    finally:
        torch.onnx.unregister_custom_op_symbolic("aten::silu", 20)
