"""Operators whose arguments or meaning differ between opsets."""

import numpy as np
import onnx
import pytest

import judge
import opsets
from graph_text import parse
from single_nodes import Fixed, Node, Result, by_reference, converts, integers, model_of, normal, refusal
from soundness import check_results, plain_session, through

f32 = np.float32
IMAGE = normal(2, 3, 5, 6)
SOFTMAXES = ("Softmax", "LogSoftmax", "Hardmax")
REDUCTIONS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]


def floats(*values):
    return Fixed(np.array(values, f32))


def test_up_from_the_first_opsets():
    x, channels = IMAGE, normal(3)
    along = channels[:, None, None]
    a, b, c = normal(2, 3), normal(3, 4), normal(4)
    statistics = [channels, channels, channels, abs(channels)]
    converts(
        [
            Node("Add", x, channels, broadcast=1, axis=1, expect=x + along),
            Node("Mul", x, x[0, 0], broadcast=1, consumed_inputs=[0, 0], expect=x * x[0, 0]),
            Node("Gemm", a, b, c, broadcast=1, expect=a @ b + c),
            Node("PRelu", x, channels, expect=np.where(x < 0, x * along, x)),
            Node("Cast", x, to="INT32", expect=x.astype(np.int32)),
            Node("Concat", a, a, expect=np.hstack([a, a])),
            Node("Reshape", a, shape=[3, 2], expect=a.reshape(3, 2)),
            Node("Pad", a, paddings=[1, 0, 0, 2], value=3.0, expect=np.pad(a, [(1, 0), (0, 2)], constant_values=3)),
            Node("GlobalLpPool", x, p=1.0, expect=abs(x).sum((2, 3), keepdims=True)),
            Node("Upsample", x, height_scale=2.0, width_scale=3.0, expect=x.repeat(2, 2).repeat(3, 3)),
            Node("Dropout", a, is_test=1, expect=a),
            Node("Clip", a, min=0.0, expect=a.clip(0)),
            Node(
                "BatchNormalization",
                x,
                *statistics,
                is_test=1,
                consumed_inputs=[0, 0, 0, 1, 1],
                expect=(x - along) / np.sqrt(abs(along) + 1e-5) * along + along,
            ),
        ],
        source=1,
        to=[11, 20],
    )


def test_up_from_opset_9():
    x = IMAGE
    converts(
        [
            *(Node(name, x, axis=axis) for name in SOFTMAXES for axis in (0, 2, 3)),
            Node("Softmax", x),
            Node("Slice", x, starts=[1, -3], ends=[2, 99], axes=[1, 3]),
            Node("TopK", x, k=2, axis=2, outputs=2),
            Node("Clip", x, min=-0.5, max=0.25),
            Node("Pad", x, pads=[0, 0, 1, 2, 0, 0, 2, 1], mode="reflect"),
            Node("Split", x, axis=3, outputs=3),
            Node("Split", x, axis=2, split=[1, 4], outputs=2),
            Node("Squeeze", x[:1], axes=[0]),
            Node("Unsqueeze", x, axes=[0, 3]),
            Node("ReduceMean", x, axes=[1, 2], keepdims=0),
            Node("ReduceSum", x),
            Node("Scatter", normal(3, 3), np.array([[1, 0, 2]]), normal(1, 3)),
            Node("Upsample", x, floats(1, 1, 1.5, 2.5)),
            Node("Upsample", x, floats(1, 1, 2, 2), mode="linear"),
            Node("Dropout", x, ratio=0.3),
            Node("BatchNormalization", x, normal(3), normal(3), normal(3), abs(normal(3))),
        ],
        source=9,
        to=[11, 13, 21],
        dynamic=True,
    )


