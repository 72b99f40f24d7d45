"""Where ONNX's inference and ONNX Runtime disagree on a size, a valid file stays valid and keeps its results."""

import numpy as np
import onnx
import pytest

from graph_text import feeds, parse
from soundness import check_results, check_shapes, through

DISPUTED = {
    "ceil_mode": (
        "[1,1,5,5]",
        "[1,1,A,B]",
        "p = MaxPool<kernel_shape=[2,2], strides=[2,2], pads=[1,1,1,1], ceil_mode=1>(x) y = Neg(p)",
    ),
    "dilated SAME": ("[1,1,8]", "[1,1,A]", 'y = MaxPool<kernel_shape=[3], dilations=[2], auto_pad="SAME_UPPER">(x)'),
    "Resize": ("[1,1,10]", "[1,1,A]", 'y = Resize(x, "", scales)'),
    "STFT": ("[1,16,1]", "[1,A,B,2]", "y = STFT(x, step, window)"),
    "Einsum": ("[1,3]", "[A,B]", 'y = Einsum<equation="ij,ij->ij">(x, w)'),
}


@pytest.mark.parametrize("command", ["fix", "simplify", "infer"])
@pytest.mark.parametrize("kind", DISPUTED)
def test_no_size_is_written_that_the_checker_rejects(kind, command):
    shape, result_shape, body = DISPUTED[kind]
    weights = {"scales": np.float32([1, 1, 0.7]), "step": np.array(4), "window": (8,), "w": (2, 3)}
    model = parse(f"(float{shape} x) => (float{result_shape} y) {{ {body} }}", 17, **weights)
    onnx.checker.check_model(model, full_check=True)
    check_results(model, through(command, model), feeds(model), rtol=0, atol=0)


@pytest.mark.parametrize("size", [2, "n"])
@pytest.mark.parametrize(("kernel", "stride"), [(2, 2), (3, 2), (3, 3), (4, 3)])
def test_a_window_longer_than_its_input_keeps_its_one_position(size, kernel, stride):
    """As at the end of a deep network on a small image."""
    body = f"p = MaxPool<kernel_shape=[{kernel}], strides=[{stride}]>(x) y = Shape(p)"
    model = parse(f"(float[1,1,{size}] x) => (int64[3] y) {{ {body} }}")
    check_results(model, through("simplify", model), feeds(model, range(1, 8)))
    assert check_shapes(model, feeds(model, range(1, 8))) > 0
