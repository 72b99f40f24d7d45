"""Small models for the tests of the Python package, and the judge of what a script makes of them."""

import numpy as np
import onnx
import onnxruntime

import suture
from graph_text import parse

X = np.array([[-2.0, 0.5, 3.0], [1.0, -1.0, 0.25]], np.float32)
W = np.arange(9, dtype=np.float32).reshape(3, 3) / 4 - 1


def load(text, opset=20, **weights):
    return suture.load(parse(text, opset, **weights))


def layer(opset=20):
    """y = -relu(x @ W)"""
    return load(
        "(float[n,3] x) => (float[n,3] y) { [mm] a = MatMul(x, w) [relu] b = Relu(a) [neg] y = Neg(b) }", opset, w=W
    )


def branching():
    """y = exp(x) if c else -x"""
    return load("""(float[n,3] x, bool c) => (float[n,3] y) {
        e = Exp(x)
        y = If(c) <then_branch = yes () => (float[n,3] t) { t = Identity(e) },
                   else_branch = no () => (float[n,3] f) { f = Neg(x) }> }""")


def run(model, **feed):
    """In the onnxruntime package, after ONNX's checker, so that neither is suture's own."""
    proto = model.to_proto()
    onnx.checker.check_model(proto, full_check=True)
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    return session.run(None, {name: np.asarray(value) for name, value in (feed or {"x": X}).items()})


def gives(model, *expected, **feed):
    for found, wanted in zip(run(model, **feed), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-6)


def ops(graph):
    return [node.op for node in graph.nodes]