def test_up_from_the_first_resize_and_roi_align():
    scales = [(1, 1, 1.7, 2), (1, 1, 0.6, 0.7), (1, 1, 0.6, 1.5)]
    boxes = np.array([[0.5, 1, 4, 3.5], [2, 2, 2.2, 2.4]], f32)
    nodes = [Node("Resize", IMAGE, floats(*each), mode=mode) for each in scales for mode in ("nearest", "linear")]
    nodes += [Node("Resize", IMAGE, np.array(scales[2], f32)), Node("RoiAlign", IMAGE, boxes, [1, 0], output_height=2)]
    converts(nodes, source=10, to=[11, 19])


def test_up_from_opsets_12_and_18():
    grid = normal(2, 2, 3, 2)
    converts([Node("Resize", IMAGE, floats(), floats(), [2, 3, 7, 4])], source=12, to=[18])
    converts(
        [
            *(Node("GridSample", IMAGE, grid, mode=mode) for mode in ("bilinear", "bicubic", "nearest")),
            Node("GridSample", IMAGE, grid),
            Node("DFT", normal(2, 4, 5, 1)),
            Node("GroupNormalization", normal(2, 6, 4), normal(2), normal(2), num_groups=2),
        ],
        source=18,
        to=[18, 21],
    )


@pytest.mark.parametrize("dynamic", [False, True])
def test_down_from_opset_21(dynamic):
    x, rows = IMAGE, normal(7, 3)
    nothing = Fixed(np.array([], np.int64))
    converts(
        [
            *(Node(name, x, axis=axis) for name in SOFTMAXES for axis in (1, -1)),
            Node("Softmax", x),
            *(Node("Reduce" + name, abs(x), [1, -1], keepdims=0) for name in REDUCTIONS),
            *(Node("Reduce" + name, abs(x), nothing, noop_with_empty_axes=1) for name in REDUCTIONS),
            Node("ReduceSum", x, nothing),
            *(Node("Reduce" + name, abs(x), np.array([-1, 1]), keepdims=len(name) % 2) for name in REDUCTIONS),
            *(Node("Reduce" + name, abs(x), np.array([1]), noop_with_empty_axes=1) for name in REDUCTIONS),
            *(Node(name, integers(4, 9, low=0, high=9), np.array([1])) for name in ("ReduceMean", "ReduceMin")),
            Node("ReduceMean", x, nothing.array, noop_with_empty_axes=1),
            Node("ReduceMax", x, nothing.array, keepdims=0),
            Node("MeanVarianceNormalization", x),
            Node("ArgMax", integers(4, 9, low=0, high=2), axis=1, select_last_index=1),
            Node("ArgMin", integers(4, 9, low=0, high=2), select_last_index=1, keepdims=0),
            Node("Shape", rows, start=-1),
            Node("Shape", x, end=2),
            Node("Split", rows, num_outputs=3, outputs=3),
            Node("Split", x, axis=3, num_outputs=2, outputs=2),
            Node("Pad", x, [1, 0, 2, 3], np.array(7, f32), [-1, 0]),
            Node("Pad", x, np.array([1, 2, 2, 0]), None, [2, 3], mode="wrap"),
            Node("Resize", x, None, floats(2, 1.5), axes=[3, 2], mode="linear"),
            Node("Resize", x, None, None, np.array([4, 9]), axes=[2, 3]),
            Node("Reshape", normal(0, 3, 4), [3, 4, 0], allowzero=1),
            Node("Reshape", normal(0, 3), np.array([3, 0]), allowzero=1),
            Node("Reshape", x, np.array([6, 30]), allowzero=1),
            Node("Dropout", x, np.array(0.5, f32), outputs=2),
            Node("Pow", abs(x), integers(6, low=-2, high=3)),
            Node("Constant", value_ints=[1, 2]),
            Node("Constant", value_float=2.5),
            Node("Cast", x, to=onnx.TensorProto.FLOAT16, saturate=1),
            Node("AveragePool", x, kernel_shape=[2, 2], dilations=[1, 1]),
            Node(
                "RoiAlign", x, floats(0, 1, 3, 4).array[None], [1], coordinate_transformation_mode="output_half_pixel"
            ),
            Node("QuantizeLinear", x, np.array(0.1, f32), output_dtype=onnx.TensorProto.INT8),
        ],
        source=21,
        to=[11, 13, 17, 19],
        dynamic=dynamic,
    )


