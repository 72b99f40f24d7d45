"""Arithmetic, logic, the elementary functions and activations, on ordinary and on awkward values."""

import operator
from math import inf, nan

import pytest
import torch
import torch.nn.functional as F

from oracle import bools, check, floats, ints

aten = torch.ops.aten

X = ("B", 4)
EDGES = torch.tensor([0, -0.0, 1, -1, 0.5, -0.5, 2.5, -3.5, 7, 1e-7, -1e-7, 100, -100, inf, -inf, nan])
# Every pair of edges, by broadcasting.
PAIRS = (EDGES[:, None], EDGES)
SIGNED = torch.tensor([-128, -7, -6, -1, 1, 2, 3, 127])


def each(names, *inputs, module=torch):
    """Cases that call the named operators on the same inputs."""
    label = ", ".join(str(getattr(i, "dtype", getattr(i, "shape", i))) for i in inputs)
    return {f"{name}({label})": (getattr(module, name), *inputs) for name in names.split()}


ARITHMETIC = "add sub mul div subtract multiply divide true_divide rsub maximum minimum fmax fmin max min"
COMPARISONS = "eq ne lt le gt ge not_equal less less_equal greater greater_equal logical_and logical_or logical_xor"
BITWISE = "bitwise_and bitwise_or bitwise_xor"
ROUNDING = "abs absolute neg negative positive sign sgn floor ceil trunc fix round square"
CLASSES = "isnan isinf isposinf isneginf isfinite isreal signbit logical_not nan_to_num"
FLOATING = """reciprocal sqrt rsqrt exp exp2 expm1 log log2 log10 log1p logit sigmoid sin cos tan sinh cosh tanh
    asin acos atan asinh acosh atanh arccosh deg2rad rad2deg angle"""
FLOATING_PAIRS = "atan2 arctan2 copysign logaddexp logaddexp2 xlogy hypot"


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.float64], ids=str)
def test_zeros_infinities_and_nan(dtype):
    edges = EDGES.to(dtype)
    pairs = f"{ARITHMETIC} {COMPARISONS} {FLOATING_PAIRS} pow float_power remainder fmod floor_divide isclose heaviside"
    unary = each(f"{ROUNDING} {CLASSES} {FLOATING} frac sinc frexp", edges)
    special = each("exp2 expm1 log1p logit expit sinc entr round", edges, module=torch.special)
    check(
        unary
        | {f"special.{name}": case for name, case in special.items()}
        | each(pairs, edges[:, None], edges)
        | each("xlog1py", edges[:, None], edges, module=torch.special)
    )


def test_integers():
    pairs = f"{ARITHMETIC} {COMPARISONS} {BITWISE} remainder fmod floor_divide"
    small = SIGNED.to(torch.int8)
    check(
        each(f"{pairs} atan2 copysign xlogy isclose heaviside", SIGNED[:, None], SIGNED)
        | each(pairs, small[:, None], small[small != -1])
        | each(f"{ROUNDING} {CLASSES} bitwise_not relu sqrt exp2 log1p sigmoid", SIGNED)
        | each("neg bitwise_not sign abs", ints(X, 0, 256, torch.uint8))
        | each("and_ or_ xor", ints(X), ints(X), module=operator)
        | each("gcd lcm", ints(X), ints((4,)))
        | each("gcd lcm", small[1:4, None], small[1:-1])
    )


def test_integers_keep_all_their_bits():
    large = torch.tensor([2**62 + 1, 2**53 + 1, 2**31, 3 * 2**30, -(2**31) - 1, -(2**62) - 3, 3])
    counts = torch.tensor([-1, 0, 1, 7, 8, 31, 62, 63, 64, 200])
    check(
        each("maximum minimum remainder fmod floor_divide gcd", large[:, None], large)
        | each("bitwise_left_shift bitwise_right_shift", large[:, None], counts)
        | each("bitwise_left_shift bitwise_right_shift", SIGNED.to(torch.int8)[:, None], counts[:-1].to(torch.int8))
        | {
            "by numbers": (lambda x: (x << 3, x >> 3, x.clamp(0, 2**62), x.sign(), x.relu(), x.amax()), large),
            "powers": (lambda x: (x**0, x**1, x**2, x**39, 3 ** x.abs()), ints(X)),
            "powers by tensors": (torch.pow, torch.arange(-3, 4)[:, None], torch.tensor([-3, -2, 0, 1, 2, 39])),
        }
    )


