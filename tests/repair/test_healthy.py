"""A healthy file keeps its nodes, names and metadata."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import healthy
from commands import call
from repairing import parse


@pytest.mark.parametrize("model", healthy.models()[::40], ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_slice_of_onnxs_own_models(model):
    healthy.measure(model)


def annotated():
    text = """g (float[N,3] x) => (float[N,3] y) <float[3] w = {1, 2, 3}, float unused = {0}, float[N,3] a> {
        a = local.scale <k = 2.0> (x)
        y = Add(a, w)
    }
    <domain: "local", opset_import: ["": 21]> scale <k, slope: float = 0.5> (p) => (q) {
        c = Constant <value_float: float = @k> ()
        m = Mul(p, c)
        q = LeakyRelu <alpha: float = @slope> (m)
    }"""
    model = parse(text, opset=21, ir_version=10, imports=', "local": 1', producer="maker")
    model.producer_version, model.domain, model.model_version = "1.2", "org.example", 7
    graph, function = model.graph, model.functions[0]
    described = [model, graph, function, *graph.node, graph.initializer[0], *graph.input, *graph.output]
    for number, part in enumerate([*described, *graph.value_info]):
        part.doc_string = f"doc {number}"
        part.metadata_props.add(key="number", value=str(number))
    graph.node[1].name = "bias"
    graph.input[0].type.denotation = "TENSOR"
    graph.output[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    graph.quantization_annotation.add(tensor_name="a").quant_parameter_tensor_names.add(key="SCALE", value="unused")
    return model


def test_everything_that_describes_a_model_survives(repair):
    model = annotated()
    fixed = repair.fixes(model)
    for each in (model, fixed):
        for weight in each.graph.initializer:
            values = numpy_helper.to_array(weight)
            weight.ClearField("float_data")
            weight.raw_data = values.tobytes()
        for node in [*each.graph.node, *each.functions[0].node]:
            node.domain = node.domain
    assert fixed == model


def test_a_sparse_initializer_survives(repair):
    model = parse("g (float[4] x) => (float[4] y) { y = Add(x, w) }")
    values, indices = numpy_helper.from_array(np.float32([5]), "w"), numpy_helper.from_array(np.int64([2]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [4]))
    fixed = repair.fixes(model)
    assert (fixed.graph.sparse_initializer, fixed.graph.node[0].input) == (model.graph.sparse_initializer, ["x", "w"])


def test_outputs_that_no_node_gives(repair):
    text = """g (float[2] x, bool c) => (float[2] x, float[2] w, float[2] y) <float[2] w = {1, 2}> {
        y = If <then_branch = t () => (float[2] x) {}, else_branch = e () => (float[2] w) {}> (c) }"""
    assert [each.name for each in repair.fix(parse(text)).graph.output] == ["x", "w", "y"]
    x = np.float32([3, 4])
    repair.gives([x, np.array(True)], x, np.float32([1, 2]), x)


def test_weights_that_share_external_bytes_keep_their_names_and_still_do(repair, tmp_path):
    model = parse("g (float[500] x) => (float[500] y) { a = Add(x, u) y = Mul(a, v) }")
    for name in "uv":
        weight = model.graph.initializer.add(
            name=name, data_type=1, dims=[500], data_location=onnx.TensorProto.EXTERNAL
        )
        weight.external_data.add(key="location", value="w.bin")
    (tmp_path / "w.bin").write_bytes(np.full(500, 2, np.float32).tobytes())
    assert [weight.name for weight in repair.fixes(model).graph.initializer] == ["u", "v"]
    assert (tmp_path / "out.onnx.data").stat().st_size == 2000
    repair.gives([np.ones(500, np.float32)], np.full(500, 6, np.float32))


def test_check_says_so(repair):
    done = call("check", repair.save(annotated()))
    assert (done.returncode, "no faults" in done.stdout) == (0, True)
