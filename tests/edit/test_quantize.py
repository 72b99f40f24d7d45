"""Quantizing weights and activations."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import numpy_helper

import suture
from graph_text import normal, parse

X = normal(5, 64, seed=1)
IDS = np.array([[0, 7, 39], [-1, 3, 3]])
LINEAR = parse("(float[N,64] x) => (float[N,48] y) { y = MatMul(x, w) }", w=normal(64, 48))
FOR_RUNTIME = ("--target", "onnxruntime")
# What rounding normal numbers to so many bits costs.
ERROR = {"int8": 0.012, "int4": 0.125}


def run(edited, *arrays, optimized=True):
    """Unlike `Edited.run`, this takes ONNX Runtime's own operators."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.optimized_model_filepath = str(edited.path.with_suffix(".optimized.onnx"))
    options.log_severity_level = 3
    if not optimized:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(edited.path, options)
    return session.run(None, dict(zip([port.name for port in session.get_inputs()], arrays, strict=True)))[0]


def kernels(edited):
    """The operators that the last `run` ran."""
    return [node.op_type for node in onnx.load(edited.path.with_suffix(".optimized.onnx")).graph.node]


def error(edit, model, result, *arrays):
    got, expected = (run(each, *arrays).astype(np.float64) for each in (result, edit.original(model)))
    assert got.shape == expected.shape
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)


def data(edit, *arrays):
    flags = []
    for array in arrays:
        np.savez(path := edit.fresh(".npz"), in0=array)
        flags += ["--data", path]
    return flags


def large(result):
    """The dtypes of the initializers that are large enough to be weights."""
    weights = [each for each in result.model.graph.initializer if np.prod(each.dims) > 500]
    return sorted(onnx.TensorProto.DataType.Name(each.data_type).lower() for each in weights)


def layer(ports, nodes, x, opset=17, **shapes):
    return parse(f"{ports} {{ {nodes} }}", opset, **{name: normal(*shape) for name, shape in shapes.items()}), x


ROWS, IMAGE = "(float[N,64] x) => (float[N,?] y)", "(float[N,8,6,6] x) => (float[N,?,?,?] y)"
LAYERS = {
    "matmul": (LINEAR, X),
    "odd sizes": layer("(float[N,75] x) => (float[N,67] y)", "y = MatMul(x, w)", normal(5, 75, seed=1), w=(75, 67)),
    "transposed": layer(ROWS, "t = Transpose(w)  y = MatMul(x, t)", X, w=(48, 64)),
    "weight first": layer("(float[64,N] x) => (float[48,N] y)", "y = MatMul(w, x)", X.T, w=(48, 64)),
    "batched": layer("(float[N,64] x) => (float[2,N,9] y)", "y = MatMul(x, w)", X, w=(2, 64, 9)),
    "gemm": layer(ROWS, "y = Gemm<transB=1>(x, w, b)", X, 11, w=(48, 64), b=(48,)),
    "scaled gemm": layer(ROWS, "y = Gemm<alpha=2.0, beta=3.0>(x, w, b)", X, w=(64, 48), b=(48,)),
    "conv": layer(IMAGE, "y = Conv<dilations=[2,1]>(x, w, b)", normal(2, 8, 6, 6, seed=1), w=(10, 8, 3, 3), b=(10,)),
    "groups": layer(IMAGE, "y = Conv<group=2>(x, w)", normal(2, 8, 6, 6, seed=1), w=(20, 4, 3, 3)),
    "deconv": layer(IMAGE, "y = ConvTranspose(x, w, b)", normal(2, 8, 6, 6, seed=1), w=(8, 9, 3, 3), b=(9,)),
    "table": layer("(int64[N,3] x) => (float[N,3,?] y)", "y = Gather(w, x)", IDS, w=(40, 96)),
    "odd table": layer("(int64[N,3] x) => (float[N,3,?] y)", "y = Gather(w, x)", IDS, w=(40, 35)),
    "branch": layer(
        ROWS,
        """s = ReduceMax<keepdims=0>(x)  c = Cast<to=9>(s)  y = If(c) <
           then_branch = a () => (float[N,48] p) { p = MatMul(x, w) },
           else_branch = b () => (float[N,48] q) { n = Neg(x)  q = MatMul(n, w) }>""",
        X,
        w=(64, 48),
    ),
}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("dtype", ERROR)
def test_each_layer_stays_close(edit, name, dtype):
    model, x = LAYERS[name]
    for flags in (), FOR_RUNTIME, ("--block-size", "16", *data(edit, x)):
        result = edit(model, "--quantize", dtype, *flags)
        onnx.checker.check_model(result.path, full_check=True)
        assert "float" not in large(result)
        assert 0 < error(edit, model, result, x) < ERROR[dtype], flags


