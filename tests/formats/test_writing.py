"""The ONNX writer at its limits."""

import os

import numpy as np
import onnx
import pytest

from commands import call
from graph_text import parse


@pytest.mark.parametrize(("depth", "status"), [(31, 0), (32, 1)])
def test_what_is_written_is_shallow_enough_to_parse(tmp_path, depth, status):
    """The shapes that are written into the innermost graph add to the depth."""
    text = "y0 = Neg(x)"
    for k in range(depth):
        sides = f"then_branch = t{k} () => (y{k}) {{ {text} }}, else_branch = e{k} () => (z{k}) {{ z{k} = Relu(x) }}"
        text = f"y{k + 1} = If<{sides}>(c)"
    onnx.save(parse(f"(float[n,4] x, bool c) => (float[n,4] y{depth}) {{ {text} }}"), tmp_path / "in.onnx")
    done = call("infer", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx")
    assert done.returncode == status, done.stderr
    assert "31 branches" in done.stderr if status else onnx.load(tmp_path / "out.onnx").graph.node


def test_an_input_that_is_a_hard_link_of_the_output_keeps_its_weights(tmp_path):
    model = parse("(int64[1] i) => (float[1] y) { y = Gather(w, i) }", w=np.ones(5000, np.float32))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="model.onnx.data")
    os.link(tmp_path / "model.onnx", tmp_path / "kept.onnx")
    call("edit", tmp_path / "kept.onnx", "-o", tmp_path / "model.onnx", "--set-weight", "w", "9", check=True)
    for name, value in (("kept.onnx", 1), ("model.onnx", 9)):
        assert (onnx.numpy_helper.to_array(onnx.load(tmp_path / name).graph.initializer[0]) == value).all()
