"""The operators that autograd records, as a file holds them if the derivative was taken before it was saved."""

import torch
import torch.nn.functional as F
from torch.fx.experimental.proxy_tensor import make_fx

from oracle import check

MATRIX, IMAGE, VOLUME = (3, 5), (3, 4, 8, 7), (3, 2, 4, 5, 6)


def gradient(function, *shapes):
    """The case that gives the gradients of a function's result, with weights that differ, for all of its inputs."""

    def derive(*tensors):
        tensors = [each.detach().requires_grad_() for each in tensors]
        result = function(*tensors)
        return torch.autograd.grad(result, tensors, (result.detach() * 3).cos())

    return make_fx(derive)(*map(torch.randn, shapes)).forward, *shapes


def test_activations():
    functions = [torch.tanh, torch.sigmoid, F.relu, F.hardtanh, F.leaky_relu, F.silu, F.gelu, F.selu]
    functions += [lambda x: F.gelu(x, approximate="tanh"), lambda x: F.softplus(x, 2, 1), lambda x: F.elu_(x * 2, 0.5)]
    functions += [lambda x: x.softmax(0), lambda x: x.log_softmax(1), lambda x: x[1, 1::2], lambda x: x[:3].diagonal(1)]
    check([gradient(function, MATRIX) for function in functions])


def test_convolutions():
    cases = [
        gradient(lambda x, w, b: F.conv2d(x, w, b, (2, 3), (1, 0), (2, 1), 2), IMAGE, (6, 2, 3, 2), (6,)),
        gradient(lambda x, w: F.conv_transpose2d(x, w, None, 2, 1, (1, 0), 2), IMAGE, (4, 3, 3, 2)),
        gradient(lambda x, w: F.conv1d(x, w, padding=4), (3, 4, 7), (2, 4, 3)),
    ]
    check(cases, route="pt2", atol=1e-4)


def test_pooling_and_resizing():
    cases = [
        (lambda x: F.max_pool2d(x, 3, 2, 1), IMAGE),
        (lambda x: F.max_pool3d(x, 2, 1), VOLUME),
        (lambda x: F.adaptive_max_pool2d(x, 3), IMAGE),
        (lambda x: F.adaptive_max_pool3d(x, 3), VOLUME),
        (lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False), IMAGE),
        (lambda x: F.avg_pool3d(x, 2), VOLUME),
        (lambda x: F.adaptive_avg_pool2d(x, (2, 3)), IMAGE),
        (lambda x: F.adaptive_avg_pool3d(x, 3), VOLUME),
    ]
    for shape, mode in (((3, 4, 7), "linear"), (IMAGE, "bilinear"), (VOLUME, "trilinear")):
        cases.append((lambda x: F.interpolate(x, scale_factor=2), shape))
        cases.append((lambda x, mode=mode: F.interpolate(x, size=10, mode=mode), shape))
    check([gradient(*case) for case in cases])
