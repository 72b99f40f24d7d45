"""Sorting, searching, counting and scans."""

import torch

from oracle import bools, check, floats, ints, made

aten = torch.ops.aten
MATRIX = ("B", "N")
LARGEST = torch.finfo(torch.float32).max


def drawn_from(values, shape):
    return made(shape, lambda sizes: torch.tensor(values)[torch.randint(len(values), sizes)])


def awkward(shape):
    """Ties, infinities and NaN."""
    return drawn_from([0.0, 1.0, 1.0, -2.0, 3.0, 0.5, torch.inf, -torch.inf, torch.nan], shape)


def ordered(x):
    sorts = x.sort(stable=True), x.sort(dim=0, descending=True, stable=True), x.argsort(stable=True), x.msort()
    return sorts, x.topk(1)[0], x.topk(1, 0, largest=False)[0], x.kthvalue(1)[0], x.median(), x.median(0, True)


def test_sorting():
    check(
        [
            *[(ordered, x) for x in (awkward(MATRIX), ints(MATRIX), floats(MATRIX, dtype=torch.float16), ())],
            (lambda x: x.sort(stable=True), drawn_from([torch.nan, torch.inf, LARGEST], (40,))),
            (lambda x: x.sort(stable=True), bools(MATRIX)),
            (lambda x: (x.sort(), x.topk(0), x.median()), (0, 2)),
            (lambda x: [x[x[:, 0] > least].topk(2) for least in (-9, 9)], MATRIX),
            (lambda x: (x.topk(3), x.topk(x.shape[0] - 1, 0), x.kthvalue(2, 0, True), x.argsort(0, True)), MATRIX),
            (lambda x: (x.topk(3)[0], x.nanmedian(), x.nanmedian(1)), awkward(MATRIX)),
            (lambda x: (x.mode(), x.mode(0, True), x[0, 0].mode()), ints(MATRIX, 0, 4)),
        ]
    )


def quantiles(x, q):
    methods = ("linear", "lower", "higher", "midpoint", "nearest")
    along = [f(x, q, 0, interpolation=method) for f in (torch.quantile, torch.nanquantile) for method in methods]
    return along, x.quantile(0.3, 1, True), x.nanquantile(q, keepdim=True), x[0, 0].quantile(q, 0)


def test_quantiles():
    some_nan = drawn_from([*torch.linspace(-3, 3, 12).tolist(), torch.nan], MATRIX)
    check((quantiles, some_nan, torch.tensor([0.0, 0.25, 0.5, 0.9, 1.0])))


def searches(rows, x):
    rows, order = rows.sort()
    batched = torch.searchsorted(rows, x), torch.searchsorted(rows, x, side="right", out_int32=True)
    shuffled = torch.searchsorted(rows.gather(1, order.argsort()), x, sorter=order)
    return batched, shuffled, torch.bucketize(x, rows[0], right=True), torch.searchsorted(rows[0], 0.5)


def memberships(x, members):
    return [torch.isin(x, m) for m in (members, members[:3], members[:0], 1)], torch.isin(1, members, invert=True)


def distinct(x):
    asked = {"return_inverse": True, "return_counts": True}
    consecutive = [x.unique_consecutive(dim=d, **asked) for d in (None, 0)], aten.unique_dim_consecutive(x, 1)[0]
    return consecutive, [x.unique(dim=d, **asked) for d in (None, 0, 1)], aten._unique(x, True, True)


def test_searching():
    check(
        [
            (searches, awkward(MATRIX), awkward(("B", 7))),
            (searches, ints(MATRIX), ("B", 7)),
            (memberships, awkward(MATRIX), awkward(("K",))),
            (memberships, ints(MATRIX), ints((30,))),
            *[(distinct, x) for x in (ints(("B", 2), 0, 2), bools(("B", 2)), drawn_from([0.5, -1.0], ("B", 2)))],
            (lambda x: (x.unique(return_counts=True), x.unique_consecutive(return_counts=True)), awkward(("N",))),
        ]
    )


def test_searching_nothing():
    def searched(x, y):
        asked = {"return_inverse": True, "return_counts": True}
        return torch.searchsorted(x.msort(), y), torch.isin(y, x), x.unique(**asked), x.cummax(0), x.cumprod(0)

    check([(searched, ("N",), (3,)), (lambda i: i.bincount(), ints(("N",), 0, 5))], sizes={"N": (4, 0, 1)})


def histograms(x, weight):
    counted = torch.histogram(x, 4), torch.histogram(x, 3, range=(-1.0, 1.0), weight=weight, density=True)
    return counted, torch.histogram(x, torch.tensor([-1.0, 0.0, 2.0])), x.histc(5), x.histc(3, -1, 1), x[0, 0].histc(4)


def histograms_of_points(x, weight):
    edges = aten._histogramdd_bin_edges(x, [2, 3])
    parts = aten._histogramdd_from_bin_cts(x, [2, 3]), aten._histogramdd_from_bin_tensors(x, edges)
    return parts, torch.histogramdd(x, 2, range=[-1, 1, 0, 2]), torch.histogramdd(x, edges, weight=weight, density=True)


def test_counting():
    check(
        [
            (lambda i, w: (i.bincount(), i.bincount(w, 9), i.bincount(i)), ints(("N",), 0, 6), ("N",)),
            (histograms, MATRIX, floats(MATRIX, 1, 2)),
            (histograms_of_points, ("B", 3, 2), floats(("B", 3), 1, 2)),
        ]
    )


def scans(x):
    return x.cumsum(0), x.cumprod(-1), x.cumsum(-1, dtype=torch.float64), x.cummax(0), x.cummin(-1)


def gradients(x, at):
    spacings = [{}, {"spacing": 0.5, "dim": 1}, {"spacing": [at.cumsum(0)], "dim": [0]}]
    return [torch.gradient(x, edge_order=order, **spacing) for spacing in spacings for order in (1, 2)]


def areas(y, x):
    rules = (torch.trapezoid, torch.cumulative_trapezoid)
    return [(f(y), f(y, x), f(y, x[0]), f(y, dx=0.5, dim=0)) for f in rules], torch.trapz(y, x)


def test_a_spacing_for_each_axis():
    check((lambda x: torch.gradient(x, spacing=[2.0, 3.0]), ints((3, 4))), route="pt2")


def test_scans_and_differences():
    check(
        [
            *[(scans, x) for x in (awkward(MATRIX), ints(MATRIX, -3, 4, torch.int32), bools(MATRIX), ())],
            (lambda x: x.cumprod(0), torch.tensor([0.0, 1.0, 1e30, 1e30])),
            (lambda x, y: (x.logcumsumexp(1), aten._logcumsumexp(y, 0)), awkward(MATRIX), floats(("N",), -200, 200)),
            (lambda x, y: (x.diff(), x.diff(2, 0, y, y), x.diff(0), (x > 0).diff(3)), MATRIX, ints((2, "N"))),
            (gradients, MATRIX, floats(("B",), 1, 2)),
            (areas, MATRIX, MATRIX),
            (areas, ints(MATRIX), ints(MATRIX)),
        ]
    )


def test_a_few_known_steps_need_no_loop():
    cases = {
        "cummax": (lambda x: x.cummax(1), ("B", 9)),
        "cumprod": (lambda x: x.cumprod(1), ("B", 5)),
        "searchsorted": (lambda x, y: torch.searchsorted(x.sort().values, y), (20,), ("B",)),
    }
    assert "Loop" not in check(cases).op_types
