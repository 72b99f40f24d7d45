"""What the runner does for every command: --print-after, --skip, and naming the pass that changed a result."""

import re

import onnx
import pytest

from commands import call
from doc_pages import blocks
from judge import ROOT
from repairing import parse

DOUBLE_NEGATION = parse("g (float[2,3] x) => (float[2,3] y) { a = Neg(x) b = Neg(a) y = Relu(b) }")
PROGRAM = ROOT / "fixtures" / "exports" / "core_cond_pt2_t213" / "model.pt2"


@pytest.fixture
def source(tmp_path):
    onnx.save(DOUBLE_NEGATION, tmp_path / "in.onnx")
    return tmp_path / "in.onnx"


def test_print_after_shows_the_graph_as_a_pass_left_it(source, tmp_path):
    flags = ["--quiet", "--print-after", "simplify", "--print-after", "read"]
    _, read, simplified = call("simplify", source, "-o", tmp_path / "out.onnx", *flags).stdout.split("# after ")
    assert read.startswith("read: ") and read.count("Neg(") == 2
    assert simplified.startswith("simplify: ") and "Neg(" not in simplified and "Relu(" in simplified


@pytest.mark.parametrize("command", ["export", "fix", "infer", "simplify", "rewrite", "edit"])
def test_the_docs_list_the_passes_of_each_command(command, source, tmp_path):
    (tmp_path / "r.rules").write_text("Relu(x) => Abs(x);")
    flags = {"rewrite": ["--rules", tmp_path / "r.rules"], "edit": ["--rename", "y", "z"]}.get(command, [])
    model = PROGRAM if command == "export" else source
    done = call(command, model, "-o", tmp_path / "out.onnx", "--print-after", "absent", *flags)
    assert done.returncode == 2 and not (tmp_path / "out.onnx").exists()
    passes = re.search(r"passes of this command are (.*)\.", done.stderr)[1].split(", ")
    assert f"| `{command}` | {' → '.join(passes)} |" in (ROOT / "docs/internals/architecture.md").read_text()


def test_an_optional_pass_can_be_skipped(source, tmp_path):
    assert call("fix", source, "-o", tmp_path / "out.onnx", "--simplify", "--skip", "simplify").returncode == 0
    assert len(onnx.load(tmp_path / "out.onnx").graph.node) == 3


def test_a_required_pass_cannot(source, tmp_path):
    done = call("fix", source, "-o", tmp_path / "out.onnx", "--skip", "validate")
    assert done.returncode == 2 and "cannot be left out" in done.stderr


@pytest.mark.parametrize(
    ("flag", "typed", "meant"),
    [
        ("--skip", "simplfy", "simplify"),
        ("--skip", "constant-folding", "constant_folding"),
        ("--skip", "layernorm", "layer_norm"),
        ("--skip", "initializers_as_inputs", "initializer_as_input"),
        ("--skip", "my_rul", "my_rule"),
        ("--print-after", "legalise", "legalize"),
    ],
)
def test_a_misspelt_name_is_refused(flag, typed, meant, source, tmp_path):
    (tmp_path / "r.rules").write_text("my_rule: Relu(x) => Abs(x);")
    done = call("fix", source, "-o", tmp_path / "out.onnx", "--rules", tmp_path / "r.rules", flag, typed)
    assert done.returncode == 2 and f"{flag} {typed}:" in done.stderr and f"did you mean `{meant}`?" in done.stderr
    assert not (tmp_path / "out.onnx").exists()


def test_every_step_and_every_fault_can_be_named(source, tmp_path):
    sections = re.findall(r"^#+ Steps of .*?(?=^#)", (ROOT / "docs/guide/optimizing.md").read_text(), re.M | re.S)
    cells = re.findall(r"^\| (`.*?) \|", "".join(sections), re.M)
    names = set(re.findall(r"`([a-z_]+)`", "".join(cells)))
    names |= set(re.findall(r'FaultKind \w+\{"(\w+)"', (ROOT / "src/diagnostics/faults.hpp").read_text()))
    assert {"gelu", "mask_in_keys", "unsorted_nodes"} <= names
    # This one is also a pass, which cannot be left out.
    names.remove("ir_version")
    call("fix", source, "-o", tmp_path / "out.onnx", *(f"--skip={name}" for name in names), check=True)


def test_a_rule_may_have_the_name_of_a_pass(source, tmp_path):
    (tmp_path / "r.rules").write_text("validate: Relu(x) => Abs(x);")
    call("fix", source, "-o", tmp_path / "out.onnx", "--rules", tmp_path / "r.rules", "--skip", "validate", check=True)
    assert onnx.load(tmp_path / "out.onnx").graph.node[-1].op_type == "Relu"


@pytest.mark.parametrize(
    ("rule", "culprit"),
    [("aten::mean(x, ...) => -ReduceMean(x, keepdims=0);", "lower"), ("Greater(a, b) => Less(a, b);", "rewrite")],
)
def test_a_mismatch_names_the_first_pass_whose_result_differs(rule, culprit, tmp_path):
    (tmp_path / "r.rules").write_text(rule)
    done = call("export", PROGRAM, "-o", tmp_path / "out.onnx", "--verify", "--rules", tmp_path / "r.rules")
    assert done.returncode == 1 and f"The first pass whose result differs is `{culprit}`." in done.stderr, done.stderr


def test_the_pass_in_the_contributing_guide_is_the_one_that_the_unit_tests_run():
    assert blocks(ROOT / "CONTRIBUTING.md", "cpp")[0] == (ROOT / "tests/pipeline/strip_names.cpp").read_text()
