"""Inputs too large for a fuzzer to stumble on, each of which could exhaust the stack, the memory or the user."""

import io
import json
import resource
import struct
import subprocess
import zipfile

import numpy as np
import pytest
from onnx import TensorProto

from fuzz import seeds
from judge import program
from repairing import parse
from saved_models import FIXTURES, altered, replacing

COND = FIXTURES / "core_cond_pt2_t213" / "model.pt2"


def confined(*args):
    """The exit status and the messages of a run that is killed long before it could hurt the machine."""

    def confine():
        resource.setrlimit(resource.RLIMIT_DATA, (200 << 20, 200 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    done = subprocess.run([program(), *map(str, args)], capture_output=True, errors="replace", preexec_fn=confine)
    return done.returncode, (done.stdout + done.stderr)[-2000:]


def transcribe(folder, source, changes):
    return confined("export", altered(source, folder / "in.pt2", changes), "--no-lower", "-o", folder / "out.onnx")


def on_onnx(folder, command, model):
    (folder / "in.onnx").write_bytes(model.SerializeToString())
    return confined(command, folder / "in.onnx")


def external(name, location, size):
    tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=[size], data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value=location)
    return tensor


def test_an_argument_nested_in_itself(tmp_path):
    depth = 100_000
    nested = b'{"as_optional_tensors": [' * depth + b"]}" * depth
    change = replacing(b'"arg": {"as_tensor": {"name": "x"}}', b'"arg": ' + nested)
    status, said = transcribe(tmp_path, COND, {"model.json": change})
    assert status == 3 and "nested over 1000 deep" in said, said


@pytest.mark.parametrize(
    ("count", "compression", "cause"),
    [(20_000_000, zipfile.ZIP_DEFLATED, "expands to over 200"), (1_300_000, zipfile.ZIP_STORED, "packs over")],
)
def test_flat_json(tmp_path, count, compression, cause):
    changes = {"model.json": lambda data: b'{"filler": [' + b"{}," * count + b"{}]," + data[1:]}
    status, said = confined("show", altered(COND, tmp_path / "in.pt2", changes, compression))
    assert status == 3 and cause in said, said


@pytest.mark.parametrize(("compression", "factor"), [(zipfile.ZIP_DEFLATED, 4), (zipfile.ZIP_STORED, 200)])
def test_an_archive_inside_that_expands(tmp_path, compression, factor):
    with zipfile.ZipFile(inner := io.BytesIO(), "w", compression) as archive:
        archive.writestr("weights/data.pkl", b"N0" * 15_000_000)
    path = altered(COND, tmp_path / "in.pt2", {})
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        top = archive.namelist()[0].partition("/")[0]
        archive.writestr(f"{top}/serialized_constants.pt", inner.getvalue())
    status, said = confined("show", path)
    assert status == 3 and f"expands to over {factor} times" in said, said


def test_loops_nested_in_the_tests_of_loops(tmp_path):
    """A loop's test is written out twice."""
    x, same = seeds.tensor("x"), seeds.subgraph("x", "x")
    carried, extra = {"as_tensors": [{"name": "x"}]}, {"as_tensors": []}
    loop = seeds.higher_order("wrap", same, x)
    for _ in range(30):
        test = seeds.subgraph("x", "y", seeds.higher_order("wrap", seeds.subgraph("x", "y", loop), x))
        loop = seeds.higher_order("while_loop", test, same, carried, extra)
    (tmp_path / "in.pt2").write_bytes(seeds.program(loop))
    status, said = confined("export", tmp_path / "in.pt2", "--no-lower", "-o", tmp_path / "out.onnx")
    assert status == 0, said
    assert (tmp_path / "out.onnx").stat().st_size < 100_000


def test_a_weight_that_repeats_one_element_without_end(tmp_path):
    def change(data):
        tree = json.loads(data)
        meta = tree["config"]["body.bias"]["tensor_meta"]
        meta["sizes"], meta["strides"] = [{"as_int": 2**34}], [{"as_int": 0}]
        return json.dumps(tree)

    status, said = transcribe(tmp_path, COND, {"weights_config.json": change})
    assert status == 3 and "over 2 GiB" in said, said


def test_an_entry_that_claims_to_be_large(tmp_path):
    path = altered(COND, tmp_path / "in.pt2", {}, zipfile.ZIP_DEFLATED)
    data = bytearray(path.read_bytes())
    size_in_directory = data.rindex(b"model/models/model.json") - 22
    struct.pack_into("<I", data, size_in_directory, 250 << 20)
    path.write_bytes(data)
    status, said = confined("export", path, "-o", tmp_path / "out.onnx")
    assert status == 3 and "damaged" in said, said


def test_missing_weights_that_are_defined_twice(tmp_path):
    model = parse("g (float[1] x) => (float[N] y) { y = Add(x, w) }")
    model.graph.initializer.extend(external("w", "absent.bin", 2**34) for _ in range(2))
    status, said = on_onnx(tmp_path, "check", model)
    assert status == 3 and "--data" in said, said


def test_a_data_path_of_many_parts(tmp_path):
    (tmp_path / "w.bin").write_bytes(np.ones(1, np.float32).tobytes())
    model = parse("g (float[1] x) => (float[1] y) { y = Add(x, w) }")
    model.graph.initializer.append(external("w", "a/" * 100_000 + "w.bin", 1))
    status, said = on_onnx(tmp_path, "check", model)
    assert status == 1 and "the path is wrong here" in said, said


def test_a_stack_trace_of_many_frames_on_one_line(tmp_path):
    model = parse("g (float[1] x) => (float[1] y) { y = aten.relu(x) }", imports=', "aten": 1')
    model.graph.node[0].doc_string = "m.py(1)" * 200_000
    status, said = on_onnx(tmp_path, "show", model)
    assert status == 0, said


def tall_sum():
    """Each pair of brackets is shallow, and so is each sum; the tree is as tall as all the sums together."""
    return "(" * 190 + "1" + ("+1" * 190 + ")") * 190


@pytest.mark.parametrize(
    ("rules", "cause"),
    [(f"Relu(x) if {tall_sum()} > 0 => x;", "nested too deeply"), (f"Relu(x) => aten::{'a' * 10**6}(x), z(x);", "`z`")],
    ids=["tall", "long"],
)
def test_rules(tmp_path, rules, cause):
    (tmp_path / "in.rules").write_text(rules)
    (tmp_path / "in.onnx").write_bytes(parse("g (float[1] x) => (float[1] y) { y = Relu(x) }").SerializeToString())
    status, said = confined("rewrite", tmp_path / "in.onnx", "--rules", tmp_path / "in.rules", "--dry-run")
    assert status == 2 and cause in said, said
