"""Tensors made from sizes, and random ones."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from oracle import check, export, floats, ints, refuses

aten = torch.ops.aten

X = ("B", "N")


@pytest.mark.parametrize("route", ["pt", "pt2"])
def test_filled(route):
    def from_sizes(x):
        n = x.size(0)
        return torch.zeros(n, 2), torch.ones(n, dtype=torch.bool), torch.full((2, n), 7), torch.full((), 0.5)

    def like(x):
        return torch.zeros_like(x), torch.ones_like(x, dtype=torch.int32), torch.full_like(x, 2.7)

    def new(x):
        return x.new_zeros(x.size(1)), x.new_ones(2, dtype=torch.float64), x.new_full((x.size(0), 0), 3)

    def overwritten(x):
        empties = torch.empty(x.shape), torch.empty_like(x), x.new_empty(3), torch.empty_strided((2, 3), (1, 2))
        return [e.fill_(2) for e in empties], x.clone().zero_(), x.clone().fill_(x.sum())

    check(
        [
            *((f, x) for f in (from_sizes, like, new, overwritten) for x in (X, ints(X))),
            (lambda x: x + torch.scalar_tensor(3) + torch.scalar_tensor(2.5, dtype=torch.int64), X),
            (lambda x: torch.ones(x.size(0), dtype=torch.complex64), X),
        ],
        route=route,
    )


def test_ranges():
    def counted(x):
        n = x.size(0)
        return torch.arange(n), torch.arange(n, -2, -3), torch.arange(1.0, n), torch.arange(0, n, 0.3)

    def typed(x):
        return [torch.arange(1, x.size(0), 2, dtype=dtype) for dtype in (torch.int32, torch.float16, torch.float64)]

    def spaced(x):
        n = x.size(0)
        return torch.linspace(-1, 2, n), torch.linspace(0, 17, n, dtype=torch.int64), torch.logspace(-1, 2, n, base=3)

    check(
        [
            (counted, X),
            (typed, X),
            (spaced, X),
            (lambda i: [i + torch.arange(-0.9, 2.1, 2.0, dtype=d) for d in (torch.int64, torch.int32)], ints(())),
            (lambda x: x + torch.arange(0, 1000, 0.1), ()),
            (lambda x: [x + torch.linspace(2, 3, steps) for steps in (0, 1, 2)], ()),
            (lambda x: (torch.eye(x.size(0)), torch.eye(*x.shape, dtype=torch.bool), aten._dim_arange(x, 1)), X),
        ]
    )


def test_triangles_and_closed_ranges():
    def made(x):
        rows, columns = x.size(0), x.size(1)
        return torch.tril_indices(rows, columns, -1), torch.triu_indices(rows, 3, 1, dtype=torch.int32)

    check([(made, X), (lambda x: x + torch.range(1, 4, 0.5), ())])


def test_windows():
    def windows(x):
        n = x.size(0)
        return [
            torch.hann_window(n),
            torch.hann_window(n, False),
            torch.hamming_window(n),
            torch.hamming_window(n, False, 0.6, 0.3),
            torch.blackman_window(n, dtype=torch.float64),
            torch.bartlett_window(n, False),
            torch.kaiser_window(n),
            torch.kaiser_window(n, False, 5.0),
        ]

    check([(windows, ("N",)), (windows, (16,))], route="script", sizes={"N": (6, 9, 1)})


DRAWS = {
    "rand": lambda x: torch.rand(x.shape),
    "randn of fixed size": lambda x: torch.randn(20000),
    "rand_like": lambda x: torch.rand_like(x, dtype=torch.float16),
    "two draws differ": lambda x: torch.randn_like(x) - torch.randn_like(x),
    "uniform": lambda x: x.clone().uniform_(-3, 5),
    "normal_": lambda x: x.clone().normal_(2, 3),
    "normal of tensors": lambda x: torch.normal(x + 1, x),
    "normal of numbers": lambda x: torch.normal(1.0, 2.0, (20000,)),
    "log_normal": lambda x: x.clone().log_normal_(0.5, 0.3),
    "cauchy": lambda x: x.clone().cauchy_(1, 2),
    "exponential": lambda x: x.clone().exponential_(3),
    "geometric": lambda x: x.clone().geometric_(0.3),
    "randint": lambda x: torch.randint(-2, 3, x.shape),
    "randint_like": lambda x: torch.randint_like(x, 4),
    "random_": lambda x: x.clone().random_(2, 5),
    "bernoulli": torch.bernoulli,
    "bernoulli_": lambda x: x.clone().bernoulli_(0.8),
    "gamma below 1": lambda x: torch._standard_gamma(x),
    "gamma above 1": lambda x: torch.distributions.Gamma(x * 20, 2.0).sample(),
    "beta": lambda x: torch._sample_dirichlet(torch.stack([x, x * 10], 1))[:, 0],
    "dirichlet": lambda x: torch._sample_dirichlet(x[:, None] * torch.tensor([1, 0.5, 9]))[:, 1],
    "poisson of a low rate": lambda x: torch.poisson(x * 5),
    "poisson of a high rate": lambda x: torch.poisson(x * 1000),
    "poisson of no rate": lambda x: torch.poisson(x * 0),
    "poisson of a vast rate": lambda x: torch.poisson(x * 1e6),
    "two counts differ": lambda x: torch.poisson(x * 9) - torch.poisson(x * 9),
    "binomial": lambda x: torch.binomial(torch.full_like(x, 37), 1 - x),
    "rrelu": lambda x: F.rrelu(-x, training=True),
    "multinomial": lambda x: torch.multinomial(x[:3] * torch.tensor([1, 0, 3]), 20000, replacement=True),
    "without replacement": lambda x: torch.multinomial(x[:, None] * torch.tensor([1, 0, 3, 6]), 2)[:, 1],
}


def distance(a, b):
    """Kolmogorov and Smirnov's: the widest gap between two empirical distribution functions."""
    points = np.concatenate([a, b])
    below = [np.searchsorted(np.sort(sample), points, side="right") / len(sample) for sample in (a, b)]
    return np.abs(below[0] - below[1]).max()


def test_distributions():
    model = export({name: (draw, floats(("N",), 0.1, 0.9)) for name, draw in DRAWS.items()})
    x = torch.full((20000,), 0.3)
    torch.manual_seed(0)
    for (name, draw), got in zip(DRAWS.items(), model(*[x] * len(DRAWS)), strict=True):
        expected = draw(x).numpy()
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape), name
        # Two samples of one distribution lie this far apart less than once in a hundred billion runs.
        assert distance(got, expected) < 0.036, name


def test_randperm():
    (order,) = export((lambda x: torch.randperm(x.size(0)), ("N",)))(torch.zeros(100))
    assert sorted(order) == list(range(100)) != list(order)


def test_random_without_a_bound_is_refused():
    refuses((lambda x: x.clone().random_(), X), "upper bound")
