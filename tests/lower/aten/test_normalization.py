import pytest
import torch
import torch.nn.functional as F
from torch import nn

from oracle import check, floats, ints, made

aten = torch.ops.aten
IMAGE = ("B", 4, "H", 3)
VARIANCE = floats((4,), 0.5, 2)
PARAMETERS = ((4,), (4,), (4,), VARIANCE)


def trained(module):
    torch.manual_seed(0)
    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(0.5, 1.5)
    return module


@pytest.mark.parametrize("route", ["pt", "core"])
def test_layers(route):
    image = IMAGE if route == "pt" else (2, 4, 5, 3)
    check(
        [
            (trained(nn.BatchNorm2d(4)), image),
            (trained(nn.BatchNorm1d(4, affine=False)), ("B", 4)),
            (trained(nn.BatchNorm2d(4, track_running_stats=False)), image),
            (trained(nn.InstanceNorm2d(4, affine=True)), image),
            (trained(nn.InstanceNorm2d(4, track_running_stats=True)), image),
            (trained(nn.GroupNorm(2, 4)), image),
            (nn.GroupNorm(1, 4, affine=False), ("B", 4)),
            (trained(nn.LayerNorm(3)), image),
            (lambda x: F.layer_norm(x, x.shape[2:], eps=0.1), image),
            (trained(nn.RMSNorm(3)), image),
            (lambda x: F.rms_norm(x, (2, 3), eps=0.1), ("B", 2, 3)),
            (lambda x: x.softmax(1), image),
            (lambda x: x.log_softmax(-2), image),
        ],
        route=route,
    )


def test_statistics():
    check(
        [
            (lambda x, w, b: torch.native_layer_norm(x, (3,), w, b, 1e-3), IMAGE, (3,), (3,)),
            (lambda x, w: torch.native_group_norm(x, w, None, 2, 4, 3, 2, 1e-3), (2, 4, 3), (4,)),
            (lambda x, w: torch.native_batch_norm(x, w, None, None, None, True, 0.1, 1e-3), IMAGE, (4,)),
            (lambda x, *p: torch.native_batch_norm(x, *p, False, 0.1, 1e-3), IMAGE, *PARAMETERS),
            (lambda x, *p: aten._native_batch_norm_legit(x, *p, False, 0.1, 1e-3), IMAGE, *PARAMETERS),
            (lambda x, *p: aten._native_batch_norm_legit_functional(x, *p, True, 0.1, 1e-3), IMAGE, *PARAMETERS),
            (lambda x, *p: aten._batch_norm_no_update(x, *p, 0.1, 1e-3)[0], IMAGE, *PARAMETERS),
            (lambda x, *p: aten._batch_norm_with_update(x, *p, 0.1, 1e-3)[:3], IMAGE, *PARAMETERS),
            (lambda v, g: torch._weight_norm(v, g, 1), IMAGE, (1, 4, 1, 1)),
            (lambda v, g: torch._weight_norm(v, g, -1), IMAGE, ()),
            (lambda x: torch.renorm(x, 1.5, -1, 9), IMAGE),
            (lambda x: torch.renorm(x, torch.inf, 0, 1), ("B", 3)),
        ]
    )


def test_softmax():
    dead_row = made(("B", 3), lambda sizes: torch.randn(sizes).index_fill(0, torch.tensor(1), -torch.inf))
    check(
        [
            (lambda x: (x.softmax(0), x.log_softmax(-1), aten._safe_softmax(x, 0)), ()),
            (lambda x: (x.softmax(0, torch.float64), x.log_softmax(0, torch.float32)), ints(("B", 3))),
            (lambda x: (aten._safe_softmax(x, 1), x.softmax(1), x.log_softmax(0)), dead_row),
        ]
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64])
def test_large_activations_do_not_overflow(dtype):
    x = floats(IMAGE, -3e4, 3e4, dtype)
    check(
        [
            (lambda x: F.layer_norm(x, (3,)), x),
            (lambda x: F.group_norm(x, 2), x),
            (lambda x: F.rms_norm(x, (3,)), x),
            (F.instance_norm, x),
            (lambda x: F.batch_norm(x, None, None, training=True), x),
        ],
        **({"rtol": 1e-10, "atol": 1e-10} if dtype == torch.float64 else {}),
    )


def test_layers_are_single_nodes():
    layers = [(trained(nn.BatchNorm2d(4)), IMAGE), (trained(nn.LayerNorm(3)), IMAGE), (trained(nn.RMSNorm(3)), IMAGE)]
    assert check(layers, opset=23).op_types == {"BatchNormalization": 1, "LayerNormalization": 1, "RMSNormalization": 1}


def test_gpu_kernels(on_cpu):
    kernel = on_cpu("cudnn_batch_norm", lambda *args: (*torch.native_batch_norm(*args), torch.empty(0)))
    check((lambda x, *p: kernel(x, *p, False, 0.1, 1e-3)[0], IMAGE, *PARAMETERS))
