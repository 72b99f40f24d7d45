import torch
import torch.nn.functional as F

from oracle import check, floats, ints, made

aten = torch.ops.aten


def einsum(equation, *shapes):
    return (lambda *operands: torch.einsum(equation, *operands), *shapes)


def nans(shape):
    return made(shape, lambda sizes: torch.full(sizes, torch.nan))


def test_linear_is_one_gemm():
    assert check((torch.nn.Linear(3, 2), ("B", 3))).op_types == {"Gemm": 1}


def test_linear_on_sequences_needs_no_transpose_at_run_time():
    assert check((torch.nn.Linear(3, 2), ("B", "T", 3))).op_types == {"MatMul": 1, "Add": 1}


def test_products():
    check(
        [
            (torch.matmul, ("B", 1, "M", "K"), (2, "K", 3)),
            (torch.matmul, ("K",), ("B", "K", 3)),
            (torch.mm, ints(("M", 3)), ints((3, 2))),
            (torch.mv, ("M", "K"), ("K",)),
            (torch.vdot, ("K",), ("K",)),
            (torch._int_mm, ints((17, 8), dtype=torch.int8), ints((8, 8), dtype=torch.int8)),
            (lambda a, b: torch.linalg.vecdot(a, b, dim=0), ("K", 3), ("K", 1)),
            (torch.outer, ints(("M",)), ("N",)),
            (torch.inner, ("M", 2, "K"), ("N", "K")),
            (torch.inner, (), ("N", 2)),
            (F.linear, ("B", "K"), ("K",)),
            (F.linear, ("K",), (4, "K"), (4,)),
            (F.linear, ints(("B", 3)), ints((4, 3)), ints((4,))),
            (F.bilinear, ("B", 2, 3), ("B", 2, 4), (5, 3, 4), (5,)),
            (lambda a, b: torch.tensordot(a, b, ([0, -1], [2, 0])), ("M", 2, "K"), ("K", 3, "M")),
            (lambda a, b: torch.tensordot(a, b, 0), ("M",), (2, 3)),
            (torch.kron, ("M", 2), (3, 2, "N")),
            (lambda a, b: torch.linalg.cross(a, b), ("B", 3), (1, 3)),
            (lambda a, b: torch.cross(a, b, 0), (3, "B"), (3, "B")),
            (lambda *ms: torch.linalg.multi_dot(ms), (2,), (2, "K"), ("K", 7), (7,)),
            (torch.chain_matmul, ("M", 2), (2, 9), (9, 3)),
            (lambda a: [torch.linalg.matrix_power(a, n) for n in (0, 1, 6)], ints(("B", 3, 3), -2, 3)),
            (lambda a: torch.matrix_power(a + 5 * torch.eye(3), -3), ("B", 3, 3)),
            (lambda x: (torch.vander(x), torch.vander(x, 3, True)), ints((4,), dtype=torch.int32)),
            (lambda x: torch.linalg.vander(x, N=4), ("B", "N")),
        ]
    )


def test_covariance():
    check(
        [
            (torch.corrcoef, (3, "N")),
            (torch.cov, ints(("N",))),
            (
                lambda x, f, a: torch.cov(x, correction=2, fweights=f, aweights=a),
                (3, 6),
                ints((6,), 1, 4),
                floats((6,), 1, 2),
            ),
        ]
    )


def test_cross_finds_its_axis_at_run_time():
    check((torch.cross, ("M", 3), ("M", 3)), sizes={"M": (5, 3, 1)})


def test_accumulating_products():
    check(
        [
            (lambda x, a, b: torch.addmm(x, a, b, beta=0.5, alpha=2), (3,), ("M", "K"), ("K", 3)),
            (lambda x, a, b: torch.addmm(x, a, b, beta=2, alpha=3), ints((3,)), ints(("M", 4)), ints((4, 3))),
            (lambda x, a, b: torch.addmm(x, a, b, beta=0), nans((3,)), ("M", 4), (4, 3)),
            (lambda x, a, b: torch.baddbmm(x, a, b, beta=0, alpha=0.3), nans((1, 2, 3)), ("B", 2, 4), ("B", 4, 3)),
            (lambda x, a, b: torch.addbmm(x, a, b, beta=0.2), (2, 3), ("B", 2, "K"), ("B", "K", 3)),
            (lambda x, a, b: torch.addmv(x, a, b, alpha=-1), (1,), ("M", "K"), ("K",)),
            (lambda x, a, b: torch.addr(x, a, b, beta=3), (), ("M",), ("N",)),
            (lambda x, a, b: aten._addmm_activation(x, a, b, use_gelu=True), (3,), ("M", 4), (4, 3)),
        ]
    )


def test_sums_over_nothing():
    batched = einsum("bik,bjk->bij", (2, 3, 0), (2, 4, 0))
    cases = [(torch.mm, (2, "K"), ("K", 3)), (torch.addmm, (3,), (2, "K"), ("K", 3)), (torch.mv, (0, 3), (3,)), batched]
    check(cases, sizes={"K": (4, 1, 0)})


def test_einsum():
    check(
        [
            einsum("bhqd,bhkd->bhqk", ("B", 2, "Q", 4), ("B", 2, "K", 4)),
            einsum("b n i j, n j i K -> K b", ("B", 2, 3, "J"), (2, "J", 3, 4)),
            einsum("ba", ("M", 3)),
            einsum("aB,Bc", ("M", 3), (3, 2)),
            einsum("iji->j", (3, "M", 3)),
            einsum("iii", (3, 3, 3)),
            einsum("...ij,...jk", ("B", 1, 2, 3), (4, 3, 5)),
            einsum("i...,i...->", (2, "B", 3), (2, 3)),
            einsum("ij,jk->ik", ("M", 1), ("K", 3)),
            einsum("i,j,->ji", ("M",), ("N",), ()),
            einsum("ab,bc,cd,a->d", ints(("M", 2)), ints((2, 3)), ints((3, 4)), ints(("M",))),
            (lambda *ms: aten.einsum("ab,bc,cd->ad", ms, path=[1, 2, 0, 1]), ("M", 2), (2, 3), (3, 4)),
            (lambda a, w, b: aten._trilinear(a, w, b, [1, 3], [0], [1, 2], [2, 3]), ("B", 3), (5, 3, 4), ("B", 4)),
        ],
        opset=13,
    )


def test_einsum_broadcasts_a_summed_axis_at_run_time():
    check(einsum("ij,jk->ik", (2, "J"), ("K", 3)), sizes={"J": (4, 1, 5), "K": (4, 6, 1)})


def test_a_batched_product_over_an_empty_selection_is_zero():
    def product(x):
        selected = x[..., x[0, 0] > 9]
        return selected @ selected.mT

    assert check((product, ("B", 3, 4))).op_types["Where"] == 1


def test_a_grouped_product_of_two_batches():
    check((torch._grouped_mm, (3, "N", 8), (3, 8, 4)))
