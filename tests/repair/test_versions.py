"""IR versions, opset imports, and nodes of another opset than their model's."""

import numpy as np
import pytest
from onnx import helper

from graph_text import normal
from repairing import parse

IMAGE = normal(2, 3, 4, 5)
SOFTMAX = "g (float[N,3,4,5] x) => (float[N,3,4,5] y) { y = Softmax <axis = 1> (x) }"


def softmax(axes):
    return np.exp(IMAGE) / np.exp(IMAGE).sum(axes, keepdims=True)


def on_image(body, shape="?,?,?,?", **header):
    return parse(f"g (float[N,3,4,5] x) => (float[{shape}] y) {body}", **header)


def test_a_missing_opset_is_told_from_the_nodes(repair):
    model = on_image("{ a = Softmax <axis = 1> (x) y = ReduceSum <axes = [0]> (a) }")
    del model.opset_import[:]
    assert repair.fixes(model, "missing_opset").opset_import[0].version == 12
    repair.gives([IMAGE], softmax((1, 2, 3)).sum(0, keepdims=True))


@pytest.mark.parametrize("versions", [[], [11, 13], [99]])
def test_an_opset_in_doubt_is_left_to_the_user(repair, versions):
    model = parse(SOFTMAX)
    del model.opset_import[:]
    model.opset_import.extend(helper.make_opsetid("", version) for version in versions)
    assert "--assume-opset" in repair.refusal(model)
    repair.fix(model, "--assume-opset", 11)
    repair.gives([IMAGE], softmax((1, 2, 3)))


def test_of_two_imports_the_one_that_fits_is_taken(repair):
    model = on_image("{ y = ReduceMax <axes = [1]> (x) }", imports=', "ai.onnx": 18')
    assert [each.version for each in repair.fixes(model, "duplicate_opset").opset_import] == [17]
    repair.gives([IMAGE], IMAGE.max(1, keepdims=True))


SCALES = "<float[4] s = {1, 1, 2, 1}>"
MISMATCHES = {
    "split_count": (18, "{ y, b = Split <axis = 2> (x) }", IMAGE[:, :, :2]),
    "slice": (13, "{ y = Slice <starts = [1], ends = [3], axes = [3]> (x) }", IMAGE[..., 1:3]),
    "clip": (13, "{ y = Clip <min = 0.0, max = 1.0> (x) }", IMAGE.clip(0, 1)),
    "pad": (13, "{ y = Pad <pads = [0,0,0,1,0,0,0,0]> (x) }", np.pad(IMAGE, [(0, 0)] * 3 + [(1, 0)])),
    "resize": (13, SCALES + "{ y = Resize(x, s) }", IMAGE.repeat(2, 2)),
    "newer_operator": (13, "{ y = Trilu(x) }", np.triu(IMAGE)),
    "newer_input": (17, "<int64[1] a = {1}> { y = ReduceMin(x, a) }", IMAGE.min(1, keepdims=True)),
}


@pytest.mark.parametrize("name", MISMATCHES)
def test_a_node_of_another_opset_is_converted(repair, name):
    opset, body, expected = MISMATCHES[name]
    assert repair.fixes(on_image(body, opset=opset), "opset_mismatch").opset_import[0].version == opset
    repair.gives([IMAGE], expected)


def test_a_function_with_a_node_of_another_opset(repair):
    function = """<domain: "local", opset_import: ["": 17]> f <which> (a) => (b) {
        b = ReduceSum <axes: ints = @which> (a) }"""
    repair.fixes(on_image("{ y = local.f <which = [2]> (x) }" + function, imports=', "local": 1'), "opset_mismatch")
    repair.gives([IMAGE], IMAGE.sum(2, keepdims=True))


def test_a_node_that_fits_no_opset_is_refused(repair):
    assert "Relu has no attribute slope" in repair.refusal(on_image("{ y = Relu <slope = 0.1> (x) }"))


