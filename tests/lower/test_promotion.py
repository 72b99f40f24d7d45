"""Type promotion, for every pair of dtypes and each kind of operand, against `torch.result_type`."""

import itertools

import onnx
import torch

import judge
from oracle import check, floats, ints

DTYPES = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
DTYPES += [torch.float16, torch.bfloat16, torch.float32, torch.float64]


def test_every_pair(tmp_path):
    tensors = tuple(torch.ones(shape, dtype=dtype) for dtype in DTYPES for shape in ((2,), ()))

    def pairs(operands):
        return itertools.product(operands, [*operands, True, 3, 2.5])

    class Products(torch.nn.Module):
        def forward(self, *operands):
            return tuple(a * b for a, b in pairs(operands))

    torch.export.save(torch.export.export(Products(), tensors), tmp_path / "model.pt2")
    graph = onnx.load(judge.export(tmp_path / "model.pt2", tmp_path / "out.onnx", [])).graph
    found = [onnx.helper.tensor_dtype_to_np_dtype(output.type.tensor_type.elem_type).name for output in graph.output]
    assert found == [str(torch.result_type(a, b)).removeprefix("torch.") for a, b in pairs(tensors)]


def test_a_trace_keeps_python_numbers_weak():
    check([(lambda x: x * 2.5, ints(("N",), dtype=torch.int32)), (lambda x: x + x.size(0), floats(("N",)))])


def test_numbers_beyond_float16_do_not_overflow():
    check((lambda x: (x * 1e5, x / 1e-5), floats(("N",), 0.01, 0.5, torch.float16)))