def test_bools():
    pairs = f"add mul maximum minimum fmax div {COMPARISONS} {BITWISE}"
    check(
        each(pairs, bools(X), bools((4,)))
        | each("bitwise_not logical_not sign signbit isnan exp", bools(X))
        | {
            "where": (torch.where, bools(X), bools(X), bools((4,))),
            "alpha": (lambda x, y: torch.add(x, y, alpha=0), bools(X), bools(X)),
        }
    )


@pytest.mark.parametrize("route", ["pt", "pt2"])
def test_promotion(route):
    def mixed(f, h, i, b):
        scalar = f.double().sum()
        return i * 2.5, i + b, h + scalar, i + scalar, h * f, b + 1, i / 2, 2 - i, i > 0.5, torch.where(b, i, 0.5)

    def beyond_float16(mask):
        return mask.half() * -1e9, mask.half() * 60000 / 1e6, mask.half() * 1000 * 1e-8, mask.half() < 1e-8

    small = ints(X, 90, 100, torch.int8)
    check(
        [
            (mixed, X, floats(X, dtype=torch.float16), ints(X, dtype=torch.int32), bools(X)),
            (beyond_float16, bools(X)),
            (torch.addcmul, X, small, small),
            (torch.add, ints(X, 0, 256, torch.uint8), small),
            (lambda x: (x / x.size(0), x * x.size(0) ** -0.5, x + x.size(0)), X),
        ],
        route=route,
    )


