"""Special functions, over their whole range. PyTorch in float64 is the oracle for float32 too."""

from math import inf, nan

import numpy as np
import onnx
import pytest
import torch
from torch import special

import judge
from oracle import check, export, ints

POSITIVE = torch.logspace(-4, 1.9, 150)
REAL = torch.cat([POSITIVE, -POSITIVE])
TAILS = torch.logspace(-30, -0.31, 100)
UNIT = torch.cat([TAILS, 1 - TAILS[TAILS > 1e-7]])
EDGES = torch.tensor([0, -0.0, 1, 2, -1, -2, -2.5, inf, -inf, nan])

# Functions without zeros there, or with only a simple one at 0, are accurate relative to their value.
RELATIVE = {
    "erfc": REAL[REAL < 5],
    "erfcx": REAL[REAL > -5],
    "erfinv": torch.cat([UNIT, -UNIT]),
    "ndtri": UNIT,
    "log_ndtr": REAL[REAL < 5],
    **dict.fromkeys(["i0", "i0e", "i1", "i1e", "modified_bessel_i0", "modified_bessel_i1"], REAL),
    **{f"{scaled}modified_bessel_k{order}": POSITIVE for scaled in ("", "scaled_") for order in (0, 1)},
}
ABSOLUTE = {
    **dict.fromkeys(["erf", "ndtr", "gammaln", "psi", "bessel_j0", "bessel_j1", "spherical_bessel_j0"], REAL),
    **dict.fromkeys(["bessel_y0", "bessel_y1"], POSITIVE),
    "airy_ai": REAL[REAL > -10],
}


@pytest.mark.parametrize(("dtype", "bound"), [(torch.float32, 1e-5), (torch.float64, 1e-11)], ids=str)
def test_accuracy(dtype, bound):
    # PyTorch's own Airy, J and Y have six digits.
    coarse = {"airy_ai", "bessel_j0", "bessel_j1", "bessel_y0", "bessel_y1"}
    cases = {name: (getattr(special, name), x.to(dtype)) for name, x in (RELATIVE | ABSOLUTE).items()}
    results = export(cases)(*(x for _, x in cases.values()))
    errors = {}
    for (name, (function, x)), got in zip(cases.items(), results, strict=True):
        expected = function(x.double()).numpy()
        scale = np.abs(expected) if name in RELATIVE else np.maximum(np.abs(expected), 1)
        errors[name] = np.max(np.abs(got - expected) / scale)
    assert not {name: error for name, error in errors.items() if not error < (1e-5 if name in coarse else bound)}


def test_poles_and_limits():
    names = list(RELATIVE | ABSOLUTE)
    finite = {"airy_ai", "ndtr"}
    cases = {name: (getattr(special, name), EDGES[:-3] if name in finite else EDGES) for name in names}
    aliases = {
        f"torch.{name}": (getattr(torch, name), ints((9,), -3, 4)) for name in ("lgamma", "digamma", "erfc", "i0")
    }
    check(cases | aliases)


def test_gamma_family():
    a = torch.tensor([-1, 0, 1e-3, 0.5, 1, 3, 20, 500, 1e5, 4e6, inf, nan])
    near = a[6:10, None] + a[6:10, None].sqrt() * torch.tensor([-2, -0.3, 0, 1])
    off_poles = torch.tensor([-20.3, -2.5, -0.7, 0.01, 0.5, 1, 7, 1e3])
    check(
        [
            (lambda x: [torch.polygamma(n, x) for n in (0, 1, 2, 5)], off_poles),
            (lambda x: special.polygamma(3, x), EDGES[:-3]),
            (lambda x: (torch.mvlgamma(x, 3), special.multigammaln(x, 1)), POSITIVE + 1),
            (special.zeta, torch.tensor([[0.5], [1], [1.01], [2], [3.5], [30]]), torch.cat([off_poles[1:], EDGES[:5]])),
            (lambda a, x: (torch.igamma(a, x), torch.igammac(a, x)), a[:-1, None], a[:-1]),
            (lambda a, x: (special.gammainc(a, x), special.gammaincc(a, x)), a[6:10, None].double(), near.double()),
        ]
    )


def test_orthogonal_polynomials():
    families = [f"{shifted}chebyshev_polynomial_{kind}" for shifted in ("", "shifted_") for kind in "tuvw"]
    families += ["hermite_polynomial_h", "hermite_polynomial_he", "laguerre_polynomial_l", "legendre_polynomial_p"]
    x = torch.tensor([-1.5, -1, -0.3, 0, 0.6, 1, 2])[:, None]
    degrees = torch.tensor([-1, -0.5, 0, 1, 2, 3.7, 11])
    cases = {name: (getattr(special, name), x, degrees) for name in families}
    check(cases | {"of a number": (lambda x: special.legendre_polynomial_p(x, 4), ("N",))})


def test_erf_keeps_a_nan_and_a_gelu_made_of_it_is_still_fused(tmp_path):
    def forward(x):
        erf = (x / 2**0.5).erf
        gelus = x * 0.5 * (1 + erf()), x * (1 + erf()) * 0.5, x * ((1 + erf()) * 0.5)
        return gelus[form] if form < 3 else x.erf() + torch.special.ndtr(x)

    x = torch.tensor([float("nan"), -1.0, 0.5, 2.0])
    for form in range(4):
        torch.jit.trace(forward, x).save(str(tmp_path / "m.pt"))
        judge.suture("export", tmp_path / "m.pt", "-o", tmp_path / "m.onnx", "--input", "x:float32[4]")
        judge.compare(judge.session(tmp_path / "m.onnx"), {"x": x.numpy()}, [forward(x).numpy()], 1e-5, 1e-6)
        assert ([node.op_type for node in onnx.load(tmp_path / "m.onnx").graph.node] == ["Gelu"]) == (form < 3)