@pytest.mark.parametrize("dtype", ERROR)
def test_a_default_session_computes_what_the_standard_form_says(edit, dtype):
    result = edit(LINEAR, "--quantize", dtype)
    for each in result, suture.load(result.path):
        if isinstance(each, suture.Model):
            each.simplify()
            each.save(result.path)
        np.testing.assert_allclose(result.run(X)[0], run(result, X, optimized=False), rtol=1e-4, atol=1e-4)
        assert "DequantizeLinear" in result.operators


@pytest.mark.parametrize(
    "head", ["t = Transpose(w)  y = MatMul(e, t)", "y = MatMul(e, copy)", "y = Gemm<transB=1>(e, w)"]
)
@pytest.mark.parametrize("flags", [("int8",), ("int4",), ("int4", *FOR_RUNTIME)])
def test_a_tied_weight_is_stored_once(edit, head, flags):
    table = normal(4000, 64)
    model = parse(f"(int64[N] x) => (float[N,4000] y) {{ e = Gather(w, x)  {head} }}", w=table, copy=table.T.copy())
    result = edit(model, "--quantize", *flags)
    assert result.path.stat().st_size < 1.4 * table.size * int(flags[0][3]) / 8
    assert error(edit, model, result, IDS[0]) < 1.5 * ERROR[flags[0]]
    assert ({"GatherBlockQuantized", "MatMulNBits"} <= set(result.operators)) == (len(flags) > 1)


def test_weights_that_differ_in_one_element_are_not_tied(edit):
    other = normal(64, 48)
    other[30, 20] = 9
    model = parse(ROWS + "{ a = MatMul(x, w)  b = MatMul(x, v)  y = Sub(a, b) }", w=normal(64, 48), v=other)
    assert large(edit(model, "--quantize", "int8")) == ["int8", "int8"]


def test_a_weight_that_is_read_in_several_parts(edit):
    w = normal(64, 20000)
    model = parse(ROWS + "{ a = MatMul(x, w)  b = Gemm<transB=1>(x, v)  y = Add(a, b) }", w=w, v=w.T.copy())
    result = edit(model, "--quantize", "int8")
    assert large(result).count("int8") == 2, "the codes and the zero points"
    assert error(edit, model, result, X) < ERROR["int8"]


@pytest.mark.parametrize("flags", [("int8",), ("int4",), ("int8", *FOR_RUNTIME), ("int4", *FOR_RUNTIME)])
def test_float16_weights_with_tiny_and_empty_channels(edit, flags):
    w = normal(64, 48) * np.where(np.arange(48) == 5, 0, 3e-4)
    model = parse("(float16[N,64] x) => (float16[N,48] y) { y = MatMul(x, w) }", w=w.astype(np.float16))
    assert error(edit, model, edit(model, "--quantize", *flags), X.astype(np.float16)) < ERROR[flags[0]]


def test_a_recurrent_layer(edit):
    text = "(float[T,1,64] x) => (float[T,1,1,16] y) { y = GRU<hidden_size=16>(x, w, r) }"
    model = parse(text, w=normal(1, 48, 64) / 8, r=normal(1, 48, 16) / 4)
    result = edit(model, "--quantize", "int8")
    assert large(result) == ["int8", "int8"] and error(edit, model, result, X[:, None]) < 0.02


def test_exceptions_and_rotary_tables_stay(edit):
    model = parse(
        """(float[3,64] x, int64[3] at) => (float[3,64] y) {
            c = Gather(cos, at)  r = Mul(x, c)  ["/first"] a = MatMul(r, u)  b = MatMul(a, v)  y = MatMul(b, w) }""",
        **{name: normal(64, 64, seed=seed) for seed, name in enumerate(["cos", "u", "v", "w"])},
    )
    result = edit(model, "--quantize", "int8", "--except", "/fir*", "--except", "w")
    assert {"cos", "u", "v.quantized", "w"} <= {each.name for each in result.model.graph.initializer}


@pytest.mark.parametrize("name", ["matmul", "conv"])
def test_data_keeps_the_outputs_closer_on_other_data(edit, name):
    model, x = LAYERS[name]
    width = x.shape[1]
    mixing = normal(3, width, seed=5)

    def correlated(seed):
        samples = (
            normal(100, *x.shape[2:], 3, seed=seed) @ mixing + normal(100, *x.shape[2:], width, seed=seed + 9) / 10
        )
        return np.moveaxis(samples, -1, 1).copy()

    plain = edit(model, "--quantize", "int4")
    calibrated = edit(model, "--quantize", "int4", *data(edit, correlated(1), correlated(2)))
    assert error(edit, model, calibrated, correlated(3)) < 0.75 * error(edit, model, plain, correlated(3))


def test_without_data_the_gain_of_a_normalization_tells_what_matters(edit):
    gain = np.where(np.arange(64) % 32 == 3, 30, 1).astype(np.float32)
    seen = parse(ROWS + "{ n = Mul(x, g)  y = MatMul(n, w) }", g=gain, w=normal(64, 48))
    hidden = edit(LINEAR, "--quantize", "int4")
    assert error(edit, seen, edit(seen, "--quantize", "int4"), X) < 0.6 * error(edit, LINEAR, hidden, X * gain)


