"""What PyTorch's exporters leave behind, beyond the saved files of fixtures/exports."""

import json

import numpy as np
import onnx
import pytest
from onnx import helper

import healthy
from commands import call
from graph_text import normal
from judge import ROOT, nodes, suture
from repairing import parse

X = normal(2, 3)
ATEN = ', "org.pytorch.aten": 1'


def test_a_wrapped_number_promotes_as_a_python_number(repair):
    text = "g (int32[N] x) => (float[N] y) { k = Constant <value = double {2.5}> () y = org.pytorch.aten.mul(x, k) }"
    repair.fixes(parse(text, imports=ATEN), "placeholder")
    repair.gives([np.int32([1, 2])], np.float32([2.5, 5]))


def test_strings_and_empty_lists(repair):
    text = """g (float[N,3] x) => (float[2,3] y, float z) {
        mode = Constant <value = "floor"> ()  two = Constant <value = int64 {2}> ()
        y = org.pytorch.aten.div(x, two, mode)
        every = Constant <value = float[0] {}> ()  no = Constant <value = bool {0}> ()
        z = org.pytorch.aten.ATen <operator = "amax", overload_name = ""> (x, every, no) }"""
    repair.fixes(parse(text, imports=ATEN), "placeholder")
    x = normal(5, 3)
    repair.gives([x], x // 2, np.asarray(x.max()))


def test_dynamo_attributes_are_arguments(repair):
    model = parse("g (float[N,3] x) => (double[N,3] y) {}", imports=', "pkg.torch.ops": 1')
    copy = {"dtype": 11, "layout": "torch.strided", "device": "cpu", "non_blocking": 0}
    model.graph.node.extend(
        [
            helper.make_node("aten._to_copy.default", ["x"], ["a"], domain="pkg.torch.ops", **copy),
            helper.make_node("aten.mul.Tensor", ["a"], ["b"], domain="pkg.torch.ops", other=0.1),
            helper.make_node("aten.flip.default", ["b"], ["y"], domain="pkg.torch.ops", dims=[1]),
        ]
    )
    repair.fixes(model, "placeholder")
    repair.gives([X], X.astype(np.float64)[:, ::-1] * 0.1, tolerance=1e-14)


def test_a_function_that_holds_a_placeholder_is_inlined(repair):
    text = """g (float[N,3] x) => (float[N,3] y) { a = local.f(x) y = local.f(a) }
        <domain: "local", opset_import: ["": 17, "org.pytorch.aten": 1]>
        f (p) => (q) { q = org.pytorch.aten.expm1(p) }"""
    assert not repair.fixes(parse(text, imports=ATEN + ', "local": 1'), "placeholder").functions
    repair.gives([X], np.expm1(np.expm1(X)))


def test_check_tells_which_placeholders_stay(repair):
    text = "g (float[N,3] x) => (float[N,3] y) { a = org.pytorch.aten.expm1(x) y = com.example.Gate(a) }"
    model = parse(text, imports=ATEN + ', "com.example": 1')
    model.graph.node[1].doc_string = "/env/torch/nn/modules/module.py(9): _call\n/home/me/net.py(12): forward\n"
    done = call("check", repair.save(model), "--json")
    lowered, left = json.loads(done.stdout)["faults"]
    assert (done.returncode, lowered["mendable"], left["mendable"]) == (1, True, False)
    assert "aten::expm1" in lowered["message"]
    assert "com.example::Gate" in left["message"]
    assert "net.py:12" in left["place"]


def test_text_from_a_model_stays_text(repair):
    model = parse("g (float[N] x) => (float[N] y) { y = Add(x, lost) }")
    model.graph.node[0].name = "\x1b[2Jforged\nline"
    source = repair.save(model.SerializeToString().replace(b"forged", b"\xfforged"))
    text, as_json = call("check", source), call("check", source, "--json")
    assert "\x1b" not in text.stdout + as_json.stdout
    assert "\nline" not in text.stdout
    assert json.loads(as_json.stdout)["faults"][0]["name"] == "dangling_input"


@pytest.mark.parametrize("model", ["core_cond_pt2_t213", "core_lift_fresh_pt2_t213", "op_while_loop"])
def test_the_saved_form_is_read_as_it_was_written(repair, tmp_path, model):
    no_rules = tmp_path / "none.rules"
    no_rules.touch()
    suture("export", ROOT / "fixtures" / "exports" / model / "model.pt2", "-o", repair.source, "--no-lower")
    suture("rewrite", repair.source, "-o", repair.out, "--rules", no_rules)
    before, after = onnx.load(repair.source), onnx.load(repair.out)
    assert healthy.model_meaning(repair.out) == healthy.model_meaning(repair.source)
    assert after.metadata_props == before.metadata_props
    assert [(node.overload, list(node.metadata_props)) for node in nodes(after.graph)] == [
        (node.overload, list(node.metadata_props)) for node in nodes(before.graph)
    ]


def test_a_newer_placeholder_form_is_refused(repair):
    model = parse("g (float[N] x) => (float[N] y) { y = aten.neg(x) }", imports=', "aten": 1, "suture.placeholders": 2')
    assert "Update suture" in repair.refusal(model, status=3)
