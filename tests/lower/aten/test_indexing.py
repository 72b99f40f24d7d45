"""Reading and writing by index."""

import numpy as np
import onnxruntime
import pytest
import torch
import torch.nn.functional as F

from oracle import bools, check, export, floats, ints, made

aten = torch.ops.aten
CUBE = ("B", "N", 4)
MATRIX = ("B", "N")


def places(*shape):
    """Indices that fit every axis here; some are negative, and some repeat."""
    return ints(shape, -3, 3)


def positions(*shape):
    return ints(shape, 0, 3)


def with_nans(shape):
    return made(shape, lambda sizes: torch.randn(sizes).masked_fill(torch.rand(sizes) < 0.15, torch.nan))


def assigned(x, subscript, values):
    x = x.clone()
    x[subscript] = values
    return x


ALL = slice(None)
DISTINCT = torch.tensor([2, -3, 1])[:2]

READS = [
    (lambda x, i: (x[i], x[:, i], x[..., i], aten._unsafe_index(x, [i])), CUBE, places("K", 2)),
    (lambda x, i, j: (x[i, j], x[i, :, j], x[:, i, j], x[j, i, j]), CUBE, places("K", 1), places(2)),
    (lambda x, i, j: (x[:, i, :, j], x[:, i, j]), (2, 3, "N", 4), places("K"), ints((), 0, 3, torch.int32)),
    (lambda x, m, n: (x[m], x[:, n], x[m[:, 0]], x[m, torch.tensor([1])]), CUBE, bools(MATRIX), bools(("N", 4))),
    (
        lambda x, i: (x.take(i), x.index_select(1, i[0].abs() % 3), x[0, 0].index_select(0, i[0, 0] * 0)),
        MATRIX,
        places(2, "K"),
    ),
    (lambda x, i: (x.gather(1, i), x.gather(0, i), x[0, 0].gather(0, i[0, 0] * 0)), MATRIX, positions(2, 3)),
    (
        lambda x, i: (x.take_along_dim(i, 1), x[:1].take_along_dim(i, -1), x.take_along_dim(i)),
        CUBE,
        positions("B", 1, 1),
    ),
    (lambda x, m: (x.masked_select(m), x[0, 0].masked_select(m)), MATRIX, bools(("N",))),
    (lambda x: (x.nonzero(), x.argwhere(), torch.where(x), x[0, 0].nonzero()), ints(MATRIX, 0, 2)),
    (lambda x: [x.nonzero_static(size=k, fill_value=-7) for k in (0, 2, 99)], ints(MATRIX, 0, 2)),
    (lambda x, i: aten._unsafe_masked_index(x, i < 3, [i, i], 2.5), MATRIX, ints(("K",), 0, 20)),
    (lambda w, i: (F.embedding(i, w), F.embedding(i, w.clone(), max_norm=1.0)), MATRIX, positions("K", 2)),
    (lambda i: (F.one_hot(i), F.one_hot(i, 5)), positions("B", 2)),
]

WRITES = [
    (lambda x, i, v: (assigned(x, i, v), assigned(x, (ALL, i), v), assigned(x, (..., i), 2)), CUBE, DISTINCT, (4,)),
    (lambda x, i, v: (assigned(x, (i, ALL, i), v), assigned(x, (i, ALL, i), v[0])), CUBE, DISTINCT, (2, "N")),
    (lambda x, i, v: assigned(x, (ALL, i[:, None], i), v), CUBE, DISTINCT, ("B", 1, 2)),
    (lambda x, m, v: (assigned(x, m, 1.5), assigned(x, m, v), assigned(x, m, x[m] * 2)), CUBE, bools(MATRIX), (4,)),
    (lambda x, m, v: (assigned(x, (ALL, m), v), assigned(x, (ALL, m), v[0])), MATRIX, bools(("N",)), ("B", 1)),
    (lambda x, i, v: (x.index_put((i,), v, True), x.index_put((i, i), v, True)), CUBE, places("K", 2), (4,)),
    (lambda x, i, v: aten.index_put(x, [None, i, i], v, True), CUBE, places("K"), ("B", "K")),
    (lambda x, m, v: (x.index_put((m,), v, True), x.index_put((m,), x[m], True)), MATRIX, bools(MATRIX), ()),
    (
        lambda x, i, v: (aten._unsafe_index_put(x, [i], v, True), x.put(i, v.expand(i.shape), True)),
        MATRIX,
        places("K"),
        (),
    ),
    (lambda x, i, v: aten._unsafe_masked_index_put_accumulate(x, i < 3, [i], v), ("N",), ints((9,), 0, 9), (9,)),
    (lambda x, m, v: (x.masked_scatter(m, v), x[0, 0].masked_scatter(m[0], v)), MATRIX, bools(("N",)), (10, 10)),
    (
        lambda x, i, v: (x.index_copy(1, i % 3, v), x.index_fill(0, i, 2), x.index_fill(1, i, v[0, 0])),
        MATRIX,
        DISTINCT,
        ("B", 2),
    ),
    (
        lambda x, i, v: (x.scatter(1, i, v), x.scatter(0, i, 2.5), x.scatter(0, i, 2, reduce="multiply")),
        MATRIX,
        positions(2, 3),
        (3, "K"),
    ),
]


