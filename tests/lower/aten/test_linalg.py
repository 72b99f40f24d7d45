from functools import partial

import pytest
import torch
from torch import linalg

from oracle import check, floats, made

double = partial(floats, dtype=torch.float64)
EXACT = {"rtol": 1e-8, "atol": 1e-9}
SQUARE = double(("B", "N", "N"))
COLUMNS = double(("B", "N", 2))
# Tall, wide and square in turn.
ANY = double(("B", "M", "N"))
ASPECTS = {"M": (6, 3, 9), "N": (4, 7, 9)}


def drawn(shape, change):
    return made(shape, lambda sizes: change(torch.randn(sizes, dtype=torch.float64)))


POSITIVE = drawn(("B", "N", "N"), lambda a: a @ a.mT + torch.eye(a.shape[-1]))
RANK_TWO = drawn(("B", "M", "N"), lambda a: a[..., :2] @ a[..., :2, :])
SINGULAR = torch.tensor([[1.0, 2, 3], [2, 4, 6], [0, 0, 1]], dtype=torch.float64)


def test_lu():
    def solves(a, b):
        lu, pivots = linalg.lu_factor(a)
        left = [linalg.lu_solve(lu, pivots, b, adjoint=adjoint) for adjoint in (False, True)]
        return left, linalg.lu_solve(lu, pivots, b.mT, left=False), torch.lu_solve(b[0], lu, pivots)

    check(
        [
            (linalg.lu, ANY),
            (torch._lu_with_info, ANY),
            (linalg.lu_factor_ex, SINGULAR),
            (solves, SQUARE, COLUMNS),
            (linalg.inv, SQUARE),
            (linalg.solve, SQUARE, double(("B", "N"))),
            (partial(linalg.solve_ex, left=False), double(("N", "N")), double(("B", 2, "N"))),
            (lambda a: (linalg.det(a), linalg.slogdet(a), torch.logdet(a)), SQUARE),
            (linalg.slogdet, SINGULAR),
            (partial(linalg.tensorinv, ind=1), double((6, 2, 3))),
            (partial(linalg.tensorsolve, dims=(0,)), double((6, 2, 3)), double((2, 3))),
        ],
        sizes=ASPECTS,
        **EXACT,
    )


@pytest.mark.parametrize("route", ["pt", "pt2"])
def test_a_right_hand_side_that_could_be_vectors_or_a_matrix_is_what_it_was_when_captured(route):
    check((linalg.solve, SQUARE, double(("N", "K"))), route=route)


