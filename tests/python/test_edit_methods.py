"""The edits, as methods of a Model. What each does to real models is tested through the program."""

import numpy as np
import pytest

import suture
from scripts import W, X, gives, layer, load, ops, run

Y = -np.maximum(X @ W, 0)


def test_interface():
    model = layer()
    inner, relu = model.value("a"), model.node("relu")
    model.add_output(inner)
    model.rename(inner, "product")
    gives(model, Y, X @ W)
    model.drop_output("y")
    assert inner.name == "product" and not relu.is_alive
    model.add_input("unused", np.float32, [1])
    model.drop_input("unused")
    gives(model, X @ W)


def test_extract():
    model = layer()
    relu = model.node("relu")
    model.extract(relu.inputs, relu.output)
    assert model.nodes == (relu,)
    gives(model, np.maximum(X, 0), a=X)


def test_sizes():
    model = load("(float[1,3] x) => (float[1,3] y) { y = Reshape(x, s) }", s=np.array([1, 3]))
    model.make_batch_dynamic("N", verify=True)
    gives(model, X)
    model.pin_size("N", 2)
    assert model.outputs[0].shape == (2, 3)
    model.set_inputs("x:float64")
    gives(model, X, x=X.astype(np.float64))


@pytest.mark.parametrize("form", ["array", "list", "file"])
def test_constants(form, tmp_path):
    np.save(tmp_path / "w.npy", W.T)
    given = {"array": W.T, "list": W.T.tolist(), "file": tmp_path / "w.npy"}[form]
    model = layer()
    model.set_weight("w", given)
    model.remove_node(model.node("relu"))
    gives(model, -X @ W.T)
    model.freeze_input(model.inputs[0], given)
    np.testing.assert_allclose(model.run({})[0], -W.T @ W.T)


def test_join(tmp_path):
    model = layer()
    load("(float[n,3] p) => (float[n,3] q) { q = Abs(p) }", opset=13).save(tmp_path / "front.onnx")
    model.prepend(tmp_path / "front.onnx", connections={"q": "x"})
    model.append(layer())
    gives(model, -np.maximum(-np.maximum(abs(X) @ W, 0) @ W, 0), p=X)


def test_dtypes():
    model = layer()
    model.convert_floats(np.float16, exceptions="Neg", keep_io=True)
    assert (model.node("mm").output.dtype, model.node("neg").output.dtype) == (np.float16, np.float32)
    np.testing.assert_allclose(run(model)[0], Y, rtol=2e-3)
    model = load("(float[3,3] x) => (float[2,3] y) { y = Gather(x, i) }", i=np.array([2, 0]))
    model.narrow_int64()
    assert model.nodes[-1].inputs[1].dtype == np.int32
    gives(model, W[[2, 0]], x=W)


def test_a_loop_without_its_first_state():
    model = load("""(float[1,3] x, int64 count) => (float[1,3] y) {
        y = Loop(count, "", "") <body = step (int64 i, bool go, float[1,3] s) => (bool on, float[1,3] t) {
            on = Identity(go) t = Add(s, x) }> }""")
    with pytest.raises(suture.ModelError, match="does not match its body"):
        model.make_batch_dynamic()


def test_refusals():
    model = layer()
    with pytest.raises(suture.UsageError, match="another model"):
        model.add_output(layer().value("a"))
    with pytest.raises(suture.Error):
        model.set_weight("w", W[:2])
    assert ops(model) == ["MatMul", "Relu", "Neg"]
    gives(model, Y)