BIAS = np.float32([1, 2, 3]).reshape(3, 1, 1)
FIRST_ROW_NEGATED = np.concatenate([-IMAGE[:, :1], IMAGE[:, 1:]], 1)
REMOVED = {
    "Affine <alpha = 2.0, beta = 1.0> (x)": 2 * IMAGE + 1,
    "Scale <scale = 3.0> (x)": 3 * IMAGE,
    "ImageScaler <scale = 0.5, bias = [1.0, 2.0, 3.0]> (x)": IMAGE / 2 + BIAS,
    "ScaledTanh <alpha = 2.0, beta = 0.5> (x)": 2 * np.tanh(IMAGE / 2),
    "ParametricSoftplus <alpha = 2.0, beta = 0.5> (x)": 2 * np.log1p(np.exp(IMAGE / 2)),
    "Crop <border = [1, 2, 0, 1]> (x)": IMAGE[:, :, 2:-1, 1:],
    "Crop <border = [1, 2, 0, 0], scale = [1, 3]> (x)": IMAGE[:, :, 2:3, 1:4],
    "ConstantFill <value = 2.0> (x)": np.full_like(IMAGE, 2),
    "ConstantFill <shape = [1, 2, 3, 4]> ()": np.zeros((1, 2, 3, 4), np.float32),
    "ConstantFill <input_as_shape = 1, extra_shape = [2, 3, 4], value = 1.0> (one)": np.ones((1, 2, 3, 4), np.float32),
    "DynamicSlice(x, one, two, one)": IMAGE[:, 1:2],
    "Upsample(x, s)": IMAGE.repeat(2, 2),
    "Scatter <axis = 1> (x, first, negated)": FIRST_ROW_NEGATED,
}


def test_removed_operators(repair):
    outputs = ", ".join(f"float[?,?,?,?] y{k}" for k in range(len(REMOVED)))
    nodes = " ".join(f"y{k} = {call}" for k, call in enumerate(REMOVED))
    text = f"""g (float[N,3,4,5] x, int64[N,1,4,5] first, float[N,1,4,5] negated) => ({outputs})
        <int64[1] one = {{1}}, int64[1] two = {{2}}, float[4] s = {{1, 1, 2, 1}}> {{ {nodes} }}"""
    repair.fixes(parse(text, opset=13), "removed_operator")
    repair.gives([IMAGE, np.zeros((2, 1, 4, 5), np.int64), -IMAGE[:, :1]], *REMOVED.values())


def test_a_removed_operator_in_an_old_opset(repair):
    repair.fixes(
        on_image("{ y = ImageScaler <bias = [1.0, 2.0, 3.0]> (x) }", opset=8, ir_version=4), "removed_operator"
    )
    repair.gives([IMAGE], IMAGE + BIAS)


@pytest.mark.parametrize("opset", [7, 12])
def test_mxnet_models(repair, opset):
    body = """<float[3] k = {1, 2, 3}, float[3] zero = {0, 0, 0}, float[3] one = {1, 1, 1}> {
        a = BatchNormalization <spatial = 0, epsilon = 0.0> (x, one, k, zero, one)  y = PRelu(a, k) }"""
    repair.fixes(on_image(body, opset=opset), "batch_norm_spatial", "prelu_slope")
    repair.gives([IMAGE], np.where(IMAGE + BIAS < 0, BIAS, 1) * (IMAGE + BIAS))


def test_slopes_that_fit_the_last_axis_are_meant_for_it(repair):
    repair.fixes(parse("g (float[N,3,3] x) => (float[N,3,3] y) <float[3] k = {1, 2, 3}> { y = PRelu(x, k) }"))


@pytest.mark.parametrize("version", [3, 6, 13])
def test_an_ir_version_on_request(repair, version):
    model = on_image("<float[1] w = {2}> { y = Mul(x, w) }", ir_version=10)
    assert repair.fix(model, "--ir-version", version).ir_version == version
    repair.gives([IMAGE], 2 * IMAGE)


def test_functions_are_inlined_for_an_ir_version_without_them(repair):
    body = '{ y = local.f(x) } <domain: "local", opset_import: ["": 17]> f (a) => (b) { b = Neg(a) }'
    assert repair.fix(on_image(body, imports=', "local": 1'), "--ir-version", 7).ir_version == 7
    repair.gives([IMAGE], -IMAGE)


def test_an_ir_version_that_lacks_a_dtype_is_refused(repair):
    model = parse("g (float[N] x) => (float8e5m2[N] y) { y = Cast <to = 19> (x) }", opset=19, ir_version=9)
    assert "--ir-version 9" in repair.refusal(model, "--ir-version", 8)
