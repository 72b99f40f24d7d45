"""The opsets after that of the rules, up to one that the linked ONNX Runtime does not load."""

import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx.reference import ReferenceEvaluator

import judge
import suture
from commands import call
from graph_text import parse, parse_model
from single_nodes import Fixed, Node, converts, model_of, normal

NEWEST = onnx.defs.onnx_opset_version()


def by_reference(*arguments, **attributes):
    node = Node(*arguments, **attributes)
    model, feed = model_of([node], NEWEST)
    node.expect = ReferenceEvaluator(model).run(None, feed)
    return node


def linear_attention(rule, past=True, decays=2, rates=2, dtype=np.float32, **attributes):
    inputs = [normal(2, 3, 16), normal(2, 3, 8) / 2, normal(2, 3, 10), normal(2, 2, 4, 5) if past else None]
    inputs.append(-abs(normal(2, 3, decays)) if "gated" in rule else None)
    inputs.append(abs(normal(2, 3, rates)) / 2 if "delta" in rule else None)
    inputs = [None if x is None else x.astype(dtype) for x in inputs]
    heads = {"q_num_heads": 4, "kv_num_heads": 2}
    return by_reference("LinearAttention", *inputs, update_rule=rule, outputs=2, **heads, **attributes)


def nodes_of_opset_27():
    x, kernel = normal(2, 3, 5), Fixed(normal(3, 1, 4))
    bounds = [np.array(each, np.float16) for each in (2040, 2060, 1)]
    return [
        by_reference("CausalConvWithState", x, kernel, outputs=2),
        by_reference("CausalConvWithState", x[..., :1], kernel, normal(3), x[..., 2:], activation="silu", outputs=2),
        linear_attention("linear", past=False, scale=0.3),
        linear_attention("gated", decays=8),
        linear_attention("delta", rates=1),
        linear_attention("gated_delta"),
        linear_attention("gated_delta", dtype=np.float16),
        by_reference("Range", *bounds),
        by_reference("Range", *bounds, stash_type=11),
        by_reference("Range", np.array(1), np.array(9), np.array(3), stash_type=11),
    ]


def test_the_operators_of_opset_27_go_down():
    new = {schema.name for schema in onnx.defs.get_all_schemas() if schema.since_version > 26}
    assert new == {node.op_type for node in nodes_of_opset_27()}
    converts(nodes_of_opset_27(), NEWEST, to=[11, 20, 26], dynamic=True)


def test_the_operators_of_opset_27_are_kept_and_run():
    nodes = nodes_of_opset_27()
    proto, feed = model_of(nodes, NEWEST, dynamic=True)
    model = suture.load(proto)
    model.fix()
    assert model.opset == NEWEST and [node.op for node in model.nodes] == [node.op_type for node in nodes]
    onnx.checker.check_model(model.to_proto(), full_check=True)
    for got, right in zip(model.run(feed), (each for node in nodes for each in node.expect), strict=True):
        bound = 1e-2 if right.dtype == np.float16 else 1e-5
        assert judge.difference(got, right, bound, bound) is None


@pytest.mark.parametrize("opset", range(25, NEWEST + 1))
def test_a_new_opset_is_verified_and_folded(tmp_path, opset):
    text = """(float[4] x) => (float[4] y) <float first = {1}, float last = {3}, float step = {0.5}> {
        r = Range(first, last, step)  p = Sqrt(r)  y = Mul(x, p) }"""
    onnx.save(parse(text, opset), tmp_path / "in.onnx")
    judge.suture("fix", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", "--verify")
    judge.suture("simplify", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", "--verify")
    result, x = onnx.load(tmp_path / "out.onnx"), normal(4)
    assert [node.op_type for node in result.graph.node] == ["Mul"] and result.opset_import[0].version == opset
    np.testing.assert_allclose(ReferenceEvaluator(result).run(None, {"x": x})[0], x * np.sqrt([1, 1.5, 2, 2.5]), 1e-6)


@pytest.mark.parametrize("opset", range(25, NEWEST + 1))
def test_swish_is_verified_and_replaced(opset):
    """ONNX Runtime loads it only in opset 24."""
    model = suture.load(parse("(float[4] x) => (float[4] y) { a = Swish(x)  y = Swish<alpha=2.0>(a) }", opset))
    model.fix(verify=True)
    assert model.opset == opset and {node.op for node in model.nodes} == {"Mul", "Sigmoid"}


def test_going_down_is_verified_against_the_runtimes_own_kernels():
    model = suture.load(model_of([linear_attention("gated_delta")], NEWEST, dynamic=True)[0])
    model.fix()
    model.fix(opset=20, verify=True)
    assert "LinearAttention" not in [node.op for node in model.nodes]


@pytest.mark.parametrize("opset", range(25, NEWEST + 1))
def test_a_new_opset_is_exported(tmp_path, opset):
    class Ramp(torch.nn.Module):
        def forward(self, x):
            return x.reshape(-1).cumsum(0) + torch.arange(x.numel())

    x = torch.rand(3, 2)
    suture.export(Ramp(), (x,), tmp_path / "out.onnx", opset_version=opset, dynamic_shapes={"x": {0: "n"}})
    result = onnx.load(tmp_path / "out.onnx")
    onnx.checker.check_model(result, full_check=True)
    assert result.opset_import[0].version == opset
    np.testing.assert_allclose(ReferenceEvaluator(result).run(None, {"x": x[:2].numpy()})[0], Ramp()(x[:2]), 1e-6)


def test_the_opset_that_a_refusal_advises_is_accepted(tmp_path):
    onnx.save(parse("(float[4] x) => (int32[4] y) { y = BitCast<to=6>(x) }", 26), tmp_path / "in.onnx")
    command = "fix", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", "--verify", "--opset"
    [advised] = re.findall(r"--opset (\d+)", call(*command, 20).stderr)
    judge.suture(*command, advised)


def test_other_inputs_are_not_advised_for_a_model_that_does_not_load(tmp_path):
    text = "old (float[2,3] x, float[4,3] w, float[4] b) => (float[2,4] y) { y = Gemm<broadcast=1, transB=1>(x, w, b) }"
    onnx.save(parse_model(text, 6, 4), tmp_path / "in.onnx")
    done = call("fix", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", "--verify")
    assert done.returncode == 1 and "nothing to compare" in done.stderr and "--data" not in done.stderr


def test_the_docs_name_the_runtime_that_is_linked():
    model = suture.load(parse("(float x) => (float y) <float two = {2}> { r = Sqrt(two)  y = Mul(x, r) }"))
    model.simplify()
    [linked] = set(re.findall(r"/libonnxruntime\.so\.(1\.\d+)", Path("/proc/self/maps").read_text()))
    assert onnxruntime.__version__.startswith(linked + ".")
    assert f"The linked ONNX Runtime is {linked}," in (judge.ROOT / "docs/reference/opsets.md").read_text()
