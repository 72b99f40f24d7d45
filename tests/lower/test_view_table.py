"""The table of views and strides agrees with PyTorch. `./dev bench views` checks all of PyTorch's operator database."""

import torch

import views

X = torch.arange(12.0).view(3, 4)
CALLS = [
    *((f, (X,), {}) for f in (torch.rot90, torch.atleast_3d, torch.dequantize, torch.ravel, torch.fft.rfft2)),
    *((f, (X,), {}) for f in (torch.linalg.qr, torch.geqrf, torch.nonzero, torch.diagonal, torch.Tensor.contiguous)),
    (torch.quantile, (X, torch.tensor([0.0, 1.0]), 1), {}),
    (torch.empty_strided, ([3, 4], [1, 3]), {}),
    (torch.unsafe_chunk, (X, 2), {}),
    (torch.einsum, ("ij->ji", X), {}),
    (torch.Tensor.unfold, (X, 1, 2, 1), {}),
    (torch.nn.functional.dropout, (X, 0.5, False), {}),
]


def test_the_table_agrees_with_pytorch():
    checker = views.check(CALLS)
    assert len(checker.operators) > len(CALLS) and not checker.faults


def test_a_missing_entry_is_found(monkeypatch):
    monkeypatch.setitem(views.TABLE, "unknown_strides", views.TABLE["unknown_strides"] - {"rot90"})
    assert views.check(CALLS).faults == {"aten::rot90 is not contiguous, though its arguments are"}
