"""Joining and splitting."""

import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from oracle import bools, check, export, floats, ints

MATRIX = ("B", "N")


def test_joining():
    check(
        [
            (lambda x, y: (torch.cat([x, y, x], -1), torch.concat([x], 0)), MATRIX, ("B", 2)),
            (lambda x, y, z: (torch.cat([x, y]), torch.cat([x, y, z])), bools((2,)), ints(("N",)), (3,)),
            (lambda x, e: (torch.cat([e, x, e], 1), torch.cat([e, e], 0)), ints(MATRIX), (0,)),
            (lambda x, y: (torch.stack([x, y], -1), torch.stack([y])), MATRIX, floats(MATRIX, dtype=torch.float64)),
            (lambda x: [f([x, x]) for f in (torch.hstack, torch.vstack, torch.dstack, torch.column_stack)], ("N",)),
            (lambda x: [f([x, x]) for f in (torch.hstack, torch.vstack, torch.dstack, torch.column_stack)], MATRIX),
            (lambda x, y: torch._chunk_cat([x, y], 1, 3), MATRIX, ("B", 4, 2)),
            (torch.block_diag, MATRIX, (), ints((3,))),
            (lambda x, y: [torch.meshgrid(x, y, x, indexing=k) for k in ("ij", "xy")], ("N",), (2,)),
            (lambda x, y: (torch.cartesian_prod(x, y, x), torch.cartesian_prod(x)), ("N",), (2,)),
            (lambda x: [torch.combinations(x, r, again) for r in range(4) for again in (False, True)], ("N",)),
            (lambda x, y: (pad_sequence([x, y]), pad_sequence([x, y], True, -1.0, "left")), ("N", 2), (6, 2)),
        ]
    )


SPLITS = [
    (lambda x: (x.split(4, 1), x.split([1, 0, 5], -1), x.unsafe_split(9, 1), x.unsafe_chunk(2, 1)), ("B", 6)),
    (lambda x: (x.chunk(4, 1), x.unbind(1), x.unsafe_split_with_sizes([2, 4], 1)), ("B", 6)),
    (lambda x: (x.tensor_split(4, 1), x.tensor_split([2, 1, -1, 20])), MATRIX),
    (lambda x: (x.hsplit(2), x.vsplit([1]), x.dsplit([1, 2])), ("B", 4, 3)),
    (lambda x: (x.chunk(3), x.split(2), x.unbind(1)), (0, 2)),
]


def test_splitting():
    dynamic = [
        (lambda x: (x.chunk(2, 1), x.split([1, x.shape[0] - 1])), MATRIX),
        (lambda x, i: x.tensor_split(i), MATRIX, ints((2,), 0, 5)),
    ]
    check(SPLITS + dynamic)


def test_splitting_from_torch_export():
    check(SPLITS, route="pt2", flags=["--assume", "any_size"])


def rejoined(x):
    return torch.cat(x.split(2), 0), torch.stack(x.unbind(1), 0), x.chunk(3)[-1], pad_sequence(x.split(2))


def cut_by_data(x, sizes):
    lengths: list[int] = sizes.tolist()
    return torch.cat(x.split(lengths, 1), 1), x.tensor_split(x.size(1))[1]


def test_a_number_of_pieces_known_only_at_run_time():
    check([(rejoined, MATRIX), (cut_by_data, ("B", 4), torch.tensor([1, 3]))], route="script")


def test_a_trace_fails_on_another_number_of_pieces():
    model = export((lambda x: x.split(2), ("N",)), flags=["--assume", "any_size"])
    assert [len(piece) for piece in model(torch.ones(6))] == [2, 2, 2]
    with pytest.raises(Exception, match="Split"):
        model(torch.ones(7))


def empty_pieces(x):
    return x[x > 0].chunk(2)[1], x[x > 9].chunk(3)[2], x[x > 9].split(2)[0]


def test_an_empty_selection_gives_every_piece():
    check((empty_pieces, ("B", 4)), route="script")


def narrow_pieces(x):
    return x.to(torch.int8).unbind(0)[-1], torch.cat(x.to(torch.int16).split(2)), x.to(torch.uint8).chunk(2)[0]


def test_a_dynamic_axis_of_narrow_integers_can_be_cut():
    check((narrow_pieces, ints(("B", 4), 0, 9)), route="script")
