"""Graph text through `suture fix --target`, beside what the original computes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

from commands import call
from graph_text import parse
from runtimes import compare


def in_onnxruntime(path, feed):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    return ort.InferenceSession(str(path), options).run(None, feed)


def dtype_of(port):
    return onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)


def draw(port, numbers):
    """Integers are from -3 to 3. Floats are multiples of 1/64, which float16 holds exactly."""
    shape, dtype = [size.dim_value or 3 for size in port.type.tensor_type.shape.dim], dtype_of(port)
    if dtype.kind == "f":
        return np.asarray(numbers.integers(-192, 193, shape) / 64, dtype)
    return np.asarray(numbers.integers(0, 2, shape) if dtype.kind == "b" else numbers.integers(-3, 4, shape)).astype(
        dtype
    )


@dataclass
class Retargeted:
    source: Path
    path: Path
    said: str

    @property
    def graph(self):
        return onnx.shape_inference.infer_shapes(onnx.load(self.path)).graph

    @property
    def operators(self):
        return [node.op_type for node in self.graph.node]

    def check(self, run=in_onnxruntime, draws=8, tolerance=1e-5):
        onnx.checker.check_model(self.path, full_check=True)
        numbers = np.random.default_rng(0)
        original, ports = onnx.load(self.source).graph, self.graph.input
        for _ in range(draws):
            feed = {port.name: draw(port, numbers) for port in original.input}
            got = run(self.path, {port.name: feed[port.name].astype(dtype_of(port)) for port in ports})
            compare(got, in_onnxruntime(self.source, feed), tolerance, tolerance)
        return self


def _fix(folder, target, text, weights):
    onnx.save(parse(text, **weights), folder / "in.onnx")
    return call("fix", folder / "in.onnx", "-o", folder / "out.onnx", "--target", target)


def retarget(folder, target, text, **weights):
    done = _fix(folder, target, text, weights)
    assert done.returncode == 0, done.stderr
    return Retargeted(folder / "in.onnx", folder / "out.onnx", done.stdout + done.stderr)


def refusal(folder, target, text, **weights):
    done = _fix(folder, target, text, weights)
    assert done.returncode in {1, 2, 3}, done.stderr
    assert not (folder / "out.onnx").exists()
    return done.stderr
