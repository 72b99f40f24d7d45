import itertools
from functools import partial

import pytest
import torch
import torch.nn.functional as F

from oracle import check, floats, ints, made

aten = torch.ops.aten
LINE = (2, 2, "W")
IMAGE = ("B", 2, "H", "W")
VOLUME = (2, 4, "H", "W")
SIZES = {"H": (9, 12, 7), "W": (8, 11, 10)}
TIES = made(IMAGE, lambda sizes: torch.randint(3, sizes).float())


@pytest.mark.parametrize("opset", [13, 22])
def test_every_small_window(opset):
    cases = {}
    for kernel, stride, padding, ceil in itertools.product((2, 3), (1, 2, 4), (0, 1), (False, True)):
        window = {"kernel_size": kernel, "stride": stride, "padding": padding, "ceil_mode": ceil}
        pools = [
            partial(F.max_pool1d, **window, return_indices=True),
            partial(F.max_pool1d, **window, dilation=2, return_indices=True),
            partial(F.avg_pool1d, **window),
            partial(F.avg_pool1d, **window, count_include_pad=False),
        ]
        cases[str(window)] = (lambda x, y, pools=pools: [(pool(x), pool(y)) for pool in pools], LINE, (1, 1, 5))
    check(cases, sizes=SIZES, opset=opset)


def test_sliding_windows():
    check(
        [
            (lambda x: F.max_pool1d(x, 2), (2, "W")),
            (lambda x: F.max_pool2d(x, 3, 2, 1), IMAGE),
            (lambda x: F.max_pool3d(x, 2), VOLUME),
            (lambda x: F.max_pool2d(x, (3, 2), (2, 1), 1, (1, 2), True, True), TIES),
            (lambda x: F.max_pool3d(x, 2, return_indices=True), VOLUME),
            (lambda x: F.max_pool2d(x, 3, 2, 1, 2, True, True), ints(IMAGE)),
            (lambda x: F.avg_pool2d(x, 3, 2, 1, True, divisor_override=5), IMAGE),
            (lambda x: F.avg_pool2d(x, 3, 2, 1, True), ints(IMAGE)),
            (lambda x: F.avg_pool3d(x, (2, 3, 3), 2, 1, True), VOLUME),
        ],
        sizes=SIZES,
    )


def test_kernels_that_follow_the_input():
    check(
        [
            (lambda x: F.avg_pool2d(x, x.shape[2:]), IMAGE),
            (lambda x: F.avg_pool2d(x, (x.size(2) // 2, 3), padding=1), IMAGE),
            (lambda x: F.max_pool1d(x, [x.size(2)]), LINE),
        ],
        sizes=SIZES,
    )


def test_adaptive_windows():
    with_infinity = made(IMAGE, lambda sizes: torch.randn(sizes).index_fill(3, torch.tensor(2), torch.inf))
    check(
        [
            (lambda x: F.adaptive_avg_pool1d(x, 13), LINE),
            (lambda x: F.adaptive_avg_pool2d(x, (3, 5)), with_infinity),
            (lambda x: F.adaptive_avg_pool2d(x, (None, 1)), floats(IMAGE, 3e4, 6e4, torch.float16)),
            (lambda x: F.adaptive_avg_pool3d(x, (3, 2, 4)), VOLUME),
            (lambda x: F.adaptive_max_pool1d(x, 3, True), LINE),
            (lambda x: F.adaptive_max_pool2d(x, (4, 3), True), TIES),
            (lambda x: F.adaptive_max_pool2d(x, 1, True), TIES),
            (lambda x: F.adaptive_max_pool3d(x, (2, 3, 1), True), (2, 4, 6, 3)),
        ],
        sizes=SIZES,
    )


def test_core_operators():
    check(
        [(lambda x: F.adaptive_avg_pool2d(x, 3), (1, 2, 7, 5)), (lambda x: F.adaptive_avg_pool3d(x, 2), (1, 3, 4, 5))],
        route="core",
    )


def test_regular_pools_are_single_nodes():
    pools = [
        (lambda x: F.max_pool2d(x.relu(), 3, 2, 1, ceil_mode=True), IMAGE),
        (lambda x: F.adaptive_avg_pool2d(x, 1), IMAGE),
        (lambda x: F.adaptive_avg_pool2d(x, (2, 3)), ("B", 2, 6, 6)),
        (lambda x: F.adaptive_max_pool2d(F.conv2d(x, torch.ones(2, 2, 1, 1)), 1), IMAGE),
    ]
    expected = {"MaxPool": 1, "GlobalAveragePool": 1, "AveragePool": 1, "GlobalMaxPool": 1, "Relu": 1, "Conv": 1}
    assert check(pools, sizes=SIZES).op_types == expected


def test_unpooling():
    check(
        [
            (lambda x: aten.max_unpool2d(*F.max_pool2d(x, 3, 2, return_indices=True), [12, 11]), IMAGE),
            (
                lambda x: aten.max_unpool3d(*F.max_pool3d(x, 2, return_indices=True), [4, 4, 6], [2] * 3, [0] * 3),
                (2, 4, 4, 6),
            ),
        ],
        sizes=SIZES,
    )


def test_a_max_pool_over_masked_values_gives_minus_infinity():
    def pools(x):
        return F.max_pool1d(x, 2), F.max_pool1d(x, 3, 2, 1, return_indices=True), F.adaptive_max_pool1d(x[..., :2], 1)

    extremes = torch.tensor([[[-torch.inf, -torch.inf, torch.finfo().min, -torch.inf, torch.nan, 1, -torch.inf, 2]]])
    check(
        [
            (lambda x: pools(x.relu().masked_fill(x < 0, -torch.inf)), torch.tensor([[[-1.0, -2, 3, 4]]])),
            (lambda x: pools(x.relu().log()), LINE),
            (pools, extremes),
        ]
    )
