"""`suture draw`: what is in the picture, and what happens without Graphviz."""

import os
from xml.etree import ElementTree

import onnx
import pytest

import awkward
from commands import call
from graph_text import parse
from judge import ROOT
from saved_models import FIXTURES

SVG = "{http://www.w3.org/2000/svg}"


def texts(path, kind="node"):
    """The lines of each box, or of each edge or cluster."""
    groups = [group for group in ElementTree.parse(path).iter(SVG + "g") if group.get("class") == kind]
    return [[text.text.replace("\xa0", " ").strip() for text in group.iter(SVG + "text")] for group in groups]


def drawn(source, folder, *flags, **options):
    done = call("draw", source, "-o", folder / "out.svg", *flags, **options)
    assert done.returncode == 0, done.stderr
    return folder / "out.svg"


def chain(path, count):
    body = " ".join(f"[node{i}] t{i + 1} = Relu(t{i})" for i in range(count))
    onnx.save(parse(f"(float[N] t0) => (float[N] t{count}) {{ {body} }}"), path)
    return path


def test_shapes_arguments_and_placeholders(tmp_path):
    text = "(float[N,4] x) => (float[N,2] y) { m = MatMul(x, w) r = Elu<alpha = 0.5>(m) y = my.Gate(r, m) }"
    onnx.save(parse(text, w=(4, 2)), tmp_path / "in.onnx")
    picture = drawn(tmp_path / "in.onnx", tmp_path)
    boxes = [["x"], ["MatMul", "B = float32[4,2]"], ["Elu", "alpha = 0.5"], ["my::Gate", "placeholder"], ["y"]]
    assert texts(picture) == boxes
    assert ["float32[N,4]"] in texts(picture, "edge") and ["#1: float32[N,2]"] in texts(picture, "edge")


@pytest.mark.parametrize(
    "model", ["core_cond_pt2_t213/model.pt2", "core_cond_pt/model.pt", "core_cond_aten/model.onnx"]
)
def test_branches_are_framed(tmp_path, model):
    assert sorted(texts(drawn(FIXTURES / model, tmp_path), "cluster")) == [["else"], ["then"]]


def test_the_picture_in_the_docs_is_current(tmp_path):
    source = FIXTURES / "core_cond_pt2_t213" / "model.pt2"
    call("export", source, "-o", tmp_path / "out.onnx", "--input", "x:float32[batch,4]")
    picture = drawn(tmp_path / "out.onnx", tmp_path, "--around", "output", "--depth", 2)
    assert texts(picture) == texts(ROOT / "docs" / "early-exit.svg")


def test_module_paths_stay_in_node_names(tmp_path):
    call("export", FIXTURES / "core_attention_pt2" / "model.pt2", "-o", tmp_path / "out.onnx")
    names = [node.name for node in onnx.load(tmp_path / "out.onnx").graph.node if node.op_type == "Softmax"]
    assert len({name.split("/")[1] for name in names}) == len(names) > 1
    assert any(names[0] in box for box in texts(drawn(tmp_path / "out.onnx", tmp_path, "--around", names[0])))


@pytest.mark.parametrize("name", ["node1000", "t1001"])
def test_surroundings(tmp_path, name):
    picture = drawn(chain(tmp_path / "in.onnx", 2000), tmp_path, "--around", name, "--depth", 1)
    assert [box[-1] for box in texts(picture)] == ["t999", "node999", "node1000", "node1001", "t1002"]


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["-o", "out.svg"], "--around"),
        (["-o", "out.svg", "--around", "nod7"], "did you mean `node7`"),
        (["-o", "out.bmp"], ".svg"),
        (["-o", "out.svg", "--around", "node7", "--depth", "-1"], "at least 0"),
    ],
)
def test_refusals(tmp_path, flags, advice):
    done = call("draw", chain(tmp_path / "in.onnx", 2000), *flags, cwd=tmp_path)
    assert done.returncode == 2 and advice in done.stderr and os.listdir(tmp_path) == ["in.onnx"], done.stderr


def test_graphviz_is_found_without_the_environment(tmp_path):
    assert texts(drawn(chain(tmp_path / "in.onnx", 1), tmp_path, env={"PATH": str(tmp_path)}))


def test_without_graphviz(tmp_path):
    source, absent = chain(tmp_path / "in.onnx", 2), {"SUTURE_DOT": str(tmp_path / "absent")}
    done = call("draw", source, "-o", tmp_path / "out.svg", env=absent)
    assert done.returncode == 3 and "install graphviz" in done.stderr and not (tmp_path / "out.svg").exists()
    assert call("draw", source, "-o", tmp_path / "out.dot", env=absent).returncode == 0
    assert (tmp_path / "out.dot").read_text() == call("draw", source).stdout
    assert (tmp_path / "out.dot").read_text().count("Relu") == 2


def test_names_stay_text(tmp_path):
    picture = drawn(awkward.save(tmp_path / "in.onnx"), tmp_path)
    assert len(texts(picture)) == 5
    shown = "\n".join(line for kind in ("node", "edge") for lines in texts(picture, kind) for line in lines)
    for name in (*awkward.NAMES, awkward.SHOWN_CONTROLS):
        assert name in shown
    assert {element.tag.removeprefix(SVG) for element in ElementTree.parse(picture).iter()} <= {
        "svg",
        "g",
        "path",
        "polygon",
        "text",
    }
