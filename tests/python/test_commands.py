"""The commands, from Python."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import suture
from judge import ROOT
from scripts import W, X, gives, layer, load, ops

DAMAGED, EXPORTS = ROOT / "fixtures" / "damaged", ROOT / "fixtures" / "exports"


def matches_its_case(model, folder):
    data = np.load(folder / "data1.npz")
    results = model.run([data[f"in{index}"] for index in range(len(suture.Session(model).inputs))])
    assert results
    for index, result in enumerate(results):
        np.testing.assert_allclose(result, data[f"out{index}"], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("case", ["core_cond_pt2_t213/model.pt2", "core_cond_pt/model.pt"])
def test_convert(case):
    inputs = ["x:float32[batch,4]"] if case.endswith(".pt") else []
    model = suture.convert(EXPORTS / case, inputs=inputs, output_names="result", opset=17)
    assert (model.opset, model.outputs[0].name) == (17, "result") and model.report.changes
    matches_its_case(model, (EXPORTS / case).parent)


@pytest.mark.parametrize("case", ["unsorted_nodes", "concat_int32_int64", "stale_value_info", "external_renamed"])
def test_check_and_fix_find_what_they_do_in_the_file(case):
    path = DAMAGED / case / "model.onnx"
    model = suture.load(path)
    faults = suture.check(path).faults
    assert faults and model.check().faults == faults and model.fix().faults == faults
    assert not model.check().faults
    matches_its_case(model, path.parent)


def test_errors_are_typed_and_carry_the_faults(tmp_path):
    with pytest.raises(suture.FileError, match="No such file") as caught:
        suture.load(tmp_path / "absent.onnx")
    assert isinstance(caught.value, OSError) and caught.value.status == 3
    with pytest.raises(suture.ModelError) as caught:
        suture.load(DAMAGED / "refuse_feedback_edge" / "model.onnx")
    assert [each.name for each in pickle.loads(pickle.dumps(caught.value)).report.faults] == ["cycle"]
    with pytest.raises(suture.ModelError) as caught:
        suture.load(EXPORTS / "op_custom_symbolic" / "model.onnx").fix()
    assert "com.example::Gate" in caught.value.report.faults[-1].message
    with pytest.raises(suture.UsageError, match="opset"):
        layer().fix(opset=99)
    with pytest.raises(suture.UsageError, match="null"):
        layer().save(f"{tmp_path}/a\0b")


def test_handles_follow_a_pass():
    model = load("(float[n,3] x) => (float[n,3] y) { a = Identity(x) b = MatMul(a, w) y = Relu(b) }", w=W)
    identity, product, _ = model.nodes
    x, a = model.value("x"), model.value("a")
    model.simplify(verify=True)
    assert not identity.is_alive and not a.is_alive and product.inputs[0] == x
    model.infer("x:float32[2,3]")
    assert product.output.shape == (2, 3) and product == model.nodes[0]
    gives(model, np.maximum(X @ W, 0))


def test_a_command_that_fails_changes_nothing():
    model = layer()
    before, nodes = model.to_bytes(), model.nodes
    with pytest.raises(suture.ModelError):
        model.rewrite("Relu(x) => Abs(x);", verify=True)
    with pytest.raises(suture.UsageError, match="never finish"):
        model.rewrite("Relu(x) => Abs(x); Abs(x) => Relu(x);")
    assert model.to_bytes() == before and model.nodes == nodes


def test_rewrite_takes_text_and_files(tmp_path):
    (tmp_path / "my (1).rules").write_text("Neg(x) => x * 2;")
    model = layer(opset=13)
    dry = model.rewrite("abs: Relu(x) => Abs(x); Neg(Exp(x)) => x;", dry_run=True, explain=True)
    assert [each.rule for each in dry.matches] == ["abs"] and "Exp(x)" in dry.misses[0].reason
    assert model.rewrite(["abs: Relu(x) => Abs(x);", str(tmp_path / "my (1).rules")]).changes["abs"] == 1
    gives(model, 2 * abs(X @ W))


def test_match():
    model = layer()
    (found,) = model.match("Relu(p @ MatMul(x, w)) if const(w)")
    assert found.nodes == (model.node("relu"), model.node("mm"))
    assert (found["p"], found["w"]) == (model.value("a"), model.value("w"))
    assert model.match("Relu(x) if rank(x) == 3") == [] and ops(model) == ["MatMul", "Relu", "Neg"]


def test_verify(tmp_path):
    model, other = layer(), layer()
    model.save(tmp_path / "model.onnx")
    other.node("relu").op = "Abs"
    assert suture.verify(tmp_path / "model.onnx", model)
    found = suture.verify(model, other, save_mismatch=tmp_path / "piece")
    assert (found.outcome, found.mismatch.value) == ("different", "b") and list((tmp_path / "piece").iterdir())
    assert suture.verify(model, other, data={"x": np.array([[0, 0, 1]], np.float32)})


def test_diff_and_draw(tmp_path):
    model, other = layer(), layer()
    other.value("a").name = "renamed"
    assert not suture.diff(model, other)
    other.node("relu").op = "Abs"
    assert [each["op"] for each in suture.diff(model, other).regions[0]["added"]] == ["Abs"]
    suture.draw(other, tmp_path / "part.dot", around="neg", depth=1)
    assert "Abs" in (tmp_path / "part.dot").read_text() and "MatMul" not in (tmp_path / "part.dot").read_text()


def test_a_split_into_no_parts_is_refused():
    model = load("(float[4] x) => (float[2] y, float[2] z) { y, z = Split<num_outputs = 2>(x) }")
    model.nodes[0].attrs["num_outputs"] = 0
    model.inputs[0].shape = None
    with pytest.raises(suture.ModelError, match="num_outputs"):
        model.fix(opset=13, skip="unknown_rank")


@pytest.mark.parametrize(
    ("case", "target", "advice"),
    [
        ("refuse_lone_graph", None, "name it with data_path="),
        ("unsorted_nodes", "qnn", "with your sizes, to `set_inputs`"),
    ],
)
def test_check_advises_keyword_arguments(case, target, advice):
    said = "\n".join(map(str, suture.check(DAMAGED / case / "model.onnx", target=target).faults))
    assert advice in said and " --" not in said, said


def test_errors_and_notes_advise_keyword_arguments():
    with pytest.raises(suture.UsageError, match=r'skip=\["simplfy"\]: .*did you mean `simplify`'):
        layer().fix(skip="simplfy")
    notes = suture.load(DAMAGED / "initializers_as_inputs" / "model.onnx").fix().notes
    assert any('pass skip=["initializer_as_input"]' in note for note in notes), notes


def test_session():
    session = suture.Session(layer())
    assert session.inputs == [("x", np.float32, ("n", 3))]
    np.testing.assert_allclose(session.run({"x": X.tolist()})[0], -np.maximum(X @ W, 0))
    with pytest.raises(suture.ModelError, match="ONNX Runtime cannot run"):
        session.run({"x": X.T})


def test_a_crash_of_the_runtime_is_an_error():
    text = "(int64[1] a, int64[1] b) => (int64[1] y) { y = Div(a, b) }"
    session = suture.Session(load(text))
    with pytest.raises(suture.ModelError, match="divided by zero"):
        session.run([[-(2**63)], [-1]])
    assert session.run([[6], [3]])[0] == 2
    lowest = load("() => (int64[99] y) { y = Div(a, b) }", a=np.full(99, -(2**63)), b=np.full(99, -1))
    lowest.simplify()
    assert ops(lowest) == ["Div"]


def test_a_session_outlives_the_thread_that_made_it():
    with ThreadPoolExecutor() as pool:
        session = pool.submit(suture.Session, layer()).result()
    np.testing.assert_allclose(session.run([X])[0], -np.maximum(X @ W, 0))


def test_protos_come_back_whole():
    proto = onnx.load(EXPORTS / "core_cond_functions" / "model.onnx")
    again = suture.load(suture.load(proto).to_proto()).to_proto()
    assert again == suture.load(proto).to_proto()
    plain = onnx.load(DAMAGED / "float64_conv" / "model.onnx")
    assert suture.load(plain).to_proto().graph.node == plain.graph.node


def test_importing_takes_neither_torch_nor_onnx():
    script = "import sys, suture; print(sorted({'torch', 'onnx', 'onnxruntime'} & set(sys.modules)))"
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT / "python", capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr


def test_the_module_exports_only_its_entry():
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", Path(suture._core.__file__)], text=True)
    assert [line.split()[-1] for line in symbols.splitlines()] == ["PyInit__core"]
