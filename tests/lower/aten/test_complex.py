import pytest
import torch
import torch.nn.functional as F

from oracle import bools, check, floats, ints, refuses

PAIRS = ("B", 3, 2)


def on_complex(function, *shapes):
    """A case whose inputs, given with a last axis of 2, reach the function as complex tensors."""
    return (lambda *pairs: function(*map(torch.view_as_complex, pairs)), *(shapes or [PAIRS]))


@pytest.mark.parametrize("route", ["pt", "pt2"])
def test_functions(route):
    unary = "real imag conj conj_physical resolve_conj abs angle sgn isreal adjoint"
    unary += " neg reciprocal square sqrt exp log sin cos"
    special = torch.tensor([[0.0, 0.0], [torch.nan, 1.0], [1.0, -torch.inf], [-2.0, 0.0]])
    check(
        {name: on_complex(getattr(torch, name)) for name in unary.split()}
        | {
            "special values": on_complex(lambda z: (z.isnan(), z.isinf(), z.isfinite(), z.isreal(), z != -2), special),
            "at zero": on_complex(lambda z: (z.sgn(), z.angle(), z.sqrt()), torch.zeros(2, 2)),
            "large": on_complex(lambda z: (z.abs(), z / z.conj()), floats(PAIRS, 1e25, 1e26)),
            "powers": on_complex(lambda z: (z**2, z**-1.5)),
            "norm": on_complex(lambda z: torch.linalg.vector_norm(z, dim=-1)),
            "negative view": on_complex(torch._neg_view),
            "of reals": (lambda x: (x.real, x.conj(), x.angle(), x.isreal()), ("B", 3)),
            "polar": (torch.polar, ("B", 1), (3,)),
            "complex": (torch.complex, ("B", 1), (3,)),
        },
        route=route,
    )


@pytest.mark.parametrize("route", ["pt", "pt2"])
def test_arithmetic(route):
    as_complex = torch.view_as_complex
    check(
        [
            on_complex(lambda z, w: (z + w, torch.sub(z, w, alpha=2), z * w, z / w), PAIRS, (3, 2)),
            on_complex(lambda z: (z + 1, 2 - z, z * 1j, z / (1 + 2j), z / 4, 3 / z)),
            (lambda z, x: (as_complex(z) * x, x / as_complex(z), x - as_complex(z), x * 2j), (3, 2), (4, 1)),
            (lambda z, x: as_complex(z) * x, (3, 2), floats((3,), dtype=torch.float64)),
            on_complex(lambda z: (z.sum(-1), z.mean(), z.cumsum(0)), (4, 3, 2)),
            on_complex(lambda z, w: (z @ w, F.linear(z, w), torch.einsum("bi,ij,bj->b", z, w, z)), PAIRS, (3, 3, 2)),
            on_complex(lambda z, w: (torch.vdot(z, w), torch.outer(z, w)), (3, 2), (3, 2)),
        ],
        route=route,
    )


def test_data_movement():
    check(
        [
            on_complex(lambda z: (z.t(), z.reshape(-1), z[1:, -1], z.unsqueeze(-1), z.flip(-1), z.roll(1, -1))),
            on_complex(lambda z: (z.chunk(2, -1), z.unbind(1), z.repeat(2, 1, 2), z.clone(), z.new_ones(z.shape[0]))),
            on_complex(
                lambda z: (torch.cat([z, z.real], -1), torch.stack([z, z.conj()], -1), F.pad(z, (1, 2), value=3))
            ),
            (lambda z, i: torch.view_as_complex(z)[:, i], PAIRS, ints((4,), -3, 3)),
            (lambda z, m: torch.where(m, torch.view_as_complex(z), 2).masked_fill(m[0], 1j), PAIRS, bools(("B", 3))),
            on_complex(lambda z: (z.real[0].expand_as(z), torch.zeros_like(z), torch.ones_like(z, dtype=torch.int32))),
            on_complex(lambda z: (torch.full_like(z, 1 - 2j), torch.eye(2, dtype=torch.cfloat), torch.full((2,), 1j))),
            on_complex(lambda z: (z.to(torch.cdouble), z.to(torch.float64), z.bool(), z.real.cfloat(), z.chalf())),
        ]
    )


@pytest.mark.parametrize("route", ["pt", "pt2", "core"])
def test_models(route):
    def rotary(x, angles):
        pairs = torch.view_as_complex(x.reshape(*x.shape[:-1], -1, 2))
        return torch.view_as_real(pairs * torch.polar(torch.ones_like(angles), angles)).flatten(-2)

    def spectral_convolution(x, weight):
        spectrum = torch.fft.rfft(x)
        low = torch.zeros(x.shape[0], 2, 7, dtype=torch.cfloat)
        low[..., :3] = torch.einsum("bix,iox->box", spectrum[..., :3], torch.view_as_complex(weight))
        return torch.fft.irfft(low, n=12)

    check([(rotary, ("B", "T", 8), ("T", 4)), (spectral_convolution, ("B", 4, 12), (4, 2, 3, 2))], route=route)


def test_an_operator_that_is_not_linear_is_refused():
    refuses(on_complex(torch.prod), "aten::prod", "complex")