def reductions(x, i, v):
    kinds = [(kind, own) for kind in ("prod", "mean", "amax", "amin") for own in (True, False)]
    scattered = [x.scatter_reduce(1, i, v, kind, include_self=own) for kind, own in [*kinds, ("sum", False)]]
    indexed = [x.index_reduce(1, i[0], v, kind, include_self=own) for kind, own in kinds[2:5]]
    return scattered, indexed, x.scatter_add(1, i, v), x.index_add(1, i[0], v, alpha=2)


def bags(w, i, offsets, scales):
    plain = [F.embedding_bag(i, w, offsets, mode=m, padding_idx=p) for m in ("sum", "mean", "max") for p in (None, 1)]
    return plain, F.embedding_bag(i, w, offsets, mode="sum", per_sample_weights=scales, include_last_offset=True)


def segments(x, lengths):
    kinds = [(kind, initial) for kind in ("sum", "prod", "mean", "max", "min") for initial in (None, 2)]
    by_length = [torch.segment_reduce(x, kind, lengths=lengths, axis=1, initial=initial) for kind, initial in kinds]
    return by_length, torch.segment_reduce(x[0], "max", offsets=lengths[0].cumsum(0) - 1)


def repeats(x, r):
    by_number = x.repeat_interleave(2), x.repeat_interleave(3, 0), x.repeat_interleave(r[:1], 0)
    return by_number, x.repeat_interleave(r, 1), torch.repeat_interleave(r)


def internal_bags(w, i, offsets):
    return [bag(w, i, offsets)[0] for bag in (aten._embedding_bag, aten._embedding_bag_forward_only)]


OFFSETS = torch.tensor([0, 2, 2, 7])

RUNS = [
    (bags, MATRIX, positions(7), OFFSETS, (7,)),
    (internal_bags, MATRIX, positions(7), OFFSETS),
    (segments, with_nans((2, 5, "N")), torch.tensor([[2, 0, 3], [1, 4, 0]])),
    (repeats, MATRIX, positions("N")),
]


def test_traced():
    check(READS + WRITES + RUNS)


def test_core_aten():
    check([READS[1], WRITES[0], WRITES[1], WRITES[5], WRITES[11]], route="core")


def test_reductions_in_every_dtype():
    kinds = [with_nans, lambda shape: ints(shape, -3, 4), lambda shape: floats(shape, dtype=torch.float16)]
    cases = [(reductions, kind(MATRIX), positions("B", "K"), kind(("B", "K"))) for kind in kinds]
    check([*cases, (lambda x, i, v: x.index_put((i,), v, True), bools(("N",)), places(4), bools((4,)))])


def test_no_indices_at_all():
    def both(x, i, v):
        return x[i], x[i, i], assigned(x, (ALL, i), v), x.index_put((i, i), v[0], True), x.index_add(1, i, v)

    check((both, MATRIX, made(("K",), lambda sizes: torch.arange(*sizes)), ("B", "K")), sizes={"K": (2, 0, 1)})


@pytest.mark.parametrize(
    ("case", "operators"),
    [
        ((lambda x, i: x[:, i], MATRIX, places("K")), {"Gather"}),
        ((lambda x, m: assigned(x, m, 0.5), MATRIX, bools(MATRIX)), {"Where"}),
        ((lambda x, i, v: assigned(x, i, v), MATRIX, DISTINCT, (2, "N")), {"Unsqueeze", "ScatterND"}),
    ],
)
def test_common_forms_are_lean(case, operators):
    assert check(case).op_types.keys() == operators


def test_accumulating_loses_nothing_on_several_threads():
    model = export((lambda x, i, v: x.index_put((i,), v, True), (3, 8), positions("K"), ("K", 8))).model
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 4
    count = 400_000
    feed = {"in0": np.zeros((3, 8), "f"), "in1": np.zeros(count, "int64"), "in2": np.ones((count, 8), "f")}
    (sums,) = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)
    assert (sums[0] == count).all()


def test_a_masked_copy_needs_no_count_of_the_mask():
    def copy(x, y):
        mask = y > 0
        return x.index_put((mask,), y[mask])

    assert "NonZero" not in check({"copy": (copy, ("B", 3), ("B", 3))}).op_types
