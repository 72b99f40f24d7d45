"""Views, rearrangements and padding."""

import pytest
import torch
import torch.nn.functional as F

from oracle import bools, check, export, floats, ints, refuses

aten = torch.ops.aten
CUBE = ("B", "N", 6)
MATRIX = ("B", "N")

SHAPES = [
    (lambda x: (x.view(-1, 3), x.reshape(x.shape[0], -1), x.ravel(), aten._unsafe_view(x, [-1, 2])), CUBE),
    (lambda x: (x.flatten(), x.flatten(1), x.flatten(0, 1), x.flatten(1, 1)), CUBE),
    (lambda x: (x.flatten(2), x.flatten(1, 2)), (2, 3, "N", 4)),
    (lambda x: (x.unflatten(-1, (2, -1)), x.unflatten(1, (-1, 1))), CUBE),
    (lambda x, y: (x.view_as(y), x.reshape_as(y)), ("B", 6), (2, "B", 3)),
    (lambda x: (x.squeeze(), x.squeeze(1), x.squeeze((0, -1)), x.unsqueeze(-2)), (1, 3, 1)),
    (lambda x: (x.squeeze(1), x.squeeze(-1), x.unsqueeze(0)), ("B", 1, 3)),
    (lambda x, y: (torch.atleast_1d(x), torch.atleast_2d(x, y), torch.atleast_3d(x, y)), (), ("N",)),
    (lambda x: (x.permute(2, 0, -2), x.transpose(0, -1), x.swapaxes(0, 1), x.mT, x.mH), CUBE),
    (lambda x: (x.movedim(0, -1), x.moveaxis((0, 2), (1, 0))), CUBE),
    (lambda x: (x.t(), x.T, x.H), MATRIX),
    (lambda x: (x.flatten(), x.t(), x.transpose(0, -1), x.squeeze(0), x.flip(0), x.roll(1), x.unfold(0, 1, 1)), ()),
    (lambda x: (x.expand(2, -1, 3), x.broadcast_to((x.shape[0], x.shape[0]))), ("B", 1)),
    (lambda x, y: (x.expand_as(y), torch.broadcast_tensors(x, y)), ("B", 1), (2, "B", "N")),
    (lambda x: (x.repeat(2, 1, 3), x.repeat(1, 1), x.tile((2,)), x.repeat(x.shape[1], 0)), MATRIX),
]

