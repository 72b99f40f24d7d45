from functools import partial

import torch
from torchvision import ops

from oracle import check, floats, made

FEATURES = (2, 8, "H", "W")
SIZES = {"H": (9, 12, 7), "W": (8, 11, 10)}


def boxes(sizes):
    corners = torch.rand(sizes[0], 2) * 14 - 2
    return torch.cat([corners, corners + torch.rand(sizes[0], 2) * 9 + 0.1], 1)


BOXES = made(("K", 4), boxes)
ROIS = made(("K", 5), lambda sizes: torch.cat([torch.randint(2, (sizes[0], 1)), boxes(sizes)], 1))


def test_regions():
    check(
        [
            (partial(ops.nms, iou_threshold=0.2), BOXES, ("K",)),
            (partial(ops.roi_align, output_size=(2, 3), spatial_scale=0.5), FEATURES, ROIS),
            (partial(ops.roi_align, output_size=2, sampling_ratio=2, aligned=True), FEATURES, ROIS),
            (partial(ops.ps_roi_align, output_size=2, spatial_scale=0.5), FEATURES, ROIS),
            (partial(ops.ps_roi_pool, output_size=(2, 4), spatial_scale=0.7), FEATURES, ROIS),
            (partial(ops.roi_pool, output_size=(3, 2), spatial_scale=0.5), FEATURES, ROIS),
        ],
        sizes=SIZES | {"K": (6, 40, 0)},
    )


def test_exported_programs():
    def best_regions(x, candidates, scores):
        return ops.roi_align(x, [candidates[ops.nms(candidates, scores, 0.2)]], 2)

    check((best_regions, (1, 2, 9, 8), made((20, 4), boxes), (20,)), route="pt2")


def test_deformable_convolution():
    def masked(x, offset, weight, bias, mask):
        return ops.deform_conv2d(x, offset, weight, bias, padding=(2, 1), dilation=(2, 1), mask=mask)

    def strided(x, offset, weight):
        return ops.deform_conv2d(x, offset, weight, stride=(2, 3))

    offsets = floats(("B", 36, "H", "W"), -3, 3)
    check(
        [
            (masked, ("B", 4, "H", "W"), offsets, (6, 2, 3, 3), (6,), ("B", 18, "H", "W")),
            (strided, ("B", 3, 7, 9), ("B", 12, 3, 3), (2, 3, 2, 3)),
        ],
        sizes=SIZES,
        atol=5e-5,
    )
