"""Files in the placeholder form that release 0.1.0 wrote still open whole, and give the numbers that PyTorch gave."""

import onnx
import pytest

import judge

FOLDER = judge.ROOT / "fixtures" / "released"
# What the files must hold between them to be worth keeping: each kind of node in docs/reference/operators.md.
KINDS = """If Loop prim::Constant prim::ListConstruct prim::ListUnpack prim::TupleConstruct prim::TupleUnpack
           prim::DictConstruct prim::CreateObject prim::GetAttr prim::SetAttr python::mul aten::item aten::mul_
           stored::halves"""


@pytest.mark.parametrize("name", ["scripted", "exported"])
@pytest.mark.parametrize("flags", [[], ["--simplify"]], ids=["plain", "simplified"])
def test_fix_gives_the_recorded_numbers(tmp_path, name, flags):
    judge.suture(
        "fix", FOLDER / f"{name}.onnx", "-o", tmp_path / "out.onnx", "--rules", FOLDER / "halves.rules", *flags
    )
    session = judge.session(tmp_path / "out.onnx")
    for number in range(2):
        inputs, outputs = judge.load_data(FOLDER / f"{name}{number}.npz")
        feed = {port.name: array for port, array in zip(session.get_inputs(), inputs, strict=True)}
        judge.compare(session, feed, outputs, 1e-4, 1e-5)


def test_a_refusal_has_the_stored_source_line(tmp_path):
    with pytest.raises(judge.Fault, match=r"stored::halves x1 at \S*make_placeholders\.py:\d+"):
        judge.suture("fix", FOLDER / "scripted.onnx", "-o", tmp_path / "out.onnx")


def test_the_files_use_the_whole_form():
    nodes = [node for path in FOLDER.glob("*.onnx") for node in judge.nodes(onnx.load(path).graph)]
    assert set(KINDS.split()) <= {f"{node.domain}::{node.op_type}".removeprefix("::") for node in nodes}