def test_arguments():
    def in_place(x, mask):
        y = x.clone().add_(1).mul_(x).clamp_(min=0).masked_fill_(mask, 2)
        kept = mask.clone()
        kept &= x > 0
        kept |= x > 1
        return y, kept

    check(
        [
            (lambda x, y: (x.add(y, alpha=2), x.sub(y, alpha=0.5), torch.rsub(x, y, alpha=3)), X, (4,)),
            (lambda x, y: aten._add_relu(x, y, alpha=2), X, X),
            (lambda x, y, z: (x.addcmul(y, z, value=0.3), x.addcdiv(y, z, value=-2), x.lerp(y, z)), X, X, (4,)),
            (lambda x, y: (x.lerp(y, 0.25), x.lerp(y, 1)), X, X),
            (lambda x, y: [x.div(y, rounding_mode=mode) for mode in ("trunc", "floor")], *PAIRS),
            (lambda x, y: [x.divide(y, rounding_mode=mode) for mode in ("trunc", "floor")], SIGNED[:, None], SIGNED),
            (lambda x: (x // 0.1, x % -2, 2 % x), torch.tensor([1.0, -1.0, 0.3])),
            (lambda i: (i // 4, i // -4, i % -4, i // i.size(0)), ints(X)),
            (lambda x: (x**2, x**0.5, x**-0.5, x**-1, x**1.5, 2**x), EDGES),
            (lambda x: (x.clamp(-1, 2), x.clamp(2, 1), x.clip(min=0), x.clamp_min(1), x.clamp_max(1)), EDGES),
            (lambda x, y: (x.clamp(y, y + 1), x.clamp(max=y)), *PAIRS),
            (lambda i: (i.clamp(-0.5, 2), i.clamp(-2, 3), i.masked_fill(i > 0, 2.7)), ints(X)),
            (lambda x: [x.mul(100).round(decimals=d) for d in (0, 1, -1)], X),
            (lambda x: (x.logit(0.1), x.logit(0.7), x.nan_to_num(1, 2, 3)), EDGES),
            (lambda x, y: torch.isclose(x, y, rtol=0.5, atol=0.1, equal_nan=True), *PAIRS),
            (lambda x, n: (x.ldexp(n), x.ldexp(n.float() / 3)), X, ints(X)),
            (lambda x, m: (x.masked_fill(m, -inf), x.masked_fill(m, x.sum()), torch.where(m, 1, 0)), X, bools((4,))),
            (in_place, X, bools(X)),
        ]
    )


def test_aliases():
    """A trace renames these, while an exported program keeps them."""
    x = floats(X, 0.1, 0.9)
    check(
        each("absolute negative fix arcsin arccos arctan arcsinh arctanh", x)
        | each("subtract multiply divide true_divide arctan2 not_equal less less_equal greater greater_equal", x, x)
        | each(
            "exp2 expm1 log1p logit expit sinc round erf erfc erfinv psi digamma gammaln i0", x, module=torch.special
        )
        | {
            "clip": (lambda x: x.clip(0.2, 0.5), x),
            "divide": (lambda x: x.divide(0.3, rounding_mode="floor"), x),
            "special": (lambda x: (torch.special.polygamma(2, x), torch.special.logsumexp(x, 0)), x),
        },
        route="pt2",
    )


def test_small_results_keep_their_digits():
    tiny = torch.tensor([1e-30, -1e-12, 3e-8, -1e-5, 1e-3, 0.3])
    check(
        each("expm1 log1p", tiny) | each("hypot", torch.tensor([[1e-30], [1e30]]), torch.tensor([2e-30, 3e30])),
        rtol=1e-6,
        atol=0,
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.float64], ids=str)
def test_neighbours_and_exponents_are_exact(dtype):
    info = torch.finfo(dtype)
    sizes = torch.tensor([0, info.tiny * info.eps, info.tiny, 0.3, 1, 8 - 4 * info.eps, 8, info.max, inf], dtype=dtype)
    values = torch.cat([sizes, -sizes, torch.tensor([nan], dtype=dtype)])
    check(each("nextafter", values[:, None], values) | each("frexp", values), rtol=0, atol=0)


def test_whole_tensor_comparisons():
    def compare(x, y):
        return torch.tensor([torch.equal(x, x + 0), torch.equal(x, y), torch.allclose(x, x + 1e-9), x.equal(x[:1])])

    check([(compare, ("N",), ("M",)), (compare, X, X), (compare, X, (4,))], route="script")


ACTIVATIONS = """relu relu6 hardtanh leaky_relu rrelu elu celu selu hardsigmoid logsigmoid silu hardswish mish softplus
    softsign tanhshrink hardshrink softshrink"""


@pytest.mark.parametrize("route", ["pt", "core"])
def test_activations(route):
    check(
        each(ACTIVATIONS, EDGES, module=F)
        | each(f"{ACTIVATIONS} gelu glu", floats(X, dtype=torch.float16), module=F)
        | {
            "gelu": (lambda x: (F.gelu(x), F.gelu(x, approximate="tanh")), X),
            "glu": (lambda x: (F.glu(x), F.glu(x, 0)), (6, "B", 4)),
            "elu": (lambda x: (F.elu(x, 0.3), F.celu(x, 2), F.celu(x, -2), aten.elu(x, 2, 3, 0.5)), X),
            "softplus": (lambda x: (F.softplus(x, 2, 1), F.softplus(x, -1), F.softplus(x * 50, 0.5)), X),
            "threshold": (lambda x: F.threshold(x, 0.5, 9), EDGES),
            "integers": (lambda i: (F.relu6(i), F.hardtanh(i, -2, 3), F.threshold(i, 1, 7)), ints(X)),
            "prelu": (lambda x, w: (F.prelu(x, w), F.prelu(x, w[:1]), F.prelu(x[0, 0], w[:1])), ("B", 3, 2), (3,)),
            "kernels": (lambda x, w: (aten._prelu_kernel(x, w), aten.log_sigmoid_forward(x)[0]), X, (1, 4)),
        },
        route=route,
    )


def test_common_operators_are_one_node_each():
    model = check((lambda x, y: F.gelu(F.relu(x + y) * 2).clamp(0, 1).tanh(), X, X))
    assert model.op_types == dict.fromkeys(["Add", "Relu", "Mul", "Gelu", "Clip", "Tanh"], 1)
