"""float64 keeps its digits, although ONNX Runtime lacks most kernels for it."""

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F

import judge
from single_nodes import Fixed, Node, Result, by_reference, converts, model_of, normal, refusal
from soundness import plain_session, through

f64 = np.float64
IMAGE = normal(2, 4, 5, 6, dtype=f64)
FUNCTIONS = {name: getattr(torch, name.lower()) for name in ("Erf", "Atan", "Asin", "Acos", "Asinh", "Acosh", "Atanh")}
FUNCTIONS |= {"Sigmoid": torch.sigmoid, "Elu": F.elu, "Softplus": lambda x: F.softplus(x, threshold=700)}


def exactly(nodes, to=(11, 20), **options):
    converts(nodes, 20, to, dynamic=True, tolerance=1e-12, **options)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_accurate_over_its_whole_range(name):
    x = np.concatenate([np.linspace(0, 7, 141), 10.0 ** np.arange(-290, 300, 7), 1 + np.array([-1e-12, 1e-12])])
    x = np.concatenate([x, -x, [np.inf, -np.inf, np.nan]])
    model, feed = model_of([Node(name, x)], 20)
    [got] = judge.run(Result(model, built=True).session, feed)
    np.testing.assert_allclose(got, FUNCTIONS[name](torch.tensor(x)), rtol=1e-14, atol=1e-300)


def test_activations():
    x = normal(4, 4, dtype=f64) * 2
    names = ["Cos", "Tan", "Cosh", "Sinh", "Selu", "LeakyRelu", "HardSigmoid", "Softsign", "Mish", "ThresholdedRelu"]
    nodes = [by_reference(name, x) for name in names] + [
        by_reference("Clip", x, np.array(0.1), np.array(0.7)),
        by_reference("Shrink", x, bias=0.25),
        by_reference("Mean", x, x.T, x[0]),
        Node("HardSwish", x, expect=x * (x + 3).clip(0, 6) / 6),
        Node("Gelu", x, expect=F.gelu(torch.tensor(x))),
        Node("OneHot", np.array([2, -3]), Fixed(np.array(3)), x[0, :2], expect=x[0, [[0, 0, 1], [1, 0, 0]]]),
        Node("Multinomial", np.array([[1e300, 2e300]]), expect=np.int32([[1]])),
    ]
    converts(nodes, 20, [11, 20], built=True, tolerance=1e-11)


def linear(op_type, x, *others, source=20, **attributes):
    """For an operator that is linear in `x`: its matrix is read from the float32 kernel, on weights that it holds."""
    narrow = [each.astype(np.float32) if isinstance(each, np.ndarray) else each for each in others]
    basis = np.eye(x[0].size, dtype=np.float32).reshape(-1, *x.shape[1:])
    model, feed = model_of([Node(op_type, basis, *narrow, **attributes)], source)
    [matrix] = judge.run(plain_session(model), feed)
    return Node(op_type, x, *others, expect=np.tensordot(x.reshape(len(x), -1), matrix.astype(f64), 1), **attributes)


def test_convolutions():
    weight, line = normal(4, 2, 2, 3).astype(f64), normal(2, 4, 7, dtype=f64)
    geometries = [
        {},
        {"strides": [2, 3], "pads": [1, 0, 0, 2], "dilations": [2, 1]},
        {"strides": [2, 2], "auto_pad": "SAME_UPPER"},
        {"strides": [2, 2], "auto_pad": "SAME_LOWER"},
    ]
    nodes = [linear(name, IMAGE, weight, group=2, **each) for name in ("Conv", "ConvTranspose") for each in geometries]
    nodes += [
        linear("ConvTranspose", IMAGE, weight, strides=[2, 3], output_padding=[1, 2], pads=[0, 1, 0, 1]),
        linear("ConvTranspose", IMAGE, weight, strides=[2, 2], output_shape=[9, 12]),
        linear("ConvTranspose", line, weight[:, :, 0], strides=[2]),
        by_reference("Conv", line, normal(3, 4, 2, dtype=f64), normal(3, dtype=f64)),
        by_reference("Conv", normal(1, 2, 3, 4, 3, dtype=f64), normal(3, 2, 2, 2, 2, dtype=f64)),
    ]
    exactly(nodes)