def test_dft_and_grid_sample_keep_their_kernels():
    nodes = [Node("DFT", normal(2, 4, 5, 1)), Node("DFT", normal(2, 4, 5, 2), None, Fixed(np.array(1)))]
    nodes += [Node("GridSample", IMAGE, normal(2, 2, 3, 2), mode=mode) for mode in ("linear", "cubic")]
    assert converts(nodes, source=20, to=[17]).op_types == {"DFT": 2, "GridSample": 2}


def test_batch_first_recurrence():
    x, first = normal(2, 5, 3), normal(2, 1, 4)
    weights = [Fixed(normal(1, 12, 3)), Fixed(normal(1, 12, 4)), None, None]
    model, feed = model_of(
        [Node("GRU", x.swapaxes(0, 1), *weights, first.swapaxes(0, 1), hidden_size=4, outputs=2)], 14
    )
    y, last = judge.run(Result(model).session, feed)
    expect = [y.transpose(2, 0, 1, 3), last.swapaxes(0, 1)]
    converts([Node("GRU", x, *weights, first, hidden_size=4, layout=1, outputs=2, expect=expect)], source=14, to=[13])


def test_no_window_starts_in_the_padding():
    """The checker's inference would otherwise contradict the declared shapes."""
    windows = [
        {"kernel_shape": [2, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]},
        {"kernel_shape": [1, 3], "strides": [3, 2]},
        {"kernel_shape": [1, 1], "strides": [2, 2]},
    ]
    nodes = [Node("MaxPool", IMAGE, ceil_mode=1, outputs=count, **each) for each in windows for count in (1, 2)]
    nodes += [Node("AveragePool", IMAGE, ceil_mode=1, count_include_pad=k, **each) for each in windows for k in (0, 1)]
    converts(nodes, source=22, to=[20])


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(("own", "wanted"), [(19, 18), (18, 19), (22, 11), (11, 22)])
def test_average_pool_keeps_its_divisor_across_opset_19(own, wanted, dynamic):
    """ONNX Runtime divides a window that `ceil_mode` cuts short by another count from opset 19 on."""
    windows = [{"pads": [1, 1]}, {"pads": [0, 2]}, {"pads": [2, 0]}, {"auto_pad": "VALID"}, {"auto_pad": "SAME_UPPER"}]
    pool = {"kernel_shape": [3], "strides": [2], "ceil_mode": 1, "count_include_pad": 1}
    nodes = [Node("AveragePool", normal(1, 2, size), **pool, **each) for size in (2, 6, 7) for each in windows]
    model, feed = model_of(nodes, own)
    for port in model.graph.input if dynamic else []:
        port.type.tensor_type.shape.dim[2].dim_param = port.name
    right = judge.run(plain_session(model), feed)
    judge.compare(Result(model, wanted).session, feed, right, 1e-5, 1e-6)


def test_an_attention_mask_is_broadcast_in_opset_23_and_padded_in_24():
    q, k, v, column = normal(1, 2, 3, 4), normal(1, 2, 5, 4), normal(1, 2, 5, 4), normal(3, 1)
    every_key, first_key = by_reference("Attention", q, k, v).expect, v[:, :, :1].repeat(3, 2)
    for mask in (column, np.ones((3, 1), bool)):
        converts([Node("Attention", q, k, v, mask, expect=every_key)], source=23, to=[20, 24])
        converts([Node("Attention", q, k, v, mask, expect=first_key)], source=24, to=[20, 23])


def test_no_axes_go_down_to_opset_11():
    """Before opset 13, `axes` is an attribute that cannot be empty."""
    x, nothing = normal(2, 3), Fixed(np.zeros(0, np.int64))
    converts([Node(name, x, nothing, expect=x) for name in ("Unsqueeze", "Squeeze")], source=13, to=[11])
    assert "an empty list of axes" in refusal([Node("Squeeze", x[:1], nothing)], source=13, opset=11)


