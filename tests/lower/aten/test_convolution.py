import torch
import torch.nn.functional as F
from torch import nn

from oracle import check, floats

IMAGE = ("B", 4, "H", "W")
SIZES = {"H": (9, 12, 7), "W": (8, 11, 10)}


def test_convolutions():
    check(
        [
            (nn.Conv1d(4, 6, 3, stride=2, padding=1), ("B", 4, "W")),
            (nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 2), (2, 1), groups=2, bias=False), IMAGE),
            (nn.Conv3d(4, 2, 2), (2, 4, 3, "H", "W")),
            (nn.Conv2d(4, 6, 3), (4, "H", "W")),
            (nn.Conv2d(4, 6, (4, 3), padding="same", dilation=(3, 2)), IMAGE),
            (nn.Conv1d(4, 6, 2, padding="valid"), (4, "W")),
            (nn.ConvTranspose1d(4, 6, 3, 2, 1, 1), (4, "W")),
            (nn.ConvTranspose2d(4, 6, 3, (1, 2), (1, 2), output_padding=2, groups=2, dilation=3), IMAGE),
            (nn.ConvTranspose3d(4, 2, 2, 2), (1, 4, 2, "H", "W")),
            (lambda x, w, b: torch.conv_tbc(x, w, b, 1), ("W", "B", 4), (3, 4, 5), (5,)),
            (lambda x: F.unfold(x, (2, 3), (2, 1), (1, 2), (1, 2)), IMAGE),
            (lambda x: F.unfold(x, 2), (4, "H", "W")),
            (lambda x: F.fold(F.unfold(x, (2, 3), 2, 1, (1, 2)), x.shape[2:], (2, 3), 2, 1, (1, 2)), IMAGE),
            (lambda x: F.fold(x, (4, 5), 2), (8, 12)),
        ],
        sizes=SIZES,
    )


def test_exported_programs():
    layers = nn.Conv2d(4, 4, 3), nn.Conv2d(4, 4, 2, padding="same"), nn.ConvTranspose2d(4, 2, 3, 2, 1, 1)
    check((nn.Sequential(*layers), IMAGE), route="pt2", sizes=SIZES)


def test_kernels_of_dynamic_size():
    kernel = (4, 4, "K", 3)
    check(
        [
            (F.conv2d, IMAGE, kernel),
            (lambda x, w: F.conv2d(x, w, padding="same", dilation=2), IMAGE, kernel),
            (F.conv_transpose2d, IMAGE, kernel),
            (F.conv2d, floats(IMAGE, dtype=torch.float16), floats(kernel, dtype=torch.float16)),
        ],
        sizes=SIZES | {"K": (3, 4, 1)},
    )


def test_a_convolution_is_one_node():
    assert check((nn.Conv2d(4, 6, 4, padding="same"), IMAGE), sizes=SIZES).op_types == {"Conv": 1}


def test_gpu_kernels(on_cpu):
    def plain(x, w, padding, stride, dilation, groups, *_):
        return F.conv2d(x, w, None, stride, padding, dilation, groups)

    def transposed(x, w, padding, extra, stride, dilation, groups, *_):
        return F.conv_transpose2d(x, w, None, stride, padding, extra, groups, dilation)

    convolve = on_cpu("cudnn_convolution", plain)
    spread = on_cpu("cudnn_convolution_transpose", transposed)
    rectify = on_cpu("cudnn_convolution_relu", lambda *args: F.conv2d(*args).relu())
    add = on_cpu("cudnn_convolution_add_relu", lambda x, w, z, alpha, *args: (F.conv2d(x, w, *args) + alpha * z).relu())

    def kernels(x, w, b):
        return (
            convolve(x, w, [1, 0], [2, 1], [1, 2], 1, False, False, False),
            spread(x, w, [0, 1], [1, 0], [2, 1], [1, 2], 1, False, False, False),
            rectify(x, w, b, [2, 1], [1, 0], [1, 2], 1),
            add(x, w, x, 2, b, [1, 1], [1, 1], [1, 1], 1),
        )

    check((kernels, IMAGE, (4, 4, 3, 3), (4,)), sizes=SIZES)


def test_an_integer_convolution_is_exact():
    """Fixed-point audio passes 2^24, where float32 skips integers."""
    taps, samples = torch.tensor([[[12001, -32767, 23003]]]), torch.tensor([[[30001, 29003, -31999, 12345, 32767]]])
    check(
        (lambda x: (F.conv1d(x, taps), F.conv1d(x * 2**25 + 1, taps), F.conv_transpose1d(x, taps, stride=2)), samples)
    )