def test_pools():
    x, pool = torch.tensor(IMAGE), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}
    nodes = [
        Node("AveragePool", IMAGE, ceil_mode=c, count_include_pad=k, **pool, expect=F.avg_pool2d(x, 3, 2, 1, c, k))
        for c in (False, True)
        for k in (False, True)
    ]
    nodes += [
        linear("AveragePool", IMAGE, kernel_shape=[2, 2], auto_pad="SAME_LOWER"),
        Node("LpPool", IMAGE, kernel_shape=[2, 2], strides=[2, 2], expect=F.lp_pool2d(x, 2, 2)),
        Node("GlobalLpPool", IMAGE, p=1, expect=abs(IMAGE).sum((2, 3), keepdims=True)),
        Node("GlobalAveragePool", IMAGE, expect=IMAGE.mean((2, 3), keepdims=True)),
        Node("GlobalMaxPool", IMAGE, expect=IMAGE.max((2, 3), keepdims=True)),
    ]
    exactly(nodes)


def test_normalizations():
    x, scale, bias = torch.tensor(IMAGE), normal(4, dtype=f64), normal(4, dtype=f64)
    instance = F.instance_norm(x, weight=torch.tensor(scale), bias=torch.tensor(bias), eps=0.125)
    exactly(
        [
            Node("InstanceNormalization", IMAGE, scale, bias, epsilon=0.125, expect=instance),
            Node("LRN", IMAGE, size=3, alpha=0.5, expect=F.local_response_norm(x, 3, 0.5)),
        ]
    )


def test_resize():
    x, nodes = torch.tensor(IMAGE), []
    for mode in ("linear", "cubic"):
        for mapping in ("half_pixel", "pytorch_half_pixel", "align_corners"):
            right = F.interpolate(x, (7, 4), mode="bi" + mode, align_corners=mapping == "align_corners")
            options = {"mode": mode, "coordinate_transformation_mode": mapping, "axes": [2, 3]}
            nodes.append(Node("Resize", IMAGE, None, None, [7, 4], expect=right, **options))
    scales = Fixed(np.float32([1, 1, 2, 0.5]))
    nodes.append(linear("Resize", IMAGE, None, scales, mode="linear", coordinate_transformation_mode="asymmetric"))
    exactly(nodes)


def test_float32_serves_only_if_the_user_says_so():
    nodes = [by_reference("Det", normal(3, 3, dtype=f64))]
    assert "--assume float32_is_enough" in refusal(nodes, 20, built=True)
    model, feed = model_of(nodes, 20)
    assert through("fix", model).graph.node == model.graph.node
    narrowed = through("fix", model, "--assume", "float32_is_enough")
    judge.compare(plain_session(narrowed), feed, nodes[0].expect, 1e-4, 1e-5)


class Layers(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 3), torch.nn.GELU(), torch.nn.AvgPool2d(2))

    def forward(self, x):
        y = self.layers(x)
        grid = F.affine_grid(y.flatten(1)[:, :6].reshape(1, 2, 3), [1, 1, 7, 7], align_corners=False)
        return y.erf(), y.atan(), F.interpolate(y, scale_factor=1.7, mode="bilinear"), grid


def test_a_float64_model_is_exported_with_float64_accuracy(tmp_path):
    torch.manual_seed(0)
    model, x = Layers().double().eval(), torch.randn(1, 2, 8, 8, dtype=torch.float64)
    torch.export.save(torch.export.export(model, (x,)), tmp_path / "m.pt2")
    judge.suture("export", tmp_path / "m.pt2", "-o", tmp_path / "m.onnx", "--input", "x")
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    right = [each.detach().numpy() for each in model(x)]
    judge.compare(judge.session(tmp_path / "m.onnx"), {"x": x.numpy()}, right, 1e-11, 1e-12)
