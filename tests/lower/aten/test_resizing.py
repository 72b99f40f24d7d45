import itertools
from functools import partial

import pytest
import torch
import torch.nn.functional as F

from oracle import check, floats, ints

aten = torch.ops.aten
IMAGE = ("B", 2, "H", "W")
SIZES = {"H": (10, 14, 7), "W": (6, 30, 9)}
TARGETS = [{"scale_factor": factor} for factor in (2, 0.5, 0.7, 1.1, (2.1, 1))] + [{"size": (4, 13)}, {"size": (1, 6)}]
METHODS = [
    {"mode": "nearest"},
    {"mode": "nearest-exact"},
    *(
        {"mode": mode, "align_corners": corners, "antialias": antialias}
        for mode, corners, antialias in itertools.product(("bilinear", "bicubic"), (False, True), (False, True))
    ),
    {"mode": "lanczos", "antialias": True},
]


def resizings(methods, image):
    return {str(m | t): (partial(F.interpolate, **m, **t), image) for m in methods for t in TARGETS}


@pytest.mark.parametrize("image", [IMAGE, ("B", 2, 10, 7)], ids=["dynamic", "fixed"])
def test_images(image):
    check(resizings(METHODS, image), sizes=SIZES, atol=5e-5)


def test_antialiasing_before_opset_18():
    check(resizings([{"mode": "bicubic", "antialias": True}], IMAGE), sizes=SIZES, opset=13, atol=5e-5)


def test_other_ranks_and_sizes_from_inputs():
    cases = {}
    for image, smooth in ((2, 2, "W"), "linear"), (IMAGE, "bilinear"), ((1, 2, 3, "H", "W"), "trilinear"):
        for mode in "nearest", "nearest-exact", smooth:
            cases[f"{mode} {image}"] = (partial(F.interpolate, scale_factor=1.7, mode=mode), image)
    for mode in "nearest", "bicubic":
        cases[mode] = (lambda x, y, mode=mode: F.interpolate(x, y.shape, mode=mode), IMAGE, ("P", "Q"))
    check(cases, sizes=SIZES, atol=5e-5)


def test_a_size_at_odds_with_its_factor():
    def resize(x):
        return [
            (
                aten.upsample_nearest2d(x, size, *factors),
                aten.upsample_bilinear2d(x, size, False, *factors),
                aten.upsample_bicubic2d(x, size, False, *factors),
                aten._upsample_bilinear2d_aa(x, size, False, *factors),
            )
            for size, factors in (([3, 3], (1.7, 0.9)), ([10, 9], (0.8, 2.0)))
        ]

    check((resize, IMAGE), sizes=SIZES, atol=5e-5)


def test_exported_programs():
    check((lambda x: F.interpolate(x, scale_factor=1.5, mode="bilinear"), IMAGE), route="pt2", sizes=SIZES)


def test_ties_of_nearest_fall_as_in_pytorch():
    def both(x, y):
        return [F.interpolate(x, y.shape, mode=mode) for mode in ("nearest", "nearest-exact")]

    check((both, (1, 1, "N"), ("M",)), sizes={"N": (14, 26, 2), "M": (46, 22, 82)}, atol=0)


def test_scripted_interpolation():
    interpolate = getattr(aten, "__interpolate")

    def old(x):
        return (
            interpolate(x, None, 1.7, "bilinear", None, None, False),
            interpolate(x, None, [0.6, 2.0], "bicubic", False, False, False),
            interpolate(x, [3, 4], None, "area", None, None, False),
        )

    def new(x):
        return F.interpolate(x, scale_factor=1.7, mode="bilinear"), F.interpolate(x, size=[3, 4])

    check([(old, IMAGE), (new, IMAGE)], route="script", sizes=SIZES, atol=5e-5)


def test_bytes_are_resized_in_fixed_point():
    def resized(x):
        return [F.interpolate(x, **target, **method) for method in METHODS[2:] for target in TARGETS[3:]]

    check((resized, ints(IMAGE, 0, 256, torch.uint8)), sizes=SIZES)


def test_the_usual_resizings_are_single_nodes():
    modes = "nearest", "bilinear"
    model = check([(partial(F.interpolate, scale_factor=2, mode=mode), IMAGE) for mode in modes])
    assert model.op_types == {"Resize": 2}


def test_grids():
    cases = {}
    for corners in False, True:
        for mode, padding in itertools.product(("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")):
            sample = partial(F.grid_sample, mode=mode, padding_mode=padding, align_corners=corners)
            cases[f"{mode} {padding} {corners}"] = (sample, IMAGE, floats(("B", 3, "W", 2), -2, 2))
            if mode != "bicubic":
                cases[f"3-D {mode} {padding} {corners}"] = (sample, (1, 2, 3, "H", 4), floats((1, 2, 3, 4, 3), -2, 2))
        grid = partial(F.affine_grid, align_corners=corners)
        cases[f"affine {corners}"] = (lambda theta, x, grid=grid: grid(theta, x.shape), ("B", 2, 3), IMAGE)
        cases[f"3-D affine {corners}"] = (partial(grid, size=(2, 1, 3, 1, 4)), (2, 3, 4))
    check(cases, atol=5e-5)


def test_gpu_kernels(on_cpu):
    sample = on_cpu("cudnn_grid_sampler", partial(F.grid_sample, align_corners=True))
    grid = on_cpu("cudnn_affine_grid_generator", lambda theta, *size: F.affine_grid(theta, size, align_corners=True))
    check((lambda x, theta: sample(x, grid(theta, 2, 1, 3, 4)), (2, 1, "H", "W"), (2, 2, 3)))
