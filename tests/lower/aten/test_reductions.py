from math import inf, nan

import pytest
import torch

from oracle import bools, check, floats, ints

aten = torch.ops.aten

X = ("B", 3, "N")
AWKWARD = torch.tensor(
    [[nan, 1, 2], [1, nan, 2], [inf, 2, nan], [nan, 0, nan], [-inf, -inf, -inf], [inf, -inf, inf], [4, 4, 1], [0, 0, 0]]
)


def over_axes(name, *given):
    def case(x):
        reduce = getattr(torch, name)
        return reduce(x, dim=-1), reduce(x, dim=0, keepdim=True), *(reduce(x, **kwargs) for kwargs in given)

    return case


def reductions(names, x, *given):
    return {f"{name} of {x}": (over_axes(name, *given), x) for name in names.split()}


SEVERAL = "sum nansum amax amin any all logsumexp"
FLOATING = "mean nanmean var std var_mean std_mean norm"
SINGLE = "prod max min argmax argmin aminmax"


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_floats(dtype):
    x = floats(X, dtype=dtype)
    check(reductions(f"{SEVERAL} {FLOATING}", x, {"dim": (2, 0)}) | reductions(SINGLE, x, {}))


def test_integers_and_bools():
    kinds = [ints(X, -3, 4), ints(X, 0, 3, torch.uint8), bools(X)]
    names = "sum nansum amax amin any all prod max min aminmax"
    cases = [(over_axes(name, {}), x) for name in names.split() for x in kinds]
    check(cases + [(over_axes(name), kinds[0]) for name in ("argmax", "argmin", "logsumexp")])


def test_nan_infinities_and_ties():
    check(reductions(f"{SEVERAL} {SINGLE} mean nanmean norm", AWKWARD) | {"all axes": (torch.argmax, AWKWARD)})


def test_zero_dimensional():
    check(reductions(f"{SEVERAL} {SINGLE} {FLOATING}", ()))


def test_empty():
    names = "sum nansum prod mean nanmean var std any all norm logsumexp"
    check(reductions(names, (3, "N")) | reductions(names, (2, 0)), sizes={"N": (4, 0, 1)})


@pytest.mark.parametrize("route", ["pt", "core"])
def test_arguments(route):
    def norms(x):
        return [torch.linalg.vector_norm(x, order, dim=(0, 2)) for order in (0, 1, 2, 3.5, -1, inf, -inf)]

    check(
        [
            (lambda x: (x.sum(), x.mean(), x.var(), x.std(False), x.amax(), x.all(), x.norm(), x.sum([])), X),
            (lambda x: (x.sum(dtype=torch.int32), x.prod(1, dtype=torch.float64), x.nansum(dtype=torch.float64)), X),
            (lambda i: (i.mean(dtype=torch.float32), i.sum(dtype=torch.bool), i.any(dim=())), ints(X)),
            (lambda x: [x.var(0, correction=c) for c in (0, 1.5, 7)], X),
            (lambda x: (x.argmax(keepdim=True), x.aminmax(keepdim=True)), X),
            (lambda i: (i.count_nonzero(), i.count_nonzero(1), i.count_nonzero((0, 2))), ints(X, 0, 2)),
            (norms, X),
            (lambda x: (aten.norm(x, 3), aten.norm(x, None, [1], True), aten.frobenius_norm(x, [0, 1])), X),
            (lambda x, y: (x.dist(y), x.dist(y, 1)), X, ("N",)),
            (lambda x: (x.sum_to_size(3, 1), x.sum_to_size(x.size(0), 1, x.size(2))), X),
            (lambda x: torch.special.logsumexp(x * 100, 1), X),
            (lambda x: x.logsumexp(1), torch.tensor([[-torch.inf, -200, -201], [-torch.inf] * 3])),
            (lambda b: (aten._is_all_true(b), aten._is_any_true(b)), bools((2,))),
            (torch.trace, ("B", "N")),
        ],
        route=route,
    )


def test_sum_to_a_size_known_only_at_run_time():
    check((lambda x, y: x.sum_to_size(y.size(0)), (2, 4), ("N",)), sizes={"N": (4, 1, 4)})


def test_float16_statistics_do_not_overflow():
    x = floats(("N",), 200, 500, torch.float16)
    check((lambda x: (x.mean(), x.std(), x.norm(), x.logsumexp(0)), x), sizes={"N": (300, 500, 400)})


def test_mean_over_a_fixed_axis_is_one_node():
    assert check((lambda x: x.mean(1), X)).op_types == {"ReduceMean": 1}
