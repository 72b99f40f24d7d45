"""Rules may pass any dtype to any operator, whatever the schema and ONNX Runtime lack."""

import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

import judge
from single_nodes import Fixed, Node, Result, by_reference, converts, integers, model_of, normal, refusal

INTEGERS = (np.int8, np.uint8, np.int16, np.int32, np.int64)


def test_the_table_is_that_of_the_installed_runtime():
    table = (judge.ROOT / "passes" / "targets" / "tables" / "onnxruntime@1.26.target").read_text()
    fresh = subprocess.run(
        [sys.executable, judge.ROOT / "tools" / "kernel_table.py"], capture_output=True, text=True, check=True
    )
    assert table == fresh.stdout, f"ONNX Runtime is now {onnxruntime.__version__}: run tools/kernel_table.py"


def movements(x):
    return [
        by_reference("Where", normal(4, 4) > 0, x, x[::-1]),
        by_reference("Pad", x, [1, 0, 0, 2]),
        by_reference("Trilu", x),
        by_reference("Tile", x, [2, 1]),
        by_reference("Equal", x, x.T),
        by_reference("Greater", x, x.T),
        by_reference("NonZero", x),
        by_reference("DepthToSpace", x.reshape(1, 4, 2, 2), blocksize=2),
        by_reference("SpaceToDepth", x[None, None], blocksize=2),
        Node("Resize", x, None, None, [8, 12], expect=x.repeat(2, 0).repeat(3, 1)),
        by_reference("ArgMax", x, axis=1),
        by_reference("Max", x, x.T),
        by_reference("Min", x, x.T),
        by_reference("Add", x, x.T),
        by_reference("Mul", x, x.T),
        Node("ReduceMax", x, [1], keepdims=0, expect=x.max(1)),
        Node("ReduceSum", x, [1], keepdims=0, expect=x.sum(1).astype(x.dtype)),
        Node(
            "ScatterElements",
            x[0],
            [1, 1],
            x[1, :2],
            reduction="max",
            expect=np.where([0, 1, 0, 0], x[[0, 1, 1], [1, 0, 1]].max(), x[0]),
        ),
    ]


def test_bool():
    a, b = normal(4, 4) > 0, normal(4, 4) > 0
    bitwise = [by_reference("Bitwise" + name, a, b) for name in ("And", "Or", "Xor")] + [by_reference("BitwiseNot", a)]
    converts([Node("ReduceMax", a[:0], [0], expect=np.zeros((1, 4), bool))], 20, [13])
    converts(movements(a) + bitwise + [Node("MatMul", a, b, expect=a @ b)], 20, [11, 13, 20], built=True)


def test_integers():
    nodes = []
    for dtype in INTEGERS:
        x, shifts = integers(4, 4, low=-120, high=120, dtype=dtype), integers(4, low=0, high=7, dtype=dtype)
        nodes += movements(x) + [Node(name, x, expect=x) for name in ("Floor", "Ceil", "Round")]
        nodes += [
            Node("IsNaN", x, expect=x != x),
            Node("Relu", x, expect=x.clip(0)),
            Node("PRelu", x, x[0], expect=np.where(x < 0, x * x[0], x)),
            Node("MatMul", x, x, expect=x @ x),
            Node("Gemm", x, x, x[0], transB=1, expect=x @ x.T + x[0]),
            Node("CumSum", x, Fixed(np.array(1)), expect=x.cumsum(1).astype(dtype)),
            Node("BitShift", x, shifts, direction="LEFT", expect=x << shifts),
            Node("BitShift", x, shifts, direction="RIGHT", expect=x >> shifts),
        ]
    converts(nodes, 20, [13, 20], built=True)


def test_float16_is_cast_only_where_the_runtime_does_not_widen_it():
    x = normal(4, 4, dtype=np.float16)
    kept = [by_reference(name, x) for name in ("Erf", "Softplus", "Atan", "Relu", "Softmax")] + [
        by_reference("MatMul", x, x)
    ]
    assert "Cast" not in converts(kept, 20, built=True).op_types
    half = onnx.TensorProto.FLOAT16
    converts(
        [*movements(x), by_reference("EyeLike", normal(2, 3), dtype=half), by_reference("Celu", x)],
        20,
        [11, 20],
        built=True,
    )


def test_float64_is_moved_exactly():
    converts(movements(normal(4, 4, dtype=np.float64)), 20, [11, 20], built=True, tolerance=1e-13)


BFLOAT16 = """
<ir_version: 10, opset_import: ["": 22]>
main (bfloat16[1, 1, 2, 2] x) => (bfloat16[1, 1, 1, 1] y) { z = MatMul(x, x) y = Conv(z, x) }
"""


@pytest.mark.parametrize(("opset", "op_types"), [(22, "MatMul Conv"), (20, "MatMul Cast Cast Conv Cast")])
def test_bfloat16_is_cast_only_where_the_opset_lacks_it(tmp_path, opset, op_types):
    source, out = tmp_path / "in.onnx", tmp_path / "out.onnx"
    onnx.save(onnx.parser.parse_model(BFLOAT16), source)
    judge.suture("fix", source, "-o", out, "--opset", opset)
    onnx.checker.check_model(out, full_check=True)
    assert [node.op_type for node in onnx.load(out).graph.node] == op_types.split()


def test_an_integer_convolution_is_exact():
    counts = integers(1, 2, 4, 4, low=-(2**29), high=2**29)
    converts([Node("Conv", counts, counts, expect=(counts**2).sum().reshape(1, 1, 1, 1))], 20, built=True)


def test_defective_kernels_are_avoided():
    a, b = integers(2, 8, 16, low=-(2**33), high=2**33)
    large = integers(16, low=-(2**62), high=2**62)
    special = np.array([np.inf, -np.inf, np.nan, 1], np.float32)
    places = integers(5000, 1, low=0, high=2)
    result = converts(
        [
            Node("Max", a, b, expect=np.maximum(a, b)),
            Node("Min", a, b, expect=np.minimum(a, b)),
            Node("Clip", a, np.array(0), np.array(2**31 + 5), expect=a.clip(0, 2**31 + 5)),
            Node("Sign", a, expect=np.sign(a)),
            Node("Relu", a, expect=a.clip(0)),
            Node("ReduceMax", a[:0], [0], keepdims=0, expect=np.full(16, np.iinfo(np.int64).min)),
            Node("ReduceMax", a, [1], expect=a.max(1, keepdims=True)),
            Node("ReduceMin", a, keepdims=0, expect=a.min()),
            Node("Mod", large, large[::-1] // 999, fmod=1, expect=np.fmod(large, large[::-1] // 999)),
            Node("Clip", special, np.array(0, np.float32), expect=np.maximum(special, 0)),
            Node(
                "ScatterND",
                np.zeros(2, int),
                places,
                np.ones(5000, int),
                reduction="add",
                expect=np.bincount(places[:, 0]),
            ),
        ],
        20,
        built=True,
        dynamic=True,
    )
    assert "ScatterND" not in result.op_types


def test_nodes_of_a_file_that_run_are_left_alone():
    nodes = [
        Node("Max", integers(3), integers(3)),
        Node("Clip", normal(3), np.array(0, np.float32)),
        Node("Gelu", normal(3)),
    ]
    model = model_of(nodes, 20)[0]
    assert Result(model).model.graph.node == model.graph.node


@pytest.mark.parametrize("opset", [13, 20])
def test_a_dtype_with_no_stand_in_is_refused(opset):
    assert "Relu on string" in refusal([Node("Relu", np.array(["a"], object))], 20, opset, built=True)