def test_an_integer_exponent_keeps_its_parity_in_opset_11():
    ones = -np.ones(2, f32)
    nodes = [
        Node("Pow", ones, np.array([2**24 + 1, 2]), expect=f32([-1, 1])),
        Node("Pow", ones.astype(np.float16), Fixed(np.array(2049)), expect=np.float16([-1, -1])),
        Node("Pow", np.int32([3, -7]), np.int32([19, 11])),
    ]
    converts(nodes, source=15, to=[11])
    assert "pass --opset 12" in refusal([Node("Pow", integers(2), integers(2))], source=15, opset=11)


def test_a_reshape_of_an_empty_input_goes_below_opset_14():
    """There a size of 0 copies the input's, so the plain node is right only if the user says that none is empty."""
    text = "(float[n,m] x) => (y) { n = Shape<end=1>(x) m = Shape<start=1>(x) s = Concat<axis=0>(m, n)"
    model = parse(text + " y = Reshape<allowzero=1>(x, s) }")
    exact = through("fix", model, "--opset", 13)
    check_results(model, exact, [{"x": normal(0, 3)}, {"x": normal(3, 0)}, {"x": normal(2, 3)}])
    plain = through("fix", model, "--opset", 13, "--assume", "no_empty_inputs")
    check_results(model, plain, [{"x": normal(2, 3)}])
    assert len(plain.graph.node) < len(exact.graph.node)


NESTED = """
<ir_version: 10, opset_import: ["": 18, "local": 1]>
main (float[n, 4, 5] x, bool c) => (float[n, ?, ?] y) {
  z = local.Smooth<along = 1>(x)
  w = local.Twice(z)
  y = If(c) <
    then_branch = yes () => (float[n, ?, ?] a) { axes = Constant<value_ints = [1]>() a = ReduceMax(w, axes) },
    else_branch = no () => (float[n, ?, ?] b) { b = Mish(w) }>
}
<domain: "local", opset_import: ["": 18]> Smooth<along>(x) => (y) { y = Softmax<axis: int = @along>(x) }
<domain: "local", opset_import: ["": 18]> Twice(x) => (y) { y = Add(x, x) }
"""


@pytest.mark.parametrize(("opset", "functions"), [(11, 0), (21, 2)])
def test_subgraphs_and_functions(opset, functions):
    model = onnx.parser.parse_model(NESTED)
    before, after = Result(model), Result(model, opset)
    assert len(after.model.functions) == functions
    for condition in (True, False):
        feed = {"x": normal(3, 4, 5), "c": np.array(condition)}
        judge.compare(after.session, feed, judge.run(before.session, feed), 1e-5, 1e-6)


def test_a_refusal_names_every_obstacle_and_the_lowest_opset():
    nodes = [
        Node("Resize", IMAGE, None, floats(1, 1, 0.5, 0.5), mode="linear", antialias=1),
        Node("RoiAlign", IMAGE, normal(1, 4), [0]),
        Node("DFT", IMAGE[..., :2], None, np.array(1)),
    ]
    said = refusal(nodes, source=21, opset=13)
    for words in (
        "Resize: antialiasing",
        "RoiAlign: half_pixel",
        "DFT: opset 13 has no such operator",
        "pass --opset 20",
    ):
        assert words in said
    assert "pass --opset 21" in refusal(nodes[1:2], source=21, opset=22)


@pytest.mark.parametrize("opset", [None, 13, 21])
def test_a_slice_of_the_onnx_backend_models(opset):
    chosen = opsets.samples(every=47)
    verdicts = {s.folder.name: judge.verdict_of(lambda s=s: s.check(opsets.with_suture, opset)) for s in chosen}
    failures = {name: verdict for name, verdict in verdicts.items() if verdict[0] != "pass"}
    assert all(opset == 13 and kind == "refused" for kind, _ in failures.values()), failures
    assert len(failures) < len(chosen) / 4
