"""Operators whose arguments or meaning differ between opsets."""

import numpy as np
import onnx
import pytest

import judge
import opsets
from single_nodes import Fixed, Node, Result, converts, integers, model_of, normal, refusal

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
