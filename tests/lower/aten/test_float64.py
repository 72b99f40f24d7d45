"""Lowerings keep the digits of float64."""

import torch
import torch.nn.functional as F
from torch import special

from oracle import check, floats

IMAGE = floats(("B", 2, 5, 6), dtype=torch.float64)
EXACT = {"rtol": 1e-11, "atol": 1e-12}


def test_operators_whose_onnx_attributes_are_float32():
    norm = torch.nn.BatchNorm2d(2, eps=1e-3).double()
    norm.running_var.fill_(1e-4)
    activations = (F.leaky_relu, F.selu, F.celu, F.hardsigmoid, F.hardswish, lambda x: F.elu(x, 0.3))
    check(
        [
            (lambda x: [f(x) for f in activations], IMAGE),
            (lambda x: torch.addmm(x[0, 0, 0, :5], x[0, 0], x[0, 1].t(), beta=0.1), IMAGE),
            (norm, IMAGE),
        ],
        **EXACT,
    )


def test_resizing():
    modes = ("nearest", "bilinear", "bicubic")
    check((lambda x: [F.interpolate(x, scale_factor=k, mode=mode) for mode in modes for k in (2, 0.7)], IMAGE), **EXACT)


def test_fitted_polynomials():
    functions = (torch.erfc, torch.lgamma, torch.digamma, special.erfcx, special.i0e, special.i1e)
    check(
        [
            (lambda x: [f(x) for f in functions], floats((200,), 0.01, 12, torch.float64)),
            (torch.erfinv, floats((200,), -1, 1, torch.float64)),
        ],
        **EXACT,
    )