def test_triangular_and_symmetric_solvers():
    def triangular(a, b):
        solve = partial(linalg.solve_triangular, a)
        old = torch.triangular_solve(b, a[0], transpose=True)
        return solve(b, upper=True), solve(b.mT, upper=False, left=False, unitriangular=True), old

    def ldl(sizes):
        a = torch.randn(sizes, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
        return linalg.ldl_factor((a + a.mT) * (1.1 - torch.eye(sizes[-1])))  # A weak diagonal calls for 2x2 blocks.

    factors = made(("B", "N", "N"), lambda sizes: ldl(sizes).LD)
    pivots = made(("B", "N"), lambda sizes: ldl((*sizes, sizes[-1])).pivots)

    check(
        [
            (triangular, SQUARE, COLUMNS),
            (lambda a: (linalg.cholesky(a.tril()), linalg.cholesky_ex(a.triu(), upper=True)), POSITIVE),
            (lambda a: linalg.cholesky_ex(a).info, SQUARE),
            (lambda a, b: (torch.cholesky_solve(b, a), torch.cholesky_inverse(a, upper=True)), POSITIVE, COLUMNS),
            (linalg.ldl_solve, factors, pivots, COLUMNS),
        ],
        **EXACT,
    )


def test_qr_has_the_signs_of_lapack():
    def products(a, c):
        packed = torch.geqrf(a)
        return torch.orgqr(*packed), torch.ormqr(*packed, c, transpose=True), torch.ormqr(*packed, c.mT, left=False)

    check(
        [
            (lambda a: [linalg.qr(a, mode) for mode in ("reduced", "r")], ANY),
            (partial(torch.qr, some=False), ANY),
            (linalg.qr, torch.eye(3, dtype=torch.float64)),
            (products, double(("B", 5, 3)), double(("B", 5, "K"))),
        ],
        sizes=ASPECTS,
        **EXACT,
    )


def gram(q):
    return q.mT @ q


def test_svd_by_reconstruction():
    def reduced(a):
        u, s, vh = linalg.svd(a, full_matrices=False)
        return s, u * s.unsqueeze(-2) @ vh, gram(u), gram(vh.mT)

    def full(a):
        u, s, v = torch.svd(a, some=False)
        k = s.shape[-1]
        return u[..., :k] * s.unsqueeze(-2) @ v[..., :k].mT, gram(u), gram(v)

    hard = [RANK_TWO, torch.zeros(3, 2).double(), torch.ones(4, 4).double(), torch.eye(3).double()]
    cases = [(function, a) for function in (reduced, full) for a in [ANY, *hard]]
    check([*cases, (partial(torch.svd, compute_uv=False), ANY)], sizes=ASPECTS, **EXACT)


def test_singular_values_at_extreme_scales():
    check((lambda a: (linalg.svdvals(a * 1e200) / 1e200, linalg.svdvals(a * 1e-200) * 1e200), ANY), **EXACT)


def test_eigh_by_reconstruction():
    def rebuilt(a):
        values, vectors = linalg.eigh(a)
        return values, vectors * values.unsqueeze(-2) @ vectors.mT, gram(vectors)

    opposite = torch.tensor([[0.0, 1], [1, 0]]).double()
    cases = [(rebuilt, a) for a in (SQUARE, opposite, torch.ones(5, 5).double(), torch.zeros(2, 2).double())]
    check([*cases, (partial(linalg.eigvalsh, UPLO="U"), SQUARE)], sizes={"N": (4, 33, 1)}, **EXACT)


def test_rank_and_least_squares():
    drivers = ("gelsy", "gelsd", "gels")
    check(
        [
            (lambda a: (linalg.matrix_rank(a), linalg.pinv(a), torch.pinverse(a, 1e-9)), RANK_TWO),
            (lambda a, t: (linalg.matrix_rank(a, t), linalg.pinv(a, rtol=t / 4)), ANY, double(("B",), 0, 2)),
            (lambda a: (linalg.matrix_rank(a, hermitian=True), linalg.pinv(a, atol=1.0, hermitian=True)), SQUARE),
            (lambda a, b: [linalg.lstsq(a, b, driver=d) for d in drivers], double(("M", "N")), double(("M", 2))),
            (partial(linalg.lstsq, driver="gelss"), double(("B", 5, 3)), double(("B", 5))),
            (lambda a, b: linalg.lstsq(a, b, 1e-9, driver="gelsd").solution, RANK_TWO, double(("B", "M", 2))),
        ],
        sizes=ASPECTS,
        **EXACT,
    )


def test_norms_and_conditions():
    orders = ("fro", "nuc", 1, -1, 2, -2, torch.inf, -torch.inf)
    aten = torch.ops.aten
    check(
        [
            (lambda a: [linalg.matrix_norm(a, p, (2, 0), keepdim=True) for p in orders], ("B", 3, "N")),
            (lambda a: (linalg.norm(a), linalg.norm(a, 1), linalg.norm(a, 3, 1), linalg.norm(a, "nuc")), ("M", 3)),
            (lambda a: (aten.nuclear_norm(a), aten.nuclear_norm(a, [1, 0]), aten.frobenius_norm(a, [0])), ("M", 3)),
            (lambda a: [linalg.cond(a, p) for p in (None, -2, 1, "fro")], SQUARE),
            (lambda a: linalg.cond(a, 1), SINGULAR),
        ]
    )


def test_matrix_exp():
    scales = torch.tensor([0, 1e-3, 1, 20]).double().view(4, 1, 1)
    check((torch.matrix_exp, drawn((4, "N", "N"), lambda a: a * scales)), **EXACT)


@pytest.mark.parametrize("route", ["pt2", "core"])
def test_float32_through_torch_export(route):
    def several(a, b):
        a = a @ a.mT + torch.eye(3)
        factor = linalg.cholesky(a)
        return linalg.inv(a), linalg.solve(a, b), linalg.det(a), linalg.eigvalsh(a), linalg.svdvals(b), factor

    check((several, ("B", 3, 3), ("B", 3, 2)), route=route)


def test_older_spellings_that_only_torch_export_keeps():
    def several(a):
        aten = torch.ops.aten
        aten._linalg_check_errors(linalg.inv_ex(a).info, "inv", is_matrix=True)
        return aten.orgqr(a, a[0]), aten.matrix_exp(a), aten.matrix_power(a, 2), aten.inverse(a)

    check((several, double((3, 3))), route="pt2", **EXACT)


@pytest.mark.parametrize("opset", [11, 24])
def test_oldest_and_newest_opset(opset):
    def several(a):
        return linalg.inv(a), linalg.slogdet(a), linalg.qr(a), linalg.pinv(a), linalg.eigvalsh(a), torch.matrix_exp(a)

    check((several, double(("B", 4, 4))), opset=opset, **EXACT)


def test_empty_batches_and_matrices():
    def several(a):
        return linalg.inv(a), linalg.slogdet(a), linalg.det(a), linalg.qr(a), linalg.svdvals(a), torch.matrix_exp(a)

    check((several, ("B", "N", "N")), sizes={"B": (2, 0, 2), "N": (3, 3, 0)}, rtol=1e-3, atol=1e-4)
