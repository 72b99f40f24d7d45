"""`as_strided`, `stride` and `storage_offset` see the storage behind a view."""

import pytest
import torch
import torch.nn.functional as F

from oracle import check, refuses


def frames_of_a_channel(waveform):
    channel = (waveform * 2)[1]
    return channel.as_strided((1 + (channel.size(0) - 8) // 4, 8), (4, 1)).sin()


def overlapping_chunks(steps):
    rows = (steps * 2).transpose(0, 1)
    batch, time, width = rows.shape
    strides = rows.stride(0), 2 * rows.stride(1), rows.stride(1), rows.stride(2)
    return rows.as_strided((batch, time // 2 - 1, 4, width), strides).sin()


def chunks_of_merged_heads(steps):
    """Longformer's: the reshape merges two axes without a copy."""
    time, batch, _ = steps.shape
    heads = steps.view(time, batch, 2, 3).permute(1, 2, 0, 3).reshape(batch * 2, time, 3)
    strides = heads.stride()
    return heads.as_strided((batch * 2, time - 1, 2, 3), (strides[0], strides[1], strides[1], strides[2]))


def windows_of_padding(x):
    padded = F.pad(x.t(), (1, 1))
    return padded.as_strided((x.size(1), x.size(0), 3), (padded.stride(0), 1, 1))


def shifted_scores(x):
    """Attention by relative positions moves each row of its scores by one more."""
    scores = x @ torch.cat([x, x[:, :, 1:]], 2).transpose(2, 3)
    batch, head, row, column = scores.stride()
    sizes = x.size(0), x.size(1), x.size(2), x.size(2)
    return scores.as_strided(sizes, (batch, head, row - column, column), column * (x.size(2) - 1))


def after_a_write_to_the_base(x):
    y = x + 1
    windows = y[1:].as_strided((2, 2), (1, 1))
    y.mul_(3)
    return windows + 0


SIZES = {"T": (24, 13, 30)}
CASES = [
    (frames_of_a_channel, ("B", "T")),
    (overlapping_chunks, ("T", "B", 3)),
    (chunks_of_merged_heads, ("T", "B", 6)),
    (shifted_scores, (2, 2, "T", 3)),
    (windows_of_padding, ("B", 4)),
    (after_a_write_to_the_base, ("B", 4)),
]


@pytest.mark.parametrize("route", ["script", "pt2"])
def test_windows_at_any_size(route):
    check(CASES, route=route, sizes=SIZES)


VIEWS = [
    lambda x: x[1],
    lambda x: x[:, -2:, 1::2],
    lambda x: x.narrow(2, 1, 3).permute(2, 0, 1),
    lambda x: x.chunk(2, 2)[1].mT,
    lambda x: x.unbind(1)[2].unsqueeze(1),
    lambda x: x.movedim(0, 2).flatten(0, 1),
    lambda x: x.transpose(0, 1).reshape(4, 18),
    lambda x: x.transpose(0, 2).contiguous()[1],
    lambda x: x[1:, :1].expand(2, 2, 5, 6),
    lambda x: x.unfold(2, 3, 2)[1],
    lambda x: x.diagonal(1, 0, 2),
    lambda x: x.as_strided((3, 3), (7, 2), 4)[1:].t(),
]


@pytest.mark.parametrize("route", ["pt", "pt2"])
def test_the_offset_is_that_of_the_view_unless_it_is_given(route):
    def reading(view):
        return lambda x: (view(x).as_strided((2, 3), (3, 2)), view(x).as_strided((4,), (5,), 2))

    check([(reading(view), (3, 4, 6)) for view in VIEWS], route=route)


def layouts(x):
    views = [x[1], x[:, -2:, 1::2], x.permute(2, 0, 1), x.chunk(2, 2)[1], x[1:, :1].expand(2, -1, 5, 6)]
    views += [x.unfold(2, 3, 2), x.diagonal(-1, 2, 1), x.permute(2, 0, 1).flatten(1), x[..., 2].view(-1)]
    return [torch.tensor(view.stride() + [view.storage_offset()]) for view in views]  # noqa: RUF005


def test_strides_and_offsets():
    check((torch.jit.script(layouts), ("B", 4, 6)), route="script")


def test_an_unknown_layout_is_refused():
    refuses((lambda x: (x.t() * 2).as_strided((2,), (1,)), (3, 4)), "layout is not known", route="pt2")