def test_a_static_cnn_runs_in_integer_kernels(edit):
    dead = normal(8, 8, 3, 3, seed=2) / 8
    dead[3] = 1e-12
    model = parse(
        """(float[N,3,8,8] x) => (float[N,10] y) {
            a = Conv<pads=[1,1,1,1]>(x, w1, b)  r = Relu(a)  p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r)
            c = Conv<pads=[1,1,1,1]>(p, w2, b)  s = Add(c, p)  t = Relu(s)
            g = GlobalAveragePool(t)  f = Flatten(g)  y = Gemm(f, w3) }""",
        **{"w1": normal(8, 3, 3, 3) / 5, "w2": dead, "w3": normal(8, 10), "b": np.abs(normal(8))},
    )
    result = edit(model, "--quantize", "int8", "--activations", *data(edit, normal(64, 3, 8, 8, seed=3)))
    onnx.checker.check_model(result.path, full_check=True)
    assert error(edit, model, result, normal(8, 3, 8, 8, seed=4)) < 0.02
    run(result, normal(1, 3, 8, 8))
    assert kernels(result).count("QLinearConv") == 2 and kernels(result).count("QuantizeLinear") == 1
    assert {"QLinearAdd", "QGemm"} <= set(kernels(result)) and kernels(result)[-1] == "DequantizeLinear"
    assert result.ports("output") == ["y: float32[N,10]"] and result.operators[-2:] == [
        "QuantizeLinear",
        "DequantizeLinear",
    ]


def test_a_static_encoder_leaves_its_mask_a_float(edit):
    mask = np.where(np.arange(6) < 4, 0, np.finfo(np.float32).min).astype(np.float32)
    model = parse(
        """(float[N,6,32] x) => (float[N,6,32] y) {
            q = MatMul(x, wq)  v = MatMul(x, wv)  k = Transpose<perm=[0,2,1]>(v)  s = MatMul(q, k)  m = Add(s, mask)
            p = Softmax(m)  c = MatMul(p, v)  o = MatMul(c, wo)  y = Add(o, x) }""",
        **{name: normal(32, 32, seed=seed) / 12 for seed, name in enumerate(["wq", "wv", "wo"])},
        mask=mask,
    )
    result = edit(model, "--quantize", "int8", "--activations", *data(edit, normal(50, 6, 32, seed=3)))
    made_by = {node.output[0]: node.op_type for node in result.model.graph.node}
    products = [node for node in result.model.graph.node if node.op_type == "MatMul"]
    assert {made_by[name] for node in products for name in node.input} == {"DequantizeLinear"}
    assert error(edit, model, result, normal(4, 6, 32, seed=4)) < 0.01


@pytest.mark.parametrize("name", ["transposed", "gemm", "scaled gemm", "conv", "groups", "deconv", "batched", "branch"])
def test_each_layer_with_static_activations(edit, name):
    model, x = LAYERS[name]
    assert error(edit, model, edit(model, "--quantize", "int8", "--activations", *data(edit, x)), x) < 0.025


def test_refusals(edit):
    for flags, words in [
        (["int3"], "choose int8 or int4"),
        (["int4", "--block-size", "24"], "--block-size 24"),
        (["int8", "--activations"], "--data"),
        (["int4", "--activations", *data(edit, X)], "needs --quantize int8"),
        (["int8", *data(edit, X[:, :5])], "but the model takes"),
        (["int8", "--except", "Conv"], "Conv"),
    ]:
        assert words in edit.refusal(2, LINEAR, "--quantize", *flags)
    assert "not finite" in edit.refusal(1, LINEAR, "--quantize", "int8", *data(edit, X * np.nan))
    assert "left to quantize" in edit.refusal(1, edit(LINEAR, "--quantize", "int8"), "--quantize", "int8")
    broken = parse(ROWS + "{ y = MatMul(x, w) }", w=np.full((64, 48), np.inf, np.float32))
    assert "--except 'w'" in edit.refusal(1, broken, "--quantize", "int8")


def test_from_python(edit):
    model, steps = suture.load(LINEAR), []
    with pytest.raises(suture.ModelError, match="cosine similarity under"):
        model.quantize("int4", min_cosine=0.9999)
    with pytest.raises(ZeroDivisionError):
        model.quantize("int4", progress=lambda *_: 1 / 0)
    assert numpy_helper.to_array(model.to_proto().graph.initializer[0]).dtype == np.float32

    report = model.quantize("int8", data=[{"x": X}] * 2, min_cosine=0.999, progress=lambda *step: steps.append(step))
    assert report.changes["quantized_weight"] == 1
    assert steps == [*(("calibrating", done, 2) for done in range(3)), ("quantizing", 0, 1), ("quantizing", 1, 1)]
    np.testing.assert_allclose(model.run([X])[0], edit.original(LINEAR).run(X)[0], atol=0.3)