PARTS = [
    (lambda x: (x[1], x[:, -1], x[1:], x[:, :-1, ::2], x[-100:100], x[2:1], x[:, x.shape[1] // 2]), CUBE),
    (lambda x: (x.narrow(1, 1, 2), x.narrow(0, -2, 2), x.narrow(1, x.shape[1] - 2, 1)), MATRIX),
    (lambda x: [x.diagonal(k, a, b) for k, a, b in [(0, 0, 1), (2, 2, 0), (-1, -1, 1), (20, 0, 2)]], CUBE),
    (lambda x: (torch.linalg.diagonal(x, offset=1), x.diag(-1), x[0].diag(2), x.diagflat(-1)), MATRIX),
    (lambda x: (x.diag_embed(), x.diag_embed(-2, 2, 0)), MATRIX),
    (lambda x: (x.unfold(0, 2, 1), x.unfold(1, 3, 2), x.unfold(-1, 2, 2)), CUBE),
    (lambda x: (x.as_strided((2, 3), (1, 2), 1), (x + 1).as_strided((), ())), MATRIX),
    (lambda x: (x.tril(), x.triu(1), x.tril(-2)), CUBE),
]

ORDERS = [
    (lambda x: (x.flip(0, -1), x.fliplr(), x.flipud()), CUBE),
    (lambda x: (x.roll(2), x.roll(-1, 0), x.roll((7, 6), (1, 2))), CUBE),
    (lambda x: [x.rot90(k, (2, 0)) for k in range(-1, 4)], CUBE),
    (lambda x: (F.pixel_shuffle(x, 2), F.pixel_shuffle(x[0], 2), F.channel_shuffle(x, 2)), ("B", 8, "N", 3)),
    (lambda x: F.pixel_unshuffle(x, 2), ("B", "N", 4, 6)),
]

WRITES = [
    (lambda x, y: [x.select_scatter(y, 1, k) for k in (0, 1, -1, -2)], CUBE, ("B", 6)),
    (lambda x, y: (x.select_scatter(y, 0, -1), x.select_scatter(y, 0, x.shape[0] - 2)), MATRIX, ("N",)),
    (
        lambda x, y: (x.slice_scatter(y, 1, 1, 3), x.slice_scatter(y, 1, -2), x.slice_scatter(y, 1, -3, -1)),
        MATRIX,
        ("B", 2),
    ),
    (lambda x: (x.slice_scatter(x[:, 1::2] * 2, 1, 1, None, 2), x.slice_scatter(x[2:1], 0, 2, 1)), MATRIX),
    (lambda x: [x.diagonal_scatter(x.diagonal(k, 2, 0) * 2, k, 2, 0) for k in (0, -1, 2)], CUBE),
    (lambda x, y: x.as_strided_scatter(y, (2, 2), (1, 3), 1), MATRIX, (2, 2)),
    (lambda x: (x.clone().fill_diagonal_(7), x.clone().fill_diagonal_(7, wrap=True)), ("B", 2)),
    (lambda x: x.clone().fill_diagonal_(7), (3, 3, 3)),
]

PADS = [
    (lambda x: (F.pad(x, (1, 2)), F.pad(x, (-1, 2, 3, -2), value=1.5), F.pad(x, (0, x.shape[0]))), CUBE),
    (lambda x: [F.pad(x, p, m) for m in ("reflect", "replicate") for p in [(2, 1, 0, 2), (5, -2), (-6, 2)]], CUBE),
    (lambda x: [F.pad(x, p, "circular") for p in [(2, 1, 0, 2), (2, -1), (-2, 2)]], CUBE),
    (lambda x: (aten.reflection_pad1d(x, [1, 2]), aten.reflection_pad2d(x, [1, 2, 2, 0])), CUBE),
    (lambda x: (aten.replication_pad1d(x, [1, 2]), aten.replication_pad2d(x, [1, 2, 2, 0])), CUBE),
    (lambda x: (aten.reflection_pad3d(x[None], [1] * 6), aten.replication_pad3d(x[None], [1] * 6)), CUBE),
    (lambda x: (aten._pad_circular(x, [1, 2]), aten.constant_pad_nd(x, [1, 0], 3)), CUBE),
]


def test_traced():
    check(SHAPES + PARTS + ORDERS + WRITES + PADS)


def test_core_aten():
    check(
        [SHAPES[1], SHAPES[5], SHAPES[12], PARTS[2], PARTS[4], ORDERS[1], WRITES[3], PADS[2]],
        route="core",
        flags=["--assume", "any_size"],
    )


def test_what_only_torch_export_records():
    aliases = (lambda x: (x.swapaxes(0, 1), x.moveaxis(0, -1), torch.concat([x, x], 1)), CUBE)
    as_dtype = (lambda x: (x.view(torch.uint8), x.view(torch.int8)), ints(("N",), dtype=torch.int8))
    check([aliases, as_dtype], route="pt2")


def test_every_dtype():
    def moved(x):
        return x.diag_embed(1), x.triu(), F.pad(x, (1, 1), value=1), x.repeat(2, 1), x.flip(0), x.diagonal()

    half, double = (floats(MATRIX, dtype=dtype) for dtype in (torch.float16, torch.float64))
    check([(moved, x) for x in (bools(MATRIX), ints(MATRIX), half, double)])


def test_an_empty_axis_stays_empty():
    def moved(x):
        return x.flatten(1, 2), x.flatten(2), x.unflatten(3, (-1, 2)), x.roll(1, 0), x.flip(0), x.diagonal()

    check((moved, ("B", "N", 3, 4)), sizes={"B": (2, 0, 3), "N": (3, 2, 0)})


def test_a_slice_of_everything_builds_nothing():
    model = check((lambda x, y: x[:, :].slice_scatter(y, 1).relu(), MATRIX, MATRIX))
    assert model.op_types.keys() <= {"Relu", "Identity"}


@pytest.mark.parametrize("route", ["pt", "pt2"])
def test_squeeze_keeps_a_dynamic_axis_that_the_capture_kept(route):
    check((lambda x: (x.squeeze(), x.squeeze(0)), ("B", 1, 3)), route=route)


def test_squeeze_drops_a_dynamic_axis_that_the_trace_dropped():
    check((lambda x: (x.squeeze(), x.squeeze(0)), ("B", "N")), sizes={"B": (1, 1, 1)})


def test_squeeze_of_a_size_from_the_data_fails_rather_than_guess():
    model = export((lambda x: x.nonzero().squeeze(0), torch.tensor([0.0, 1.0, 0.0])))
    assert model(torch.tensor([0.0, 0.0, 1.0]))[0].tolist() == [2]
    with pytest.raises(Exception, match=r"while running (Squeeze|Reshape)"):
        model(torch.ones(3))


def test_what_cannot_be_right_is_refused():
    refuses((lambda x: x.view(torch.int32), (3,)), "bits of float32", route="pt2")
