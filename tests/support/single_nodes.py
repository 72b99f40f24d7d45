"""Tests what `fix` makes of single ONNX nodes.

    converts([Node("Softmax", normal(2, 3, 4), axis=1)], source=11, to=[13, 20])

The nodes of one call share a model. An array is a graph input, a list or a `Fixed` array is an initializer, and None is
absent. The right results are `expect` if that is given, and otherwise those of the node itself in ONNX Runtime.
"""

import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import judge

random = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return random.standard_normal(shape).astype(dtype)


def integers(*shape, low=-9, high=10, dtype=np.int64):
    return np.asarray(random.integers(low, high, shape)).astype(dtype)


@dataclass
class Fixed:
    array: np.ndarray


class Node:
    def __init__(self, name, *inputs, outputs=1, expect=None, **attributes):
        """`outputs` is their number, or a flag for each that says whether it is present."""
        self.domain, _, self.op_type = name.rpartition("::")
        self.inputs = [Fixed(np.array(x)) if isinstance(x, list) else x for x in inputs]
        self.outputs = [True] * outputs if isinstance(outputs, int) else outputs
        self.expect = expect if expect is None or isinstance(expect, list) else [expect]
        self.attributes = attributes

    def __str__(self):
        arrays = [x.array if isinstance(x, Fixed) else x for x in self.inputs]
        types = ["-" if x is None else f"{x.dtype}{list(x.shape)}" for x in arrays]
        return f"{self.op_type}({', '.join(types)}) {self.attributes}"


def model_of(nodes, opset, *, dynamic=False):
    """Returns the model and its feed. If `dynamic`, the first axis of each input of two or more is named."""
    graph, feed = helper.make_graph([], "nodes", [], []), {}
    for k, node in enumerate(nodes):
        inputs = ["" if x is None else f"in{k}_{i}" for i, x in enumerate(node.inputs)]
        outputs = [f"out{k}_{i}" if present else "" for i, present in enumerate(node.outputs)]
        graph.node.append(
            helper.make_node(node.op_type, inputs, outputs, domain=node.domain or None, **node.attributes)
        )
        graph.output.extend(helper.make_empty_tensor_value_info(name) for name in outputs if name)
        for name, x in zip(inputs, node.inputs, strict=True):
            if isinstance(x, Fixed):
                graph.initializer.append(numpy_helper.from_array(x.array, name))
            elif x is not None:
                feed[name] = np.asarray(x)
                shape = [f"n{k}_{len(x)}", *x.shape[1:]] if dynamic and x.ndim > 1 else x.shape
                graph.input.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), shape))
    opsets = {node.domain: 1 for node in nodes} | {"": opset}
    imports = [helper.make_opsetid(domain, version) for domain, version in opsets.items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=10), feed


def expected(node, opset):
    if node.expect is not None:
        return [np.asarray(result) for result in node.expect]
    model, feed = model_of([node], opset)
    return judge.run(ort.InferenceSession(model.SerializeToString()), feed)


def by_reference(*arguments, **attributes):
    """A node whose right results are those of ONNX's implementation in NumPy."""
    node = Node(*arguments, **attributes)
    model, feed = model_of([node], 24)
    node.expect = ReferenceEvaluator(model).run(None, feed)
    return node


def as_built_by_rules(model):
    """Turn each node into a custom one, and return the rules that build it again."""
    rules = []
    for k, node in enumerate(model.graph.node):
        inputs = [name or "None" for name in node.input]
        values = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        keywords = [f'{n}="{v.decode()}"' if isinstance(v, bytes) else f"{n}={v}" for n, v in values.items()]
        results = ", ".join(node.output)
        call = f"{node.op_type}({', '.join(inputs + keywords)})"
        rules.append(f"test::Case{k}({', '.join(inputs)}) let {results} = {call} => {results};")
        node.domain, node.op_type = "test", f"Case{k}"
        node.ClearField("attribute")
    model.opset_import.append(helper.make_opsetid("test", 1))
    return "\n".join(rules)


class Result:
    """What `fix` wrote, open in ONNX Runtime."""

    def __init__(self, model, opset=None, *, built=False, target=None):
        with tempfile.TemporaryDirectory() as scratch:
            source, out, rules = (Path(scratch) / name for name in ("in.onnx", "out.onnx", "test.rules"))
            flags = ["--opset", opset] if opset else []
            if built:
                rules.write_text(as_built_by_rules(model))
                flags += ["--rules", rules]
            if target:
                flags += ["--target", Path(scratch) / "test.target"]
                flags[-1].write_text(f'version 1; extends "onnx"; {target}')
            onnx.save(model, source)
            done = judge.suture("fix", source, "-o", out, *flags)
            self.said = done.stdout + done.stderr
            self.session, self.model = judge.session(out), onnx.load(out)
        self.opset = next(entry.version for entry in self.model.opset_import if entry.domain == "")
        self.op_types = Counter(node.op_type for node in judge.nodes(self.model.graph))


def _attempt(nodes, source, opset, dynamic, tolerance, **how_to_fix):
    """Returns the result and what is amiss. A fault of the whole model is narrowed down by halving."""
    model, feed = model_of(nodes, source, dynamic=dynamic)
    try:
        result = Result(model, opset, **how_to_fix)
        got = judge.run(result.session, feed)
    except judge.Fault as fault:
        middle = len(nodes) // 2
        halves = [nodes[:middle], nodes[middle:]] if middle else []
        found = [line for half in halves for line in _attempt(half, source, opset, dynamic, tolerance, **how_to_fix)[1]]
        return None, found or [f"opset {opset}: {nodes[0]}: {fault.kind}: {fault}"]
    assert opset in (None, result.opset)
    wanted = [(node, array) for node in nodes for array in expected(node, source)]
    found = []
    for array, (node, right) in zip(got, wanted, strict=True):
        bound = 1e-2 if right.dtype == np.float16 else tolerance
        if how := judge.difference(array, right, bound, bound):
            found.append(f"opset {opset}: {node}: {how}")
    return result, found


def converts(nodes, source, to=(None,), *, dynamic=False, built=False, target=None, tolerance=2e-5):
    """Fix the nodes, of opset `source`, to each of `to`, and compare. If `built`, rules make them, as lowerings do.
    `target` holds the statements of a target that otherwise takes all of ONNX. Returns the last `Result`."""
    attempts = [_attempt(nodes, source, opset, dynamic, tolerance, built=built, target=target) for opset in to]
    if failures := [line for _, found in attempts for line in found]:
        pytest.fail("\n".join(failures), pytrace=False)
    return attempts[-1][0]


def refusal(nodes, source, opset=None, *, built=False):
    """The message with which `fix` declines."""
    with pytest.raises(judge.Fault) as caught:
        Result(model_of(nodes, source)[0], opset, built=built)
    assert caught.value.kind == "refused", caught.value.said
    return caught.value.said
